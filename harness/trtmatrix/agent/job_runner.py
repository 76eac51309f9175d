"""Running a job in a worker, with the retries that tell a model's crash from an outside kill."""

import os
import platform
import signal
import sys
from contextlib import ExitStack
from itertools import takewhile
from typing import Dict, List, Optional, Sequence

from . import device, out_of_memory
from .boot import Sources
from .device_locks import DeviceLocks
from .harness_pipe import HarnessPipe
from .interface import LabFault
from .protocol import Frame, Header, join_frames
from .supervisor import Worker, as_bytes

START_DEADLINE = 180.0
VERBOSE_RETRY_SECONDS = 20.0

VISIBLE_GPU = "TRTMATRIX_VISIBLE_GPU"
"""Set in a container that was given one GPU: the number which that GPU has in there."""

# Engines do not die of these. An operator or the kernel sends them.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_KILLS_IN_A_ROW = 4


class StartFailed(LabFault):
    def __init__(self, answer: Header) -> None:
        super().__init__(answer["message"])
        self.answer = answer


class JobRunner:
    """Keeps one worker. It is replaced when it dies or fails in a run, as CUDA errors persist."""

    def __init__(self, sources: Sources, hello: Header, pipe: HarnessPipe) -> None:
        self._sources, self._pipe = sources, pipe
        self._settings = hello["settings"]
        self._environment = _worker_environment(hello)
        self._gpu_index = _gpu_index(hello)
        self._gpu: Optional[int] = None
        self._notes = [
            f"library_path: the target has no folder {folder}"
            for folder in hello["library_path"]
            if not os.path.isdir(as_bytes(os.path.expanduser(folder)))
        ]
        self._locks = DeviceLocks(
            self._environment.get("TRTMATRIX_LOCKS"), lambda: pipe.wait((), 0.005, queued=True)
        )
        self._worker: Optional[Worker] = None
        self._description: Header = {}
        self._gpu_lock = ExitStack()  # held for as long as a job's engine is loaded
        self._loaded = self._must_restart = False

    @property
    def visible_gpu(self) -> Optional[int]:
        """The engine's GPU, as nvidia-smi numbers it here."""
        return None if self._gpu is None else int(os.environ.get(VISIBLE_GPU, self._gpu))

    def describe(self) -> Header:
        with self._locks.processor():
            self._ready_worker()
        self._gpu = self._gpu_index if self._description["uses_gpu"] else None
        return self._description

    def run(self, request: Frame) -> Frame:
        """Run a job. If its engine stays loaded, `follow_up` may be called until `finish`."""
        self.finish()
        self._gpu_lock.enter_context(self._locks.gpu(self._gpu))
        try:
            answer = self._run_locked(request)
            self._loaded = bool(answer.header.get("loaded"))
        finally:
            if not self._loaded:
                self.finish()
        return answer

    def run_several(self, requests: Sequence[Frame], passed: List[Frame]) -> Frame:
        """Run untimed jobs on the processor, up to the first that fails or prints something.

        That job's answer is returned. Those of the jobs before it are added to `passed`.
        """
        self.finish()
        timeout = requests[0].header["timeout"]
        requests = list(takewhile(lambda each: each.header["timeout"] == timeout, requests))
        if self._description["leaks_memory"]:
            requests = requests[:1]
        with self._locks.processor():
            answer = self._attempt(join_frames("jobs", requests), timeout, passed)
            answer = self._confirmed(answer, requests[len(passed)])
        for each in (*passed, answer):
            self._add_remarks(each.header, None)
        return answer

    def follow_up(self, request: Frame) -> Frame:
        """Another sample or timing on the engine that is loaded."""
        if not (self._loaded and self._worker and self._worker.alive):
            raise LabFault("the engine's process ended between two samples.")
        timed = request.header["kind"] != "sample"
        with self._locks.processor(alone=timed and self._gpu is None):
            answer = self._worker.ask(request, request.header["timeout"])
        header = answer.header
        header["stage"] = "run"
        if header["kind"] in ("pass", "unsupported", "damaged", "send_body"):
            return answer
        self.stop()
        self.finish()
        if header.get("signal") in _FROM_OUTSIDE:
            raise LabFault("the engine's process was killed from outside, or for lack of memory.")
        header["memory_in_use"] = out_of_memory.share_in_use(self.visible_gpu)
        header["memory_limit"] = out_of_memory.imposed_limit()
        return answer

    def finish(self) -> None:
        """Unload the last job's engine, and free the GPU for other runs."""
        if self._must_restart:
            self.stop()
        elif self._loaded and self._worker and self._gpu is None:
            self._worker.tell({"kind": "done"})
        elif self._loaded and self._worker:
            # The next holder of the GPU must find its memory free, so this waits for an answer.
            answer = self._worker.ask(Frame({"kind": "unload"}, b""), START_DEADLINE)
            if answer.header["kind"] != "pass":
                self.stop()
        self._loaded = False
        self._gpu_lock.close()

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker, self._must_restart = None, False

    def _run_locked(self, request: Frame) -> Frame:
        job, timeout = request.header["job"], request.header["timeout"]
        # Only a job that has the device to itself can be blamed for running out of memory.
        alone = request.header["alone"]
        if alone:
            self.stop()
        with self._locks.processor(alone=alone or (bool(job["timing"]) and self._gpu is None)):
            in_use = out_of_memory.share_in_use(self.visible_gpu) if alone else None
            answer = self._confirmed(self._attempt(request, timeout), request)
            if answer.header.get("samples_ms"):
                answer.header["conditions"] = device.conditions(self.visible_gpu)
        self._add_remarks(answer.header, in_use)
        return answer

    def _add_remarks(self, answer: Header, memory_in_use: Optional[float]) -> None:
        if answer["kind"] in ("fail", "crash"):
            answer["memory_limit"] = out_of_memory.imposed_limit()
        answer.update(memory_in_use=memory_in_use, notes=answer.get("notes", []) + self._notes)

    def _confirmed(self, answer: Frame, request: Frame) -> Frame:
        """A crash, and a hang in the parser, are tried again."""
        timeout = request.header["timeout"]
        if answer.header["kind"] == "crash":
            return self._confirm_crash(answer, request, timeout)
        if answer.header["kind"] == "timeout" and answer.header["stage"] == "parse":
            # Only a verbose parser tells which node it hangs in, and only a verbose trtexec
            # before 8.0 tells that it got past parsing.
            again = self._attempt(_verbose(request), min(timeout, VERBOSE_RETRY_SECONDS)).header
            if again["kind"] == "timeout":
                answer.header.update(stage=again["stage"], log=again["log"])
        return answer

    def _confirm_crash(self, answer: Frame, request: Frame, timeout: float) -> Frame:
        """A crash counts once a fresh worker has it too; a kill, only when it comes every time."""
        crashes: List[Header] = []
        kills, oom_kills = 0, out_of_memory.oom_kills()
        while answer.header["kind"] == "crash":
            if answer.header.get("signal") in _FROM_OUTSIDE:
                kills += 1
                if kills == _KILLS_IN_A_ROW:
                    answer.header["oom_killed"] = out_of_memory.oom_kills() != oom_kills
                    return answer
            elif crashes:
                return answer
            else:
                crashes.append({key: answer.header[key] for key in ("stage", "message")})
            answer = self._attempt(_verbose(request) if crashes else request, timeout)
        answer.header.update(crashes=crashes, kills=kills)
        return answer

    def _attempt(
        self, request: Frame, timeout: float, passed: Optional[List[Frame]] = None
    ) -> Frame:
        try:
            answer = self._ready_worker().ask(request, timeout, passed)
        except BaseException:
            self.stop()  # while the device is still ours
            raise
        kind, stage = answer.header["kind"], answer.header["stage"]
        if kind not in ("pass", "unsupported") and (kind != "fail" or stage == "run"):
            self.stop()
        elif self._description["leaks_memory"] or answer.header.get("restart_worker"):
            self._must_restart = True
        return answer

    def _ready_worker(self) -> Worker:
        if self._worker and self._worker.alive and not self._must_restart:
            return self._worker
        self.stop()
        self._worker = Worker(self._sources, self._environment, self._pipe)
        request = Frame({"kind": "open", "settings": self._settings}, b"")
        answer = self._worker.ask(request, START_DEADLINE).header
        if answer["kind"] != "ready":
            self.stop()
            raise StartFailed(answer)
        if self._description and answer["version"] != self._description["version"]:
            raise LabFault(f"the engine became version {answer['version']} during the run.")
        self._description = answer
        return self._worker


