"""Calls that PyTorch's exporter fails on before any translation, written another way.

- `clamp` between an int and a float.
- `stack` of several dtypes.
- `chunk` of a dynamic axis into equal parts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if isinstance(min, float) and isinstance(max, int):
        max = float(max)
    if isinstance(min, int) and isinstance(max, float):
        min = float(min)
    return x.clamp(min, max)


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    dtype = reduce(torch.promote_types, (x.dtype for x in tensors))
    return torch.stack([x if x.dtype == dtype else x.to(dtype) for x in tensors], dim)


def _chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    size = x.shape[dim]
    if isinstance(size, int) or size % chunks:
        return x.chunk(chunks, dim)
    # The reshape fails on a size that does not divide, as the model does.
    axis = dim % x.dim()
    parts = x.reshape(*x.shape[:axis], chunks, size // chunks, *x.shape[axis + 1 :])
    return tuple(parts.select(axis, index) for index in range(chunks))


SPELLINGS: dict[Any, Callable[..., Any]] = {
    Tensor.clamp: _clamp,
    torch.stack: _stack,
    Tensor.chunk: _chunk,
}


class Respelled(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return SPELLINGS.get(func, func)(*args, **(kwargs or {}))
