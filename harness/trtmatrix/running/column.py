"""The cells of one target on one host: measured and confirmed, or else predicted."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from trtmatrix.cases.records import Case
from trtmatrix.cells import Cell, Status
from trtmatrix.config.records import TargetSpec
from trtmatrix.errors import InputError, LabFaultError, NotSetUpError
from trtmatrix.history.baseline import Baseline
from trtmatrix.history.confirm import Timer, confirm, confirm_speed
from trtmatrix.progress import Say, silent
from trtmatrix.running.plan import Plan
from trtmatrix.running.predicted import Predictions, can_predict, with_rtx_remark
from trtmatrix.running.runners import Runners
from trtmatrix.running.target_runner import TargetRunner


class RunContext:
    """The columns of a plan, with the reference and the predictions that they share.

    Nothing starts until a column is asked for a cell. Whoever gives `runners` also closes them.
    """

    def __init__(
        self, plan: Plan, baseline: Baseline, say: Say = silent, runners: Runners | None = None
    ) -> None:
        self.plan = plan
        self.baseline = baseline
        self.predictions = Predictions(plan.targets)
        self._cleanup = ExitStack()
        self._runners = runners or self._cleanup.enter_context(
            Runners(plan.matrix, plan.selection, say)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def pool(self, target: TargetSpec) -> list["Column"]:
        """A column for each host that serves `target`."""
        return [Column(self, runner) for runner in self._runners.pool(target)]

    def interrupt(self) -> None:
        self._runners.interrupt()

    def close(self) -> None:
        self._cleanup.close()


class Column:
    def __init__(self, context: RunContext, runner: TargetRunner) -> None:
        self._context = context
        self.runner = runner

    def connect(self) -> bool:
        """Whether the host is in service. If it is not, its cells say why."""
        with suppress(LabFaultError, NotSetUpError):
            self.runner.facts()
        return self.runner.out_of_service is None

    def gave_up_on(self, cell: Cell) -> bool:
        """Whether another host of the pool should try the case of `cell`."""
        return self.runner.out_of_service is not None and not cell.measured

    def cell(self, case: Case) -> Cell:
        context, target = self._context, self.runner.target

        def retime(cell: Cell, timer: Timer) -> Cell:
            entry, plan = context.baseline.expected(cell), context.plan
            before, samples = entry.speed if entry else None, plan.selection.samples
            return confirm_speed(cell, timer, before, plan.matrix.slowdown, samples=samples)

        def measure() -> Cell:
            return self.runner.measure(case, timed=context.plan.selection.timed, retime=retime)

        cell, contradicts = confirm(measure(), measure, context.baseline), None
        try:
            if cell.measured:
                contradicts = context.predictions.contradiction(case, target, cell)
                cell = with_rtx_remark(cell, case, target)
            elif isinstance(self.runner.out_of_service, NotSetUpError) and can_predict(target):
                cell = context.predictions.cell(case, target, str(self.runner.out_of_service))
        except InputError as error:  # the file has changed since the run began
            if not cell.measured:
                cell = replace(cell, status=Status.ERROR, message=str(error))
        return cell.replace(contradicts=contradicts, rerun=context.plan.rerun(case, target.name))
