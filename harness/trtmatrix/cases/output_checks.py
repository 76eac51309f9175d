"""Signs of a broken model that need no reference: it would agree with itself on all of them."""

import zlib
from collections import defaultdict

import numpy as np

from trtmatrix.cases.compare import is_discrete
from trtmatrix.cases.datasets import Arrays
from trtmatrix.cases.records import Case
from trtmatrix.figures import FindingKind, OutputFinding

# A label or a shape may well be the same for two inputs.
_MAX_DISCRETE_VALUES = 16
_SELECTING = frozenset(("NonMaxSuppression", "NonZero", "Compress"))


class OutputWatch:
    """Takes the outputs of each sample, and keeps none of them."""

    def __init__(self, case: Case | None = None) -> None:
        # A detector finds nothing in noise, and pads its list with zeros.
        self._may_be_blank = bool(case and not case.spec.inputs and _SELECTING & {*case.model.ops})
        self._inputs: set[object] = set()
        self._values: dict[str, int] = defaultdict(int)
        self._non_finite: dict[str, int] = defaultdict(int)
        self._first: dict[str, object] = {}  # of outputs that have not changed so far
        self._changed: set[str] = set()

    def add(self, outputs: Arrays, inputs_digest: str | None = None) -> None:
        """With `inputs_digest`, a sample that is there twice does not count as another input."""
        self._inputs.add(inputs_digest or len(self._inputs))
        for name, array in outputs.items():
            discrete = is_discrete(array)
            self._values[name] += array.size
            non_finite = 0 if discrete else array.size - int(np.count_nonzero(np.isfinite(array)))
            self._non_finite[name] += non_finite
            if non_finite or name in self._changed or array.size <= _MAX_DISCRETE_VALUES * discrete:
                continue
            if self._may_be_blank and not array.any():
                continue
            # Adding zero turns -0.0, which zeroed weights give for negative inputs, into 0.0.
            contents = array.shape, zlib.crc32((array if discrete else array + 0).tobytes())
            if self._first.setdefault(name, contents) != contents:
                self._changed.add(name)

    def findings(self) -> tuple[OutputFinding, ...]:
        found = []
        for name, total in self._values.items():
            if count := self._non_finite[name]:
                message = f"output '{name}' is NaN or infinite in {count:,} of {total:,} values"
                found.append(OutputFinding(FindingKind.NON_FINITE, name, message, count / total))
            elif len(self._inputs) > 1 and name in self._first and name not in self._changed:
                message = f"output '{name}' does not depend on the inputs"
                found.append(OutputFinding(FindingKind.CONSTANT, name, message))
        return tuple(found)
