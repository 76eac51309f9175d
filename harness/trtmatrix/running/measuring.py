"""From a planned job to a cell: one build, every sample through it, then its timings."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from trtmatrix.agent.interface import Tensor, Timing
from trtmatrix.cases.output_checks import OutputWatch
from trtmatrix.cases.records import Case
from trtmatrix.cases.samples import Sample
from trtmatrix.cases.scoring import Scorer
from trtmatrix.cells import Cell, Stage, Status
from trtmatrix.config.names import FUNCTION
from trtmatrix.errors import InputError
from trtmatrix.figures import Aspect, Unjudged
from trtmatrix.history.confirm import Turns
from trtmatrix.running.judging import judge, ran_out_of_memory, summarise
from trtmatrix.running.prefetch import Prefetcher
from trtmatrix.running.reference import Arrays, Expected, Reference
from trtmatrix.running.requests import JobPlan, tensors
from trtmatrix.targets.frames import Request
from trtmatrix.targets.replies import Answer, Ready, Response

OnOutputs = Callable[[str, Arrays], None]
"""Takes a sample's name and the target's outputs for it."""

PAIRS_IN_A_ROUND = 8  # the fewest that give a 99% interval
_ENOUGH_PAIRS = 200  # so that a tiny model does not use up the whole time budget
_DOUBTS = {"not compared": Aspect.OUTPUTS, "keep_fp32 not honoured": Aspect.PRECISION}


class AgentCalls(Protocol):
    """What measuring asks of an agent. A `Session` has them, and so may stored answers."""

    def run(self, request: Request) -> Response: ...
    def sample(
        self, feeds: Sequence[Tensor], timeout: float, digest: str | None = None
    ) -> Response: ...
    def time(self, timing: Timing, timeout: float) -> Response: ...
    def turns(self, timing: Timing, accepted: str | None, timeout: float) -> Response: ...
    def fetch(self) -> Iterator[bytes]: ...
    def done(self) -> None: ...


class MetricError(Exception):
    """Carries an error in the user's `compare`. Every cell would have it, so it ends the verb."""

    def __init__(self, error: InputError) -> None:
        self.error = error


class _SampleOutputs(NamedTuple):
    sample: Sample
    number: int
    outputs: Arrays | None


