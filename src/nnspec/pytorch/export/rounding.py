"""How far apart two right answers may be."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from nnspec.pytorch.differences import disagreement, half_the_digits, largest

# How many times the effect of one draw of `jitter` another runtime's rounding may have.
HEADROOM = 8
# A sum of products this small has lost its terms to underflow, in one runtime or the other.
UNDERFLOW = 1e-30


def _epsilon(x: Tensor) -> float:
    """ONNX holds attributes, such as a norm's epsilon, in float32 whatever the model's dtype."""
    return max(torch.finfo(x.dtype).eps, torch.finfo(torch.float32).eps)


def tolerance(x: Tensor) -> float:
    return half_the_digits(x, _epsilon(x)) + UNDERFLOW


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
    return disagreement(found, wanted, lambda x: tolerance(x) + HEADROOM * spread, finite_only=True)


def spread(jittered: Tensor, plain: Tensor) -> float:
    return largest(jittered - plain) if plain.is_floating_point() else 0.0
