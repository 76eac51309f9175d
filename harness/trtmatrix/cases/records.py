"""A case: a model with its inputs, shapes, precision and tolerances."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trtmatrix.cases.datasets import Dataset
from trtmatrix.cases.digests import Stamp
from trtmatrix.cases.sample_sources import SampleSource
from trtmatrix.cells import CellKey, Precision, Shapes, case_label, shapes_text
from trtmatrix.config.records import ModelSpec, Profile


@dataclass(frozen=True, slots=True)
class FilePart:
    """One file of a model. `location` is where it lies relative to the model's folder."""

    location: str
    path: Path
    sha256: str
    size: int
    # While the file still has this stamp, it need not be hashed again.
    stamp: Stamp | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelFile:
    """A model as its own bytes on disk, and the little of its graph that running needs."""

    name: str
    source: str  # the MODEL argument that selects this model alone
    parts: tuple[FilePart, ...]  # the .onnx file first, then its external data
    sha256: str  # the file's own hash, or one over all parts where there is external data
    ops: tuple[str, ...]  # by node index
    outputs: tuple[str, ...]
    toy: bool = False
    is_random: bool = False  # it draws random numbers, so two engines may rightly differ
    computes_in: Precision = Precision.FP32  # the narrowest type inside it
    interface: Mapping[str, str] = field(default_factory=dict, compare=False)  # as in a cell

    @property
    def path(self) -> Path:
        return self.parts[0].path


@dataclass(frozen=True, slots=True, kw_only=True)
class InputSpec:
    name: str
    dtype: str  # NumPy's name, such as "float32"; or "string", "sequence" or "map", never fed
    declared: tuple[int, ...]  # -1 for a dynamic dimension
    shape: tuple[int, ...]  # the one that is run
    profile: Profile | None = None  # set when `declared` has a dynamic dimension


@dataclass(frozen=True, slots=True)
class Between:
    """Seeded values from `low` to `high`. For integers, both ends are included."""

    low: float
    high: float
    whole: bool = False  # whole numbers, also in an input of floats


@dataclass(frozen=True, slots=True)
class Exactly:
    """These values in row-major order, repeated until the input is full."""

    values: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Places:
    """Indices into a box, all different along `axis`, so that no two updates of a scatter race.

    With `axis` None, the last axis of the input holds coordinates, and no row of them repeats.
    """

    box: tuple[int, ...]
    axis: int | None


Hint = Between | Exactly | Places


@dataclass(frozen=True, slots=True)
class GoldenModel:
    model: ModelFile
    input_types: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class SavedOutputs:
    sources: Mapping[str, SampleSource]  # by the name of the sample that they belong to
    digests: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    model: ModelFile
    spec: ModelSpec  # where seed, ranges, metrics, budget and timeout come from
    inputs: tuple[InputSpec, ...]
    precision: Precision = Precision.FP32
    shapes: Shapes = field(default_factory=dict)  # only those that the user asked for
    notes: tuple[str, ...] = ()  # defaults that were chosen for the user
    hints: Mapping[str, Hint] = field(default_factory=dict)  # what suits each input's values
    bad_guess: str | None = None  # set where no guessed size runs: a failure is then not its own
    data: Dataset | None = None  # read from `spec.inputs`
    calibration: Dataset | None = None  # read from `spec.calibration`, where int8 is asked for
    reference: GoldenModel | SavedOutputs | None = None  # read from `spec.reference`

    @property
    def label(self) -> str:
        return case_label(self.model.name, self.precision, shapes_text(self.shapes))

    def key(self, target: str) -> CellKey:
        return CellKey(self.model.name, target, self.precision, shapes_text(self.shapes))
