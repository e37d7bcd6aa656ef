"""Runs a call that PyTorch's kernel would refuse as it stands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nnspec.pytorch.private import OpOverload, tree_map_only

LARGEST_BLANK = 1 << 24  # elements; a larger result stays on the meta device
META = torch.device("meta")


def in_float32(func: OpOverload, args: Any, kwargs: Any) -> Any:
    """For a kernel that has no float64 form."""

    def cast(old: torch.dtype, new: torch.dtype) -> Callable[[Tensor], Tensor]:
        return lambda x: x.to(new) if x.dtype == old else x

    args, kwargs = tree_map_only(Tensor, cast(torch.float64, torch.float32), (args, kwargs))
    return tree_map_only(Tensor, cast(torch.float32, torch.float64), func(*args, **kwargs))


def on_meta(func: OpOverload, args: Any, kwargs: Any, blank: bool) -> Any:
    """For operands of which some have no values.

    With `blank` the results are real zeros. The module's masks, positions and tests of its
    inputs then run as usual, and only what a weight would compute is skipped.
    """
    args, kwargs = tree_map_only(Tensor, lambda x: x if x.is_meta else x.to(META), (args, kwargs))
    args, kwargs = tree_map_only(torch.device, lambda _: META, (args, kwargs))
    result = func(*args, **kwargs)
    return tree_map_only(Tensor, _zeros, result) if blank else result


def _zeros(x: Tensor) -> Tensor:
    if x.numel() > LARGEST_BLANK:
        return x
    return torch.empty_like(x, device="cpu").zero_()
