"""What an agent may answer. A target is another machine, so every field is checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trtmatrix.agent.protocol import Frame, split_frames, unpack_tensors
from trtmatrix.cells import Precision, Stage
from trtmatrix.errors import LabFaultError

if TYPE_CHECKING:
    from numpy import dtype
    from numpy.typing import NDArray

Line = Annotated[str, Field(max_length=16_384)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Milliseconds = Annotated[float, Field(ge=0, le=1e12)]
Amount = Annotated[float, Field(ge=0, le=1e15)]
Hash = Annotated[str, Field(pattern="^[0-9a-f]{16,64}$")]
Facts = Annotated[dict[Line, Line], Field(max_length=100)]


class _Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Started(_Checked):
    kind: Literal["started"]
    identity: Line | None


class Ready(_Checked):
    kind: Literal["ready"]
    version: Line
    can_run: bool
    uses_gpu: bool
    facts: Facts
    strongly_typed: bool = False
    software: Hash | None = None


class Chunk(_Checked):
    kind: Literal["chunk"]


class Trouble(_Checked):
    kind: Literal["fault", "start_failed", "not_installed"]
    message: Line
    log: Annotated[str, Field(max_length=2**20)] = ""


class Crash(_Checked):
    stage: Stage
    message: Line


class Answer(_Checked):
    """How one job ended."""

    kind: Literal["pass", "fail", "crash", "timeout", "flood", "unsupported"]
    stage: Stage
    message: Line | None = None
    node: int | None = None
    op: Line | None = None
    signal: int | None = None
    log: Annotated[str, Field(max_length=2**20)] = ""
    notes: Annotated[tuple[Line, ...], Field(max_length=10_000)] = ()
    samples_ms: tuple[Milliseconds, ...] = ()
    layers_ms: Mapping[str, Milliseconds] = Field(default_factory=dict)
    conditions: Facts = Field(default_factory=dict)
    outputs: tuple[tuple[str, Line, tuple[Count, ...], Count], ...] | None = None
    crashes: Annotated[tuple[Crash, ...], Field(max_length=10)] = ()  # that did not come again
    kills: int = 0  # of its worker, by something outside, before this outcome
    oom_killed: bool = False
    memory_in_use: float | None = None  # the share that others held, where the job ran alone
    memory_limit: Line | None = None  # in words, where the agent may not use all of the memory
    costs: Mapping[Literal["build_s", "engine_mb", "memory_mb", "throughput"], Amount | None] = (
        Field(default_factory=dict)
    )
    ran_as: Precision | None = None
    flags: Annotated[tuple[Line, ...], Field(max_length=1_000)] = ()
    timing_cache: Literal["new", "reused"] | None = None
    dla_fallback: Count | None = None
    loaded: bool = False  # the engine waits for further samples and timings
    reused: bool = False  # it was not built, but taken from the target's cache
    engine_id: Hash | None = None
    engine_sha256: Hash | None = None
    pairs_ms: tuple[tuple[Milliseconds, Milliseconds], ...] = ()  # own time and the other's
    control: Line | None = None  # the other's name, where it is the control workload
    seconds: Amount = 0.0  # that a job of a batch took


class Answers(_Checked):
    kind: Literal["answers"]
    frames: tuple[tuple[dict[str, Any], Count], ...]


@dataclass(frozen=True, slots=True)
class Response:
    answer: Answer
    outputs: "Mapping[str, NDArray[Any]] | None" = field(default=None, repr=False)
    next: "Response | None" = None  # to a second sample that came with the job


Reply = TypeVar("Reply", bound=_Checked)


def checked(kind: type[Reply], frame: Frame) -> Reply:
    try:
        return kind.model_validate(frame.header)
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0])[:40] if detail["loc"] else "message"
        raise _damaged(f"{name}: {detail['msg']}") from None


def response(frame: Frame) -> Response:
    answer = checked(Answer, frame)
    return Response(answer, output_arrays(answer, frame.body), _next_response(frame))


def batch_answers(frame: Frame, jobs: int) -> list[Frame | None]:
    """To the first of so many jobs. None stands for a job that must be run again by itself."""
    listed = checked(Answers, frame).frames
    if not min(jobs, 1) <= len(listed) <= jobs:
        raise _damaged(f"{len(listed)} answers to {jobs} jobs")
    answers = split_frames(Frame({"frames": listed}, frame.body))
    return [None if each.header.get("kind") == "left_out" else each for each in answers]


def _next_response(frame: Frame) -> Response | None:
    header = frame.header.get("next")
    if not (isinstance(header, dict) and isinstance(header.get("offset"), int)):
        return None
    answer = checked(Answer, Frame(header, b""))
    return Response(answer, output_arrays(answer, frame.body[header["offset"] :]))


def output_arrays(answer: Answer, body: bytes) -> "dict[str, NDArray[Any]] | None":
    if answer.outputs is None:
        return None
    import numpy as np

    arrays = {}
    for tensor in unpack_tensors(answer.outputs, body):
        try:
            dtype = _number_type(tensor.dtype)
            if math.prod(tensor.shape) * dtype.itemsize != len(tensor.data):
                raise ValueError("its bytes do not fit its type and shape")
            arrays[tensor.name] = np.frombuffer(tensor.data, dtype).reshape(tensor.shape)
        except (TypeError, ValueError) as error:
            raise _damaged(f"output '{tensor.name[:80]}': {error}") from None
    return arrays


@lru_cache(maxsize=64)
def _number_type(name: str) -> "dtype[Any]":
    import numpy as np

    if not name.isidentifier():
        raise TypeError("no such element type")
    found = np.dtype(name)
    if issubclass(found.type, np.flexible | np.object_ | np.datetime64 | np.timedelta64):
        raise TypeError("its elements are not numbers")
    return found


def _damaged(detail: str) -> LabFaultError:
    return LabFaultError(f"the target sent a damaged answer ({detail})", "Try `trtmatrix doctor`.")
