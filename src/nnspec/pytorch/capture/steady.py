"""Makes a run in training mode compute what evaluation would, and finds its stochastic depth."""

from __future__ import annotations

from collections.abc import Iterator
from math import isclose, prod
from typing import Any, NamedTuple

from torch import Tensor, fx

from nnspec.pytorch.capture.record import Captured, arguments, facts, named_arguments, plain_name
from nnspec.pytorch.private import OpOverload

TRAINING_SWITCHES = {"train": False, "training": False, "use_input_stats": False, "dropout_p": 0.0}


class SampleDrop(NamedTuple):
    """Stochastic depth: `result` is `source` with whole samples dropped, and the rest scaled up."""

    source: fx.Node
    result: fx.Node
    rate: float
    draw: fx.Node


def as_in_evaluation(func: OpOverload, args: Any, kwargs: Any) -> tuple[Any, Any]:
    named = named_arguments(func, args, kwargs)
    changes = {name: off for name, off in TRAINING_SWITCHES.items() if name in named}
    if "running_mean" in named and named["running_mean"] is None:
        return args, kwargs  # it uses the batch's statistics in both modes
    if changes:
        return (), named | changes
    return args, kwargs


def settle_draw(node: fx.Node, result: Tensor) -> None:
    """A mask of samples gets its mean. A draw that may skip a layer gets what keeps it."""
    if mask := _sample_mask(node, tuple(result.shape)):
        result.fill_(mask.keep)
    elif plain_name(node) == "rand" and result.dim() == 0:
        result.fill_(1)


def sample_drops(captured: Captured) -> Iterator[SampleDrop]:
    for node in captured.graph.nodes:
        mask = _sample_mask(node, facts(node).shape or ())
        if not mask:
            continue
        scaled = _only_user(node)
        if scaled and _divides_by(scaled, mask.keep):  # x * (mask / keep)
            source, result = _product(scaled)
        else:
            source, result = _product(node)
            if source and _divides_by(source, mask.keep):  # x / keep * mask
                source = source.all_input_nodes[0]
            elif result and (last := _only_user(result)) and _divides_by(last, mask.keep):
                result = last
            else:
                continue
        if source and result:
            yield SampleDrop(source, result, float(f"{1 - mask.keep:.7g}"), mask.draw)


class _Mask(NamedTuple):
    keep: float
    draw: fx.Node


def _sample_mask(node: fx.Node, shape: tuple[int, ...]) -> _Mask | None:
    """Either `empty.bernoulli_(keep)` or `floor(keep + rand)`, with one value for each sample."""
    if not isinstance(node.target, OpOverload) or len(shape) < 2 or prod(shape[1:]) > 1:
        return None
    if plain_name(node) == "bernoulli" and isinstance(keep := arguments(node).get("p"), float):
        return _Mask(keep, node)
    if plain_name(node) == "floor" and plain_name(added := node.all_input_nodes[0]) == "add":
        draw, keep = added.all_input_nodes[0], arguments(added)["other"]
        if plain_name(draw) == "rand" and isinstance(keep, float):
            return _Mask(keep, draw)
    return None


def _only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _divides_by(node: fx.Node, keep: float) -> bool:
    divisor = arguments(node)["other"] if plain_name(node) == "div" else None
    return isinstance(divisor, float) and isclose(divisor, keep)


def _product(mask: fx.Node) -> tuple[fx.Node | None, fx.Node | None]:
    """What the mask multiplies, and the product."""
    product = _only_user(mask)
    if product is None or plain_name(product) != "mul":
        return None, None
    return next((x for x in product.all_input_nodes if x is not mask), None), product
