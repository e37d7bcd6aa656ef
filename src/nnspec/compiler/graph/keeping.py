"""Marks the tensors that a model is to return in place of its outputs.

Identical calls of a block share one graph, so each graph on the way to such a tensor is copied.
Nothing else changes, and so the weights keep their keys.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nnspec.compiler.graph.checked import Graph, Model, Node, Wire, copies_of
from nnspec.core.diagnostics import NnspecError, listing, suggest
from nnspec.core.tensors import Bundle


def keeping(model: Model, paths: Sequence[str]) -> Model:
    if isinstance(paths, str) or not paths:
        raise NnspecError(f"`outputs` must list the paths of some nodes, not {paths!r}")
    graph, returned = model.graph, {}
    for path in dict.fromkeys(paths):
        try:
            graph, returned[path] = _kept(graph, path.split("."), path)
        except LookupError as error:
            raise NnspecError(f"{model.name} cannot return `{path}`: {error}") from None
    if all(returned.values()):
        raise NnspecError(f"{model.name} would return nothing in evaluation")
    return replace(model, graph=graph, returned=returned)


def _kept(graph: Graph, steps: list[str], path: str) -> tuple[Graph, bool]:
    """A copy of `graph` that keeps the tensor, and whether only training computes that."""
    name, *rest = steps
    if name in graph.inputs:
        return _keeping_wire(graph, Wire(name), rest, path)
    if name not in graph.nodes:
        if name in graph.outputs and (output := graph.outputs[name]):
            return _keeping_wire(graph, output, rest, path)
        hint = suggest(name, [*graph.inputs, *graph.nodes], "its nodes are")
        raise LookupError("; ".join(filter(None, [f"`{graph.name}` has no node `{name}`", hint])))
    node, wire, index = graph.nodes[name], Wire(name), 0
    if not node.calls:
        raise LookupError(f"`{name}` is not built")
    if rest and node.mode.numbered and not node.control:
        if not (rest[0].isdecimal() and int(rest[0]) < len(node.calls)):
            return _keeping_result(graph, node, rest, path)
        index, rest = int(rest[0]), rest[1:]
        wire = Wire(name if node.mode.gathers else copies_of(name), (index,))
    call = node.calls[index]
    if not rest or not isinstance(call.target, Graph) or rest[0].isdecimal():
        return _keeping_wire(graph, wire, rest, path)
    if node.shared or node.control or node.mode.tied:
        return _keeping_result(graph, node, rest, path)
    inner, training_only = _kept(call.target, rest, path)
    calls = (*node.calls[:index], replace(call, target=inner), *node.calls[index + 1 :])
    nodes = graph.nodes | {name: replace(node, calls=calls)}
    return replace(graph, nodes=nodes), training_only or node.training_only


def _keeping_result(graph: Graph, node: Node, picks: list[str], path: str) -> tuple[Graph, bool]:
    """Of a node that cannot be entered, only the results can be named."""
    if picks[0] in getattr(node.result, "names", ()):
        return _keeping_wire(graph, Wire(node.name), picks, path)
    if node.mode.numbered and not node.control:
        raise LookupError(f"`{node.name}` needs the number of a copy, below {len(node.calls)}")
    raise LookupError(f"the nodes inside `{node.name}` may run many times")


def _keeping_wire(graph: Graph, wire: Wire, picks: list[str], path: str) -> tuple[Graph, bool]:
    for pick in picks:
        value = graph.value(wire)
        if not isinstance(value, Bundle):
            raise LookupError(f"one tensor has no `{pick}`")
        numbers = [str(number) for number in range(len(value.items))]
        if pick not in (*value.names, *numbers):
            raise LookupError(f"`{pick}` is not among {listing(value.names or numbers)}")
        wire = wire.item(value.names.index(pick) if pick in value.names else int(pick))
    if graph.value(wire) is None:
        raise LookupError("it is `none`")
    return replace(graph, kept=graph.kept | {path: wire}), graph.is_training_only(wire)
