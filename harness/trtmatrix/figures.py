"""What a cell records beside its outcome and latency: accuracy, costs and doubts."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class FlatRecord:
    """A record of plain values, whose JSON has one key for each field."""

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Fields that this release does not know are passed over."""
        return cls(**{f.name: document[f.name] for f in fields(cls) if f.name in document})


@dataclass(frozen=True, slots=True)
class Accuracy(FlatRecord):
    """One metric of one output. `output` is None for a metric that takes several at once."""

    metric: str
    output: str | None
    value: float | None  # the mean over samples; None where that is not a finite number
    samples: int = 1
    worst: str | None = None  # the name of the sample with the worst figure
    worst_value: float | None = None
    min: float | None = None  # the bounds that `value` was held to
    max: float | None = None
    largest_error: float | None = None  # of `close`, whose value is the share within tolerance

    @property
    def missed(self) -> bool:
        if self.value is None:
            return True
        too_low = self.min is not None and self.value < self.min
        return too_low or (self.max is not None and self.value > self.max)


@dataclass(frozen=True, slots=True)
class Costs(FlatRecord):
    """None where the target cannot tell. A megabyte is 2**20 bytes, as in trtexec's log."""

    build_s: float | None = None
    engine_mb: float | None = None
    memory_mb: float | None = None  # device memory for the weights and one execution context
    throughput: float | None = None  # inferences a second


@dataclass(frozen=True, slots=True)
class Severity(FlatRecord):
    """How wrong a wrong result is, so that a known failure that gets much worse is seen."""

    wrong_share: float = 0.0  # of the values that were compared one by one
    non_finite_share: float = 0.0  # of all values: NaN or infinite where the reference's are not
    largest_error: float | None = None  # among finite values


@dataclass(frozen=True, slots=True)
class Paired(FlatRecord):
    """This cell's time over that of another workload, with the two run in turns."""

    against: str  # "accepted" for the model of the baseline, "control" for the fixed workload
    ratio: float
    low: float | None = None  # a confidence interval of `ratio`
    high: float | None = None
    other_ms: float | None = None  # the other workload's median
    pairs: int = 0
    other: str | None = None  # the accepted cell's `engine_id`, or the name of the control


class FindingKind(StrEnum):
    NON_FINITE = "non-finite"  # an output has NaN or infinite values
    CONSTANT = "constant"  # an output stays the same when the inputs change


@dataclass(frozen=True, slots=True)
class OutputFinding(FlatRecord):
    """Something wrong with the model's own outputs, which agreeing with a reference would hide."""

    kind: str  # a FindingKind
    output: str
    message: str
    share: float | None = None  # of the output's values that are NaN or infinite


class Aspect(StrEnum):
    CELL = "cell"
    LATENCY = "latency"
    OUTPUTS = "outputs"
    PRECISION = "precision"
    BUDGET = "budget"


@dataclass(frozen=True, slots=True)
class Unjudged(FlatRecord):
    """A part of a cell that was asked for and could not be judged."""

    what: str  # an Aspect
    reason: str
