"""Follows the shapes that a parser gets wrong, up to a node that they no longer fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trtmatrix.parsers.analysis.bodies import body_inputs, either, loop_outputs, state_count
from trtmatrix.parsers.analysis.facts import Facts, Shape
from trtmatrix.parsers.analysis.graph import STAND_INS, ParsedNode, ParsedValue
from trtmatrix.parsers.analysis.shapes import fitted_outputs
from trtmatrix.parsers.misreading import MISREADINGS
from trtmatrix.parsers.parser import Parser
from trtmatrix.parsers.rules.control_flow import branches_differ, results_as_taken, state_changes


@dataclass(frozen=True, slots=True)
class Misfit:
    """A node that fails because of what the parser misread at `trap`."""

    node: ParsedNode
    trap: ParsedNode
    got: Facts
    meant: Facts

    @property
    def detail(self) -> str:
        if self.got.shape == self.meant.shape:
            return "other numbers than the model means"
        got, meant = _text(self.got.shape), _text(self.meant.shape)
        if self.got.shape:
            return f"{got} in place of {meant}"
        return f"{got} in place of a tensor of shape {meant}"


def misfits(
    nodes: Sequence[ParsedNode], traps: Mapping[ParsedNode, str], parser: Parser
) -> list[Misfit]:
    """The first node that fails after each trap. `traps` gives the rule of each misread node."""
    follower = _Follower(traps, parser)
    owners: list[ParsedNode] = []  # each node of a body comes after its owner
    for turn, node in enumerate(nodes):
        while owners and owners[-1].bodies_end <= turn:
            follower.leave(owners.pop())
        if parser.name not in node.reached_on:
            continue
        if node.bodies:
            follower.enter(node)
            owners.append(node)
        else:
            follower.step(node)
    while owners:
        follower.leave(owners.pop())
    return follower.found


class _Misread(NamedTuple):
    facts: Facts
    trap: ParsedNode


class _Follower:
    def __init__(self, traps: Mapping[ParsedNode, str], parser: Parser) -> None:
        self.found: list[Misfit] = []
        self._traps, self._parser = traps, parser
        self._wrong: dict[ParsedValue, _Misread] = {}
        self._settled: set[ParsedNode] = set()  # the traps that have led to a misfit

    def step(self, node: ParsedNode) -> None:
        sources = self._misread(node.inputs)
        if node not in self._traps and (not sources or node.op in STAND_INS):
            return
        inputs = [self._facts(value) if value.given else None for value in node.inputs]
        if node in self._traps:
            outputs = MISREADINGS[self._traps[node]](node, inputs, self._parser)
        else:
            outputs, fits = fitted_outputs(node, inputs)
            if not fits and fitted_outputs(node, node.input_facts)[1]:
                self._fail(node, sources)
                return
        self._record(node.outputs, outputs, self._wrong[sources[0]].trap if sources else node)

    def enter(self, node: ParsedNode) -> None:
        """Branches and functions read the values around them, so only loops need a step here."""
        if node.op == "Loop" or (node.op == "If" and self._parser.within("8.2..")):
            for value in self._misread(node.inputs[:2]):  # a condition, or a trip count
                if value.facts.size == 1 and self._facts(value).size not in (None, 1):
                    self._fail(node, [value])
        if node.op in ("Loop", "Scan"):
            own = node.bodies["body"].inputs
            meant = body_inputs(node, [value.facts for value in node.inputs])
            got = body_inputs(node, [self._facts(value) for value in node.inputs])
            sources = node.inputs[max(0, len(node.inputs) - len(got)) :]
            for value, source, facts, right in zip(own, sources, got, meant, strict=False):
                if facts != right:
                    self._record([value], [facts], self._wrong[source].trap)

    def leave(self, node: ParsedNode) -> None:
        results = [value for body in node.bodies.values() for value in body.outputs]
        sources = self._misread([*results, *(() if node.calls_function else node.inputs)])
        if not sources and node not in self._traps:
            return
        trap = self._wrong[sources[0]].trap if sources else node
        if node.calls_function:
            outputs = [self._facts(value) for value in results]
        else:
            outputs = self._after_if(node) if node.op == "If" else self._after_loop(node)
        if outputs and node in self._traps:
            outputs = MISREADINGS[self._traps[node]](node, outputs, self._parser)
        self._record(node.outputs, outputs, trap)

    def _after_if(self, node: ParsedNode) -> list[Facts]:
        """Nothing if the node fails."""
        meant = [node.bodies[name].outputs for name in ("then_branch", "else_branch")]
        taken: Sequence[Sequence[ParsedValue]] = meant
        if node in self._traps:
            taken = [
                results_as_taken(node, self._parser, n) for n in ("then_branch", "else_branch")
            ]
        got = [[self._facts(value) for value in branch] for branch in taken]
        if self._parser.is_tensor(node[0]) and self._parser.within("8.0..10.1"):
            for place, (one, two) in enumerate(zip(*got, strict=False)):
                right = [branch[place].facts for branch in meant]
                if branches_differ(one, two, self._parser) and not branches_differ(
                    right[0], right[1], self._parser
                ):
                    if sources := self._misread(branch[place] for branch in taken):
                        self._fail(node, sources)
                    else:
                        side = int(one == right[0])
                        self.found.append(Misfit(node, node, got[side][place], right[side]))
                    return []
        if condition := self._facts(node[0]).numbers:
            return got[not condition[0]]
        return [either(one, two) for one, two in zip(*got, strict=False)]

    def _after_loop(self, node: ParsedNode) -> list[Facts]:
        """Nothing if the node fails."""
        body, is_loop = node.bodies["body"], node.op == "Loop"
        before, after = body.inputs[2 * is_loop :], body.outputs[is_loop:]
        for old, new in zip(before[: state_count(node)], after, strict=False):
            changes = state_changes(self._facts(old), self._facts(new))
            if changes and not state_changes(old.facts, new.facts):
                self._fail(node, self._misread([new, old]))
                return []
        inputs, results = (list(map(self._facts, each)) for each in (node.inputs, body.outputs))
        return loop_outputs(node, inputs, results)

    def _misread(self, values: Iterable[ParsedValue]) -> list[ParsedValue]:
        wrong = self._wrong
        return [v for v in values if v in wrong and wrong[v].trap not in self._settled]

    def _facts(self, value: ParsedValue) -> Facts:
        wrong = self._wrong.get(value)
        return wrong.facts if wrong and wrong.trap not in self._settled else value.facts

    def _record(
        self, values: Sequence[ParsedValue], got: Sequence[Facts], trap: ParsedNode
    ) -> None:
        for value, facts in zip(values, got, strict=False):
            if facts != value.facts and facts.shape is not None:
                self._wrong[value] = _Misread(facts, trap)

    def _fail(self, node: ParsedNode, sources: Sequence[ParsedValue]) -> None:
        facts, trap = self._wrong[sources[0]]
        self.found.append(Misfit(node, trap, facts, sources[0].facts))
        self._settled.update(self._wrong[value].trap for value in sources)


def _text(shape: Shape | None) -> str:
    return "x".join("?" if dim is None else str(dim) for dim in shape or ()) or "a scalar"
