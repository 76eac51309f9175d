"""`accuracy` without a target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trtmatrix.accuracy.emulation import Emulation, run_lowered
from trtmatrix.accuracy.formats import Fp16Format
from trtmatrix.accuracy.host_model import HostModel, with_kept
from trtmatrix.accuracy.mixed_model import trtexec_flags, write_mixed
from trtmatrix.accuracy.program_mistakes import explaining_mistake
from trtmatrix.accuracy.records import EMULATED, AccuracyResult, Layer, LayerFault
from trtmatrix.cases.records import Case, SavedOutputs
from trtmatrix.cases.samples import sample_count
from trtmatrix.cases.scoring import score
from trtmatrix.cells import Precision, Status
from trtmatrix.errors import InputError
from trtmatrix.onnxgraph.interpreter import Interpreter
from trtmatrix.precision.fp16 import has_fp16_types
from trtmatrix.precision.int8 import has_int8_nodes
from trtmatrix.precision.loading import load_typed
from trtmatrix.progress import Say

NO_SET = "No keep_fp32 helps: it also fails with every node in FP32."
CUT_SHORT = "The search stopped at its limit, so a smaller set may exist. Raise it with {}."

_ROUNDING_ALONE = "Nothing that matters leaves FP16's range: the error is rounding alone."
_TF32 = "FP32 was emulated as TF32, in which GPUs from Ampere (Orin) on compute by default."
_TF32_ALONE = (
    "For results that are close to FP32, build with trtexec --noTF32 or NVIDIA_TF32_OVERRIDE=0. "
    "An older GPU, such as a Nano's or a Xavier's, has no TF32: there this is not the cause."
)
_NO_MISTAKE = (
    "No common mistake in a program's types, layout, scaling or order gives the reference."
)
_USE_A_METRIC = " `close` holds every value to a tolerance; set `compare` to what your task needs."


def emulate(
    host: HostModel, output: Path | None, max_trials: int | None, say: Say
) -> AccuracyResult:
    case = host.case
    _check_emulable(host)
    emulation = Emulation(host, say)
    is_tf32 = case.precision is Precision.FP32
    # TF32 is switched off for a whole engine, so there is no set to look for.
    keep = (
        ([] if emulation.passes_in_fp32() else None) if is_tf32 else emulation.find_keep(max_trials)
    )
    names = host.labels(keep or ())
    layers = with_kept(emulation.layers.values(), names)
    notes = [*case.notes, *_notes(host, emulation)]
    mistake = None
    if keep is None and isinstance(case.reference, SavedOutputs):
        mistake = explaining_mistake(host)
        notes += [_NO_MISTAKE] * (mistake is None)
    if is_tf32:
        notes += [_TF32] + [_TF32_ALONE] * (keep is not None and not emulation.score.passed)
    elif keep is None:
        notes.append(NO_SET)
    elif emulation.was_cut_short:
        notes.append(CUT_SHORT.format("--max-trials"))
    needed = [emulation.layers[node] for node in host.typed.nodes if node in (keep or ())]
    if needed and case.precision is Precision.FP16 and not any(each.findings for each in needed):
        notes.append(_ROUNDING_ALONE + _USE_A_METRIC * (not case.spec.compare))
    result = AccuracyResult(
        model=case.model.name,
        precision=case.precision,
        status=Status.PASS if emulation.score.passed else Status.FAIL,
        evidence=EMULATED,
        message=emulation.score.message,
        accuracy=emulation.score.accuracy,
        unjudged=emulation.score.unjudged,
        samples=sample_count(case),
        seeded=case.spec.inputs is None,
        first=_first(needed),
        layers=layers,
        keep_fp32=names,
        keep_evidence=None if keep is None else EMULATED,
        trtexec_flags=trtexec_flags(host, keep or ()),
        trials=emulation.trials,
        notes=tuple(notes),
        mistake=mistake,
    )
    if output is None:
        return result
    problem = NO_SET
    if keep is not None:
        problem = write_mixed(host, keep, output, lambda mixed: _failure(host, mixed)) or ""
    return replace(result, output=None if problem else output, unwritten=problem or None)


def _check_emulable(host: HostModel) -> None:
    case = host.case
    if case.precision is Precision.INT8 and has_int8_nodes(host.typed) and not case.spec.reference:
        problem = f"{case.model.name} is already quantised, so it would be compared with itself"
        remedy = (
            "Name the model that it was made from with --reference, or measure it with -t. "
            "`trtmatrix check MODEL --trt VERSION --precision int8` lists its known traps."
        )
        raise InputError(problem, remedy)


def _notes(host: HostModel, emulation: Emulation) -> list[str]:
    case, typed, notes = host.case, host.typed, []
    if case.precision is Precision.INT8 and emulation.ranges and not case.spec.calibration:
        notes.append("There is no calibration, so the ranges are those of the judged samples.")
    if case.precision is Precision.FP16 and has_fp16_types(typed):
        notes.append("The model has FP16 types of its own, and was emulated with them.")
    is_lowered = emulation.lowered or host.given or has_int8_nodes(typed)
    if not (is_lowered or case.precision is Precision.FP32):
        notes.append(f"No node of this model would compute in {case.precision}.")
    untyped = [n for n in typed.nodes if any(v.name and not v.dtype for v in n.outputs)]
    if opaque := {*untyped, *(n for n in typed.nodes if n.bodies and n.op not in ("If", "Loop"))}:
        notes.append(
            f"{len(opaque):,} of {len(typed.nodes):,} nodes stayed in FP32 and were not judged: "
            "they are a Scan, or their types are not known."
        )
    return notes


def _first(needed: Sequence[Layer]) -> Layer | None:
    """The first of the nodes to keep that has a fault of its own; else that with the most error."""
    clear = (layer for layer in needed if layer.findings and not layer.has(LayerFault.MASK))
    flagged = next(clear, None) or next((layer for layer in needed if layer.findings), None)
    return flagged or max(needed, key=lambda layer: layer.own_error or 0, default=None)


def _failure(host: HostModel, mixed: Case) -> str | None:
    """Runs the file in its own types. ONNX Runtime alone would compute its FP16 nodes in FP32."""
    interpreter = Interpreter(load_typed(mixed.model))
    halves = Fp16Format(interpreter)
    lowered = halves.nodes if has_fp16_types(interpreter.typed) else ()
    runs = (
        (sample.name, run_lowered(interpreter, halves, lowered, sample.arrays), expected)
        for sample, expected in host.examples()
    )
    return score(host.case, runs).message
