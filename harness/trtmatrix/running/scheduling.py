"""Running the columns of a plan side by side. The agents' locks keep timed work apart."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence

from trtmatrix.cases.records import Case
from trtmatrix.cells import Cell, CellKey, Status
from trtmatrix.errors import LabFaultError
from trtmatrix.running.column import Column, RunContext
from trtmatrix.running.target_runner import Interrupted
from trtmatrix.targets.connection import start_thread

_CLEAN_UP = 20.0  # seconds that the columns get to close their targets after an interruption


def run_columns(
    context: RunContext, done: Container[CellKey], keep: Callable[[Cell], None]
) -> None:
    """Call `keep` with each cell that is not `done` as it finishes, one call at a time."""
    keeping = threading.Lock()

    def keep_in_turn(cell: Cell) -> None:
        with keeping:
            keep(cell)

    work = []
    for target in context.plan.targets:
        cases = [c for c in context.plan.columns[target.name] if c.key(target.name) not in done]
        if cases:
            pool = context.pool(target)
            shared = _SharedCases(cases, pool)
            work += [(column, shared) for column in pool]
    connecting = {column: threading.Event() for column, _ in work if not column.runner.target.ssh}
    endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def serve(column: Column, cases: _SharedCases) -> None:
        try:
            try:
                if column.connect() and column in connecting:
                    connecting[column].set()
                    # Installs and predictions take no device lock, so timed work lets them finish.
                    for connected in connecting.values() if context.plan.selection.timed else ():
                        connected.wait()
                if not context.plan.selection.timed:
                    cases.announce(column)
                cases.serve(column, keep_in_turn)
            finally:
                connecting.get(column, threading.Event()).set()
                column.runner.release()
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    threads = [threading.Thread(target=serve, args=each, daemon=True) for each in work]
    try:
        for thread in threads:
            start_thread(thread)
        for _ in threads:
            if (error := endings.get()) and not isinstance(error, Interrupted):
                raise error
    except BaseException:
        context.interrupt()
        give_up = time.monotonic() + _CLEAN_UP
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(give_up - time.monotonic(), 0))
        raise


def run_cell(pool: Sequence[Column], case: Case) -> Cell:
    """The cell from the first host of a pool that is still in service."""
    for column in pool:
        cell = column.cell(case)
        if not column.gave_up_on(cell):
            return cell
    return _with_every_host_out(pool, case, cell)


def _with_every_host_out(pool: Sequence[Column], case: Case, last: Cell) -> Cell:
    """Report a host that is down before one that is not set up, or the run would stay green."""
    faulty = [column for column in pool if isinstance(column.runner.out_of_service, LabFaultError)]
    return faulty[0].cell(case) if faulty and last.status is not Status.ERROR else last


class _SharedCases:
    """The cases of one target. A host that drops out leaves its case to the others."""

    def __init__(self, cases: Iterable[Case], pool: Sequence[Column]) -> None:
        self._waiting = deque(cases)
        self._pool = pool
        self._hosts = len(pool)
        self._in_progress = 0
        self._changed = threading.Condition()

    def announce(self, column: Column) -> None:
        """Tell a host that has the target to itself which cases are coming."""
        if len(self._pool) == 1:
            column.runner.expect(self._waiting)

    def serve(self, column: Column, keep: Callable[[Cell], None]) -> None:
        while case := self._take():
            try:
                cell = column.cell(case)
                if column.gave_up_on(cell):
                    if self._hand_back(case):
                        return
                    cell = _with_every_host_out(self._pool, case, cell)
                keep(cell)
            finally:
                with self._changed:
                    self._in_progress -= 1
                    self._changed.notify_all()

    def _take(self) -> Case | None:
        with self._changed:
            # An idle host stays until the end, in case a busy one drops out.
            self._changed.wait_for(lambda: self._waiting or not self._in_progress)
            if not self._waiting:
                return None
            self._in_progress += 1
            return self._waiting.popleft()

    def _hand_back(self, case: Case) -> bool:
        with self._changed:
            if self._hosts == 1:
                return False
            self._hosts -= 1
            self._waiting.appendleft(case)
            return True
