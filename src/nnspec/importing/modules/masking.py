"""Finds `y[mask] = f(x[mask])`, whose middle has a shape that depends on values.

If `f` works element by element, it may as well run on all of `x`, and the write then chooses.
"""

from __future__ import annotations

import torch
from torch import fx

from nnspec.core.tensors import Shape
from nnspec.importing.recover.steps import items
from nnspec.pytorch.capture import facts, plain_name
from nnspec.pytorch.private import OpOverload


def unmasked_shapes(graph: fx.Graph) -> dict[fx.Node, Shape]:
    """The calls from such a read up to its write, each with its shape if no element is left out."""
    found: dict[fx.Node, Shape] = {}
    for node in graph.nodes:
        if reads_by_mask(node):
            found[node] = facts(node.all_input_nodes[0]).shape or ()
        elif shape := _carried_shape(node, found):
            found[node] = shape
    while stray := [node for node in found if not _is_within(node, found)]:
        for node in stray:
            del found[node]
    return found


def reads_by_mask(node: fx.Node) -> bool:
    return _takes_one_mask(node, "index")


def _takes_one_mask(node: fx.Node, name: str) -> bool:
    if not isinstance(node.target, OpOverload) or plain_name(node) != name:
        return False
    indices = [x for x in items(node.args[1]) if isinstance(x, fx.Node)]
    return len(indices) == 1 and facts(indices[0]).dtype == torch.bool


def _carried_shape(node: fx.Node, found: dict[fx.Node, Shape]) -> Shape | None:
    if not isinstance(node.target, OpOverload):
        return None
    if torch.Tag.pointwise not in node.target.tags and plain_name(node) not in ("to", "rsub"):
        return None
    shapes = {found.get(x) for x in node.all_input_nodes if facts(x).shape}
    return shapes.pop() if len(shapes) == 1 else None


def _is_within(node: fx.Node, found: dict[fx.Node, Shape]) -> bool:
    """Whether it is still fed by such a read, and leads only to such a write."""
    if not reads_by_mask(node) and _carried_shape(node, found) is None:
        return False
    return all(
        (user in found and not reads_by_mask(user))
        or (_takes_one_mask(user, "index_put") and user.args[2] is node)
        for user in node.users
    )
