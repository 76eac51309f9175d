"""The lines under the matrix: why each cell is not a plain pass. Each cause appears once."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trtmatrix.cells import NOT_MEASURED, Blocker, Cell, CellKey, Stage, Status
from trtmatrix.history.entries import BaselineEntry
from trtmatrix.history.predictions import traps_of
from trtmatrix.logs.signature import signature
from trtmatrix.reports.figures import accuracy_text, budget_text, costs_text, main_figure
from trtmatrix.reports.text import counted, outcome, place, short_message, some_of, wrapped

_AFTER_BUILD = (Stage.RUN, Stage.COMPARE)
_MAX_NAMED = 3
_WORDS_OF_A_KIND = 4
_MAX_LINES = 12  # of each section but those of measured failures


class _Reason(NamedTuple):
    cell: Cell
    cause: Hashable  # equal for cells that fail in the same way
    text: str  # of this cell alone
    shared_text: str  # the same without its node


def reason_lines(
    cells: Sequence[Cell], known: Mapping[CellKey, BaselineEntry], width: int
) -> Iterator[str]:
    """`known` holds the cells that failed as the baseline says."""
    failures = [cell for cell in cells if cell.status.is_failure]
    traps = [(c, trap) for c in cells if c.status is Status.PASS for trap in traps_of(c)]
    in_check, in_json = "`trtmatrix check` lists them", "--json lists them"
    sections = {
        "Failures, measured and unexpected": _by_cause(
            _failure(cell) for cell in failures if cell.measured and cell.key not in known
        ),
        "Failures, measured and known": _by_cause(
            _failure(cell, known[cell.key].note) for cell in failures if cell.key in known
        ),
        "Failures, predicted": _first(
            _by_cause(_first_blocker(cell) for cell in failures if cell.predicted), in_check
        ),
        "Certain traps, predicted": _first(
            _by_cause(_predicted(cell, trap) for cell, trap in traps if trap.certain), in_check
        ),
        "Possible traps, predicted": _first(
            _by_cause(_predicted(cell, trap) for cell, trap in traps if not trap.certain), in_check
        ),
        "Measurements that overrule a prediction": _by_cause(
            _plain(cell, f"{outcome(cell)}, but {cell.contradicts}")
            for cell in cells
            if cell.contradicts
        ),
        "Accuracy and costs": _first(list(_figures(cells)), "the reports have them all"),
        "Lab faults": _by_target(
            ((cell, cell.message or "") for cell in cells if cell.status is Status.ERROR), cells
        ),
        "Not measured": _by_target(
            ((cell, reason) for cell in cells if (reason := _why_unmeasured(cell))), cells
        ),
        "Notes": _first(_few_of_a_kind(_notes(cells), cells), in_json),
    }
    for title, lines in sections.items():
        if lines:
            yield ""
            yield f"{title}:"
        for line in lines:
            yield from wrapped(line, width, first="  ", later="      ")


def _plain(cell: Cell, text: str) -> _Reason:
    return _Reason(cell, text, text, text)


def _failure(cell: Cell, note: str | None = None) -> _Reason:
    message = short_message(cell.message or "") + (f" ({note})" if note else "")
    alone, shared = (
        f"{outcome(cell)}{f' at {where}' if where else ''}: {message}"
        for where in (place(cell.node, cell.op), cell.op)
    )
    if cell.stage is Stage.COMPARE:  # the figures in its message are the point
        return _plain(cell, alone)
    return _Reason(cell, (outcome(cell), cell.op, signature(cell.message), note), alone, shared)


def _first_blocker(cell: Cell) -> _Reason:
    first = cell.blockers[0] if cell.blockers else Blocker(cell.node, cell.op, cell.message or "")
    reason = _predicted(cell, first)
    others = {signature(blocker.message) for blocker in cell.blockers} - {reason.cause}
    more = f" (+{counted(len(others), 'more cause')})" if others else ""
    return reason._replace(text=reason.text + more)


def _predicted(cell: Cell, blocker: Blocker) -> _Reason:
    where = place(blocker.node, blocker.op)
    alone = f"{where}: {blocker.message}" if where else blocker.message
    return _Reason(cell, signature(blocker.message), alone, blocker.message)


def _figures(cells: Sequence[Cell]) -> Iterator[str]:
    """Only of cells with a budget or several samples, so that a first run stays short."""
    for cell in cells:
        figure = main_figure(cell.accuracy)
        parts = [accuracy_text(figure)] if figure and figure.samples > 1 else []
        has_engine = cell.costs.engine_mb is not None or cell.costs.memory_mb is not None
        parts += [costs_text(cell)] if has_engine and (cell.budget or cell.engine_file) else []
        parts += [budget_text(cell)] if not cell.over_budget else []
        if text := "; ".join(filter(None, parts)):
            yield f"{cell.key.case_label} on {cell.target}: {text}"


def _why_unmeasured(cell: Cell) -> str | None:
    if cell.status is Status.UNAVAILABLE:
        return cell.message
    reasons = (note for note in cell.notes if note.startswith(NOT_MEASURED))
    return next(reasons, "").removeprefix(NOT_MEASURED)


def _notes(cells: Sequence[Cell]) -> Iterator[tuple[Cell, str]]:
    """Not those that the lines on what was not judged will repeat."""
    for cell in cells:
        if cell.measured and (cell.status is Status.PASS or cell.stage in _AFTER_BUILD):
            told = [part.reason for part in cell.unjudged]
            yield from ((cell, n) for n in cell.notes if not any(r in n for r in told))


def _by_cause(reasons: Iterable[_Reason]) -> list[str]:
    """One line for each cause. Those of the most models come first, then newer versions."""
    groups: dict[Hashable, list[_Reason]] = {}
    for reason in reasons:
        groups.setdefault(reason.cause, []).append(reason)
    lines = []
    for group in groups.values():
        cases = list(dict.fromkeys(reason.cell.key.case_label for reason in group))
        targets = sorted({reason.cell.target for reason in group}, key=_naturally)
        who = some_of(cases, _MAX_NAMED)
        text = group[0].text if len(cases) == 1 else group[0].shared_text
        lines.append(
            ((len(cases), _naturally(targets[-1])), f"{who} on {', '.join(targets)}: {text}")
        )
    return [line for _, line in sorted(lines, key=lambda line: line[0], reverse=True)]


def _naturally(name: str) -> list[str]:
    """So that trt-8.0 comes before trt-10.3."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _by_target(reasons: Iterable[tuple[Cell, str]], cells: Sequence[Cell]) -> list[str]:
    """One line for a reason that many cases share, as when a whole target is down."""
    sharing: dict[str, list[Cell]] = {}
    for cell, reason in reasons:
        sharing.setdefault(reason, []).append(cell)
    rows = len({cell.key.case_label for cell in cells}) if sharing else 0
    lines = []
    for reason, affected in sharing.items():
        targets = ", ".join(dict.fromkeys(cell.target for cell in affected))
        cases = list(dict.fromkeys(cell.key.case_label for cell in affected))
        which = ", ".join(cases) if len(cases) <= _MAX_NAMED else counted(len(cases), "model")
        lines.append(f"{targets if len(cases) == rows else f'{which} on {targets}'}: {reason}")
    return lines


def _few_of_a_kind(notes: Iterable[tuple[Cell, str]], cells: Sequence[Cell]) -> list[str]:
    """Notes that start alike, such as those on guessed shapes, must not crowd out the others."""
    kinds: dict[tuple[str, ...], list[tuple[Cell, str]]] = {}
    for cell, note in notes:
        kinds.setdefault(tuple(note.split()[:_WORDS_OF_A_KIND]), []).append((cell, note))
    lines = []
    for alike in kinds.values():
        own = _by_target(alike, cells)
        rest = len(own) - _MAX_NAMED
        lines += [*own[:_MAX_NAMED], f"and {rest:,} more like these"] if rest > 1 else own
    return lines


def _first(lines: list[str], where: str) -> list[str]:
    rest = len(lines) - _MAX_LINES
    return [*lines[:_MAX_LINES], f"and {rest:,} more; {where}"] if rest > 1 else lines
