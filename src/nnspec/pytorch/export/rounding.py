"""How far apart two right answers may be."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

# How many times the effect of one draw of `jitter` another runtime's rounding may have.
HEADROOM = 8
# A sum of products this small has lost its terms to underflow, in one runtime or the other.
UNDERFLOW = 1e-30


def _epsilon(x: Tensor) -> float:
    """ONNX holds attributes, such as a norm's epsilon, in float32 whatever the model's dtype."""
    return max(torch.finfo(x.dtype).eps, torch.finfo(torch.float32).eps)


def largest(x: Tensor) -> float:
    return float(x.nan_to_num(0, 0, 0).abs_().max()) if x.numel() else 0.0


def tolerance(x: Tensor) -> float:
    """Half of the digits, at the tensor's own scale."""
    # CUDA rounds the operands of a float32 convolution as float16 does.
    epsilon = max(_epsilon(x), torch.finfo(torch.float16).eps) if x.is_cuda else _epsilon(x)
    return float(epsilon**0.5 * largest(x) + torch.finfo(x.dtype).tiny + UNDERFLOW)


def jitter(value: Any, generator: torch.Generator) -> Any:
    """A value that is off in its last bits, as another runtime's might be."""
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return value
    noise = torch.randn(value.shape, generator=generator, device="cpu").to(value.device)
    return torch.empty_like(value).copy_(value * (1 + _epsilon(value) * noise))


def difference(found: Tensor, wanted: Tensor, spread: float = 0.0) -> str | None:
    """What is wrong with `found`, if anything. `spread` is how far `jitter` moves `wanted`.

    Where the model itself gives NaN or overflows, the input is none that it is meant for.
    """
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return f"is {found.dtype} {list(found.shape)}, not {wanted.dtype} {list(wanted.shape)}"
    if torch.equal(found, wanted):
        return None
    if not wanted.is_floating_point():
        return f"differs in {int((found != wanted).sum()):,} of {wanted.numel():,} places"
    error = float((found - wanted).abs_().masked_fill_(~wanted.isfinite(), 0).max())
    if error <= tolerance(wanted) + HEADROOM * spread:
        return None
    return f"is off by {error:.2g}, in values of up to {largest(wanted):.2g}"


def spread(jittered: Tensor, plain: Tensor) -> float:
    return largest(jittered - plain) if plain.is_floating_point() else 0.0
