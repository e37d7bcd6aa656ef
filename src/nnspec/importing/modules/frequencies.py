"""Knows the table of frequencies that rotary and sine positions use, so that it can be a formula.

A module keeps the table rounded to float32, which a formula is not. So the module is run with the
exact table in its place.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

ROUNDING = 1e-6  # several steps in float32


def frequency_base(table: Tensor, tolerance: float) -> float | None:
    """The base of a table of `base ** -(i / n)`."""
    if table.dim() != 1 or len(table) < 2 or not table.is_floating_point() or table.is_meta:
        return None
    first, last = float(table[0]), float(table[-1])
    if first != 1 or not 0 < last < 1:
        return None
    base = float(f"{last ** (len(table) / (1 - len(table))):.5g}")
    exact = frequencies(base, len(table)).to(table.device)
    return base if torch.allclose(table.double(), exact, rtol=tolerance, atol=0) else None


def frequencies(base: float, count: int) -> Tensor:
    return base ** (torch.arange(count, dtype=torch.float64) / -count)


def exact_tables(module: nn.Module) -> dict[str, Tensor]:
    """For the buffers that no checkpoint holds."""
    saved, found = set(map(id, module.state_dict(keep_vars=True).values())), {}
    for name, table in module.named_buffers():
        if id(table) not in saved and (base := frequency_base(table, ROUNDING)):
            found[name] = frequencies(base, len(table)).to(table.device)
    return found
