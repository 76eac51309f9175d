"""Reading an ONNX file, or saying what is wrong with it."""

import hashlib
import os
import stat
from functools import lru_cache
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from trtmatrix.cases import external, file_types
from trtmatrix.cases.declared import Dim, declared, shape_text
from trtmatrix.cases.digests import Stamp, file_digest, is_settled, stamp_of
from trtmatrix.cases.protobuf_limits import MAX_ELEMENTS, MAX_NESTING, Fault, first_fault
from trtmatrix.cases.records import FilePart, ModelFile
from trtmatrix.cells import Precision
from trtmatrix.errors import InputError
from trtmatrix.onnxgraph.operators import draws_random_numbers
from trtmatrix.onnxgraph.walk import all_nodes, true_inputs
from trtmatrix.onnxgraph.weights import Weights
from trtmatrix.progress import Say, silent

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit

# Stored weights that are only dequantised are the same numbers on every engine.
_QUANTISING = ("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm")
_AGAIN = "Download, copy or export it again."


def load_model(path: str | Path, *, weights: bool = False) -> ModelProto:
    """The model in a file. Its external data is always checked, and is loaded only if `weights`.

    ONNX's checker is not asked, because old parsers accept files that it dislikes.
    """
    path = Path(path)
    content, _ = _read(path)
    model = _decode(path, content)
    if _data_files(model, path, content) and weights:
        Weights(path.parent).attach(model)
    return model


def open_model(
    path: Path, *, name: str, source: str, toy: bool = False, say: Say = silent
) -> tuple[ModelFile, ModelProto]:
    """A model's record, and its graph without external data."""
    content, stamp = _read(path)
    model = _decode(path, content)
    parts = [FilePart(path.name, path, *file_digest(path, content, say), stamp)]
    files = _data_files(model, path, content)
    parts += [FilePart(place, file, *file_digest(file, say=say)) for place, file in files.items()]
    record = ModelFile(
        name=name,
        source=source,
        parts=tuple(parts),
        sha256=_digest_of_all(parts),
        ops=tuple(node.op_type for node in model.graph.node),
        outputs=tuple(value.name for value in model.graph.output),
        toy=toy,
        is_random=draws_random_numbers(model),
        computes_in=_narrowest_type(model),
        interface=_interface(model),
    )
    return record, model


def _narrowest_type(model: ModelProto) -> Precision:
    halves, has_halves = (TensorProto.FLOAT16, TensorProto.BFLOAT16), False
    for node in all_nodes(model):
        if node.op_type.startswith(_QUANTISING):
            return Precision.INT8
        if node.op_type in ("Cast", "Constant"):
            has_halves |= any(
                (each.i if each.name == "to" else each.t.data_type) in halves
                for each in node.attribute
            )
    has_halves |= any(v.type.tensor_type.elem_type in halves for v in model.graph.input)
    has_halves |= any(tensor.data_type in halves for tensor in model.graph.initializer)
    return Precision.FP16 if has_halves else Precision.FP32


def _interface(model: ModelProto) -> dict[str, str]:
    """Names of dynamic dimensions are left out: exporters number them anew each time."""
    found = {}
    for role, values in (("input", true_inputs(model.graph)), ("output", model.graph.output)):
        for value in map(declared, values):
            found[f"{role} {value.name}"] = _type_text(value.dtype, value.dims)
    return found


@lru_cache(maxsize=256)
def _type_text(dtype: str, dims: tuple[Dim, ...] | None) -> str:
    if dims is None:
        return f"{dtype} of any shape"
    return f"{dtype} {shape_text(tuple(dim if isinstance(dim, int) else '' for dim in dims))}"


def _data_files(model: ModelProto, path: Path, content: bytes) -> dict[str, Path]:
    # Looking for the entry's key first spares most models a walk over every attribute.
    return external.data_files(model, path) if b"location" in content else {}


