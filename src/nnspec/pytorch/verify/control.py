"""Reads a traced call of `route` or `scan`, the loops that torch.fx leaves whole.

The blocks that they run are traced by themselves. The loops are tried on small stand-ins, since
someone may have edited them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nnspec.compiler.ops.control import Control, Route, Scan
from nnspec.pytorch.build import is_generated

Function = Callable[..., Any]


def is_control(target: object) -> bool:
    return is_generated(target) and getattr(target, "__name__", "") in (Route.helper, Scan.helper)


def read_control(function: Function, args: tuple[Any, ...]) -> Control | None:
    """The op of a call, or `None` if the function does not do what its name says."""
    with torch.device("cpu"):
        if function.__name__ == Route.helper:
            return Route.of(experts=len(args[0])) if _routes(function) else None
        _, sequences, _, carried, dim = args
        op = Scan.of(dim=dim, sequences=len(sequences), carried=tuple(sorted(carried.items())))
        return op if _scans(function) else None


def run_on_meta(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The shapes of a call's results, from one expert or one step."""
    if function.__name__ == Route.helper:
        experts, indices, _, *inputs = args
        tokens = (x.flatten(0, indices.dim() - 2) for x in inputs)
        return experts[0](*tokens, **kwargs).unflatten(0, indices.shape[:-1])
    cell, sequences, inputs, carried, dim = args
    results = cell(*(x.select(dim, 0) for x in sequences), *inputs, **kwargs)
    length = sequences[0].shape[dim]
    parts = [
        x.clone() if place in carried else x.new_empty(*x.shape[:dim], length, *x.shape[dim:])
        for place, x in enumerate(results if isinstance(results, tuple) else (results,))
    ]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _samples(*shape: int) -> Tensor:
    return torch.rand(
        shape, generator=torch.Generator().manual_seed(len(shape)), dtype=torch.float64
    )


def _routes(route: Function) -> bool:
    x, scores = _samples(2, 7, 3), _samples(2, 7, 9)
    experts = [partial(torch.pow, exponent=n + 1) for n in range(9)]
    for k in (1, 2, 9):
        weights, indices = scores.topk(k)
        wanted = (x[:, :, None] ** (indices[..., None] + 1) * weights[..., None]).sum(2)
        if not _gives(partial(route, experts, indices, weights, x), (wanted,)):
            return False
    return True


def _scans(scan: Function) -> bool:
    def cell(x: Tensor, gain: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        return total + gain * x, total * x

    x, gain, first = _samples(2, 3, 5), _samples(1, 3), _samples(2, 1).expand(2, 3)
    totals = first[..., None] + gain[..., None] * x.cumsum(2)
    before = torch.cat([first[..., None], totals[..., :-1]], 2)
    return _gives(partial(scan, cell, [x], [gain, first], {0: 1}, 2), (totals[..., -1], before * x))


def _gives(call: Function, wanted: tuple[Tensor, ...]) -> bool:
    try:
        found = call()
        torch.testing.assert_close(found if isinstance(found, tuple) else (found,), wanted)
    except Exception:  # whatever the edited code raises
        return False
    return True
