"""Which values suit each input, judged by the nodes that it reaches and else by its name.

Each rule is for one input of some operators. Adding one touches only this file.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from trtmatrix.cases.declared import declared, is_integer
from trtmatrix.cases.input_uses import Flow, Shape, Use
from trtmatrix.cases.records import Between, Exactly, Hint, InputSpec, Places

_ALL = 2**31
_REARRANGING = (
    "Cast CastLike Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Expand Tile "
    "Gather GatherElements GatherND Floor Round"
)
_ARITHMETIC = (
    "Add Mul Div Sum Mean Max Min Where Relu Clip Pad AveragePool MaxPool GlobalAveragePool "
    "GlobalMaxPool ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd"
)
_KEEP_VALUES = dict.fromkeys(_REARRANGING.split(), 1) | {"Concat": _ALL}
_KEEP_SIGN = dict.fromkeys(_ARITHMETIC.split(), _ALL) | _KEEP_VALUES

_POSITIVE = Between(0.5, 1.5)
_ZEROS, _ONES = Exactly((0,)), Exactly((1,))
_FIRST_TWO = Between(0, 1, whole=True)


class _Shapes:
    """The shapes of a case's tensors. Inference runs only if a rule asks for an inner one."""

    def __init__(self, flow: Flow, inputs: Sequence[InputSpec]) -> None:
        self.flow = flow
        self.of_inputs = {value.name: value.shape for value in inputs}

    def of(self, name: str) -> Shape | None:
        if name in self.of_inputs:
            return self.of_inputs[name]
        stored = self.flow.stored_shape(name)
        return self._inner.get(name) if stored is None else stored

    @cached_property
    def _inner(self) -> Mapping[str, Shape]:
        shapes = self.flow.inferred_shapes(self.of_inputs, strict=False) or {}
        graph = self.flow.model.graph
        for value in map(declared, (*graph.value_info, *graph.output)):
            unknown = -1 in shapes.get(value.name, (-1,))
            if (
                value.dims is not None
                and unknown
                and (value.name not in shapes or -1 not in value.sizes)
            ):
                shapes[value.name] = value.sizes
        return shapes


@dataclass(frozen=True, slots=True)
class _Site:
    """An input where it reaches a node."""

    value: InputSpec
    use: Use
    shapes: _Shapes

    @property
    def data(self) -> Shape:
        """The shape of the node's first input; empty if unknown."""
        return self.shapes.of(self.use.input(0)) or ()

    @property
    def result(self) -> Shape:
        """The shape of the node's first output, as far as the model declares it."""
        return self.shapes.of(self.use.output) or ()

    @property
    def count(self) -> int:
        return math.prod(self.value.shape)

    @property
    def is_direct(self) -> bool:
        """Whether the input still has its own shape when it gets here."""
        return self.shapes.of(self.use.input(self.use.position)) == self.value.shape

    def size(self, shape: Shape, default_axis: int) -> int:
        """The size along the node's axis; -1 if unknown."""
        axis = self.use.integer("axis", default_axis)
        return shape[axis] if -len(shape) <= axis < len(shape) else -1

    def paired(self) -> list[tuple[int, int]]:
        """Each axis's size before and after the node. An unknown size is taken to stay."""
        after = self.result if len(self.result) == len(self.data) else self.data
        return [
            (max(a, 1), b if b > 0 else max(a, 1)) for a, b in zip(self.data, after, strict=True)
        ]


def _below(size: int) -> Hint:
    return Between(0, size - 1, whole=True) if size > 0 else _ZEROS


def _index(site: _Site) -> Hint:
    return _below(site.size(site.data, 0))


def _scattered_index(site: _Site) -> Hint:
    size, axis = site.size(site.data, 0), site.use.integer("axis", 0)
    fits = size > 0 and site.is_direct and len(site.value.shape) == len(site.data)
    return Places((size,), axis) if fits else _below(size)


def _coordinates(site: _Site) -> Hint:
    box = site.data[site.use.integer("batch_dims", 0) :]
    depth = site.value.shape[-1] if site.value.shape else 0
    if site.is_direct and 0 < depth <= len(box) and min(box[:depth]) > 0:
        return Places(box[:depth], None)
    return _below(min(box, default=0))


def _class_label(site: _Site) -> Hint:
    return _below(site.data[1] if len(site.data) > 1 else 0)


def _batch_index(site: _Site) -> Hint:
    return _below(site.data[0] if site.data else 0)


def _sequence_length(site: _Site) -> Hint:
    default = site.use.integer("layout", 0)
    axis = site.use.integer("time_axis", default)
    return Exactly((max(site.data[axis], 1),)) if 0 <= axis < len(site.data) else _ONES


