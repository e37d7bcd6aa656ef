"""Finds the modules and functions that spell out a norm or an activation, by what they compute.

Each small one is run again on random values, beside each op that it might be. If they agree, the
op takes the place of its calls. The import's own check confirms it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from nnspec.importing.modules.constructs import Rewriter, shape_of, shared_stack
from nnspec.pytorch.capture import Captured, facts, plain_name, value_sources
from nnspec.pytorch.differences import largest, largest_gap

aten = torch.ops.aten
FEWEST_CALLS, MOST_CALLS = 2, 24
TOLERANCE = 1e-9
STATISTICS = ("weight", "bias", "running_mean", "running_var")
ACTIVATIONS: list[tuple[Any, dict[str, Any]]] = [
    (aten.gelu.default, {}),
    (aten.gelu.default, {"approximate": "tanh"}),
    (aten.silu.default, {}),
    (aten.mish.default, {}),
    (aten.hardswish.default, {}),
    (aten.hardsigmoid.default, {}),
]
# A group with one of these is a layer already, or more than any idiom.
LAYERS = {"linear", "matmul", "dropout", "layer_norm", "rms_norm", "batch_norm", "group_norm"}


class Idiom(NamedTuple):
    target: Any
    arguments: Callable[[Any, Sequence[Any], int], tuple[Any, ...]]  # of x, weights and width
    keywords: Mapping[str, Any] = {}
    channels_first: bool = False


class Group(NamedTuple):
    """The calls of a module or function with one input, and one result of that shape."""

    nodes: list[fx.Node]
    x: fx.Node
    weights: list[fx.Node]
    result: fx.Node


def fold_idioms(captured: Captured) -> bool:
    verdicts: dict[object, Idiom | None] = {}
    folded: set[fx.Node] = set()
    for nodes in _calls(captured):
        if folded.isdisjoint(nodes) and (group := _group(nodes)):
            if (key := _signature(group)) not in verdicts:
                verdicts[key] = _recognised(group)
            if idiom := verdicts[key]:
                _replace(captured, group, idiom)
                folded.update(nodes)
    return bool(folded)


def _calls(captured: Captured) -> Iterator[list[fx.Node]]:
    """The nodes of each module's and each function's call, the outer ones first."""
    found: dict[object, list[fx.Node]] = {}
    for node in captured.graph.nodes:
        if node.op == "call_function":
            known = facts(node)
            helpers = (
                frame.call
                for frame in known.frames
                if frame.call.is_helper and not frame.call.calls_modules
            )
            for call in (*known.stack[1:], *helpers):
                found.setdefault(call, []).append(node)
    return (nodes for nodes in found.values() if FEWEST_CALLS <= len(nodes) <= MOST_CALLS)


def _group(nodes: list[fx.Node]) -> Group | None:
    inside = set(nodes)
    taken = dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside)
    weights = [x for x in taken if x.op == "get_attr" and facts(x).from_weights]
    others = [x for x in taken if x not in weights]
    results = [node for node in nodes if not inside.issuperset(node.users)]
    if len(others) != 1 or len(results) != 1 or len(weights) > len(STATISTICS):
        return None
    x, dtype = others[0], facts(others[0]).dtype
    if not (dtype and dtype.is_floating_point and shape_of(x) == shape_of(results[0]) != ()):
        return None
    if any(len(shape_of(weight)) != 1 for weight in weights):
        return None
    if any(
        plain_name(node) in LAYERS or prod(shape_of(node)) > prod(shape_of(x)) for node in nodes
    ):
        return None
    if any(plain_name(node).endswith("_") and x in value_sources(node)[:1] for node in nodes):
        return None
    return Group(nodes, x, weights, results[0])


def _signature(group: Group) -> object:
    numbers = {node: n for n, node in enumerate([group.x, *group.weights, *group.nodes])}
    calls = [(x.target, fx.map_arg((x.args, x.kwargs), numbers.__getitem__)) for x in group.nodes]
    return str(calls), len(shape_of(group.x)), *map(_role, group.weights)


def _role(weight: fx.Node) -> str:
    return str(weight.target).rpartition(".")[2]


def _recognised(group: Group) -> Idiom | None:
    generator = torch.Generator().manual_seed(0)

    def drawn(node: fx.Node) -> Tensor:
        return torch.rand(shape_of(node), generator=generator, dtype=torch.float64)

    # Small values show a norm's `eps`, and large ones where an activation saturates.
    weights, noise = [0.5 + drawn(x) for x in group.weights], drawn(group.x) - 0.4
    try:
        pairs = [(x, _replayed(group, x, weights)) for x in (20 * noise, 1e-3 * noise)]
    except Exception:  # it needs other values, or is no call that can be run again
        return None
    for idiom in _candidates(group):
        if all(_agrees(idiom, x, weights, wanted) for x, wanted in pairs):
            return idiom
    return None


def _replayed(group: Group, x: Tensor, weights: list[Tensor]) -> Tensor:
    given = zip([group.x, *group.weights], [x, *weights], strict=True)
    values = {node: tensor.clone() for node, tensor in given}
    with torch.random.fork_rng(devices=[]):
        for node in group.nodes:
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
    return values[group.result].double()


def _agrees(idiom: Idiom, x: Tensor, weights: list[Tensor], wanted: Tensor) -> bool:
    if idiom.channels_first:
        x, wanted = x.movedim(1, -1), wanted.movedim(1, -1)
    try:
        found = idiom.target(*idiom.arguments(x, weights, x.shape[-1]), **idiom.keywords)
    except RuntimeError:  # the weights do not fit that axis
        return False
    return largest_gap(found, wanted) <= TOLERANCE * largest(wanted)


def _candidates(group: Group) -> Iterator[Idiom]:
    count, roles = len(group.weights), list(map(_role, group.weights))
    if not count:
        for target, keywords in ACTIVATIONS:
            if all(node.target is not target for node in group.nodes):
                yield Idiom(target, lambda x, *_: (x,), keywords)
    numbers = (x for node in group.nodes for x in (*node.args, *node.kwargs.values()))
    for eps in sorted({x for x in numbers if isinstance(x, float) and 0 < x < 0.02}):
        if sorted(roles) == sorted(STATISTICS):
            yield _frozen_norm([roles.index(role) for role in STATISTICS], eps)
        for order in permutations(range(count)) if count <= 2 else ():
            for channels_first in (False, True) if len(shape_of(group.x)) > 2 else (False,):
                yield _norm(aten.layer_norm.default, order, 2, eps, channels_first)
                if count < 2:
                    yield _norm(aten.rms_norm.default, order, 1, eps, channels_first)


def _norm(target: Any, order: Sequence[int], slots: int, eps: float, channels_first: bool) -> Idiom:
    def arguments(x: Any, weights: Sequence[Any], width: int) -> tuple[Any, ...]:
        given = [weights[place] for place in order]
        return x, [width], *given, *[None] * (slots - len(given)), eps

    return Idiom(target, arguments, {}, channels_first)


def _frozen_norm(order: Sequence[int], eps: float) -> Idiom:
    def arguments(x: Any, weights: Sequence[Any], _: int) -> tuple[Any, ...]:
        return x, *(weights[place] for place in order), False, 0.1, eps, False

    return Idiom(aten.batch_norm.default, arguments)


def _replace(captured: Captured, group: Group, idiom: Idiom) -> None:
    result, x, shape = group.result, group.x, shape_of(group.x)
    if not idiom.channels_first:
        result.target, result.kwargs = idiom.target, dict(idiom.keywords)
        result.args = idiom.arguments(x, group.weights, shape[-1])
        return
    rewriter = Rewriter(captured, result, shared_stack(group.nodes))
    moved = (shape[0], *shape[2:], shape[1])
    x = rewriter.call(result, moved, aten.movedim.int, x, 1, -1)
    x = rewriter.call(result, moved, idiom.target, *idiom.arguments(x, group.weights, shape[1]))
    result.target, result.args, result.kwargs = aten.movedim.int, (x, -1, 1), {}
