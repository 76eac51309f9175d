"""What the worker answers: an engine's result, or its exception, as a frame."""

import traceback
from typing import Any, Callable, NamedTuple, Optional, TypeVar, Union

from .interface import (
    DamagedEngine,
    JobResult,
    LabFault,
    ModelFailure,
    NotInstalled,
    Unsupported,
)
from .protocol import MAX_BODY, TOO_LARGE, Closed, Frame, Header, pack_tensors

MAX_MESSAGE = 8192

_MAY_BE_ZERO = ("outputs", "dla_fallback", "seconds")
_Result = TypeVar("_Result")


class JobResults(NamedTuple):
    first: JobResult
    second: Optional[JobResult]  # of a sample that came with the job, if it passed

    @property
    def size(self) -> int:
        return sum(len(tensor.data) for each in self if each for tensor in each.outputs or ())


def or_failure(work: Callable[..., _Result], *arguments: Any) -> Union[_Result, Frame]:
    """What `work` gives, or the answer that tells how it failed."""
    header: Header
    try:
        return work(*arguments)
    except ModelFailure as failure:
        kind = "crash" if failure.signal else "fail"
        header = {"kind": kind, "node": failure.node, "op": failure.op, "signal": failure.signal}
        message = str(failure)
    except Unsupported as reason:
        header, message = {"kind": "unsupported"}, str(reason)
    except DamagedEngine as damage:
        header, message = {"kind": "damaged"}, str(damage)
    except NotInstalled as fault:
        header, message = {"kind": "not_installed"}, str(fault)
    except LabFault as fault:
        header, message = {"kind": "fault"}, str(fault)
    except MemoryError:
        header, message = {"kind": "fail"}, "MemoryError: out of memory"
    except Closed:
        raise
    except Exception as error:
        traceback.print_exc()
        header, message = {"kind": "fault"}, f"the engine raised {type(error).__name__}: {error}"
    return Frame(dict(header, message=message[:MAX_MESSAGE]), b"")


def passed(result: JobResult) -> Frame:
    header: Header = dict(
        result._asdict(),
        kind="pass",
        outputs=None,
        samples_ms=[round(sample, 6) for sample in result.samples_ms],
        layers_ms=result.layers_ms or {},
        notes=list(result.notes),
        costs=result.costs or {},
        flags=[flag[:MAX_MESSAGE] for flag in result.flags],
        loaded=result.loaded is not None,
    )
    if result.outputs is None:
        return Frame(header, b"")
    if sum(len(tensor.data) for tensor in result.outputs) > MAX_BODY:
        header["notes"].append(TOO_LARGE)
        return Frame(header, b"")
    header["outputs"], body = pack_tensors(result.outputs)
    return Frame(header, body)


def job_passed(results: JobResults) -> Frame:
    first = passed(results.first)
    if results.second is None or results.size >= MAX_BODY:
        return first
    second = shortened(passed(results.second))
    first.header["next"] = dict(second.header, offset=len(first.body))
    return Frame(first.header, first.body + second.body)


def shortened(answer: Frame) -> Frame:
    """For a pass that the agent only hands on. The harness takes a missing field for empty."""
    kept = {name: value for name, value in answer.header.items() if value or name in _MAY_BE_ZERO}
    return Frame(kept, answer.body)
