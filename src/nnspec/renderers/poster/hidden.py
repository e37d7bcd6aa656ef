"""The nodes that get no box, because a poster would show nothing of what they do."""

from __future__ import annotations

import re

from nnspec.compiler.graph.checked import Call, Graph, Node
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.activations import Identity
from nnspec.compiler.ops.batch import Unbatch
from nnspec.compiler.ops.conversions import Detach
from nnspec.compiler.ops.reshaping import Expand, Flatten, Reshape, Unflatten
from nnspec.core.tensors import tensors, without_ones
from nnspec.renderers.poster.remembering import per_graph


def only_passes_on(node: Node, graph: Graph) -> bool:
    """An `Identity` with `when` picks a tensor, a `Reshape` may only pin an input's size, and
    `Unbatch` changes no shape that a poster shows. A note tells of `Detach`."""
    call, wire = node.calls[0], next(iter(node.wires), None)
    if node.mode is not SINGLE or any(call.prose) or node.training_only or not wire:
        return False
    if isinstance(call.target, Unbatch | Detach):
        return len(graph.nodes) > 1
    if (
        _only_broadcasts(call)
        and _is_alike_in_all_calls(node, graph)
        and node.name in _read_in(graph)
    ):
        return True
    if isinstance(call.target, Reshape) and wire.name in graph.inputs and len(graph.nodes) > 1:
        return call.operands[0].shape == tensors(call.result)[0].shape
    return isinstance(call.target, Identity) and node.definition.when is not None


def _only_broadcasts(call: Call) -> bool:
    """It spreads indices over an axis, or adds or takes away one axis of size 1."""
    if not isinstance(call.target, Unflatten | Flatten | Expand):
        return False
    old, new = call.operands[0], tensors(call.result)[0]
    if isinstance(call.target, Expand):
        return old.dtype == "int"
    is_by_one = abs(len(old.shape) - len(new.shape)) == 1
    return is_by_one and without_ones(old.shape) == without_ones(new.shape)


def _is_alike_in_all_calls(node: Node, graph: Graph) -> bool:
    """An axis that is 1 in one call may be the number of heads in another."""
    if isinstance(node.calls[0].target, Flatten):
        return not graph.params
    formulas = (argument.formula for argument in node.definition.arguments.values())
    is_fixed = all(re.fullmatch(r"[-\d\[\], ]*", x.text or "") for x in formulas)
    return is_fixed or isinstance(node.calls[0].target, Expand)


@per_graph
def _read_in(graph: Graph) -> set[str]:
    """The nodes and inputs that some node takes."""
    return {wire.name for node in graph.nodes.values() for wire in node.reads()}