def _digest_of_all(parts: list[FilePart]) -> str:
    if len(parts) == 1:
        return parts[0].sha256
    return hashlib.sha256("".join(part.sha256 for part in parts).encode()).hexdigest()


def _read(path: Path) -> tuple[bytes, Stamp | None]:
    try:
        status = os.stat(path)
        stamp = stamp_of(status) if is_settled(status) else None
        if stat.S_ISDIR(status.st_mode):
            raise InputError("this is a folder, not a model", "Name the .onnx file.", path=path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError("this is not a plain file", "Save the model as a file.", path=path)
        with open(path, "rb", buffering=0) as file:
            head = file.read(file_types.HEAD_BYTES)
            _check_start(path, head, status.st_size)
            if len(head) == status.st_size:
                return head, stamp
            file.seek(0)
            return file.readall(), stamp
    except FileNotFoundError:
        if path.is_symlink():
            problem = "this is a link to a file that does not exist"
            raise InputError(problem, "Fetch the file, or remove the link.", path=path) from None
        raise InputError("there is no such model", "Check the path.", path=path) from None
    except OSError as error:
        problem = f"cannot read the model: {error.strerror}"
        raise InputError(problem, "Check the path and its permissions.", path=path) from None


def _check_start(path: Path, head: bytes, size: int) -> None:
    if not head:
        raise InputError("the model file is empty", _AGAIN, path=path)
    if error := file_types.unmistakable(path, head):
        raise error
    if size > MAX_FILE_BYTES:
        problem = "the file is larger than 2 GiB, the limit of ONNX's format"
        remedy = "Save the model with its weights as external data."
        raise file_types.by_suffix(path) or InputError(problem, remedy, path=path)


def _decode(path: Path, content: bytes) -> ModelProto:
    fault = first_fault(content)
    if fault is Fault.TOO_MANY_ELEMENTS:
        problem = f"the graph is over the limit of {MAX_ELEMENTS:,} nodes, tensors and subgraphs"
        raise InputError(problem, "Export loops as Loop nodes, or split the model.", path=path)
    if fault is Fault.TOO_DEEP:
        problem = f"subgraphs are nested deeper than the limit of {MAX_NESTING} levels"
        raise InputError(problem, "Flatten the control flow, and export again.", path=path)
    if fault is None:
        try:
            model = ModelProto.FromString(content)
        except (DecodeError, UnicodeDecodeError):
            fault = Fault.MALFORMED
        else:
            if model.graph.node or model.graph.output:
                _check_names(path, model)
                return model
    raise _not_a_model(path, content, fault)


def _check_names(path: Path, model: ModelProto) -> None:
    """The decoder hands over a name that is not UTF-8 as bytes, which no later step expects."""
    graph = model.graph
    names: list[object] = [value.name for value in (*graph.input, *graph.output)]
    names += [tensor.name for tensor in graph.initializer]
    for node in graph.node:
        names += (node.op_type, node.domain, node.name, *node.input, *node.output)
    if bytes in map(type, names):
        raise InputError("the model is damaged: a name in it is not UTF-8", _AGAIN, path=path)


def _not_a_model(path: Path, content: bytes, fault: Fault | None) -> InputError:
    # A model starts with its IR version, which has been 3 or more since 2017.
    starts_well = content[0] == 0x08 and (len(content) == 1 or 3 <= content[1] < 0x40)
    if not starts_well:
        named = file_types.lookalike(
            path, content[: file_types.HEAD_BYTES]
        ) or file_types.by_suffix(path)
        return named or InputError("this is not an ONNX model", "Name the .onnx file.", path=path)
    if fault is Fault.CUT_OFF:
        problem = f"the model is cut off after {len(content):,} bytes"
    elif fault is None:
        problem = "the model has no graph, so it is cut off or was saved empty"
    else:
        problem = "the model is damaged, perhaps by a transfer in text mode"
    return InputError(problem, _AGAIN, path=path)
