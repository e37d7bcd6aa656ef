"""Tells a call from the others in any run of a module, so that runs can be lined up."""

from __future__ import annotations

import re
from collections import Counter

from torch import fx

from nnspec.pytorch.capture import Captured, Line, facts, op_name

Place = tuple[str, str, Line | None, int]


def places(captured: Captured) -> dict[fx.Node, Place]:
    seen: Counter[tuple[str, str, Line | None]] = Counter()
    found = {}
    for node in captured.graph.nodes:
        if node.op != "get_attr":
            key = op_name(node), facts(node).path, facts(node).line
            seen[key] += 1
            found[node] = (*key, seen[key])
    return found


def batch_axes(
    captured: Captured, batch: int, other: Captured, other_batch: int
) -> dict[Place, int]:
    """The one axis of each call that follows the batch, from runs at two batch sizes.

    If both are of one sample, any tensor whose shape is the same in both has it first.
    """
    shapes = {place: facts(node).shape or () for node, place in places(other).items()}
    found = {}
    for node, place in places(captured).items():
        if node.op != "call_function" or place not in shapes:
            continue
        shape, other_shape = facts(node).shape or (), shapes[place]
        pairs = list(zip(shape, other_shape, strict=False))
        moved = [axis for axis, (size, other_size) in enumerate(pairs) if size != other_size]
        if batch == other_batch:
            if shape == other_shape and facts(node).from_inputs:
                found[place] = 0
        elif len(moved) == 1 and shape[moved[0]] * other_batch == other_shape[moved[0]] * batch:
            found[place] = moved[0]
        elif len(other_shape) < len(shape) and shape[0] == batch:
            found[place] = 0  # a bare `squeeze()` takes a batch of 1 away
    return found


def in_any_layer(place: Place) -> Place:
    """The same for one call in each of some numbered layers."""
    name, path, line, count = place
    return name, re.sub(r"\d+", "", path), line, count
