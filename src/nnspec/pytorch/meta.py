"""Speeds up runs on meta tensors, for which most of PyTorch's kernels are written in Python."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from nnspec.pytorch.private import TorchDispatchMode, schema


class RememberedShapes(TorchDispatchMode):
    """Asks PyTorch once for each distinct call. Views and writes in place always go through."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.results: dict[object, Any] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if schema(func).is_mutable or func.is_view:
            return func(*args, **kwargs)
        if (key := (func, _described((args, *kwargs.items())))) not in self.results:
            result = func(*args, **kwargs)
            parts = result if isinstance(result, tuple) else (result,)
            if not all(isinstance(part, Tensor) and part.is_meta for part in parts):
                return result
            self.results[key] = result
        return _another(self.results[key])


def _described(value: Any) -> object:
    if isinstance(value, Tensor):
        # The values of a real tensor could decide a shape, so it is like no other.
        return (value.shape, value.stride(), value.dtype) if value.is_meta else object()
    if isinstance(value, list | tuple):
        return tuple(map(_described, value))
    return type(value), value


def _another(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_another, result))
    return torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device="meta")
