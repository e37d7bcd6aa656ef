"""Whether a panel can list the sizes of a call that is wired a little more simply."""

from __future__ import annotations

from string import digits

from nnspec.core.tensors import Bundle, tensors
from nnspec.renderers.poster.roles import shown_name
from nnspec.renderers.poster.sketch import Item, Sketch


def is_within(some: Sketch, whole: Sketch) -> bool:
    """Whether each of its inputs and layers has a box of the same name and kind in `whole`."""
    needed = (x for x in some.values() if x.role == "input" or _is_a_layer(x))
    return all(counterpart(item, whole, some) for item in needed)


def counterpart(item: Item, other: Sketch, own: Sketch) -> Item | None:
    """Two that fill one place in turn are numbered, as `conv1` and `conv2`."""
    stem = item.key.rstrip(digits)
    twins = (x for key, x in other.items() if key not in own and key.rstrip(digits) == stem)
    options = [other[item.key]] if item.key in other else list(twins)
    return options[0] if len(options) == 1 and _kind(item) == _kind(options[0]) else None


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
