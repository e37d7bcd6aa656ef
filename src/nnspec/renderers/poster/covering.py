"""Whether a panel can list the sizes of a call that is wired a little more simply."""

from __future__ import annotations

from nnspec.core.tensors import Bundle, tensors
from nnspec.renderers.poster.roles import shown_name
from nnspec.renderers.poster.sketch import Item, Sketch


def is_within(some: Sketch, whole: Sketch) -> bool:
    """Whether each of its inputs and layers has a box of the same name and kind in `whole`."""
    needed = (x for x in some.values() if x.role == "input" or _is_a_layer(x))
    return all(x.key in whole and are_alike(x, whole[x.key]) for x in needed)


def are_alike(first: Item, second: Item) -> bool:
    return _kind(first) == _kind(second)


def _is_a_layer(item: Item) -> bool:
    resizes = any(getattr(node.calls[0].target, "kind", "") == "resample" for node in item.nodes)
    return resizes or any(
        node.shared or node.calls[0].parameters or node.flops for node in item.nodes
    )


def _kind(item: Item) -> object:
    steps = [(shown_name(node.calls[0]).partition(" (")[0], node.mode) for node in item.nodes]
    ranks = [len(tensor.shape) for tensor in tensors(item.value)[:1]]
    return (
        steps,
        ranks,
        isinstance(item.value, Bundle) and (len(item.value.items), item.value.names),
    )
