"""A block's switch in words: `with_skip=true, then false` is `with skip in the first`."""

from __future__ import annotations

import re

from nnspec.compiler.graph.checked import Graph, Node
from nnspec.compiler.ops.activations import Activation
from nnspec.renderers.poster.arguments import MOST_LISTED

_SWITCH = re.compile(r"(?:(?:with|use|add|apply)_(\w+)|(residual))=((?:true|false)[a-z,/ ]*)")


def is_switch(fact: str) -> bool:
    return _SWITCH.fullmatch(fact) is not None


def in_words(fact: str, block: Graph) -> str:
    """Any other fact stays as it is."""
    if not (found := _SWITCH.fullmatch(fact)):
        return fact
    name, listed = found[1] or found[2], found[3]
    if "true" in listed and (node := block.nodes.get(name)) and node.calls:
        name = activation_name(node) or name
    if "/" in listed:  # it differs between the calls of the panel's block
        return f"with {name} in some"
    values = [value == "true" for value in re.findall("true|false", listed)]
    if len(values) == 1:
        if name.endswith("ed") and not name.endswith(("embed", "eed")):
            return name if values[0] else f"not {name}"
        return f"{'with' if values[0] else 'no'} {name}"
    return among_copies(f"with {name}", {tuple(values)})


def activation_name(node: Node) -> str:
    """Which says more than `act`."""
    return node.calls[0].name if isinstance(node.calls[0].target, Activation) else ""


def among_copies(phrase: str, patterns: set[tuple[bool, ...]]) -> str:
    """For a phrase of `with` or `no`. A pattern has the copies that it is true of, in one call."""
    values, *others = patterns
    if all(all(own) for own in patterns):
        return phrase
    if all(own == (False, True) * (len(own) // 2) for own in patterns) and max(patterns)[2:]:
        return f"{phrase} in every second"
    if all(own[0] and not any(own[1:]) for own in patterns):
        return f"{phrase} in the first"
    if all(not own[0] and own[1:] and all(own[1:]) for own in patterns):
        word, _, name = phrase.partition(" ")
        return f"{'no' if word == 'with' else 'with'} {name} in the first"
    numbers = [str(number) for number, on in enumerate(values, 1) if on]
    if others or len(numbers) > MOST_LISTED:
        return f"{phrase} in some"
    return f"{phrase} in {'copies' if numbers[1:] else 'copy'} {', '.join(numbers)}"
