"""Lends a module other weights for one run, and then puts everything back as it was."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import nn

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.private import weight_tables

CONTAINERS = {dict, list, set, OrderedDict, defaultdict, Counter}


class Loan(NamedTuple):
    key: str  # the first, if the tensor has several
    original: torch.Tensor
    stand_in: torch.Tensor


def named_weights(module: nn.Module) -> dict[str, torch.Tensor]:
    """Parameters and buffers under every key that they have, saved in a state dict or not."""
    parameters = module.named_parameters(remove_duplicate=False)
    found = dict(chain(parameters, module.named_buffers(remove_duplicate=False)))
    if lazy := next((key for key, x in found.items() if nn.parameter.is_lazy(x)), None):
        raise NnspecError(f"`{lazy}` is lazy and has no shape yet; run the module once first")
    return found


@contextmanager
def borrowed(
    module: nn.Module,
    weights: Mapping[str, torch.Tensor],
    float64: bool,
    adjust: Callable[[torch.Tensor], torch.Tensor] | None,
) -> Iterator[list[Loan]]:
    """The module in evaluation mode, with a stand-in for each parameter and buffer."""
    parts = list(module.modules())
    loans = _loans(module, weights, float64, adjust)
    # Hooks, weights and caches live in containers, which a run may change in place.
    containers = [x for part in parts for x in vars(part).values() if type(x) in CONTAINERS]
    saved: list[tuple[Any, Any]] = [
        (x, x.copy()) for x in (*map(vars, parts), *filter(None, containers))
    ]
    empty = [x for x in containers if not x]
    swapped = []  # TorchScript keeps its weights and modes outside those containers
    modes = {part: part.training for part in parts}
    try:
        module.eval()
        for part in parts:
            for table in weight_tables(part):
                for name, tensor in list(table.items()):
                    if id(tensor) in loans:
                        swapped.append((table, name, tensor))
                        table[name] = loans[id(tensor)].stand_in
        yield list(loans.values())
    finally:
        for table, name, tensor in swapped:
            table[name] = tensor
        for part, training in modes.items():
            if isinstance(part, torch.jit.ScriptModule):
                part.training = training
        for container in filter(None, empty):
            container.clear()
        for container, contents in saved:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)


def _loans(
    module: nn.Module,
    weights: Mapping[str, torch.Tensor],
    float64: bool,
    adjust: Callable[[torch.Tensor], torch.Tensor] | None,
) -> dict[int, Loan]:
    own = named_weights(module)
    if unknown := next((key for key in weights if key not in own), None):
        raise KeyError(f"the module has no parameter or buffer `{unknown}`")
    given = {id(own[key]): value for key, value in weights.items()}
    loans: dict[int, Loan] = {}
    for key, original in own.items():
        if id(original) in loans:
            continue
        value = given.get(id(original), original).data
        if float64 and value.is_floating_point():
            value = value.double()
        if adjust and id(original) not in given:
            value = adjust(value)
        if isinstance(original, nn.Parameter):
            value = nn.Parameter(value, requires_grad=False)
        else:
            value = value.clone()  # norms update their statistics without declaring a write
        loans[id(original)] = Loan(key, original, value)
    return loans
