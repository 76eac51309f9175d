"""Predictions for the cells of a run. One without a TensorRT target never loads the rules."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trtmatrix.cases.files import load_model
from trtmatrix.cases.records import Case
from trtmatrix.cells import NOT_MEASURED, Cell, Precision, Shapes, Stage, Status
from trtmatrix.config.records import EngineKind, TargetSpec
from trtmatrix.running.cell_fields import case_fields
from trtmatrix.versions import version_numbers

if TYPE_CHECKING:
    from trtmatrix.parsers import BuildPlan, Prediction


def build_plan(
    precisions: Iterable[Precision], shapes: Shapes, target: TargetSpec | None = None
) -> "BuildPlan":
    from trtmatrix.parsers import BuildPlan

    uses_dla = target is not None and target.dla is not None
    return BuildPlan(
        precisions=frozenset(precision.value for precision in precisions),
        shapes=tuple((name, tuple(shape)) for name, shape in shapes.items()),
        uses_dla=uses_dla,
        module=(target.module or "") if target and uses_dla else "",
    )


def unless_precision_lacks(cell: Cell, target: TargetSpec, precisions: Iterable[Precision]) -> Cell:
    """A predicted pass does not hold on a module that has none of the precisions."""
    from trtmatrix.platforms import lacks_precision

    reasons = [lacks_precision(target.module, precision) for precision in precisions]
    if cell.status is not Status.PASS or not reasons or None in reasons:
        return cell
    message = str(reasons[0])
    changes: dict[str, Any] = {"evidence": None, "stage": None, "warnings": (), "message": message}
    return replace(cell, status=Status.UNAVAILABLE, notes=(message,), **changes)


def predicted_cell(
    case: Case, target_name: str, version: str, plugin_ops: Sequence[str] = ()
) -> Cell:
    from trtmatrix.parsers import as_cell, predict

    model, build = load_model(case.model.path), build_plan([case.precision], case.shapes)
    [prediction] = predict(model, [version], plugin_ops=plugin_ops, build=build)
    return as_cell(prediction, target=target_name, **case_fields(case))


class Predictions:
    """Reads each model once for all the pinned targets of a run. Safe across threads."""

    def __init__(self, targets: Sequence[TargetSpec]) -> None:
        self._pins = [(pin, t.plugin_ops) for t in targets if (pin := _predictable_pin(t))]
        self._known: dict[tuple[str, str, tuple[str, ...], BuildPlan], Prediction] = {}
        self._lock = threading.Lock()

    def cell(self, case: Case, target: TargetSpec, reason: str) -> Cell:
        """The predicted cell of a pinned target that is not set up, for the given reason."""
        from trtmatrix.parsers import as_cell

        assert target.version
        prediction = self._prediction(case, target.version, target)
        cell = as_cell(
            prediction, target=target.name, engine=target.engine.value, **case_fields(case)
        )
        cell = unless_precision_lacks(cell, target, [case.precision])
        return replace(cell, notes=(*cell.notes, f"{NOT_MEASURED}{reason}"))

    def contradiction(self, case: Case, target: TargetSpec, cell: Cell) -> str | None:
        """What was predicted, where the measured `cell` shows that to be wrong."""
        if not (cell.measured and target.engine.is_tensorrt and cell.version):
            return None
        version = _predictable_pin(target) or cell.version
        prediction = self._prediction(case, version, target)
        stopped_in_parser = cell.status.is_failure and cell.stage is Stage.PARSE
        if prediction.status is Status.PASS and stopped_in_parser:
            return "it was predicted to parse"
        # The library may refuse such a model only when it builds the engine.
        by_library = cell.status.is_failure and cell.stage is Stage.BUILD and prediction.ends_late
        if prediction.status.is_failure and not (stopped_in_parser or by_library):
            return f"it was predicted not to parse: {prediction.blockers[0].message}"
        return None

    def _prediction(self, case: Case, version: str, target: TargetSpec) -> "Prediction":
        from trtmatrix.parsers import predict

        digest, plugin_ops = case.model.sha256, target.plugin_ops
        build = build_plan([case.precision], case.shapes, target)
        with self._lock:
            if (digest, version, plugin_ops, build) not in self._known:
                versions = sorted({version, *(v for v, ops in self._pins if ops == plugin_ops)})
                model = load_model(case.model.path)
                for each in predict(model, versions, plugin_ops=plugin_ops, build=build):
                    self._known[digest, each.version, plugin_ops, build] = each
            return self._known[digest, version, plugin_ops, build]


def with_rtx_remark(cell: Cell, case: Case, target: TargetSpec) -> Cell:
    """Say so where TensorRT-RTX refuses an operator that TensorRT has."""
    stopped = cell.status.is_failure and cell.stage in (Stage.PARSE, Stage.BUILD)
    if not stopped or target.engine is not EngineKind.TENSORRT_RTX:
        return cell
    from trtmatrix.parsers.operators import rtx_own_refusal

    remark = rtx_own_refusal([cell.op] if cell.op else case.model.ops)
    return replace(cell, notes=(*cell.notes, remark)) if remark else cell


def can_predict(target: TargetSpec) -> bool:
    return _predictable_pin(target) is not None


def _predictable_pin(target: TargetSpec) -> str | None:
    """A pin such as "8" admits several parsers, so it names none to predict."""
    is_exact = len(version_numbers(target.version or "")) > 1
    return target.version if target.engine.is_tensorrt and is_exact else None
