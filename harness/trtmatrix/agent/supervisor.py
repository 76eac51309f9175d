"""One worker process as the agent sees it: its deadline, its output and its death."""

import ctypes
import glob
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Dict, List, Optional

from .batch import left_out
from .boot import LOADER, Sources, payload
from .folder_locks import hold_new, remove_abandoned
from .harness_pipe import HEARTBEAT, HarnessPipe
from .log_excerpt import MAX_KEPT, Excerpt
from .progress import ProgressReader
from .protocol import Channel, ChannelError, Frame, Garbled, Header, ready, split_frames

MAX_OUTPUT = 256 * 2**20
MAX_LOG_OF_A_PASS = 8 * 1024

_PROGRESS_SECONDS = 0.05  # how late the agent may notice that the next job of a batch has begun
_SCRATCH = "trtmatrix-worker-"
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of whatever a worker leaves, even of a process that left its group."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Worker:
    def __init__(self, sources: Sources, environment: Dict[str, str], pipe: HarnessPipe) -> None:
        self._pipe = pipe
        temporary = environment.get("TMPDIR") or tempfile.gettempdir()
        remove_abandoned(temporary, _SCRATCH)
        self._scratch, held = hold_new(temporary, _SCRATCH)
        (its_read, our_write), (our_read, its_write), (its_lifeline, lifeline) = (
            os.pipe() for _ in range(3)
        )
        self._progress_fd, its_progress = os.pipe()
        os.set_blocking(self._progress_fd, False)
        its_fds = (its_read, its_write, its_progress, its_lifeline)
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-c", LOADER, "trtmatrix-worker", *map(str, its_fds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=its_fds,
            env={
                as_bytes(k): as_bytes(v) for k, v in dict(environment, TMPDIR=self._scratch).items()
            },
            start_new_session=True,
        )
        for fd in its_fds:
            os.close(fd)
        assert self._process.stdin and self._process.stdout
        self._fds = [our_read, our_write, self._progress_fd, lifeline, held]
        self._output = self._process.stdout
        self._output_open = True
        self._channel = Channel(our_read, our_write, patience=20)
        with suppress(BrokenPipeError), self._process.stdin as program:
            program.write(payload(sources, "worker"))

    @property
    def alive(self) -> bool:
        return bool(self._fds) and self._process.poll() is None

    def ask(self, request: Frame, seconds: float, passed: Optional[List[Frame]] = None) -> Frame:
        """The worker's answer with its log, or one that says how it died, hung or flooded.

        For a request of several jobs, that is the answer of the last one that began. Those before
        it printed nothing, and are added to `passed`: as left out, if their answers were lost with
        the worker. Each of them has `seconds`.
        """
        log, progress = Excerpt(), ProgressReader(self._progress_fd)
        try:
            self._channel.send(*request)
            answer = self._await(log, progress, seconds, passed)
        except Garbled as error:
            answer = Frame({"kind": "fault", "message": f"the engine's pipe broke: {error}"}, b"")
        except ChannelError:
            answer = Frame(self._death(), b"")
        kind = answer.header["kind"]
        if kind != "timeout":  # the job that is too late may have ended this very moment
            progress.read()
        if passed is not None:
            passed += [left_out() for _ in range(len(passed), progress.jobs - 1)]
        if kind in ("crash", "timeout", "flood", "fault"):
            self._kill()
        while log.total <= MAX_OUTPUT and self._output_open and ready([self._output.fileno()], 0):
            self._read_output(log)
        answer.header.setdefault("stage", progress.stage)
        answer.header["log"] = log.text(MAX_LOG_OF_A_PASS if kind == "pass" else MAX_KEPT)
        return answer

    def tell(self, header: Header) -> None:
        """Send a request that has no answer. If the worker has died, the next request finds out."""
        with suppress(ChannelError):
            self._channel.send(header)

    def stop(self) -> None:
        if self._fds:
            self._kill()
            self._output.close()
            while self._fds:
                os.close(self._fds.pop())
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _await(
        self, log: Excerpt, progress: ProgressReader, seconds: float, passed: Optional[List[Frame]]
    ) -> Frame:
        deadline = time.monotonic() + seconds
        while True:
            for frame in iter(self._channel.decoder.next_frame, None):
                if passed is None or frame.header["kind"] != "passed":
                    return frame
                passed += split_frames(frame)
            if progress.read() and progress.jobs > 1:
                deadline = time.monotonic() + seconds
            left = deadline - time.monotonic()
            if left <= 0:
                return Frame({"kind": "timeout", "message": f"no result in {seconds:g} s"}, b"")
            if log.total > MAX_OUTPUT:
                message = f"stopped after a flood of output, over {MAX_OUTPUT >> 20} MiB"
                return Frame({"kind": "flood", "message": message}, b"")
            output = [self._output.fileno()] if self._output_open else []
            before = time.monotonic()
            pause = left if passed is None else min(left, _PROGRESS_SECONDS)
            readable = self._pipe.wait([self._channel.read_fd, *output], pause)
            if time.monotonic() - before > 2 * HEARTBEAT:
                deadline += time.monotonic() - before  # the whole machine was paused
            if output and output[0] in readable:
                if passed is not None and not log.total:
                    # Before it is read: the worker stops if it finds this request, or its output.
                    self.tell({"kind": "done"})
                self._read_output(log)
            if self._channel.read_fd in readable:
                self._channel.read_some()
            elif self._process.poll() is not None and not ready([self._channel.read_fd], 0):
                return Frame(self._death(), b"")  # a child of its own still holds the pipe open

    def _read_output(self, log: Excerpt) -> None:
        data = os.read(self._output.fileno(), 2**16)
        self._output_open = bool(data)
        log.add(data)

    def _death(self) -> Header:
        try:
            status = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return {"kind": "fault", "message": "the engine's process stopped listening"}
        if status >= 0:
            return {
                "kind": "crash",
                "message": f"the engine ended its process with status {status}",
            }
        return {"kind": "crash", "signal": -status, "message": f"killed by {signal_name(-status)}"}

    def _kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # A process that is stuck in a driver call cannot be killed yet, so the wait is limited.
        give_up = time.monotonic() + 10
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        orphans = _children()
        while orphans and time.monotonic() < give_up:
            for pid in orphans:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, os.WNOHANG)
            time.sleep(0.001)
            orphans = _children()


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def as_bytes(text: str) -> bytes:
    """For system calls, since over SSH Python 3.6 takes paths and the environment for ASCII."""
    return text.encode(errors="surrogateescape")


def _children() -> List[int]:
    # JetPack 4's kernel has no /proc/PID/task/TID/children.
    pids = (int(path[len("/proc/") :]) for path in glob.glob("/proc/[0-9]*"))
    return [pid for pid in pids if _parent(pid) == os.getpid()]


def _parent(pid: int) -> Optional[int]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None
