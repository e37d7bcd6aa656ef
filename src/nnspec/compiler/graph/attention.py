"""Finds attention that a graph writes out, and replaces it with the fused op.

    K, V repeated          optionally, both by RepeatInterleave over heads: `enable_gqa`
    scores = Q Kᵀ          MatMul, or the same as an Einsum
    scores * s, / s        any number of times, by a number
    scores + mask          any number of times, in either order; or else
    later keys hidden      by a block that does only that (causal.py): `is_causal`
    Softmax(dim=-1)        then, optionally, Identity and one Dropout: `dropout_p`
    odds V                 MatMul, or the same as an Einsum

It is left alone if anything else reads a step in between, if a mask makes the scores
larger, or if Q, K and V differ in their leading axes.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from math import prod
from typing import Any

from nnspec.compiler.graph.causal import hides_later_keys
from nnspec.compiler.graph.checked import Call, Graph, Node, Wire
from nnspec.compiler.graph.modes import SINGLE, SKIPPED
from nnspec.compiler.language.definitions import Argument, Formula, NodeDef
from nnspec.compiler.language.expressions import Const, Expr, apply, reads_in
from nnspec.compiler.ops.activations import Identity, Softmax
from nnspec.compiler.ops.arithmetic import Add, Div, Mul
from nnspec.compiler.ops.base import Op, OpFault
from nnspec.compiler.ops.normalization import Dropout
from nnspec.compiler.ops.products import Einsum, MatMul, ScaledDotProductAttention
from nnspec.compiler.ops.repeats import RepeatInterleave
from nnspec.compiler.ops.reshaping import Permute, Transpose
from nnspec.core.tensors import Tensor, axes_of, varying


def fuse_attention(graph: Graph) -> Graph:
    """`graph` itself if it has no attention; otherwise a copy. Its blocks are not visited."""
    ops = {name: _op(node) for name, node in graph.nodes.items()}
    if not any(type(op) is Softmax for op in ops.values()):
        return graph
    readers = _readers(graph)
    replacements: dict[str, list[Node]] = {}
    for name, node in graph.nodes.items():
        if _product(node) == "plain":
            match = _Match(graph, readers)
            if (fused := match.fused(node)) and replacements.keys().isdisjoint(match.absorbed):
                replacements |= {absorbed: [] for absorbed in match.absorbed} | {name: fused}
    if not replacements:
        return graph
    nodes = [new for name, old in graph.nodes.items() for new in replacements.get(name, [old])]
    return replace(graph, nodes={node.name: node for node in nodes})


def _op(node: Node) -> Op | None:
    target = node.calls[0].target if node.mode is SINGLE and not node.shared else None
    return target if isinstance(target, Op) else None


def _product(node: Node) -> str | None:
    """`plain` for A B, and `transposed` for A Bᵀ."""
    op = _op(node)
    if isinstance(op, Einsum) and len(node.wires) == 2:
        a, b, out = op.terms(node.calls[0].operands)
        if a[:-2] == b[:-2] == out[:-2] and len(a) > 2 and len({*a, *b}) == len(a) + 1:
            rows, inner, columns = a[-2], a[-1], out[-1]
            forms = {inner + columns: "plain", columns + inner: "transposed"}
            return forms.get(b[-2:]) if out[-2] == rows and columns not in a else None
    return "plain" if isinstance(op, MatMul) else None


def _does_nothing(op: Op | None) -> bool:
    return isinstance(op, Identity) or (isinstance(op, Dropout) and not op.p)


def _is_softmax_over_keys(node: Node) -> bool:
    op = _op(node)
    return type(op) is Softmax and op.dim in (-1, node.calls[0].operands[0].rank - 1)


def _readers(graph: Graph) -> Counter[str]:
    wires = list(graph.outputs.values())
    for node in graph.nodes.values():
        wires += node.reads()
        if node.calls and isinstance(node.calls[0].target, Op):
            reads = (
                r for a in node.definition.arguments.values() for r in reads_in(a.formula.expr)
            )
            wires += [graph.read_wires.get(read) for read in reads]
    return Counter(wire.name for wire in wires if wire)


class _Match:
    """Walks up from the product with V, absorbing the nodes that only attention reads."""

    def __init__(self, graph: Graph, readers: Counter[str]) -> None:
        self.graph, self.readers = graph, readers
        self.absorbed: list[str] = []
        self.masks: list[Wire | None] = []
        self.options: dict[str, tuple[Any, Expr]] = {}  # of the fused op, with their formulas

    def step(self, wire: Wire | None) -> Node | None:
        """The built node behind `wire`, if nothing else reads it."""
        while wire and not wire.path and self.readers[wire.name] == 1:
            node = self.graph.nodes.get(wire.name)
            if node is None or node.mode not in (SINGLE, SKIPPED):
                break
            self.absorbed.append(node.name)
            if node.calls:
                return node
            wire = node.stands_for
            # An absent optional mask stays, so that one class serves with and without it.
            absent = [r.name for r in node.definition.sources if r.name in self.graph.inputs]
            self.masks += [Wire(name) for name in absent if self.graph.inputs[name] is None]
        return None

    def fused(self, mix: Node) -> list[Node] | None:
        node = self.step(mix.wires[0])
        while node and (_does_nothing(_op(node)) or self.takes_dropout(node)):
            node = self.step(node.wires[0])
        if node is None or not _is_softmax_over_keys(node):
            return None
        scores = node.calls[0].operands[0]
        node, masked = self.step(node.wires[0]), None
        if node and hides_later_keys(node):
            self.options["is_causal"] = True, Const(True)
            node = self.step(node.wires[0])
        while node and isinstance(_op(node), Add) and len(node.wires) > 1:
            spine = next((wire for wire in node.wires if self.leads_to_product(wire)), None)
            self.masks[:0] = [wire for wire in node.wires if wire is not spine]
            node, masked = self.step(spine), node
        scalings = []
        while node and isinstance(_op(node), Mul | Div) and len(node.wires) == 1:
            scalings.append(node)
            node = self.step(node.wires[0])
        if node is None or not _product(node) or getattr(node.result, "shape", ()) != scores.shape:
            return None
        try:
            return self.assemble(node, scalings, masked, mix)
        except OpFault:
            return None

    def takes_dropout(self, node: Node) -> bool:
        op = _op(node)
        if type(op) is not Dropout or "dropout_p" in self.options:
            return False
        given = node.definition.arguments.get("p")
        self.options["dropout_p"] = op.p, given.formula.expr if given else Const(op.p)
        return True

    def repeat_of_heads(self, wire: Wire | None) -> Node | None:
        """The node behind `wire`, if it repeats each head and nothing else reads it."""
        node = self.graph.nodes.get(wire.name) if wire and self.readers[wire.name] == 1 else None
        if node and isinstance(op := _op(node), RepeatInterleave):
            rank = node.calls[0].operands[0].rank
            return node if op.dim % rank == rank - 3 else None
        return None

    def ungrouped(self, wires: list[Wire | None]) -> list[Wire | None]:
        """The keys and the values, before each head was repeated for its group of queries."""
        repeats = [node for node in map(self.repeat_of_heads, wires) if node]
        if len(repeats) < len(wires):
            return wires
        self.absorbed += [node.name for node in repeats]
        self.options["enable_gqa"] = True, Const(True)
        return [node.wires[0] for node in repeats]

    def leads_to_product(self, wire: Wire | None) -> bool:
        """Tells the scores from the mask among the inputs of an Add."""
        for _ in range(8):
            wire = self.graph.origin(wire)
            node = self.graph.nodes.get(wire.name) if wire else None
            if node is None or not isinstance(_op(node), Add | Mul | Div):
                return node is not None and _product(node) is not None
            above = (self.graph.nodes.get(w.name) for w in map(self.graph.origin, node.wires) if w)
            built = [n for n in above if n and (_product(n) or isinstance(_op(n), Add | Mul | Div))]
            wire = Wire(built[0].name) if built else None
        return False

    def assemble(
        self, scores: Node, scalings: list[Node], masked: Node | None, mix: Node
    ) -> list[Node]:
        made: dict[str, Node] = {}

        def tensor(wire: Wire | None) -> Tensor:
            value = made[wire.name].result if wire and wire.name in made else self.graph.value(wire)
            assert isinstance(value, Tensor)
            return value

        def make(like: Node, op: Op, wires: list[Wire | None], **arguments: Expr) -> Wire:
            span = like.definition.span
            given = {name: Argument(span, Formula(expr, span)) for name, expr in arguments.items()}
            inputs = [tensor(wire) for wire in wires]
            call = Call(
                op, {name: getattr(op, name) for name in given}, tuple(inputs), op.infer(inputs)
            )
            definition = NodeDef(like.name, span, arguments=given, when=like.definition.when)
            made[like.name] = Node(definition, SINGLE, (call,), tuple(wires), call.result)
            return Wire(like.name)

        query, key = scores.wires
        if _product(scores) == "plain":
            if tensor(key).rank < 3:
                raise OpFault("the key is a vector")
            key = self.untransposed(key) or make(
                scores, Transpose(dim0=-2, dim1=-1), [key], dim0=Const(-2), dim1=Const(-1)
            )
        masks = [wire for wire in self.masks if self.graph.value(wire) is not None]
        if any(tensor(wire).dtype != "float" for wire in masks):
            raise OpFault("a bool mask would be read as a filter, not added")
        if masked and len(masks) > 1:
            masks = [make(masked, Add(), masks)]
        scale, formula = _scale(scalings)
        if len({tensor(wire).shape[:-2] for wire in (query, key, mix.wires[1])}) > 1:
            raise OpFault("heads are broadcast, which is not grouping")
        wires = [query, *self.ungrouped([key, mix.wires[1]]), *masks]
        usual = ScaledDotProductAttention(scale=scale).usual_scale([tensor(query)])
        if not usual or axes_of((scale, tensor(query).shape[-1])):
            self.options["scale"] = scale, formula
        op = ScaledDotProductAttention(**{name: x for name, (x, _) in self.options.items()})
        make(mix, op, wires, **{name: expr for name, (_, expr) in self.options.items()})
        fused = made[mix.name]
        if self.masks and not masks and not op.is_causal:
            fused.wires += (self.masks[0],)
            fused.calls[0].inputs += (scores.result,)
        return list(made.values())

    def untransposed(self, wire: Wire | None) -> Wire | None:
        node = self.graph.nodes.get(wire.name) if wire and self.readers[wire.name] == 1 else None
        if node and isinstance(op := _op(node), Transpose | Permute):
            *leading, last, before = op.order(node.calls[0].operands[0])
            if [*leading, before, last] == list(range(len(leading) + 2)):
                self.absorbed.append(node.name)
                return node.wires[0]
        return None


def _scale(scalings: list[Node]) -> tuple[float, Expr]:
    """The product of the factors, as a number and as an expression."""
    others = tuple(node.calls[0].arguments["other"] for node in scalings)
    factors = []
    formula: Expr | None = None
    for node, other in zip(scalings, others, strict=True):
        expr = node.definition.arguments["other"].formula.expr
        if isinstance(_op(node), Div):
            factors.append(1 / other)
            formula = apply("/", formula or Const(1), expr)
        else:
            factors.append(other)
            formula = apply("*", formula, expr) if formula else expr
    return varying(float(prod(factors)), axes_of(others)), formula or Const(1.0)