def _new_shape(site: _Site) -> Hint:
    if len(site.result) == site.count and site.result.count(-1) <= 1:
        return Exactly(site.result)
    if len(site.data) == site.count and -1 not in site.data:
        return Exactly(site.data)
    return Exactly((*[1] * (site.count - 1), -1))


def _result_shape(site: _Site) -> Hint:
    if len(site.result) == site.count:
        return Exactly(tuple(max(size, 1) for size in site.result))
    return _ONES


def _repeats(site: _Site) -> Hint:
    return Exactly(tuple(max(after // before, 1) for before, after in site.paired()) or (1,))


def _scales(site: _Site) -> Hint:
    if len(site.data) != site.count:
        return _ONES
    return Exactly(tuple(after / before for before, after in site.paired()))


def _resized(site: _Site) -> Hint:
    return Exactly(tuple(after for _, after in site.paired())[-site.count :] or (1,))


def _pads(site: _Site) -> Hint:
    if 2 * len(site.data) != site.count:
        return _ZEROS
    return Exactly((*[0] * len(site.data), *(after - before for before, after in site.paired())))


def _split_sizes(site: _Site) -> Hint:
    sizes = [site.size(site.shapes.of(name) or (), 0) for name in site.use.node.output]
    if len(sizes) != site.count or min(sizes, default=-1) < 0:
        share, rest = divmod(max(site.size(site.data, 0), 0), max(site.count, 1))
        sizes = [share + rest, *[share] * (site.count - 1)]
    return Exactly(tuple(sizes))


def _ones_of(shape: Shape, count: int) -> Hint:
    axes = [axis for axis, size in enumerate(shape) if size == 1]
    return Exactly(tuple(axes[-count:] if len(axes) >= count else range(count)))


def _reduced_axes(site: _Site) -> Hint:
    shrunk = [axis for axis, (before, after) in enumerate(site.paired()) if after < before]
    return Exactly(tuple(shrunk if len(shrunk) == site.count else range(-site.count, 0)))


def _count_along_axis(site: _Site) -> Hint:
    return Exactly((max(site.size(site.result, -1), 1),))


def _base(site: _Site) -> Hint | None:
    exponent = site.shapes.flow.constant(site.use.input(1))
    if exponent is None or exponent.dtype.kind not in "iuf":
        return _POSITIVE
    return None if (exponent == abs(exponent.round())).all() else _POSITIVE


_Rule = Hint | Callable[[_Site], Hint | None]
_REDUCTIONS = (
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum "
    "ReduceLogSumExp ReduceSumSquare"
)
_TABLE: tuple[tuple[str, int, _Rule], ...] = (
    ("Gather GatherElements", 1, _index),
    ("Scatter ScatterElements", 1, _scattered_index),
    ("GatherND ScatterND", 1, _coordinates),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", 1, _class_label),
    ("RoiAlign", 2, _batch_index),
    ("LSTM GRU RNN", 4, _sequence_length),
    ("ReverseSequence", 1, _sequence_length),
    ("Reshape", 1, _new_shape),
    ("Expand", 1, _result_shape),
    ("MaxUnpool", 1, lambda site: Exactly(tuple(range(min(site.count, 2**16))))),
    ("MaxUnpool", 2, _result_shape),
    ("AffineGrid", 1, lambda site: Exactly((*site.result[:1], 1, *site.result[1:-1]))),
    ("ConstantOfShape", 0, _result_shape),
    ("Tile", 1, _repeats),
    ("Upsample", 1, _scales),
    ("Resize", 1, lambda site: _scales(site) if len(site.use.node.input) == 2 else None),
    ("Resize", 2, _scales),
    ("Resize", 3, _resized),
    ("Pad", 1, _pads),
    ("Split SplitToSequence", 1, _split_sizes),
    ("Squeeze", 1, lambda site: _ones_of(site.data, site.count)),
    ("Unsqueeze", 1, lambda site: _ones_of(site.result, site.count)),
    (_REDUCTIONS, 1, _reduced_axes),
    ("Slice Pad", 3, lambda site: Exactly(tuple(range(site.count)))),
    ("Slice", 2, _resized),
    ("Slice CumSum CumProd Trilu", 1, _ZEROS),
    ("TensorScatter", 2, _ZEROS),
    ("Slice", 4, _ONES),
    ("TopK OneHot", 1, _count_along_axis),
    ("OneHot", 0, _FIRST_TWO),
    ("Range", 0, _ZEROS),
    ("Range", 1, lambda site: Exactly((max(site.result[0], 1) if site.result else 4,))),
    ("Range", 2, _ONES),
    ("Loop", 0, Exactly((3,))),
    ("Loop", 1, _ONES),
    ("Dropout", 1, Exactly((0.5,))),
    ("Dropout", 2, _ZEROS),
    ("Clip", 1, Between(-0.75, -0.25)),
    ("Clip", 2, Between(0.25, 0.75)),
    ("NonMaxSuppression", 2, Exactly((10,))),
    ("NonMaxSuppression", 3, Exactly((0.5,))),
    ("BitShift", 1, Between(0, 3)),
    ("Log Sqrt Reciprocal ReduceLogSum", 0, _POSITIVE),
    ("Div Mod Pow QuantizeLinear DequantizeLinear", 1, _POSITIVE),
    ("BatchNormalization", 4, _POSITIVE),
    ("Pow", 0, _base),
    ("Acosh", 0, Between(1.5, 3)),
    ("Asin Acos Atanh", 0, Between(-0.9, 0.9)),
    ("Bernoulli", 0, Between(0, 1)),
)
_RULES = {(op, position): rule for ops, position, rule in _TABLE for op in ops.split()}
_OPS_WITH_RULES = frozenset(op for op, _ in _RULES)

_MASK = re.compile(r"mask")
_PADDING_MASK = re.compile(r"padding_mask")
_TOKEN_TYPES = re.compile(r"token_type|segment")
_IMAGE_SIZE = re.compile(r"(im|img|image|orig|target)\w*_(sizes?|shape)")
_SAMPLE_RATE = re.compile(r"sr|fs|sampl(e|ing)_?rate")
_LENGTHS = re.compile(r"(^|_)(len|lens|lengths?)$")


def suitable_values(flow: Flow, inputs: Sequence[InputSpec]) -> dict[str, Hint]:
    """Hints by input. An input that any values suit has none."""
    shapes = _Shapes(flow, inputs)
    find = _hint if any(node.op_type in _OPS_WITH_RULES for node in flow.nodes) else _by_name
    hints = ((value.name, find(value, shapes)) for value in inputs if 0 not in value.shape)
    return {name: hint for name, hint in hints if hint is not None}


def _hint(value: InputSpec, shapes: _Shapes) -> Hint | None:
    reached = list(shapes.flow.uses(value.name, _KEEP_SIGN))
    needs = []
    if any((use.node.op_type, use.position) in _RULES for use in reached):
        needs = _needs(value, list(shapes.flow.uses(value.name, _KEEP_VALUES)), shapes)
        # Past arithmetic the exact limits are lost, but small positive values are the best bet.
        needs = needs or [*filter(None, map(_loosened, _needs(value, reached, shapes)))]
    return _strictest(needs) if needs else _by_name(value, shapes)


def _needs(value: InputSpec, uses: Sequence[Use], shapes: _Shapes) -> list[Hint]:
    needs = []
    for use in uses:
        rule = _RULES.get((use.node.op_type, use.position))
        need = rule(_Site(value, use, shapes)) if callable(rule) else rule
        if need is not None and need != Exactly(()):
            needs.append(need)
    return needs


def _loosened(need: Hint) -> Hint | None:
    if need is _POSITIVE:
        return need
    is_index = isinstance(need, Places) or (isinstance(need, Between) and need.whole)
    return _FIRST_TWO if is_index else None


def _strictest(needs: Sequence[Hint]) -> Hint:
    ranges = [need for need in needs if isinstance(need, Between)]
    if len(ranges) < len(needs):
        return next(need for need in needs if not isinstance(need, Between))
    low, high = max(each.low for each in ranges), min(each.high for each in ranges)
    return Between(low, high, any(each.whole for each in ranges)) if low <= high else ranges[0]


def _by_name(value: InputSpec, shapes: _Shapes) -> Hint | None:
    name = value.name.casefold()
    if _MASK.search(name):
        return _ZEROS if _PADDING_MASK.search(name) else _ONES
    if _SAMPLE_RATE.fullmatch(name) and math.prod(value.shape) == 1:
        return Exactly((16000,))
    if _IMAGE_SIZE.search(name):
        images = (shape[2:] for shape in shapes.of_inputs.values() if len(shape) == 4)
        return Exactly(next(images, (224,)))
    if is_integer(value.dtype) and _TOKEN_TYPES.search(name):
        return _FIRST_TWO
    if is_integer(value.dtype) and _LENGTHS.search(name):
        lengths = [size for shape in shapes.of_inputs.values() for size in shape[1:] if size > 1]
        return Exactly((min(lengths, default=1),))
    return None
