"""The conversation with one agent: describe, upload, run."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from trtmatrix import logs
from trtmatrix.agent.interface import Job, Tensor, Timing
from trtmatrix.agent.job_runner import START_DEADLINE
from trtmatrix.agent.protocol import Frame, Header, join_frames, pack_tensors
from trtmatrix.agent.shared_file import SharedFile
from trtmatrix.config.records import TargetSpec
from trtmatrix.errors import InputError, LabFaultError, LastingFaultError, NotSetUpError
from trtmatrix.progress import Say
from trtmatrix.targets import frames
from trtmatrix.targets.connection import Connection
from trtmatrix.targets.frames import Part, Request
from trtmatrix.targets.replies import (
    Chunk,
    Ready,
    Response,
    Started,
    Trouble,
    batch_answers,
    checked,
    response,
)
from trtmatrix.targets.transport import Transport

MAX_ENGINE = 32 * 2**30

_CHUNK = 2**20
_MAX_TRIES = 12  # of one job inside the agent, each with a worker's start and the cell's timeout


class Session:
    """After any error it must be closed; it can then be opened again."""

    def __init__(self, target: TargetSpec, transport: Transport, *, engine: str = "") -> None:
        self._target = target
        self._transport = transport
        self._engine = engine or target.engine.value
        self._connection: Connection | None = None
        self._shared_file = SharedFile()
        self._say: Say | None = None
        self._has_job = False  # one that `done` has not ended yet
        self._agents: list[str] = []  # those that may still be running

    @property
    def shares_files(self) -> bool:
        return self._transport.shares_files

    def open(self, say: Say) -> Ready:
        """Start the agent and its engine. Raises `NotSetUpError` or `LabFaultError`."""
        self._say = say
        facts = self._transport.prepare(say)
        self._connection = Connection(self._transport)
        guest = not self._transport.shares_files
        hello = frames.hello_frame(self._target, guest=guest, engine=self._engine).header
        hello.update(predecessors=self._agents, origin=dict(facts))
        agent = checked(Started, self._connection.greet(hello)).identity
        self._agents += [agent] if agent else []
        ready = checked(Ready, self._ask({"kind": "describe"}, seconds=2 * START_DEADLINE))
        del self._agents[:-1]
        return ready.model_copy(update={"facts": {**ready.facts, **facts}})

    def run(self, request: Request) -> Response:
        """If the answer says `loaded`, the engine serves the calls below until `done`."""
        self._has_job = True
        frame = self._ask_by_hash(self._job_frame(request), request.digest)
        if frame.header["kind"] == "more" and not self.shares_files:
            for chunk in self._chunks(request.parts):
                frame = self._ask({"kind": "chunk"}, chunk, seconds=_patience(request.timeout))
        return response(frame)

    def batch_frame(self, request: Request) -> Frame:
        """A job for a batch. Where no cache needs them, fields with their default are left out."""
        header, body = self._job_frame(request)
        if not request.caching:
            usual = Job._field_defaults
            job = {k: v for k, v in header["job"].items() if k not in usual or v != usual[k]}
            del header["key"], header["parts"]
            header["job"] = job
        return Frame(header, body)

    def next_batch(self, jobs: Sequence[Frame], running: int, timeout: float) -> list[Frame | None]:
        """Wait for the answers to the jobs that are `running`, and start `jobs`.

        The agent ends a slow batch early. There are then fewer answers, and `jobs` do not start.
        Only for an agent that `shares_files`. No engine stays loaded after its job.
        """
        frame = self._ask(*join_frames("batch", jobs), seconds=_patience(timeout))
        return batch_answers(frame, running)

    def extend_batch(self, jobs: Sequence[Frame]) -> None:
        """Add jobs to those that are running."""
        assert self._connection is not None
        self._connection.send(*join_frames("extend_batch", jobs))

    def sample(
        self, feeds: Sequence[Tensor], timeout: float, digest: str | None = None
    ) -> Response:
        request = frames.sample_frame(feeds, timeout)
        ask = partial(self._ask_by_hash, digest=digest)
        return response(self._shared_file.ask(request, ask) if self.shares_files else ask(request))

    def time(self, timing: Timing, timeout: float) -> Response:
        return response(self._ask(*frames.time_frame(timing, timeout), seconds=_patience(timeout)))

    def turns(self, timing: Timing, accepted: str | None, timeout: float) -> Response:
        frame = frames.turns_frame(timing, accepted, timeout)
        return response(self._ask(*frame, seconds=_patience(timeout)))

    def fetch(self) -> Iterator[bytes]:
        """The bytes of the engine that the last job saved."""
        offset = 0
        while offset <= MAX_ENGINE:
            frame = self._ask({"kind": "fetch", "offset": offset}, seconds=START_DEADLINE)
            checked(Chunk, frame)
            if not frame.body:
                return
            offset += len(frame.body)
            yield frame.body
        raise LabFaultError(f"the engine is over the limit of {MAX_ENGINE >> 30} GiB")

    def done(self) -> None:
        with suppress(LabFaultError):  # the results are in; the next job finds out
            if self._connection and self._has_job:
                self._has_job = False
                self._connection.send(*frames.DONE)

    def interrupt(self) -> None:
        """From another thread: make a waiting call fail now."""
        self._transport.interrupt()
        if connection := self._connection:
            connection.interrupt()

    def hang_up(self) -> None:
        """Let the agent exit, without waiting for it. Only `close` may follow."""
        if self._connection:
            self._connection.hang_up()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        try:
            if connection:
                connection.close()
        finally:
            self._shared_file.close()
            self._transport.close()

    def _job_frame(self, request: Request) -> Frame:
        path = str(request.parts[0].path.absolute()) if self.shares_files else None
        header, body = frames.job_frame(request, path)
        header["next_feeds"], next_body = pack_tensors(request.next_feeds)
        return Frame(header, body + next_body)

    def _ask_by_hash(self, request: Frame, digest: str | None) -> Frame:
        """Feeds with a digest are sent only if the target does not have them yet."""
        header, body = request
        seconds = _patience(header["timeout"])
        if digest and body and not self._transport.shares_files:
            listed = header.get("job", header)["feeds"]
            header["body_key"] = hashlib.sha256(ascii((digest, listed)).encode()).hexdigest()
            if (answer := self._ask(header, seconds=seconds)).header["kind"] != "send_body":
                return answer
        return self._ask(header, body, seconds=seconds)

    def _chunks(self, parts: Sequence[Part]) -> Iterator[bytes]:
        size = sum(part.size for part in parts)
        if size > 32 * _CHUNK and self._say:
            self._say(f"{self._target.name}: uploading {parts[0].location}, {size >> 20} MB")
        for part in parts:
            try:
                with part.path.open("rb") as file:
                    for start in range(0, max(part.size, 1), _CHUNK):
                        yield file.read(min(_CHUNK, part.size - start))
            except OSError as error:
                problem = f"cannot read the model any more: {error.strerror}"
                raise InputError(problem, "Run again.", path=part.path) from None

    def _ask(self, header: Header, body: bytes = b"", *, seconds: float) -> Frame:
        """The agent keeps the deadlines; `seconds` only guards against one that does not."""
        assert self._connection is not None
        self._connection.send(header, body)
        asked = started = time.monotonic()
        told = False
        while (frame := self._connection.receive()).header["kind"] == "alive":
            if frame.header.get("queued"):
                started = time.monotonic()
                if not told and started - asked > 15 and self._say:
                    self._say(f"{self._target.name}: waiting for other work on the same device")
                    told = True
            elif time.monotonic() - started > seconds:
                problem = f"the agent on {self._transport.label} does not finish its work"
                raise LabFaultError(problem, "Try `trtmatrix doctor`.")
        if frame.header["kind"] in ("fault", "start_failed", "not_installed"):
            raise self._trouble(checked(Trouble, frame))
        return frame

    def _trouble(self, trouble: Trouble) -> Exception:
        target = self._target
        if trouble.kind == "not_installed":
            names_a_place = target.ssh or target.image or target.pip or target.python
            if names_a_place or target.trtexec:
                return LastingFaultError(trouble.message)
            return NotSetUpError(trouble.message)
        if trouble.kind == "fault":
            return LabFaultError(trouble.message)
        # Why an engine does not start is often only in what it printed.
        reading = logs.read_log(trouble.log)
        problem = f"{self._engine} does not start on {self._transport.label}: {trouble.message}"
        if reading.message and reading.message not in trouble.message:
            return LabFaultError(f"{problem} ({reading.message})", reading.remedy)
        return LabFaultError(problem)


def _patience(timeout: float) -> float:
    return _MAX_TRIES * (timeout + START_DEADLINE)
