"""Gets a module ready to be run and read, in whatever form its user has it."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.capture.nesting import map_leaves
from nnspec.pytorch.private import part_tables
from nnspec.pytorch.weights.loading import unwrapped


@contextmanager
def runnable(module: nn.Module) -> Iterator[nn.Module]:
    """The module inside any wrappers, running eagerly, with all its layers registered."""
    inner = unwrapped(module)
    with ExitStack() as stack:
        stack.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
        if "torch._dynamo" in sys.modules:  # or nothing is compiled, and it is slow to import
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for holder, name, layers in _unregistered(inner):
            children = part_tables(holder)[-1]
            children[name] = layers
            stack.callback(children.pop, name)
        yield inner


def initialised(module: nn.Module, arguments: Any) -> nn.Module:
    """The module, or if it has lazy layers, a copy that has run once."""
    if not any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        return module
    other, given = copy.deepcopy(module).eval(), map_leaves(arguments, lambda _, x: copy.copy(x))
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            other(**given) if isinstance(given, dict) else other(*given)
    except Exception as error:  # whatever the module's own code raises
        raise NnspecError(f"running {type(module).__name__} failed: {error}") from error
    return other


def _unregistered(module: nn.Module) -> list[tuple[nn.Module, str, nn.Module]]:
    """Layers that are kept in a plain list or dict, each as the container that it should be."""
    known, found = set(module.modules()), list[tuple[nn.Module, str, nn.Module]]()

    def is_new(layer: object) -> bool:
        return isinstance(layer, nn.Module) and module not in set(layer.modules())

    holders = [x for x in module.modules() if not isinstance(x, nn.Sequential | nn.ModuleList)]
    for holder in holders:
        for name, value in vars(holder).items():
            if name.startswith("_") or not isinstance(value, list | tuple | dict):
                continue
            layers = list(value.values() if isinstance(value, dict) else value)
            if layers and all(map(is_new, layers)) and not known.issuperset(layers):
                container: nn.Module = nn.ModuleList(layers)
                if isinstance(value, dict) and all(str(key).isidentifier() for key in value):
                    container = nn.ModuleDict(value)
                found.append((holder, name, container))
                holders += [x for x in container.modules() if x not in {*known, container}]
                known.update(container.modules())
    return found
