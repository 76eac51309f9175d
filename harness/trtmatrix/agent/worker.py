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
from contextlib import suppress
from typing import Any, List, Optional, Sequence, Union

from . import batch, shared_file
from .answers import JobResults, job_passed, or_failure, passed, shortened
from .boot import Sources, kept_from_collector
from .interface import (
    Control,
    Engine,
    Input,
    Job,
    JobResult,
    KeptNode,
    LabFault,
    LoadedEngine,
    Settings,
    Tensor,
    Timing,
    Unsupported,
)
from .progress import ProgressWriter
from .protocol import (
    Channel,
    Closed,
    Frame,
    Header,
    join_frames,
    ready,
    split_frames,
    unpack_tensors,
)
from .timing import sample_pairs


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
        channel.send(*or_failure(worker.open, channel.receive()))
        while True:
            request = channel.receive()
            if request.header["kind"] == "done":
                worker.unload()
            else:
                channel.send(*or_failure(worker.serve, request))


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
        name = ".engines." + settings.engine.replace("-", "_")
        with kept_from_collector():
            self._engine = importlib.import_module(name, __package__).open_engine(settings)
        return Frame(dict(self._engine.describe()._asdict(), kind="ready"), b"")

    def serve(self, request: Frame) -> Frame:
        header = request.header
        if header["kind"] == "job":
            return job_passed(self._execute(_job(request), _next_feeds(request)))
        if header["kind"] == "jobs":
            return self._serve_several(split_frames(request))
        if header["kind"] == "unload":
            self.unload()
            return passed(JobResult("run"))
        if self._loaded is None:
            raise LabFault("the engine is no longer loaded")
        if header["kind"] == "sample":
            return shared_file.serve(request, self._run_sample)
        timing = Timing(*header["timing"])
        if header["kind"] == "time":
            return passed(JobResult("run", samples_ms=self._loaded.time(timing)))
        answer = passed(JobResult("run"))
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

    def _serve_several(self, requests: Sequence[Frame]) -> Frame:
        """Goes on for as long as each job simply passes. Gives the answer to the last that ran.

        The answers before it are sent first, in one frame, so that the agent wakes only once.
        """
        jobs = [(_job(request), _next_feeds(request)) for request in requests]
        outcomes: List[Union[JobResults, Frame]] = []
        times = [time.monotonic()]
        for job, next_feeds in jobs:
            outcome = or_failure(self._execute, job, next_feeds)
            self.unload()
            outcomes.append(outcome)
            times.append(time.monotonic())
            if isinstance(outcome, Frame) or outcome.first.restart_worker or self._has_printed():
                break
            if times[-1] - times[0] > batch.SECONDS or outcome.size * len(jobs) >= batch.MAX_BYTES:
                break
        answers = [each if isinstance(each, Frame) else job_passed(each) for each in outcomes]
        for answer, start, end in zip(answers, times, times[1:]):
            answer.header.update(loaded=False, seconds=end - start)
        self._channel.send(*join_frames("passed", [shortened(each) for each in answers[:-1]]))
        return answers[-1]

    def _has_printed(self) -> bool:
        """Either the output is still in its pipe, or the agent has sent a request on seeing it."""
        try:
            unread = fcntl.ioctl(1, termios.FIONREAD, bytes(4))
        except OSError:
            return True
        channel = self._channel
        return any(unread) or channel.decoder.midway or bool(ready([channel.read_fd], 0))

    def _execute(self, job: Job, next_feeds: Sequence[Tensor]) -> JobResults:
        self.unload()
        self._progress.begin_job()
        result = self._engine.execute(job, self._progress.enter)
        if job.abort:
            os.abort()
        if not result.loaded:
            return JobResults(result, None)
        self._job, self._loaded = job, result.loaded
        second = or_failure(result.loaded.run, next_feeds) if next_feeds else None
        return JobResults(result, second if isinstance(second, JobResult) else None)

    def _run_sample(self, sample: Frame) -> Frame:
        assert self._loaded is not None
        return passed(self._loaded.run(unpack_tensors(sample.header["feeds"], sample.body)))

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


def _job(request: Frame) -> Job:
    fields: Any = dict(request.header["job"])
    fields.update(
        inputs=[Input(*values) for values in fields["inputs"]],
        feeds=unpack_tensors(fields["feeds"], request.body),
        keep_fp32=[KeptNode(*values) for values in fields.get("keep_fp32", ())],
        timing=fields.get("timing") and Timing(*fields["timing"]),
    )
    return Job(**fields)


def _next_feeds(job: Frame) -> Sequence[Tensor]:
    """A small second sample may come with the job, at the end of its body."""
    listed = job.header.get("next_feeds", ())
    return unpack_tensors(listed, job.body[len(job.body) - sum(feed[3] for feed in listed) :])
