"""What a log says of a run apart from its errors: the release, the settings and the program."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from trtmatrix.cells import Precision
from trtmatrix.logs.command_line import LoggedCommand
from trtmatrix.logs.phrases import present
from trtmatrix.logs.version import builders_release
from trtmatrix.logs.warnings import LoggedWarning
from trtmatrix.versions import version_numbers

OLD_DEFAULT_WORKSPACE_MB = 16
OLD_ERROR_LAYOUT = ") - ... error in "  # up to TensorRT 7

_POOLS_FROM = (8, 4)  # from here on the workspace is all of the device, unless it is limited
# Where a log states no version, the layout of its errors still tells the older from the newer.
_BEFORE_POOLS = ("assertion engineptr != nullptr", "insuficient memory", OLD_ERROR_LAYOUT)
_FROM_TEN = ("ibuilder::buildserializednetwork", "error code: 9: skipping")
_WITH_POOLS = ("assertion engine != nullptr", "due to insufficient workspace", *_FROM_TEN)
_CALIBRATING = (
    "starting calibration",
    "calibration cache",
    "calibrated batch",
    "building int8 engine",
    "calibrator is not being used",
)
_BY_HAND = (".wts", "\nloading weights", "building engine, please wait for a while")
_QUANTISED = ("quantizelinear", "explicit precision mode", "explicit quantization mode")
_LINKED = re.compile(
    r"linked against cu(\w+)\D{0,20}(\d{1,3})\.(\d{1,3})\S* but loaded \D{0,30}(\d{1,3})\.(\d{1,3})"
)
# Few users set these, so the builder has more bugs with them than without.
_UNUSUAL_FLAGS = re.compile(
    r"--(?:builderOptimizationLevel=[0145]|timingCacheFile|sparsity=[ef]\w+|hardwareCompat\w+"
    r"|versionCompatible|refit|stripWeights|allowWeightStreaming|useCudaGraph|heuristic|preview"
    r"|tacticSources|layerPrecisions|layerOutputTypes|precisionConstraints|strictTypes"
    r"|(?:input|output)IOFormats|trt-outputs|sparse-weights)"
)
_PRECISION_FLAGS = ("--int4", "--fp8", "--bf16", "--best", "--int8", "--fp16")


@dataclass(frozen=True, slots=True, kw_only=True)
class Circumstances:
    """What a log says of a run, apart from its errors."""

    whole: str  # as searchable text
    command: LoggedCommand
    version: str | None
    device_mb: float | None
    warnings: Sequence[LoggedWarning]

    def shows(self, *phrases: str) -> bool:
        return bool(present(phrases, self.whole))

    @property
    def uses_int8(self) -> bool:
        return self.command.precision is Precision.INT8 or self.shows(*_CALIBRATING)

    @property
    def is_quantised(self) -> bool:
        """Whether the model has Q/DQ nodes."""
        return self.shows(*_QUANTISED)

    @property
    def uses_dla(self) -> bool:
        # On a Jetson, a build for the GPU also prints the heading "Layers Running on DLA".
        return self.command.dla is not None or self.shows("[dlalayer]", "running on dla:\n\n{")

    @property
    def is_written_by_hand(self) -> bool:
        """Whether the program adds the layers itself, with weights from a file."""
        return self.shows(*_BY_HAND) and not self.shows("onnx")

    @property
    def release(self) -> tuple[int, ...]:
        """Major and minor, as stated or as the builder's errors show; empty if not known."""
        return version_numbers(self.version or "")[:2] or builders_release(self.whole)

    @property
    def has_pools(self) -> bool | None:
        if self.release:
            return self.release >= _POOLS_FROM
        if self.shows(*_WITH_POOLS):
            return True
        return False if self.shows(*_BEFORE_POOLS) else None

    @property
    def workspace_mb(self) -> float | None:
        """Infinite where nothing but the device limits it."""
        if self.command.workspace_mb is not None:
            return self.command.workspace_mb
        if "workspace: default" in self.whole:
            return math.inf
        if not self.command.has("--onnx") or self.has_pools is None:
            return None
        return math.inf if self.has_pools else OLD_DEFAULT_WORKSPACE_MB

    def older_libraries(self) -> str | None:
        """A note, if TensorRT warned that it loaded an older cuDNN or cuBLAS than its own."""
        found = _LINKED.findall(self.whole) if "but loaded" in self.whole else ()
        older = {
            f"cu{name.upper()} {c}.{d} in place of {a}.{b}": None
            for name, a, b, c, d in found
            if (int(c), int(d)) < (int(a), int(b))
        }
        if not older:
            return None
        loaded = " and ".join(older)
        return (
            f"TensorRT loaded {loaded}. Older libraries can cause this failure, so install those "
            "that it was built for, ahead of PyTorch's or conda's."
        )

    def settings_to_drop(self) -> str | None:
        """A note on what this build asks for beyond a plain one."""
        args = self.command.args
        unusual = [found[0] for word in args if (found := _UNUSUAL_FLAGS.match(word))]
        unusual += [flag for flag in _PRECISION_FLAGS if flag in args]
        flags = dict(word.partition("=")[::2] for word in args)
        if flags.get("--minShapes") != flags.get("--maxShapes"):
            unusual.append("the range of shapes (give one, with --shapes)")
        if not unusual:
            return None
        listed = ", then ".join(dict.fromkeys(unusual))
        return f"to find the setting that triggers it, build without {listed}"

    def settings_to_try(self) -> str | None:
        """A note on the settings of this release that make the builder choose other kernels."""
        if self.release < (8, 6) and not self.shows(*_FROM_TEN):
            return None
        note = "to get other kernels, build with --builderOptimizationLevel=2 or 5"
        if self.release == (8, 6):
            return f"{note}, or --preview=-disableExternalTacticSourcesForCore0805"
        return note
