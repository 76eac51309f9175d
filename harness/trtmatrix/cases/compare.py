"""Whether an engine's outputs are the reference's, within the case's tolerances.

A value matches if `|got - expected| <= atol + rtol * |expected|`. Unless the user sets it, `atol`
follows the output's typical size: a fixed one would pass any small output, and would fail the
values of a large one that happen to lie near zero.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trtmatrix.cases.declared import is_integer, shape_text
from trtmatrix.cases.records import Case
from trtmatrix.cells import Precision


class Tolerance(NamedTuple):
    atol: float
    rtol: float
    strays: float = 0.0  # the share of values that may differ
    of_peak: float = 0.0  # the least `atol`, as a share of the largest size


# Fused and reordered sums, and approximate Exp and Tanh, cost a deep network several digits.
_FP32 = Tolerance(atol=1e-5, rtol=2e-3)
_FP16 = Tolerance(atol=1e-3, rtol=2e-2)
_EXACT = Tolerance(atol=0, rtol=0)
# Two steps of an int8 output are 1/64 of its peak, and calibration clips a few values on purpose.
_INT8 = Tolerance(atol=1e-3, rtol=1e-1, strays=0.01, of_peak=1 / 64)
# Rounding flips the near ties of an ArgMax.
_DECISIONS = Tolerance(atol=0, rtol=0, strays=0.01)

_SAMPLE = 100_000


@dataclass(frozen=True, slots=True)
class Mismatch:
    output: str
    message: str
    largest_error: float | None = None
    index: tuple[int, ...] | None = None


class Closeness(NamedTuple):
    wrong: int = 0  # how many values are beyond the tolerance
    largest_error: float = 0.0  # among the finite ones
    mismatch: Mismatch | None = None  # set where any value is wrong


def compare_outputs(
    case: Case, got: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]]
) -> Mismatch | None:
    """The first output that differs, in the order of `expected`."""
    for name, wanted in expected.items():
        if name not in got:
            return Mismatch(name, f"output '{name}' is missing")
        ours = aligned(got[name], wanted)
        if ours.shape != wanted.shape:
            shapes = f"{shape_text(ours.shape)}, expected {shape_text(wanted.shape)}"
            return Mismatch(name, f"output '{name}' has the wrong shape: {shapes}")
        found = closeness(case, name, ours, wanted)
        if found.wrong > stray_share(case, wanted) * wanted.size:
            return found.mismatch
    return None


def aligned(got: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """`got` in the shape of `wanted`, if the two differ only as old engines make them."""
    return got.reshape(wanted.shape) if _core(got.shape) == _core(wanted.shape) else got


def closeness(
    case: Case,
    name: str,
    got: NDArray[Any],
    wanted: NDArray[Any],
    atol: float | None = None,
    rtol: float | None = None,
) -> Closeness:
    """For arrays of one shape. Tolerances that are not given are the model's, else the usual."""
    if got.dtype == wanted.dtype and (got == wanted).all():
        return Closeness()
    if wanted.dtype == np.int64 and got.dtype == np.int32:
        # Before version 10, TensorRT has no int64 and clamps such values to int32.
        wanted = np.clip(wanted, -(2**31), 2**31 - 1)
    atol = case.spec.atol if atol is None else atol
    rtol = case.spec.rtol if rtol is None else rtol
    with np.errstate(all="ignore"):
        return _compare_values(name, got.ravel(), wanted, tolerance_for(case, wanted, atol, rtol))


def stray_share(case: Case, wanted: NDArray[Any]) -> float:
    """The share of an output's values that may be beyond the tolerance."""
    return _usual(case, wanted).strays


def _core(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An implicit-batch engine drops the batch axis, and pads low ranks with trailing ones."""
    sized = [axis for axis, size in enumerate(shape) if size != 1]
    return shape[sized[0] : sized[-1] + 1] if sized else ()


def _usual(case: Case, wanted: NDArray[Any]) -> Tolerance:
    precisions = {case.precision, case.model.computes_in}
    if is_discrete(wanted):
        return _EXACT if precisions == {Precision.FP32} else _DECISIONS
    if Precision.INT8 in precisions:
        return _INT8
    return _FP16 if Precision.FP16 in precisions or wanted.dtype.itemsize < 4 else _FP32


def tolerance_for(
    case: Case, wanted: NDArray[Any], atol: float | None, rtol: float | None
) -> Tolerance:
    if is_discrete(wanted):
        return Tolerance(atol or 0, rtol or 0)
    usual = _usual(case, wanted)
    if rtol is None:
        rtol = usual.rtol
    if atol is None:
        sizes = _sizes(wanted)
        # Neither a ReLU's zeros nor a few huge values can move the median.
        typical = float(np.partition(sizes, sizes.size // 2)[sizes.size // 2]) if sizes.size else 0
        atol = max(usual.atol, rtol * typical, usual.of_peak * float(sizes.max(initial=0)))
    return Tolerance(atol, rtol)


def is_discrete(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "b" or (array.dtype.kind != "f" and is_integer(array.dtype.name))


def _sizes(array: NDArray[Any]) -> NDArray[Any]:
    """The absolute values of an even selection, without zeros."""
    sizes = np.abs(_widened(array.ravel()[:: array.size // _SAMPLE + 1]))
    # Masks are made of values near the type's lowest, and may be most of an output.
    return np.asarray(sizes[(sizes > 0) & (sizes < 1e30)])


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "fc" and array.dtype.itemsize >= 4:
        return array
    return array.astype(np.float64 if is_discrete(array) else np.float32)


def _compare_values(
    name: str, got: NDArray[Any], wanted: NDArray[Any], tolerance: Tolerance
) -> Closeness:
    shape, wanted = wanted.shape, wanted.ravel()
    ours, theirs = _widened(got), _widened(wanted)
    errors = np.abs(ours - theirs)
    close = (errors <= tolerance.atol + tolerance.rtol * np.abs(theirs)) & np.isfinite(errors)
    if not is_discrete(wanted) and close.all():  # the usual case needs none of the passes below
        return Closeness(0, float(errors.max(initial=0)))
    close |= (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if got.dtype.kind in "iu" and wanted.dtype.kind in "iu" and not any(tolerance[:2]):
        close = got == wanted  # as floats, integers above 2**53 would look alike
    wrong = np.flatnonzero(~close)
    largest = float(errors.max(initial=0, where=np.isfinite(errors)))
    if not wrong.size:
        return Closeness(0, largest)
    worst = wrong[np.argmax(errors[wrong])]  # a NaN counts as the largest
    index = tuple(int(each) for each in np.unravel_index(worst, shape))
    message = (
        f"output '{name}' differs: largest error {errors[worst]:.3g} at {list(index)} "
        f"(got {ours[worst]:.6g}, expected {theirs[worst]:.6g}); {wrong.size:,} of {wanted.size:,} "
        f"values are beyond atol {tolerance.atol:.2g}, rtol {tolerance.rtol:.2g}"
    )
    return Closeness(wrong.size, largest, Mismatch(name, message, float(errors[worst]), index))
