"""Writes a very large bilinear resize into huge pages.

Such a result gets fresh memory from the system on every run, and touching that for the first time
takes longer than the resize. On Linux, NumPy asks for huge pages, which are ten times cheaper to
touch, and PyTorch does not. Left alone: other modes, resizes by a factor, other devices and dtypes.
"""

from __future__ import annotations

from math import prod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nnspec.compiler.optimize.program import Program, arguments

# The float32 values from which glibc never reuses freed memory.
ALWAYS_FRESH = 2**23


def use_huge_pages(program: Program) -> None:
    if not program.is_float32_on_cpu:
        return
    for node in program.find("interpolate"):
        x, size, _, mode, corners = arguments(
            node, size=None, scale_factor=None, mode="nearest", align_corners=None
        )
        if mode == "bilinear" and size is not None:
            sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
            program.kernel(node, resize, x, sides, bool(corners))


def suits_numpy(x: Tensor) -> bool:
    """Autocast may have changed its dtype, and a trace would take NumPy's result for a constant."""
    return x.dtype == torch.float32 and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def channels_last(like: Tensor, batch: int, channels: int, *sides: int) -> Tensor:
    """An empty tensor, in huge pages if it is large."""
    shape = (batch, *sides, channels)
    if prod(shape) < ALWAYS_FRESH or not suits_numpy(like):
        return like.new_empty(shape).movedim(-1, 1)
    return torch.from_numpy(np.empty(shape, np.float32)).movedim(-1, 1)


def resize(x: Tensor, sides: tuple[int, int], corners: bool) -> Tensor:
    shape = (*x.shape[:2], *sides)
    if prod(shape) < ALWAYS_FRESH:
        return F.interpolate(x, sides, mode="bilinear", align_corners=corners)
    x, result = x.contiguous(memory_format=torch.channels_last), channels_last(x, *shape)
    torch.ops.aten.upsample_bilinear2d.out(x, sides, corners, out=result)
    return result
