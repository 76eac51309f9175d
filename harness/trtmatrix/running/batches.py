"""Running small, untimed jobs ahead of their cells, several in one request.

For a tiny model, passing each job from process to process takes longer than running it.
"""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from trtmatrix.agent.protocol import Frame
from trtmatrix.cases.records import Case
from trtmatrix.cases.samples import sample_count
from trtmatrix.cells import Precision
from trtmatrix.errors import InputError
from trtmatrix.running.file_watch import FileWatch
from trtmatrix.running.measuring import Measurement
from trtmatrix.running.requests import has_small_inputs
from trtmatrix.targets.replies import Response, response
from trtmatrix.targets.session import Session

SIZE = 32
MAX_AHEAD = 512
_SMALL_BYTES = 2**16


class BatchedJob(NamedTuple):
    measurement: Measurement
    files: FileWatch
    response: Response


class _PlannedJob(NamedTuple):
    measurement: Measurement
    files: FileWatch
    request: Frame


class Batches:
    """Keeps one batch running while the cells of the one before it are judged.

    A case that gets no answer here, for whatever reason, is measured by itself as any other is.
    """

    def __init__(self, session: Session, plan: Callable[[Case], Measurement]) -> None:
        self._session, self._plan = session, plan
        self._added: set[int] = set()
        self._unplanned: deque[Case] = deque()
        self._planned: list[_PlannedJob] = []
        self._running = 0  # so many of the first planned jobs
        self._answered: dict[int, tuple[_PlannedJob, Frame]] = {}  # by the id of the case

    def add(self, cases: Iterable[Case]) -> None:
        """In the order in which they will be taken. One that was added before is passed over."""
        for case in cases:
            if id(case) not in self._added and _is_small(case):
                self._added.add(id(case))
                self._unplanned.append(case)

    def run_ahead(self) -> None:
        """Before the first `take`: start the jobs of the cases so far, and do not wait for them."""
        if len(self._added) < SIZE:
            return
        while self._unplanned and self._running < MAX_AHEAD:
            self._plan_up_to(self._running + SIZE)
            self._session.extend_batch([job.request for job in self._planned[self._running :]])
            self._running = len(self._planned)

    def take(self, case: Case) -> BatchedJob | None:
        """The job of `case` with its response, once. After None, the agent is free for a job."""
        if len(self._added) < SIZE:
            return None
        while id(case) not in self._answered and self._is_next(case):
            # Enough to keep the agent at work while the answers of a long batch are judged.
            self._advance(max(SIZE, self._running // 2))
        if id(case) not in self._answered:
            self._advance(0)
            return None
        if not self._running and len(self._answered) <= SIZE:
            self._advance(SIZE)
        job, answer = self._answered.pop(id(case))
        return BatchedJob(job.measurement, job.files, response(answer))

    def skip(self, case: Case) -> None:
        """For a case that comes while there is no agent."""
        if self._is_next(case):
            self._unplanned.popleft()

    def forget(self) -> None:
        """The agent is gone. If a job was the cause, that will show when it runs alone."""
        self._planned, self._answered, self._running = [], {}, 0

    def _is_next(self, case: Case) -> bool:
        if self._planned:
            return self._planned[0].measurement.case is case
        return bool(self._unplanned) and self._unplanned[0] is case

    def _plan_up_to(self, count: int) -> None:
        while self._unplanned and len(self._planned) < count:
            case = self._unplanned.popleft()
            with suppress(InputError):
                files, measurement = FileWatch(case.model), self._plan(case)
                request = self._session.batch_frame(measurement.plan.request)
                self._planned.append(_PlannedJob(measurement, files, request))

    def _advance(self, count: int) -> None:
        """Collect the answers of the running batch, and start one of up to `count` jobs."""
        self._plan_up_to(self._running + count)
        running = self._planned[: self._running]
        coming = [job.request for job in self._planned[self._running : self._running + count]]
        if not (running or coming):
            return
        timeout = max((job.measurement.plan.request.timeout for job in running), default=0)
        answers = self._session.next_batch(coming, len(running), timeout)
        self._running = len(coming) if len(answers) == len(running) else 0
        del self._planned[: len(answers)]
        for job, answer in zip(running, answers, strict=False):
            if answer:
                self._answered[id(job.measurement.case)] = job, answer


def _is_small(case: Case) -> bool:
    """Whether its job is quick to plan and to send, and has nothing to follow it."""
    return (
        case.precision is Precision.FP32
        and sum(part.size for part in case.model.parts) < _SMALL_BYTES
        and has_small_inputs(case)
        and sample_count(case) == 1
    )
