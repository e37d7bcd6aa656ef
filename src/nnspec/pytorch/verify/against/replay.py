"""Shows that two records compute the same, and runs only the parts that they spell differently.

Each result gets a term: a number that is shared by the same call on the same terms, and so stands
for the same values. Where the two sides give one layer different terms, both are run from the last
layers that they share, on the same random values in place of those layers' results. If they agree,
the layer has one term again. The outputs are settled likewise.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.node import map_arg

from nnspec.core.walks import reachable
from nnspec.pytorch.capture import Captured, arguments, facts, plain_name
from nnspec.pytorch.private import OpOverload, schema, tree_map_only
from nnspec.pytorch.verify.against.fingerprints import TOLERANCE
from nnspec.pytorch.verify.against.outputs import difference


class Replay:
    def __init__(self, ours: Captured, theirs: Captured, keys: Mapping[str, str]) -> None:
        """`keys` gives the module's key for each of ours."""
        self.ours, self.theirs = ours, theirs
        self.numbers: dict[Hashable, int] = {}
        self.terms: dict[fx.Node, int] = {}
        self.shared: set[int] = set()  # the inputs, and the results of layers that both have
        self.proved: set[Hashable] = set()
        self.constants = {
            node: side.attributes[str(node.target)]
            for side in (ours, theirs)
            for node in side.graph.find_nodes(op="get_attr", sort=False)
        }
        for own, other in zip(ours.inputs, theirs.inputs, strict=True):
            self.terms[own] = self.terms[other] = self._number(own)
            self.shared.add(self.terms[own])
        weights = {node.target: node for node in theirs.graph.find_nodes(op="get_attr", sort=False)}
        for node in ours.graph.find_nodes(op="get_attr", sort=False):
            other = weights.get(keys.get(str(node.target), ""), node)
            if _same(self.constants[node], self.constants[other]):  # or it is stored otherwise
                self.terms[node] = self._number(other)

    def layers_agree(self) -> bool:
        """Whether each layer that both call alike gets the same values. It gives out the terms."""
        waiting: dict[Hashable, deque[fx.Node]] = defaultdict(deque)
        for node in self.ours.graph.nodes:
            self._name(node)
            if _is_layer(node):
                waiting[self._outline(node)].append(node)
        for node in self.theirs.graph.nodes:
            if _is_layer(node) and (twins := waiting[self._outline(node)]):
                twin = twins.popleft()
                if not all(map(self.agree, _varying(twin), _varying(node))):
                    return False
                self.terms[node] = self.terms[twin]
                self.shared.add(self.terms[node])
            self._name(node)
        return True

    def agree(self, ours: fx.Node, theirs: fx.Node) -> bool:
        if self.terms[ours] == self.terms[theirs]:
            return True
        parts = self._part(ours), self._part(theirs)
        if (pattern := self._pattern([*parts[0], *parts[1]])) not in self.proved:
            drawn: dict[int, Tensor] = {}
            try:
                one, other = (self._run(part, drawn) for part in parts)
            except (RuntimeError, IndexError):  # such as a view that suits only the real layout
                return False
            if one.isnan().any() or not difference(one, other) <= TOLERANCE:
                return False
            self.proved.add(pattern)
        return True

    def _number(self, what: Hashable) -> int:
        return self.numbers.setdefault(what, len(self.numbers))

    def _name(self, node: fx.Node) -> None:
        if node not in self.terms:
            is_call = node.op == "call_function"
            self.terms[node] = self._number(_call(node, self.terms.get) if is_call else node)

    def _outline(self, layer: fx.Node) -> Hashable:
        """The call with its weights, whatever values it is given."""
        return _call(layer, lambda x: facts(x).shape if facts(x).from_inputs else self.terms[x])

    def _is_start(self, node: fx.Node) -> bool:
        return self.terms[node] in self.shared

    def _part(self, end: fx.Node) -> list[fx.Node]:
        """What leads from shared results to `end`, in the order of the run."""
        return sorted(reachable([end], lambda x: () if self._is_start(x) else x.all_input_nodes))

    def _pattern(self, nodes: list[fx.Node]) -> Hashable:
        """The same for each copy of a block, so that one run does for all."""
        places: dict[int, int] = {}

        def place(node: fx.Node) -> int:
            return places.setdefault(self.terms[node], len(places))

        def step(node: fx.Node) -> Hashable:
            if self._is_start(node):
                return facts(node).shape
            return _call(node, place) if node.op == "call_function" else self.terms[node]

        return tuple((node.graph, place(node), step(node)) for node in nodes)

    @torch.inference_mode()
    def _run(self, part: list[fx.Node], drawn: dict[int, Tensor]) -> Tensor:
        values: dict[fx.Node, Any] = {}
        last_reader = {operand: node for node in part for operand in node.all_input_nodes}
        for node in part:
            if self._is_start(node):
                if (term := self.terms[node]) not in drawn:
                    drawn[term] = _noise(node, seed=term)
                values[node] = drawn[term]
            elif node.op == "get_attr":
                values[node] = self.constants[node].cpu()
            else:
                values[node] = _evaluate(node, values)
            for operand in node.all_input_nodes:
                if last_reader[operand] is node:
                    values.pop(operand, None)
        result: Tensor = values[part[-1]]
        return result


def _same(one: Tensor, other: Tensor) -> bool:
    return not (one.is_meta or other.is_meta) and torch.equal(one.cpu(), other.cpu())


def _is_layer(node: fx.Node) -> bool:
    """Whether it combines the inputs with a weight, into a tensor of floats."""
    if not facts(node).from_inputs or facts(node).dtype != torch.float64:
        return False
    return any(x.op == "get_attr" and facts(x).from_weights for x in node.all_input_nodes)


def _operands(call: fx.Node) -> Any:
    return arguments(call) if isinstance(call.target, OpOverload) else call.args


def _varying(call: fx.Node) -> list[fx.Node]:
    """The operands that depend on the inputs, in order and with repeats."""
    operands: list[fx.Node] = []
    map_arg(_operands(call), operands.append)
    return [operand for operand in operands if facts(operand).from_inputs]


def _call(call: fx.Node, name: Callable[[fx.Node], object]) -> Hashable:
    """As text, since 1 equals 1.0. A name is wrapped, so that it is not taken for a number."""
    operands = map_arg(_operands(call), lambda operand: {"term": repr(name(operand))})
    return plain_name(call), repr(operands), facts(call).shape, facts(call).dtype


def _noise(like: fx.Node, seed: int) -> Tensor:
    """Drawn in float32, which is several times quicker."""
    generator = torch.Generator().manual_seed(seed)
    shape = facts(like).shape or ()
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").double()


def _evaluate(call: fx.Node, values: Mapping[fx.Node, Any]) -> Any:
    writes = isinstance(call.target, OpOverload) and schema(call.target).is_mutable
    args, kwargs = map_arg(
        (call.args, call.kwargs), lambda x: values[x].clone() if writes else values[x]
    )
    args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (args, kwargs))
    assert callable(call.target)
    return call.target(*args, **kwargs)
