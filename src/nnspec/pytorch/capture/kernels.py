"""Runs a call that PyTorch's kernel would refuse as it stands."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from nnspec.pytorch.meta import another, described
from nnspec.pytorch.private import OpOverload, tree_map_only

LARGEST_BLANK = 1 << 18  # elements; a larger result stays on the meta device
MOST_REMEMBERED = 100_000
_SHAPES: dict[object, Tensor] = {}  # most meta kernels are written in Python, and are slow
META = torch.device("meta")


def in_float32(func: OpOverload, args: Any, kwargs: Any) -> Any:
    """For a kernel that has no float64 form."""

    def cast(old: torch.dtype, new: torch.dtype) -> Callable[[Tensor], Tensor]:
        return lambda x: x.to(new) if x.dtype == old else x

    args, kwargs = tree_map_only(Tensor, cast(torch.float64, torch.float32), (args, kwargs))
    return tree_map_only(Tensor, cast(torch.float32, torch.float64), func(*args, **kwargs))


def grouped_product(rows: Tensor, matrices: Tensor, ends: Tensor, *_: Any) -> Tensor:
    """`_grouped_mm`, in any precision and on the meta device: each run of rows has its matrix."""
    result = rows.new_zeros(len(rows), matrices.shape[-1])
    bounds = [] if rows.is_meta else [0, *ends.tolist()]
    for group, (start, end) in enumerate(pairwise(bounds)):
        result[start:end] = rows[start:end] @ matrices[group]
    return result


def is_grouped_product(func: OpOverload, args: Any) -> bool:
    if func.overloadpacket.__name__ != "_grouped_mm":
        return False
    return [x.dim() for x in args if isinstance(x, Tensor)] == [2, 3, 1]


def on_meta(func: Callable[..., Any], args: Any, kwargs: Any, blank: bool) -> Any:
    """For operands of which some have no values.

    With `blank` the results are real zeros. The module's masks, positions and tests of its
    inputs then run as usual, and only what a weight would compute is skipped.
    """
    key = func, described((args, *kwargs.items()), by_shape=True)
    if (result := _SHAPES.get(key)) is not None:
        result = another(result)
    else:
        given = tree_map_only(Tensor, lambda x: x if x.is_meta else x.to(META), (args, kwargs))
        args, kwargs = tree_map_only(torch.device, lambda _: META, given)
        result = func(*args, **kwargs)
        if isinstance(func, OpOverload) and func.is_view:
            return result  # zeros would not share its memory, and a write to them would be lost
        if isinstance(result, Tensor) and len(_SHAPES) < MOST_REMEMBERED:
            _SHAPES[key] = another(result)
    if isinstance(result, Tensor):
        return _zeros(result) if blank else result
    return tree_map_only(Tensor, _zeros, result) if blank else result


def _zeros(x: Tensor) -> Tensor:
    if x.numel() > LARGEST_BLANK:
        return x
    return torch.empty_like(x, device="cpu").zero_()