def _verbose(request: Frame) -> Frame:
    return Frame(dict(request.header, job=dict(request.header["job"], verbose=True)), request.body)


def _gpu_index(hello: Header) -> int:
    """The GPU to lock, as its machine numbers it, however the user chose it."""
    first = _worker_environment(hello).get("CUDA_VISIBLE_DEVICES", "").partition(",")[0]
    if first.isdigit() and VISIBLE_GPU not in os.environ:
        return int(first)
    return hello["gpu"] or 0


def _worker_environment(hello: Header) -> Dict[str, str]:
    environment = dict(os.environ, PYTHONIOENCODING="utf-8:replace")
    if hello["guest"]:  # locally, a virtualenv from uv would compile NumPy again at each start
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
    if hello["gpu"] is not None:
        # Numbered as nvidia-smi numbers them.
        visible = os.environ.get(VISIBLE_GPU, str(hello["gpu"]))
        environment.update(CUDA_DEVICE_ORDER="PCI_BUS_ID", CUDA_VISIBLE_DEVICES=visible)
    if platform.machine() == "aarch64" and sys.version_info < (3, 7):
        # Without this, NumPy 1.19.5 dies of SIGILL on a Jetson. SSH does not read it from .bashrc.
        environment.setdefault("OPENBLAS_CORETYPE", "ARMV8")
    environment.update(hello["env"], ORT_DISABLE_TELEMETRY="1")
    if hello["library_path"]:
        folders = [*map(os.path.expanduser, hello["library_path"])]
        folders.append(environment.get("LD_LIBRARY_PATH", ""))
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return environment
