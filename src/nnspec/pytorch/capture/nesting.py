"""Finds the tensors in what a module takes and returns, however they are nested.

PyTorch's pytree knows only the classes that were registered with it. People also pass their own
dataclasses and plain objects.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch


def flatten(value: Any, name: str = "", objects: bool = False) -> dict[str, torch.Tensor]:
    """The tensors in nested containers, under names such as `raw.0`. A lone one has the name ''.

    With `objects`, the attributes of other objects count too.
    """
    if isinstance(value, torch.Tensor):
        return {name: value}
    found: dict[str, torch.Tensor] = {}
    for key, part in _parts(value, objects).items():
        found |= flatten(part, _joined(name, key), objects)
    return found


def map_leaves(value: Any, function: Callable[[str, Any], Any], name: str = "") -> Any:
    """A copy in which each tensor, number or other leaf is what `function` makes of it."""
    parts = _parts(value, objects=True)
    if not parts:
        return function(name, value)
    new = {key: map_leaves(part, function, _joined(name, key)) for key, part in parts.items()}
    if hasattr(value, "_fields"):
        return type(value)(**new)
    if isinstance(value, list | tuple):
        return type(value)(new.values())
    other = copy.copy(value)
    for key, part in new.items():
        if isinstance(other, Mapping):
            other[key] = part  # type: ignore[index]
        else:
            object.__setattr__(other, key, part)  # a dataclass may be frozen
    return other


def _parts(value: Any, objects: bool) -> Mapping[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {x.name: _stored(value, x.name) for x in dataclasses.fields(value)}
    if objects and not (callable(value) or isinstance(value, torch.Tensor)):
        return {key: x for key, x in getattr(value, "__dict__", {}).items() if flatten(x)}
    return {}


def _stored(value: Any, name: str) -> Any:
    """Past any `__getattribute__` of the class, which may warn or raise."""
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return None


def _joined(name: str, key: object) -> str:
    return f"{name}.{key}" if name else str(key)
