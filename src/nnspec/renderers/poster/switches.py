"""A block's switch in words: `with_skip=true, then false` is `skip in the first`."""

from __future__ import annotations

import re

_SWITCH = re.compile(r"(?:(?:with|use)_(\w+)|(residual))=((?:true|false)[a-z,/ ]*)")


def in_words(fact: str) -> str:
    """Any other fact stays as it is."""
    if not (found := _SWITCH.fullmatch(fact)):
        return fact
    name, listed = found[1] or found[2], found[3]
    if "/" in listed:  # it differs between the calls of the panel's block
        return f"{name} in some"
    values = [value == "true" for value in re.findall("true|false", listed)]
    if len(values) == 1:
        return f"{'with' if values[0] else 'no'} {name}"
    if len(set(values[1:])) == 1:
        return f"{name} in the first" if values[0] else f"{name} after the first"
    numbers = [str(number) for number, on in enumerate(values, 1) if on]
    return f"{name} in {'copies' if numbers[1:] else 'copy'} {', '.join(numbers)}"
