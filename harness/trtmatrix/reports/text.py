"""Small pieces of wording that every report shares."""

import re
import textwrap
from collections.abc import Sequence

from trtmatrix.cells import Cell, CellKey, Stage, Status
from trtmatrix.history.facts import FactChange

WIDTH = 100

_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff"
    r"\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"  # these reorder or break the line
)
_HASH = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{24,}\b")
_MAX_MESSAGE = 260
# Where in its own source code an engine noticed a fault.
_SOURCE_PLACES = re.compile(
    r" ?\bIn \S{1,80} at \S{1,300}:\d+"
    r"|(?<!\S)\S{1,300}:\d+ In function \S{1,80}:"
    r"|(?:\b\d+: )?\[[\w./\\-]{1,200}(?:::[^\]\s]{1,200}::\d+|\.h:\d+: \w{1,80})\] ?"
)
_LONG_NAME = re.compile(r"(?<!\S)(\S{30})\S{20,}(\S{30})(?!\S)")
_PASSED = {
    Stage.PARSE: "parses",
    Stage.BUILD: "builds",
    Stage.RUN: "runs",
    Stage.COMPARE: "matches",
}


def printable(text: str) -> str:
    """`text` with control characters spelled out, so it cannot drive or reorder a display."""
    if text.isascii() and text.isprintable():
        return text
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], text)


def wrapped(
    text: str,
    width: int = WIDTH,
    *,
    first: str = "",
    later: str | None = None,
    most_lines: int | None = None,
    verbatim: bool = False,
) -> list[str]:
    """`text` as printable lines. `first` starts the first, and the others hang under its end.

    `later` starts the others instead. `verbatim` keeps spaces and long words, for a command.
    """
    first, text = printable(first), printable(text if verbatim else " ".join(text.split()))
    if len(first) + len(text) <= width:
        return [first + text] if text else []
    later = " " * len(first) if later is None else later
    return textwrap.wrap(
        text,
        max(width, 2 * len(later)),
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=not verbatim,
        break_on_hyphens=False,
        max_lines=most_lines,
        placeholder=" ...",
    )


def short_message(message: str, most: int = _MAX_MESSAGE) -> str:
    """Without the engine's source places. If it is still long, long names and then words go."""
    ends = (
        message if len(message) <= 20 * most else f"{message[: 10 * most]} {message[-10 * most :]}"
    )
    text = " ".join(_SOURCE_PLACES.sub("", ends).replace(" )", ")").split()) or ends
    if len(text) > most:
        text = _LONG_NAME.sub(r"\1~\2", text)
    if len(text) <= most:
        return text
    # The start says what failed, and the end usually says why.
    head, tail = text[: most // 3], text[-(most - most // 3) :]
    return f"{head.rsplit(' ', 1)[0]} ... {tail.split(' ', 1)[-1]}"


def some_of(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 9 more`."""
    names = list(dict.fromkeys(names))
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def cell_name(key: CellKey) -> str:
    return f"{key.case_label} on {key.target}"


def fact_change(change: FactChange) -> str:
    before, now = (_HASH.sub(r"\1", v).removeprefix("sha256:") for v in (change.before, change.now))
    return f"{change.name.replace('_', ' ')} {before} -> {now}"


def also_changed(changes: Sequence[FactChange]) -> str:
    return "also changed: " + "; ".join(map(fact_change, changes))


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def milliseconds(value: float) -> str:
    """Three significant digits, without an exponent."""
    places = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:.{places}f} ms"


def outcome(cell: Cell) -> str:
    """How far a cell got, in a few words. A prediction always says that it is one."""
    if cell.predicted:
        verb = {Status.PASS: "should parse", Status.CRASH: "should crash the parser"}
        return f"{verb.get(cell.status, 'should fail to parse')} (predicted)"
    where = f" in {cell.stage}" if cell.stage else ""
    match cell.status:
        case Status.PASS:
            return _PASSED[cell.stage or Stage.PARSE]
        case Status.FAIL:
            return "gives a wrong result" if cell.stage is Stage.COMPARE else f"fails{where}"
        case Status.CRASH:
            return f"crashes{where}"
        case Status.TIMEOUT:
            return f"times out{where}"
        case Status.ERROR:
            return "lab fault"
        case Status.UNAVAILABLE | Status.UNKNOWN:
            return cell.status.value


def place(node: int | None, op: str | None) -> str:
    """`node 3 (Cast)`, as far as it is known."""
    if node is None:
        return op or ""
    return f"node {node} ({op})" if op else f"node {node}"
