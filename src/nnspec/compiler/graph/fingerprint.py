"""A digest of the network that a checked model is, whatever the spec's wording.

Two models with one fingerprint have the same weights under the same names, take the same
inputs and compute the same outputs. Labels, the order of nodes, unbuilt nodes, and the names
of params, blocks and blocks' inputs do not count.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from nnspec.compiler.graph.checked import Call, Graph, Model, Node, Wire
from nnspec.compiler.language.definitions import Formula
from nnspec.compiler.language.expressions import Const, Expr, Name, Read, rewrite
from nnspec.core.tensors import axes_of


def fingerprint(models: Iterable[Model]) -> str:
    """Twelve hex digits, which is what a poster's footer has room for."""
    return _digest([full_digest(model) for model in models])[:12]


def full_digest(model: Model) -> str:
    digests: dict[Graph, str] = {}
    for graph in model.graph.descendants():
        digests[graph] = _digest(_GraphFacts(model, graph, digests).all())
    inputs = [
        (name, str(value), accepted_sizes(model, name))
        for name, value in model.graph.inputs.items()
    ]
    return _digest([inputs, list(model.graph.outputs), digests[model.graph]])


def accepted_sizes(model: Model, name: str) -> list[str]:
    """For each axis of an input: `fixed`, `any` or `up to 1024`."""
    return [
        "fixed" if axis.pinned else "any" if axis.largest is None else f"up to {axis.largest}"
        for axis in model.axes[name]
    ]


def rereading(model: Model, node: Node, call: Call) -> dict[str, Formula]:
    """The arguments that take other values at other input sizes, and so count as formulas."""
    if isinstance(call.target, Graph) or not call.target.rereads:
        return {}
    written = model.spec.shared[node.shared] if node.shared else node.definition
    return {
        name: given.formula
        for name, given in written.arguments.items()
        if _may_vary(call.arguments[name])
    }


def _may_vary(value: object) -> bool:
    return any(not axis.pinned for axis in axes_of(value))


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


class _GraphFacts:
    def __init__(self, model: Model, graph: Graph, digests: dict[Graph, str]) -> None:
        self.model, self.graph, self.digests = model, graph, digests
        self.positions = {name: position for position, name in enumerate(graph.inputs)}

    def all(self) -> object:
        nodes = [self.node(node) for _, node in sorted(self.graph.nodes.items()) if node.calls]
        return len(self.positions), nodes, [self.wire(wire) for wire in self.graph.outputs.values()]

    def node(self, node: Node) -> object:
        calls: dict[Call, object] = {}
        for index, call in enumerate(node.calls):
            if call not in calls:  # copies that are alike are one object
                what = self.call(node, call, index)
                calls[call] = (what, "frozen") if call.frozen else what
        items, wires = list(map(self.wire, node.items)), list(map(self.wire, node.wires))
        facts = node.name, node.mode.name, node.shared, items, wires, [calls[c] for c in node.calls]
        return (
            (facts, node.control, node.training_only)
            if node.control or node.training_only
            else facts
        )

    def call(self, node: Node, call: Call, index: int) -> object:
        if isinstance(call.target, Graph):
            return self.digests[call.target]
        arguments = dict(call.target)
        for name, formula in rereading(self.model, node, call).items():
            arguments[name] = rewrite(formula.expr, lambda part: self.bound(part, index))
        return call.name, sorted(arguments.items())

    def bound(self, part: Expr, index: int) -> Expr:
        """A part of an expression, with a name replaced by what it means here."""
        if isinstance(part, Read):
            return Const((self.wire(self.graph.read_wires.get(part)), part.attribute))
        if not isinstance(part, Name):
            return part
        if part.id == "i":
            return Const(index)
        if part.id in self.graph.params:
            return Const(self.graph.params[part.id])
        if not self.model.spec.sees_params(part):
            return Const(part.id)
        if part.id == "variant":
            return Const(self.model.variant)
        return Const(self.model.params.get(part.id, part.id))

    def wire(self, wire: Wire | None) -> object:
        wire = self.graph.origin(wire)
        if wire is None:
            return None
        if not wire.name:
            return [self.wire(member) for member in wire.members]
        return self.positions.get(wire.name, wire.name), wire.path
