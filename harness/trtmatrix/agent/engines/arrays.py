"""Tensors as NumPy arrays, for the engines whose own bindings bring NumPy along."""

import importlib
import sys
from functools import lru_cache
from typing import Any, Dict, Optional, Sequence

from ..interface import JobResult, Tensor
from ..protocol import MAX_BODY, TOO_LARGE

_NUMERIC_KINDS = "biufc"


def to_arrays(tensors: Sequence[Tensor]) -> Optional[Dict[str, Any]]:
    """None where NumPy lacks one of the element types."""
    numpy = sys.modules.get("numpy") or importlib.import_module("numpy")
    try:
        return {t.name: numpy.frombuffer(t.data, t.dtype).reshape(t.shape) for t in tensors}
    except TypeError:
        return None


def size_of(values: Sequence[Any]) -> int:
    """The bytes of those that are arrays."""
    return sum([getattr(value, "nbytes", 0) for value in values])


def with_outputs(result: JobResult, names: Sequence[str], values: Sequence[Any]) -> JobResult:
    """`result` with those of the outputs that are tensors of numbers, and a note on the rest."""
    tensors, notes = [], list(result.notes)
    if size_of(values) > MAX_BODY:  # before any copy
        return result._replace(outputs=None, notes=[*notes, TOO_LARGE])
    for name, value in zip(names, values):
        if hasattr(value, "dtype") and value.dtype.kind in _NUMERIC_KINDS:
            tensors.append(Tensor(name, type_name(value.dtype), value.shape, value.tobytes()))
        else:
            notes.append(f"not compared: output '{name}' is not a tensor of plain numbers")
    return result._replace(outputs=tensors if len(tensors) == len(names) else None, notes=notes)


@lru_cache(maxsize=64)
def type_name(dtype: Any) -> str:
    """NumPy works the name out anew each time, which takes longer than a tiny model runs."""
    return str(dtype.name)
