"""The agent: it answers the harness's requests until the pipe closes. It never touches CUDA."""

import errno
import os
import platform
import signal
from contextlib import suppress
from typing import Any, Callable, List, Optional, Sequence

from . import device
from .batch import BatchRunner
from .blob_cache import BlobCache
from .boot import Sources
from .cached_builds import CachedBuilds
from .harness_pipe import HarnessGone, HarnessPipe
from .interface import LabFault, Unsupported
from .job_runner import JobRunner, StartFailed
from .protocol import SEND_BODY, Frame, Header
from .software import software_hash
from .stale_agent import end_stale_agent, identity
from .supervisor import adopt_orphans, as_bytes
from .upload_cache import ModelCache


def main(sources: Sources) -> None:
    # The protocol moves to its own descriptors, so that a stray print cannot corrupt it.
    pipe = HarnessPipe(os.dup(0), os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    adopt_orphans()
    _on_exit_signals(_leave)
    with suppress(HarnessGone):
        pipe.send({"kind": "started", "identity": identity(os.getpid())})
        hello = pipe.next_request().header
        pipe.give_up_after(hello["abandoned_after"])
        for predecessor in hello["predecessors"]:
            end_stale_agent(predecessor, lambda: pipe.wait((), 0.01))
        server = _Server(sources, hello, pipe)
        try:
            while True:
                server.serve(pipe.next_request())
        finally:
            _on_exit_signals(signal.SIG_IGN)
            server.close()


def _on_exit_signals(handler: Any) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, handler)


def _leave(*_: object) -> None:
    _on_exit_signals(signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise HarnessGone


class _Server:
    def __init__(self, sources: Sources, hello: Header, pipe: HarnessPipe) -> None:
        self._pipe = pipe
        self._jobs = JobRunner(sources, hello, pipe)
        folder = hello["env"].get("TRTMATRIX_CACHE") or os.environ.get("TRTMATRIX_CACHE")
        self._cache = ModelCache(folder, hello["cache_mb"] * 2**20, pipe.heartbeat)
        self._samples = BlobCache(self._cache.space, "samples")
        self._builds = CachedBuilds(self._cache.space, self._jobs.run)
        self._hello = hello
        self._job: Optional[Frame] = None
        self._batches = BatchRunner(self._run_jobs)

    def serve(self, request: Frame) -> None:
        """The first two kinds of request have no answer."""
        if request.header["kind"] == "done":
            self._jobs.finish()
        elif request.header["kind"] == "extend_batch":
            self._batches.extend(request)
        elif request.header["kind"] == "batch":
            self._batches.serve(request, self._pipe.send_when_idle)  # the worker starts first
        else:
            self._pipe.send(*_or_fault(lambda: self._answer(request)))

    def close(self) -> None:
        self._jobs.stop()
        self._builds.release()
        self._cache.close()

    def _run_jobs(self, jobs: Sequence[Frame], passed: List[Frame]) -> Frame:
        if any(job.header["caching"] for job in jobs):  # the caches need work between two jobs
            return _or_fault(lambda: self._answer(jobs[0]))
        return _or_fault(lambda: self._jobs.run_several(jobs, passed))

    def _answer(self, request: Frame) -> Frame:
        header = request.header
        if header["kind"] == "describe":
            return self._describe()
        # A sample with a key is first asked for without its bytes, which may be here already.
        if header.get("body_key") and request.body:
            self._samples.put(header["body_key"], request.body)
        elif header.get("body_key"):
            request = Frame(header, self._samples.get(header["body_key"]) or b"")
            if not request.body:
                return SEND_BODY
        if header["kind"] == "sample":
            return self._jobs.follow_up(request)
        if header["kind"] in ("time", "turns"):
            return self._time(request)
        if header["kind"] == "fetch":
            return self._builds.read_engine(header["offset"])
        # A job waits here for its model, so that one which is cached costs no further round trip.
        if header["kind"] == "job":
            self._job = request
            model = header["job"]["model"] or self._cache.offer(header["key"], header["parts"])
        else:
            model = self._cache.store(request.body)
        return self._run(model) if model else Frame({"kind": "more"}, b"")

    def _describe(self) -> Frame:
        description = self._jobs.describe()
        facts = dict(device.facts(self._jobs.visible_gpu), python=platform.python_version())
        facts.update(description["facts"])
        software = software_hash(self._hello, description["version"], facts)
        self._builds.use(self._hello["settings"]["engine"], software)
        return Frame(dict(description, facts=facts, software=software), b"")

    def _time(self, request: Frame) -> Frame:
        header = request.header
        if header.get("accepted"):
            try:
                header["accepted"] = self._builds.accepted_files(header["accepted"])
            except Unsupported as reason:
                return Frame({"kind": "unsupported", "stage": "run", "message": str(reason)}, b"")
        answer = self._jobs.follow_up(request)
        if answer.header["kind"] == "damaged":
            answer.header["kind"] = "unsupported"
        return answer

    def _run(self, model: str) -> Frame:
        assert self._job is not None
        job, self._job = self._job, None
        job.header["job"]["model"] = model
        answer = self._builds.run(job)
        if answer.header["kind"] != "pass" and not os.path.exists(as_bytes(model)):
            raise LabFault("the model's file vanished while it was being tried.")
        return answer


def _or_fault(answer: Callable[[], Frame]) -> Frame:
    try:
        return answer()
    except StartFailed as failure:
        kind = "not_installed" if failure.answer["kind"] == "not_installed" else "start_failed"
        return Frame(dict(failure.answer, kind=kind), b"")
    except LabFault as fault:
        return Frame({"kind": "fault", "message": str(fault)}, b"")
    except OSError as error:
        return Frame({"kind": "fault", "message": _explain(error)}, b"")
    except MemoryError:
        return Frame({"kind": "fault", "message": "the agent ran out of memory."}, b"")


def _explain(error: OSError) -> str:
    # The second is how tempfile reports that no folder takes a single byte.
    if error.errno in (errno.ENOSPC, errno.EDQUOT) or "No usable temporary" in str(error):
        return "the target's disk is full. Free some space, or lower cache_mb."
    return f"the agent cannot use the target: {error}"