@dataclass(kw_only=True)
class Measurement:
    """One try of one cell. After `run` it is that cell's `Timer`, until the agent is `done`."""

    agent: AgentCalls
    ready: Ready
    case: Case
    plan: JobPlan
    blank: Cell  # the fields that do not depend on the answers
    reference: Reference | None  # None: outputs are not compared, or only with themselves
    watch: OutputWatch | None = None
    on_outputs: OnOutputs | None = None
    answer: Answer = field(init=False)  # to the job itself
    _loaded: bool = field(default=False, init=False)
    _scorer: Scorer | None = field(default=None, init=False)
    _notes: list[str] = field(default_factory=list, init=False)

    def run(self, response: Response | None = None) -> Cell:
        """With `response`, the job has run already."""
        request = self.plan.request
        response = response or self.agent.run(request)
        if request.next_feeds and self.case.spec.inputs and _is_eventful(response.answer):
            # The second sample is made up. Only what the user's own data does belongs in the cell.
            request = replace(request, next_feeds=())
            response = self.agent.run(request)
        if ran_out_of_memory(response.answer):
            response = self.agent.run(replace(request, alone=True))
        self.answer, self._loaded = response.answer, response.answer.loaded
        cell = self._judged(self.answer)
        if cell.status is Status.PASS and cell.stage is Stage.RUN:
            cell = self._with_samples(cell, response)
        if (guess := self.case.bad_guess) and cell.status.is_failure and cell.stage != Stage.PARSE:
            return replace(
                self.blank,
                status=Status.UNAVAILABLE,
                message=guess,
                log=cell.log,
                unjudged=(Unjudged(Aspect.CELL, guess),),
            )
        return self._with_doubts(cell)

    def again(self) -> Cell | None:
        request = self.plan.request
        if not (self._loaded and request.job.timing):
            return None
        answer = self._noted(self.agent.time(request.job.timing, request.timeout)).answer
        if answer.kind != "pass":
            return replace(self._judged(answer), builds=0)
        latency = summarise(answer.samples_ms, {})
        return replace(self.blank, status=Status.PASS, latency_ms=latency) if latency else None

    def turns(self, accepted: str | None) -> Turns | str:
        request = self.plan.request
        if not (self._loaded and request.job.timing):
            return "the engine is no longer loaded"
        warmup, budget, _ = request.job.timing
        enough = _ENOUGH_PAIRS * statistics.median(self.answer.samples_ms) / 1000
        timing = Timing(min(warmup, enough), min(budget, 2 * enough), PAIRS_IN_A_ROUND)
        answer = self._noted(self.agent.turns(timing, accepted, request.timeout)).answer
        if pairs := [pair for pair in answer.pairs_ms if min(pair) > 0]:
            return Turns(accepted or answer.control or "", pairs)
        return " ".join((answer.message or "it gave no times").split())[:200]

    def _with_samples(self, cell: Cell, response: Response) -> Cell:
        plan = self.plan
        assert plan.first
        with ExitStack() as stack:
            expected = None
            if self.reference and not plan.not_compared:
                compute = stack.enter_context(self.reference.stream(self.case))
                expected = stack.enter_context(Prefetcher(compute, self.reference.interrupt))
            self._notes += filter(None, [plan.not_compared])
            self._take(_SampleOutputs(plan.first, 0, response.outputs), expected)
            last = None
            for index, sample in enumerate(plan.further, 1):
                # The reference works on this sample while the last is scored and the target runs.
                if expected and response.outputs is not None:
                    expected.prefetch(sample, index)
                self._take(last, expected)
                response = self._run_sample(sample, sample.digest)
                answer, last = response.answer, _SampleOutputs(sample, index, response.outputs)
                if answer.kind == "unsupported":
                    self._notes.append(f"not compared: from '{sample.name}' on, {answer.message}")
                    break
                if answer.kind != "pass":
                    failed = self._judged(answer)
                    message = f"sample '{sample.name}': {failed.message}"
                    return replace(failed, message=message, builds=cell.builds)
                self._notes += (note for note in answer.notes if note not in self._notes)
            self._take(last, expected)
        if plan.contrast and self.watch and response.outputs is not None:
            # These values are made up, so a model that refuses them is not to blame.
            outputs = (response.next or self._run_sample(plan.contrast, None)).outputs
            if outputs is not None:
                self.watch.add(outputs, plan.contrast.name)
        return self._scored(cell)

    def _run_sample(self, sample: Sample, digest: str | None) -> Response:
        if not self._loaded:
            reason = "the engine runs only one sample"
            return Response(Answer(kind="unsupported", stage=Stage.RUN, message=reason))
        feeds = tensors(sample.arrays)
        return self._noted(self.agent.sample(feeds, self.plan.request.timeout, digest))

    def _take(self, result: _SampleOutputs | None, expected: Prefetcher | None) -> None:
        """Use one sample's outputs, if there are any."""
        if result is None or result.outputs is None:
            return
        sample, outputs = result.sample, result.outputs
        if self.on_outputs:
            self.on_outputs(sample.name, outputs)
            return
        if self.watch:
            self.watch.add(outputs, sample.digest if self.case.spec.inputs else sample.name)
        if expected:
            wanted = expected.get(sample, result.number)
        elif self.reference is None and self.case.spec.compare:
            wanted = Expected(outputs)
        else:
            return
        if wanted.note and wanted.note not in self._notes:
            self._notes.append(wanted.note)
        if wanted.outputs is None:
            return
        try:
            self._scorer = self._scorer or Scorer(self.case)
            self._scorer.add(sample.name, outputs, wanted.outputs)
        except InputError as error:
            raise MetricError(error) from None

    def _scored(self, cell: Cell) -> Cell:
        notes = tuple(dict.fromkeys((*cell.notes, *self._notes)))
        findings = self.watch.findings() if self.watch else ()
        if findings or notes != cell.notes:
            cell = replace(cell, notes=notes, findings=findings)
        if self._scorer is None:
            return cell
        score = self._scorer.result()
        if self.reference is None:
            # Outputs always agree with themselves. Only a user's metric may bring its own labels.
            own = tuple(figure for figure in score.accuracy if FUNCTION.fullmatch(figure.metric))
            if not own:
                reason = "this target is the reference itself; name a `reference` to compare with"
                return replace(cell, unjudged=(Unjudged(Aspect.OUTPUTS, reason),))
            score = replace(score, accuracy=own, unjudged=())
        cell = replace(cell, stage=Stage.COMPARE, accuracy=score.accuracy, unjudged=score.unjudged)
        if score.passed:
            return cell
        return replace(cell, status=Status.FAIL, message=score.message, severity=score.severity)

    def _with_doubts(self, cell: Cell) -> Cell:
        """What was asked for and not judged. The shipped toys gate nothing, so they have none."""
        if cell.status is not Status.PASS or cell.toy:
            return cell
        doubts = list(cell.unjudged)
        for note in cell.notes:
            kind, _, reason = note.partition(": ")
            if kind in _DOUBTS or (kind == "not run" and self.ready.can_run):
                aspect = _DOUBTS.get(kind, Aspect.OUTPUTS)
                doubts.append(Unjudged(aspect, reason if kind == "not compared" else note))
        if cell.ran_as:
            reason = f"it ran as {cell.ran_as}, not as {cell.precision}"
            doubts.append(Unjudged(Aspect.PRECISION, reason))
        spec = self.case.spec
        if not self.ready.can_run and (spec.compare or spec.reference):
            doubts.append(Unjudged(Aspect.OUTPUTS, "this target builds engines but runs none"))
        return replace(cell, unjudged=tuple(doubts)) if doubts else cell

    def _judged(self, answer: Answer) -> Cell:
        fields = judge(answer, self.case, can_run=self.ready.can_run)
        if self.plan.request.key != self.case.model.sha256 and "node" in fields:
            fields.update(node=None, op=answer.op)  # it counts the nodes of the converted file
        if "notes" in fields:
            fields["notes"] += (*self.plan.notes, *filter(None, [self.case.bad_guess]))
        environment = {**self.blank.environment, **answer.conditions}
        return self.blank.replace(environment=environment, **fields)

    def _noted(self, response: Response) -> Response:
        self._loaded &= response.answer.kind in ("pass", "unsupported")
        return response


def _is_eventful(answer: Answer) -> bool:
    """Whether the engine printed something, died or hung once it had begun to run samples."""
    if answer.stage is not Stage.RUN or answer.kind == "fail":
        return False
    return bool(answer.log) or answer.kind in ("crash", "timeout", "flood")
