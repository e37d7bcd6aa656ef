"""How far apart two tensors are, and how far apart rounding may leave two right answers."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, isfinite

import torch
from torch import Tensor

from nnspec.core.tensors import without_ones


def largest(x: Tensor) -> float:
    """The largest finite magnitude."""
    peak = _peak(x)
    return peak if isfinite(peak) else _peak(x.nan_to_num(0, 0, 0))


def largest_gap(found: Tensor, wanted: Tensor) -> float:
    """Between floats. Axes of size 1 may come and go; any other change of shape is infinite.

    A NaN or an infinity that both have is no gap. A NaN in only one makes the result NaN.
    """
    if without_ones(found.shape) != without_ones(wanted.shape):
        return inf
    found = found.reshape(wanted.shape)
    gaps = found - wanted
    if isfinite(peak := _peak(gaps)):
        return peak
    same = (found == wanted) | (found.isnan() & wanted.isnan())
    return _peak(gaps.masked_fill_(same, 0))


def half_the_digits(x: Tensor, epsilon: float = 0.0) -> float:
    """A tolerance at the tensor's own scale. `epsilon` counts if it is coarser than its dtype's."""
    limits = torch.finfo(x.dtype)
    if x.is_cuda and x.dtype == torch.float32:
        # CUDA rounds the operands of a float32 convolution as float16 does.
        epsilon = max(epsilon, torch.finfo(torch.float16).eps)
    return float(max(epsilon, limits.eps) ** 0.5 * largest(x) + limits.tiny)


def disagreement(
    found: Tensor,
    wanted: Tensor,
    tolerance: Callable[[Tensor], float] = half_the_digits,
    finite_only: bool = False,
) -> str | None:
    """What is wrong with `found`, if anything. With `finite_only`, where `wanted` is finite."""
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return f"is {found.dtype} {list(found.shape)}, not {wanted.dtype} {list(wanted.shape)}"
    if torch.equal(found, wanted):
        return None
    if not wanted.is_floating_point():
        return f"differs in {int((found != wanted).sum()):,} of {wanted.numel():,} places"
    gap = largest_gap(found, wanted)
    if finite_only and not isfinite(gap):
        gap = largest_gap(found.where(wanted.isfinite(), wanted), wanted)
    if gap <= tolerance(wanted):
        return None
    return f"is off by {gap:.2g}, in values of up to {largest(wanted):.2g}"


def _peak(x: Tensor) -> float:
    """Unlike `abs` and `max`, these need no copy of the tensor."""
    return abs(float(torch.maximum(x.amax(), -x.amin()))) if x.numel() else 0.0
