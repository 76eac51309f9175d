"""Changes in a model that comparing it with its own reference cannot show."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from trtmatrix.cells import Cell, Stage
from trtmatrix.figures import Accuracy, FindingKind, OutputFinding, Severity
from trtmatrix.history.entries import BaselineEntry

# A known wrong result is much worse when a figure grows by this factor, and by at least this much.
_SHARE_FACTOR, _SHARE_STEP = 3.0, 0.02
_ERROR_FACTOR = 10.0
_MISS_FACTOR, _MISS_STEP = 3.0, 0.01  # the step is a share of the bound
# A share that is already large cannot triple.
_LARGE_SHARE_STEP = 0.3

_STORED_MESSAGE = re.compile(r"largest error (\S+) at .*; (\d[\d,]*) of ([1-9][\d,]*) values")


def finding_name(finding: OutputFinding) -> str:
    """How a baseline lists it."""
    return f"{finding.kind} {finding.output}"


def faults_of(cell: Cell) -> tuple[str, ...]:
    """What is wrong with a cell beside its status."""
    outputs = (f"{finding.kind} output {finding.output}" for finding in cell.findings)
    return (*outputs, *(f"over budget: {name}" for name in cell.over_budget))


def non_finite_shares(cell: Cell) -> dict[str, float]:
    """The share of NaN and infinite values in each output that has any."""
    return {found.output: float(f"{found.share:.6g}") for found in cell.findings if found.share}


def more_non_finite(before: Mapping[str, float], cell: Cell) -> list[str]:
    """A few infinities that were accepted, as of a mask, must not hide an output full of NaN."""
    return [
        f"NaN or infinite values in output '{name}': {_shares(before[name], share)}"
        for name, share in non_finite_shares(cell).items()
        if name in before and (_share_grew(before[name], share) or before[name] < share == 1)
    ]


def figure_name(figure: Accuracy) -> str:
    return " ".join(filter(None, (figure.metric, figure.output)))


def new_findings(cell: Cell, entry: BaselineEntry | None) -> list[OutputFinding]:
    """The faults of the cell's outputs that the baseline does not have."""
    if cell.toy and (entry is None or not entry.has_details):
        return []  # some toys are constant by design
    if entry and entry.has_details:
        return [found for found in cell.findings if finding_name(found) not in entry.findings]
    # Nothing says that it ever varied, and many models have one fixed output, such as anchors.
    return broken_outputs(cell)


def undated_findings(cell: Cell, entry: BaselineEntry) -> list[OutputFinding]:
    """Constant outputs, where the entry is too old to say whether they were so before."""
    if cell.toy or entry.has_details or not cell.findings:
        return []
    broken = broken_outputs(cell)
    return [found for found in cell.findings if found not in broken]


def broken_outputs(cell: Cell) -> list[OutputFinding]:
    """The faults that no sound model has. One constant output among others is not one of them."""
    if not cell.findings:
        return []
    constant = {found.output for found in cell.findings if found.kind == FindingKind.CONSTANT}
    outputs = {
        name.removeprefix("output ") for name in cell.interface if name.startswith("output ")
    }
    return [f for f in cell.findings if f.kind != FindingKind.CONSTANT or constant >= outputs]


def interface_changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Empty where either side did not record its inputs and outputs."""
    if not (before and now):
        return []
    lines = [f"{name} is gone ({before[name]})" for name in before if name not in now]
    for name, kind in now.items():
        if name not in before:
            lines.append(f"{name} is new ({kind})")
        elif before[name] != kind:
            lines.append(f"{name}: {before[name]} -> {kind}")
    return lines


class WrongResult(NamedTuple):
    """How wrong an earlier result was."""

    severity: Severity | None
    accuracy: Mapping[str, float]
    message: str | None = None


def wrong_result_of(cell: Cell) -> WrongResult:
    values = {figure_name(f): f.value for f in cell.accuracy if f.value is not None}
    return WrongResult(cell.severity, values, cell.message)


def much_worse(cell: Cell, entry: BaselineEntry | WrongResult) -> list[str]:
    """How a known wrong result has become much worse, if it has."""
    if cell.stage is not Stage.COMPARE:
        return []
    before = entry.severity or _severity_in(entry.message)
    lines = list(_worse_values(before, cell.severity)) if before and cell.severity else []
    lines = lines or list(_worse_outputs(entry.accuracy, cell.accuracy))
    return [*lines, *_worse_metrics(entry.accuracy, cell.accuracy)]


def _severity_in(message: str | None) -> Severity | None:
    """A baseline of format 1 has these figures only in its message."""
    if not (found := _STORED_MESSAGE.search(message or "")):
        return None
    share = int(found[2].replace(",", "")) / int(found[3].replace(",", ""))
    if found[1] in ("nan", "inf"):
        return Severity(share, share)
    try:
        return Severity(share, 0.0, float(found[1]))
    except ValueError:
        return Severity(share)


def _worse_values(before: Severity, now: Severity) -> Iterator[str]:
    first_nan = now.non_finite_share > 0 and not before.non_finite_share
    if first_nan or _share_grew(before.non_finite_share, now.non_finite_share):
        yield f"NaN or infinite values: {_shares(before.non_finite_share, now.non_finite_share)}"
    if _share_grew(before.wrong_share, now.wrong_share):
        yield f"wrong values: {_shares(before.wrong_share, now.wrong_share)}"
    if before.largest_error and (now.largest_error or 0) > _ERROR_FACTOR * before.largest_error:
        yield f"largest error: {before.largest_error:.3g} -> {now.largest_error:.3g}"


def _share_grew(before: float, now: float) -> bool:
    return now > min(max(_SHARE_FACTOR * before, before + _SHARE_STEP), before + _LARGE_SHARE_STEP)


def _shares(before: float, now: float) -> str:
    return f"{100 * before:.3g}% -> {100 * now:.3g}%"


def _worse_outputs(before: Mapping[str, float], figures: Iterable[Accuracy]) -> Iterator[str]:
    """A small output can go wholly wrong, and hardly move the share of all values."""
    for figure in figures:
        old = before.get(figure_name(figure))
        if figure.metric != "close" or old is None or figure.value is None:
            continue
        if figure.missed and _share_grew(1 - old, 1 - figure.value):
            yield f"wrong values in output '{figure.output}': {_shares(1 - old, 1 - figure.value)}"


def _worse_metrics(before: Mapping[str, float], figures: Iterable[Accuracy]) -> Iterator[str]:
    for figure in figures:
        name = figure_name(figure)
        if name not in before or not figure.missed or figure.metric == "close":
            continue
        if figure.value is None:
            yield f"{name}: {before[name]:.4g} -> not a number"
            continue
        old, new = _shortfall(figure, before[name]), _shortfall(figure, figure.value)
        step = _MISS_STEP * abs(figure.min or figure.max or 0)
        halved = figure.min is not None and figure.value < before[name] / 2
        if not old or halved or new > max(_MISS_FACTOR * old, old + step):
            yield f"{name}: {before[name]:.4g} -> {figure.value:.4g}"


def _shortfall(figure: Accuracy, value: float) -> float:
    below = 0.0 if figure.min is None else figure.min - value
    above = 0.0 if figure.max is None else value - figure.max
    return max(below, above, 0.0)
