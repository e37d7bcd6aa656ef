"""Finds a graph's attention, whether it is one op, spelt out, or samples a map."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from nnspec.compiler.graph.checked import Graph, Node, Wire
from nnspec.compiler.ops.products import ScaledDotProductAttention
from nnspec.core.tensors import Shape, tensors
from nnspec.core.walks import reachable
from nnspec.renderers.poster.remembering import per_graph


class Attention(NamedTuple):
    node: Node  # the op, or the product that gives the scores
    wires: list[Wire | None]  # of the queries, keys and values
    heads: int  # or 0, if its shapes do not tell
    queries: int
    keys: int


@per_graph
def own_attentions(graph: Graph) -> list[Attention]:
    nodes = (node for node in graph.nodes.values() if node.calls)
    return list(filter(None, (_as_one_op(x) or _spelt_out(x, graph) for x in nodes)))


@per_graph
def first_attention(graph: Graph) -> Attention | None:
    """At any depth."""
    return next((x for inner in graph.descendants() for x in own_attentions(inner)), None)


def head_count(graph: Graph) -> int:
    return attention.heads if (attention := first_attention(graph)) else 0


def reach(graph: Graph) -> str:
    """Whether each token of its input attends to them all, or to those of its window."""
    attention, given = first_attention(graph), tensors(next(iter(graph.inputs.values()), None))
    if not (attention and given) or attention.queries != attention.keys:
        return ""
    shape = given[0].shape
    is_global = attention.keys in (prod(shape[:-1]), prod(shape[1:]))
    return "global attention" if is_global else f"windows of {attention.keys} tokens"


def sampled_points(graph: Graph) -> Shape:
    """The heads and the points of each, if it weighs samples of a map by a softmax of its own."""
    nodes = [x for inner in graph.descendants() for x in inner.nodes.values() if x.calls]
    own = [x.calls[0] for x in graph.nodes.values() if x.calls and x.calls[0].name == "Softmax"]
    samples = any(node.calls[0].name == "GridSample" for node in nodes)
    weights = own[0].operands[0].shape if samples and len(own) == 1 and graph.parameters else ()
    return weights[1:] if len(weights) == 3 else ()


def _as_one_op(node: Node) -> Attention | None:
    if not isinstance(node.calls[0].target, ScaledDotProductAttention):
        return None
    queries, keys = (x.shape for x in node.calls[0].operands[:2])
    heads = queries[-3] if len(queries) > 2 else 0
    return Attention(node, list(node.wires[:3]), heads, queries[-2], keys[-2])


def _spelt_out(mixing: Node, graph: Graph) -> Attention | None:
    """A product of the values with a softmax of another product."""
    if mixing.calls[0].name != "MatMul" or not (softmax := _before(mixing, "Softmax", graph)):
        return None
    weights, values = (x.shape for x in mixing.calls[0].operands)
    if len(weights) < 2 or not (scoring := _before(softmax, "MatMul", graph)):
        return None
    # Windows may share the heads' axis, so the heads are counted by the width that they make up.
    widths = (x.shape[-1] for x in tensors(graph.result)[:1] if x.shape)
    heads, rest = divmod(next(widths, 0), values[-1])
    is_told = heads and not rest and len(weights) > 2 and weights[-3] % heads == 0
    wires = [*scoring.wires, mixing.wires[1]]
    return Attention(scoring, wires, heads if is_told else 0, *weights[-2:])


def _before(node: Node, op_name: str, graph: Graph) -> Node | None:
    """The step of that op whose result becomes its first operand, with no change of size."""
    size = prod(node.calls[0].operands[0].shape)

    def sources(last: Node) -> list[Node]:
        if last is not node and last.calls[0].name in ("MatMul", "Softmax"):
            return []
        wires = map(graph.origin, last.wires[:1] if last is node else last.wires)
        found = (graph.nodes.get(wire.name) for wire in wires if wire)
        return [x for x in found if x and x.calls and _size(x) == size]

    return next((x for x in reachable([node], sources)[1:] if x.calls[0].name == op_name), None)


def _size(node: Node) -> int:
    return sum(prod(x.shape) for x in tensors(node.result))
