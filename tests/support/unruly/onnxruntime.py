"""Stands in for an engine, and misbehaves as the doc string of each model orders.

Left in peace it computes Relu. It notes what it does in the file that $DIARY names.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np

__version__ = os.environ.get("VERSION", "0.9")
SessionOptions = SimpleNamespace


def note(*words):
    with open(os.environ["DIARY"], "a") as diary:
        print(*words, file=diary)


def first_time(order):
    with open(os.environ["DIARY"]) as diary:
        return diary.read().count(f"load {order} ") == 1


class InferenceSession:
    def __init__(self, path, options, providers):
        with open(path, "rb") as model:
            self.order = re.search(rb"<<(.*)>>", model.read()).group(1).decode()
        note("load", self.order, os.getpid(), os.getppid())
        self.misbehave(self.order)

    def misbehave(self, order):
        if order == "abort" or (order == "abort-once" and first_time(order)):
            print("terminate called after throwing an instance of 'std::out_of_range'")
            print("  what():  Attribute not found: axes")
            os.abort()
        elif order == "segfault":
            ctypes.string_at(0)
        elif order == "exit":
            os._exit(7)
        elif order == "killed" or (order == "killed-once" and first_time(order)):
            os.kill(os.getpid(), signal.SIGKILL)
        elif order == "kills-agent" or (order == "kills-agent-once" and first_time(order)):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(300)
        elif order == "prints":
            print("a warning")
        elif order == "prints-and-waits":
            print("another warning")
            time.sleep(0.2)
        elif order == "waits":
            time.sleep(0.4)
        elif order == "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            sleeper = [sys.executable, "-c", "import time; time.sleep(300)"]
            note("child", subprocess.Popen(sleeper).pid)
            time.sleep(300)
        elif order == "daemon":
            sleeper = [sys.executable, "-c", "import time; time.sleep(300)"]
            note("child", subprocess.Popen(sleeper, start_new_session=True).pid)
            os.abort()
        elif order == "flood":
            while True:
                os.write(1, b"x" * 65535 + b"\n")
        elif order == "chatter":
            os.write(1, b'\xfeTM1\0\0\0\x02{}\n{"kind": "fail"}\n\xff\x00')
            print(os.environ.get("LICENCE"), os.environ.get("MY_TOKEN"), "https://me:pw@host/")
        elif order == "no-driver":
            print("[TRT] [E] CUDA initialization failure with error: 35")
            raise RuntimeError("no engine")
        elif order == "oom" or (order == "oom-once" and first_time(order)):
            raise RuntimeError("Cuda Error in allocate: 2 (out of memory)")

    def get_outputs(self):
        return [SimpleNamespace(name="y")]

    def run(self, names, feeds):
        if self.order == "run-fails":
            raise RuntimeError("the kernel gave up")
        if self.order.startswith("unless-sorted-") and (np.diff(feeds["x"]) < 0).any():
            self.misbehave(self.order[len("unless-sorted-") :])
        if self.order == "run-aborts-once" and first_time(self.order):
            os.abort()
        if self.order == "slow":
            start = time.time()
            time.sleep(0.01)
            note("ran", os.getpid(), start, time.time())
        if self.order == "huge":
            return [np.broadcast_to(np.float32(0), [2**40])]
        y = np.maximum(feeds["x"], 0)
        if self.order == "wrong":
            y[0, 2] += 0.5
        return [y]
