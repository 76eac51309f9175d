"""The child that loads the engine. It may die at any moment; the agent does not."""

import fcntl
import importlib
import os
import resource
import shutil
import signal
import sys
import termios
import time
import traceback
from contextlib import suppress
from typing import Any, Callable, Optional, Sequence

from . import batch, shared_file
from .boot import Sources
from .interface import (
    Control,
    DamagedEngine,
    Engine,
    Input,
    Job,
    JobResult,
    KeptNode,
    LabFault,
    LoadedEngine,
    ModelFailure,
    NotInstalled,
    Settings,
    Timing,
    Unsupported,
)
from .progress import ProgressWriter
from .protocol import (
    MAX_BODY,
    TOO_LARGE,
    Channel,
    Closed,
    Frame,
    Header,
    join_frames,
    pack_tensors,
    ready,
    split_frames,
    unpack_tensors,
)
from .timing import sample_pairs

MAX_MESSAGE = 8192

_MAY_BE_ZERO = ("outputs", "dla_fallback", "seconds")


def main(sources: Sources) -> None:
    read_fd, write_fd, progress_fd, lifeline = map(int, sys.argv[2:])
    _die_with_agent(lifeline)
    for fd in (read_fd, write_fd, progress_fd):
        os.set_inheritable(fd, False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A core of a CUDA process fills a board's disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = Channel(read_fd, write_fd)
    with suppress(Closed):
        worker = _Worker(channel, ProgressWriter(progress_fd))
        channel.send(*_answer(worker.open, channel.receive()))
        while True:
            request = channel.receive()
            if request.header["kind"] == "done":
                worker.unload()
            else:
                channel.send(*_answer(worker.serve, request))


def _die_with_agent(lifeline: int) -> None:
    """Leave a watcher that ends this process group when the agent's end of `lifeline` closes.

    An engine that hangs in native code can notice nothing itself, and nor can its children.
    """
    if os.fork():
        os.close(lifeline)
        return
    os.closerange(0, lifeline)
    os.closerange(lifeline + 1, max(map(int, sys.argv[2:])) + 1)
    os.read(lifeline, 1)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _answer(handle: Callable[[Frame], Frame], request: Frame) -> Frame:
    header: Header
    try:
        return handle(request)
    except ModelFailure as failure:
        kind = "crash" if failure.signal else "fail"
        header = {"kind": kind, "node": failure.node, "op": failure.op, "signal": failure.signal}
        message = str(failure)
    except Unsupported as reason:
        header, message = {"kind": "unsupported"}, str(reason)
    except DamagedEngine as damage:
        header, message = {"kind": "damaged"}, str(damage)
    except NotInstalled as fault:
        header, message = {"kind": "not_installed"}, str(fault)
    except LabFault as fault:
        header, message = {"kind": "fault"}, str(fault)
    except MemoryError:
        header, message = {"kind": "fail"}, "MemoryError: out of memory"
    except Closed:
        raise
    except Exception as error:
        traceback.print_exc()
        header, message = {"kind": "fault"}, f"the engine raised {type(error).__name__}: {error}"
    return Frame(dict(header, message=message[:MAX_MESSAGE]), b"")


class _Worker:
    def __init__(self, channel: Channel, progress: ProgressWriter) -> None:
        self._channel, self._progress = channel, progress
        self._engine = Engine()
        self._job: Optional[Job] = None
        self._loaded: Optional[LoadedEngine] = None
        self._accepted: Optional[LoadedEngine] = None
        self._control: Optional[Control] = None

    def open(self, request: Frame) -> Frame:
        settings = Settings(**request.header["settings"])
        module = importlib.import_module(
            ".engines." + settings.engine.replace("-", "_"), __package__
        )
        self._engine = module.open_engine(settings)
        return Frame(dict(self._engine.describe()._asdict(), kind="ready"), b"")

    def serve(self, request: Frame) -> Frame:
        header = request.header
        if header["kind"] == "job":
            return self._with_next_sample(self._execute(_job(request)), request)
        if header["kind"] == "jobs":
            return self._serve_several(split_frames(request))
        if header["kind"] == "unload":
            self.unload()
            return _passed(JobResult("run"))
        if self._loaded is None:
            raise LabFault("the engine is no longer loaded")
        if header["kind"] == "sample":
            return shared_file.serve(request, self._run_sample)
        timing = Timing(*header["timing"])
        if header["kind"] == "time":
            return _passed(JobResult("run", samples_ms=self._loaded.time(timing)))
        answer = _passed(JobResult("run"))
        if header["accepted"]:
            other = self._accepted_engine(header["accepted"]).turn
        else:
            self._control = self._control or self._engine.control()
            if self._control is None:
                raise Unsupported("this engine has no control workload")
            answer.header["control"], other = self._control
        answer.header["pairs_ms"] = sample_pairs(self._loaded.turn, other, timing)
        return answer

    def unload(self) -> None:
        engines, self._accepted, self._loaded = (self._accepted, self._loaded), None, None
        self._job = None
        for engine in filter(None, engines):
            engine.close()

    def _serve_several(self, jobs: Sequence[Frame]) -> Frame:
        """Goes on for as long as each job simply passes. Gives the answer to the last that ran.

        The answers before it are sent first, in one frame.
        """
        passed = []
        now = time.monotonic()
        deadline = now + batch.SECONDS
        for job in jobs:
            answer = _answer(self.serve, job)
            self.unload()
            started, now = now, time.monotonic()
            header = answer.header
            header.update(loaded=False, seconds=now - started)
            is_plain = header["kind"] == "pass" and not header["restart_worker"]
            is_within_limits = now < deadline and len(answer.body) * len(jobs) < batch.MAX_BYTES
            if job is jobs[-1] or not (is_plain and is_within_limits) or self._has_printed():
                break
            passed.append(answer)
        shortened = [Frame(_shortened(header), body) for header, body in passed]
        self._channel.send(*join_frames("passed", shortened))
        return answer

    def _has_printed(self) -> bool:
        """Either the output is still in its pipe, or the agent has sent a request on seeing it."""
        try:
            unread = fcntl.ioctl(1, termios.FIONREAD, bytes(4))
        except OSError:
            return True
        channel = self._channel
        return any(unread) or channel.decoder.midway or bool(ready([channel.read_fd], 0))

    def _execute(self, job: Job) -> Frame:
        self.unload()
        self._progress.begin_job()
        result = self._engine.execute(job, self._progress.enter)
        if job.abort:
            os.abort()
        if result.loaded:
            self._job, self._loaded = job, result.loaded
        return _passed(result)

    def _run_sample(self, sample: Frame) -> Frame:
        assert self._loaded is not None
        return _passed(self._loaded.run(unpack_tensors(sample.header["feeds"], sample.body)))

    def _with_next_sample(self, answer: Frame, job: Frame) -> Frame:
        """A small second sample may come with the job, at the end of its body."""
        listed = job.header.get("next_feeds")
        if listed and self._loaded:
            body = job.body[len(job.body) - sum(feed[3] for feed in listed) :]
            second = _answer(self.serve, Frame({"kind": "sample", "feeds": listed}, body))
            if second.header["kind"] == "pass" and len(answer.body) + len(second.body) < MAX_BODY:
                answer.header["next"] = dict(_shortened(second.header), offset=len(answer.body))
                return Frame(answer.header, answer.body + second.body)
        return answer

    def _accepted_engine(self, files: Header) -> LoadedEngine:
        assert self._job is not None
        if self._accepted is None:
            job = self._job._replace(
                model=files["model"],
                load_engine=files["engine"],
                outputs=files["outputs"],
                output_types=files["output_types"],
                timing=None,
                want_outputs=False,
                save_engine=None,
                timing_cache=None,
            )
            self._accepted = self._engine.execute(job, lambda stage: None).loaded
        if self._accepted is None:
            raise Unsupported("it does not run")
        return self._accepted


def _passed(result: JobResult) -> Frame:
    header: Header = dict(
        result._asdict(),
        kind="pass",
        outputs=None,
        samples_ms=[round(sample, 6) for sample in result.samples_ms],
        layers_ms=result.layers_ms or {},
        notes=list(result.notes),
        costs=result.costs or {},
        flags=[flag[:MAX_MESSAGE] for flag in result.flags],
        loaded=result.loaded is not None,
    )
    if result.outputs is None:
        return Frame(header, b"")
    if sum(len(tensor.data) for tensor in result.outputs) > MAX_BODY:
        header["notes"].append(TOO_LARGE)
        return Frame(header, b"")
    header["outputs"], body = pack_tensors(result.outputs)
    return Frame(header, body)


def _shortened(passed: Header) -> Header:
    """For an answer that the agent only hands on. The harness takes a missing field for empty."""
    return {name: value for name, value in passed.items() if value or name in _MAY_BE_ZERO}


def _job(request: Frame) -> Job:
    fields: Any = dict(request.header["job"])
    fields.update(
        inputs=[Input(*values) for values in fields["inputs"]],
        feeds=unpack_tensors(fields["feeds"], request.body),
        keep_fp32=[KeptNode(*values) for values in fields.get("keep_fp32", ())],
        timing=fields.get("timing") and Timing(*fields["timing"]),
    )
    return Job(**fields)
