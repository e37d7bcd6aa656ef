"""Calls of modules as plain data, so that recovery never sees an `nn.Module`."""

from __future__ import annotations

import inspect
from typing import Any

from torch import nn

from nnspec.importing.modules.constructs import Unnamed
from nnspec.importing.recover.steps import Scope, items
from nnspec.pytorch.private import count_children


def scope_of(path: str, module: nn.Module, number: int = 0) -> Scope:
    if isinstance(module, Unnamed):
        return Scope(path, number, (module.name, module.identity), module.name)
    kind = type(module)
    return Scope(
        path,
        number,
        class_id=id(kind),  # two classes may have one name
        class_name=kind.__name__,
        is_container=kind is nn.Sequential,
        is_builtin=kind.__module__.startswith(nn.__name__),
        children=count_children(module),
        arguments=_kept_arguments(module),
    )


def _kept_arguments(module: nn.Module) -> dict[str, Any]:
    names = inspect.signature(type(module).__init__).parameters
    kept = {name: vars(module)[name] for name in names if name in vars(module)}
    return {name: value for name, value in kept.items() if _is_plain(value)}


def _is_plain(value: Any) -> bool:
    return all(isinstance(item, int | float | str | None) for item in items(value))
