"""Calls that PyTorch's exporter fails on before any translation, written another way.

- `clamp` between an int and a float.
- `stack` of several dtypes.
- `chunk` of a dynamic axis into equal parts.
- `scatter` from a tensor that is larger than the indices.
- `sort` with `stable`, `cumprod`, `pow` of several dtypes, and rounding of integers.
- `atan2`, which it gets wrong on the axes.
- `%` and `//` by a dynamic size.
- `bernoulli`, which ONNX's tools take for a function of its input, and fold.
- `solve_triangular`, which ONNX lacks.
- Real FFTs, in fourier.py.
- `rrelu`, which in evaluation mode is a plain leaky one.
- An LSTM with projections, which ONNX lacks. It is unrolled, so its length is fixed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import pi
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nnspec.pytorch.export.fourier import TRANSFORMS


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if isinstance(min, float) and isinstance(max, int):
        max = float(max)
    if isinstance(min, int) and isinstance(max, float):
        min = float(min)
    return x.clamp(min, max)


def _promoted(*tensors: Tensor) -> list[Tensor]:
    dtype = reduce(torch.promote_types, (x.dtype for x in tensors))
    return [x if x.dtype == dtype else x.to(dtype) for x in tensors]


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.stack(_promoted(*tensors), dim)


def _chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    size = x.shape[dim]
    if isinstance(size, int) or size % chunks:
        return x.chunk(chunks, dim)
    # The reshape fails on a size that does not divide, as the model does.
    axis = dim % x.dim()
    parts = x.reshape(*x.shape[:axis], chunks, size // chunks, *x.shape[axis + 1 :])
    return tuple(parts.select(axis, index) for index in range(chunks))


def _rrelu(x: Tensor, lower: float, upper: float, training: bool, inplace: bool) -> Tensor:
    return F.rrelu(x, lower, upper, True) if training else F.leaky_relu(x, (lower + upper) / 2)


def _projected(x: Tensor, h: Tensor, c: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """One direction of one layer, over batch × length × features."""
    from_input, from_state, *biases, projection = weights
    outputs = []
    for step in F.linear(x, from_input, sum(biases[1:], biases[0]) if biases else None).unbind(1):
        enter, keep, new, show = (step + F.linear(h, from_state)).chunk(4, -1)
        c = keep.sigmoid() * c + enter.sigmoid() * new.tanh()
        h = F.linear(show.sigmoid() * c.tanh(), projection)
        outputs.append(h)
    return torch.stack(outputs, 1), h, c


def _lstm(x: Tensor, first: Any, weights: list[Tensor], *design: Any) -> Any:
    _, layers, *_, batch_first = design
    if first[0].shape[-1] == first[1].shape[-1] or not batch_first:
        return torch.lstm(x, first, weights, *design)
    rows = len(first[0])
    each, directions, last = len(weights) // rows, rows // layers, []
    for start in range(0, rows, directions):
        outputs = []
        for row in range(start, start + directions):
            own, backwards = weights[row * each : (row + 1) * each], row > start
            y, *state = _projected(x.flip(1) if backwards else x, first[0][row], first[1][row], own)
            outputs.append(y.flip(1) if backwards else y)
            last.append(state)
        x = torch.cat(outputs, -1)
    return x, *(torch.stack(states) for states in zip(*last, strict=True))


def _scatter(method: Callable[..., Tensor], x: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
    if isinstance(src, Tensor):
        src = src[tuple(map(slice, index.shape))]
    return method(x, dim, index, src)


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return x.sort(dim, descending)  # ONNX always keeps equal elements in order


def _argsort(x: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _sort(x, *args, **kwargs)[1]


def _cumprod(x: Tensor, dim: int) -> Tensor:
    """A running sum of logarithms, in float64 to make up for the digits that those lose."""
    size = x.double().abs().log().cumsum(dim).exp()
    product = size * (1 - 2 * ((x.double() < 0).long().cumsum(dim) % 2))
    return product.to(x.dtype) if x.is_floating_point() else product.round().long()


def _pow(x: Any, exponent: Any) -> Any:
    if isinstance(x, Tensor) and isinstance(exponent, Tensor):
        x, exponent = _promoted(x, exponent)
    return torch.pow(x, exponent)


def _rounded(method: Callable[..., Tensor], x: Tensor, **options: Any) -> Tensor:
    return method(x, **options) if x.is_floating_point() else x.clone()


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    def is_negative(z: Tensor) -> Tensor:
        return (z < 0) | (z.reciprocal() < 0)  # -0.0 too

    y, x = _promoted(y, x)
    angle = torch.where(y == 0, y, y / x).atan()
    return torch.where(is_negative(x), torch.where(is_negative(y), angle - pi, angle + pi), angle)


def _bernoulli(x: Tensor) -> Tensor:
    return (torch.rand_like(x) < x).to(x.dtype)


def _solve_triangular(a: Tensor, b: Tensor, *, upper: bool, unitriangular: bool = False) -> Tensor:
    """Inverts the blocks on the diagonal, and doubles their size until one is the whole."""
    places = torch.arange(a.shape[-1], device=a.device)
    diagonal = (places[:, None] == places).to(a.dtype)
    inverse = diagonal if unitriangular else diagonal / (a * diagonal).sum(-1, keepdim=True)
    triangle, size = a.triu(1) if upper else a.tril(-1), 1
    while size < a.shape[-1]:
        blocks, pairs = places // size, places // (2 * size)
        joins = (pairs[:, None] == pairs) & (blocks[:, None] != blocks)
        inverse = inverse - inverse @ (triangle * joins.to(a.dtype)) @ inverse
        size *= 2
    return inverse @ b


def _divided(function: Callable[..., Tensor], x: Tensor, other: Any) -> Tensor:
    if isinstance(other, torch.SymInt):
        other = torch.full((), other, device=x.device).to(x.dtype)
    return function(x, other)


SPELLINGS: dict[Any, Callable[..., Any]] = {
    Tensor.clamp: _clamp,
    torch.stack: _stack,
    torch.lstm: _lstm,
    F.rrelu: _rrelu,
    Tensor.chunk: _chunk,
    Tensor.sort: _sort,
    Tensor.argsort: _argsort,
    Tensor.cumprod: _cumprod,
    torch.pow: _pow,
    **dict.fromkeys((Tensor.__mod__, Tensor.remainder), partial(_divided, torch.remainder)),
    Tensor.__floordiv__: partial(_divided, torch.floor_divide),
    torch.bernoulli: _bernoulli,
    **TRANSFORMS,
    torch.atan2: _atan2,
    torch.linalg.solve_triangular: _solve_triangular,
    **{method: partial(_scatter, method) for method in (Tensor.scatter, Tensor.scatter_add)},
    **{method: partial(_rounded, method) for method in (Tensor.floor, Tensor.ceil, Tensor.round)},
}


class Respelled(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return SPELLINGS.get(func, func)(*args, **(kwargs or {}))
