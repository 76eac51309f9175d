"""The type and shape that a model declares for a value."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto, helper

Dim = int | str
"""A size, or the name of a dynamic dimension, which is empty where it has none."""

NEVER_FED = frozenset(("string", "sequence", "map", "sparse tensor", "unknown type"))


class Declared(NamedTuple):
    name: str
    dtype: str  # NumPy's name, or one of NEVER_FED
    dims: tuple[Dim, ...] | None  # None where even the rank is left open

    @property
    def sizes(self) -> tuple[int, ...]:
        """With -1 for each dynamic dimension."""
        return tuple(dim if isinstance(dim, int) else -1 for dim in self.dims or ())

    def admits(self, shape: tuple[int, ...]) -> bool:
        if self.dims is None:
            return True
        return len(shape) == len(self.dims) and all(
            own in (-1, size) for own, size in zip(self.sizes, shape, strict=True)
        )


def declared(value: ValueInfoProto) -> Declared:
    return Declared(value.name, *_type_and_dims(value.type.SerializeToString()))


@lru_cache(maxsize=256)
def _type_and_dims(serialised: bytes) -> tuple[str, tuple[Dim, ...] | None]:
    """Most types come many times, and reading a message field by field is slow."""
    kind = TypeProto.FromString(serialised)
    if kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    if not kind.HasField("tensor_type"):
        named = (kind.WhichOneof("value") or "").removesuffix("_type").replace("_", " ")
        return named if named in NEVER_FED else "unknown type", ()
    tensor = kind.tensor_type
    dims: tuple[Dim, ...] | None = None
    if tensor.HasField("shape"):
        dims = tuple(
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _name(dim)
            for dim in tensor.shape.dim
        )
    return _type_name(tensor.elem_type), dims


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    """Importing ONNX has taught NumPy the names of bfloat16, float8 and their like."""
    return np.dtype(name)


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


def shape_text(dims: tuple[Dim, ...]) -> str:
    return "x".join(str(dim) if dim != "" else "?" for dim in dims) or "a scalar"


def _name(dim: Any) -> str:
    # These stand for "any size", and do not tie one dimension to another.
    return "" if dim.dim_param in ("?", "None", "-1", "unk") else str(dim.dim_param)


@cache
def _type_name(element_type: int) -> str:
    if element_type == TensorProto.STRING:
        return "string"
    try:
        return helper.tensor_dtype_to_np_dtype(element_type).name
    except KeyError:
        return "unknown type"
