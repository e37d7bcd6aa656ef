"""Real FFTs as products with tables of sines, since ONNX has no complex tensors.

The tables are made from the input's sizes, so those may be dynamic. An axis of n elements costs
n² multiply-adds, not n log n.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import tau
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Spectrum(NamedTuple):
    real: Tensor
    imag: Tensor


def _tables(x: Tensor, dim: int, length: int, results: int, scale: Tensor) -> Spectrum:
    """exp(2πi jk / length) × scale, for each position j along `dim` and each result k."""
    places = torch.arange(x.shape[dim], device=x.device)[:, None]
    period = torch.full((), length, device=x.device)
    turns = places * torch.arange(results, device=x.device) % period
    angles = turns.to(x.dtype) * (tau / period.to(x.dtype))
    weights = scale * (places < length).to(x.dtype)  # a longer signal is cut
    return Spectrum(angles.cos() * weights, angles.sin() * weights)


def _number(size: int, like: Tensor) -> Tensor:
    return torch.full((), size, device=like.device).to(like.dtype)


def _scale(x: Tensor, length: int, norm: str | None, direction: str) -> Tensor:
    if norm == "ortho":
        return _number(length, x).rsqrt()
    return _number(length if (norm or "backward") == direction else 1, x).reciprocal()


def _along(x: Tensor, dim: int, table: Tensor) -> Tensor:
    return (x.movedim(dim, -1) @ table).movedim(-1, dim)


def _product(z: Spectrum, dim: int, cos: Tensor, sin: Tensor) -> Spectrum:
    real = _along(z.real, dim, cos) - _along(z.imag, dim, sin)
    return Spectrum(real, _along(z.real, dim, sin) + _along(z.imag, dim, cos))


def _rfft(x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Spectrum:
    n = x.shape[dim] if n is None else n
    cos, sin = _tables(x, dim, n, n // 2 + 1, _scale(x, n, norm, "forward"))
    return Spectrum(_along(x, dim, cos), _along(x, dim, -sin))


def _rfft2(
    x: Tensor, s: Any = None, dim: Sequence[int] = (-2, -1), norm: str | None = None
) -> Spectrum:
    rows, columns = s or (x.shape[dim[0]], None)
    cos, sin = _tables(x, dim[0], rows, rows, _scale(x, rows, norm, "forward"))
    return _product(_rfft(x, columns, dim[1], norm), dim[0], cos, -sin)


def _complex(real: Tensor, imag: Tensor) -> Tensor:
    """One tensor, since PyTorch checks an inverse's arguments before it hands them on."""
    return torch.stack([real, imag])


def _irfft(z: Any, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    real, imag = z[0], z[1]
    n = 2 * (real.shape[dim] - 1) if n is None else n
    # Each frequency also stands for its mirror image, unless it is its own.
    twice = 2 * torch.arange(real.shape[dim], device=real.device)[:, None]
    copies = (twice <= n).to(real.dtype) + ((twice > 0) & (twice < n)).to(real.dtype)
    cos, sin = _tables(real, dim, n, n, copies * _scale(real, n, norm, "backward"))
    return _along(real, dim, cos) - _along(imag, dim, sin)


def _irfft2(
    z: Tensor, s: Any = None, dim: Sequence[int] = (-2, -1), norm: str | None = None
) -> Tensor:
    real, imag = z[0], z[1]
    rows, columns = s or (real.shape[dim[0]], None)
    cos, sin = _tables(real, dim[0], rows, rows, _scale(real, rows, norm, "backward"))
    return _irfft(_product(Spectrum(real, imag), dim[0], cos, sin), columns, dim[1], norm)


TRANSFORMS: dict[Any, Callable[..., Any]] = {
    torch.fft.rfft: _rfft,
    torch.fft.rfft2: _rfft2,
    torch.complex: _complex,
    torch.fft.irfft: _irfft,
    torch.fft.irfft2: _irfft2,
}
