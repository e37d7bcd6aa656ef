"""Builds modules without weights, and speeds up runs on meta tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nnspec.pytorch.memory import Turnover
from nnspec.pytorch.private import TorchDispatchMode, schema

LARGE = 1 << 22  # numbers in a new tensor, beyond which it is taken for a weight
FILLS = ("normal_", "uniform_", "kaiming_uniform_", "kaiming_normal_", "trunc_normal_")


class RememberedShapes(TorchDispatchMode):
    """Asks PyTorch once for each distinct call, since most meta kernels are written in Python.

    Views and writes in place always go through.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.results: dict[object, Any] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if schema(func).is_mutable or func.is_view:
            return func(*args, **kwargs)
        if (key := (func, described((args, *kwargs.items())))) not in self.results:
            result = func(*args, **kwargs)
            parts = result if isinstance(result, tuple) else (result,)
            if not all(isinstance(part, Tensor) and part.is_meta for part in parts):
                return result
            self.results[key] = result
        return another(self.results[key])


def described(value: Any, by_shape: bool = False) -> object:
    if isinstance(value, Tensor):
        # The values of a real tensor could decide a shape, so it is like no other.
        return (value.shape, value.stride(), value.dtype) if value.is_meta or by_shape else object()
    if isinstance(value, list | tuple):
        return tuple(described(item, by_shape) for item in value)
    return type(value), value


def another(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(another, result))
    return torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device="meta")


@contextmanager
def parameters_on_meta() -> Iterator[None]:
    """Modules that are built inside have no weights, while their buffers have values."""
    turnover = Turnover()

    def moved(module: nn.Module, name: str, weight: nn.Parameter) -> Any:
        turnover.add(weight)
        if weight.is_meta and type(weight) is nn.Parameter:
            return None  # so that a tied weight stays one object
        return nn.Parameter(weight.to("meta"), weight.requires_grad)

    with nn.modules.module.register_module_parameter_registration_hook(moved), _LargeOnMeta():
        yield


class _LargeOnMeta(TorchFunctionMode):
    """A weight is made before it is registered, and one of them may be too large for memory."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in FILLS:
            target = args[0] if args else kwargs["tensor"]
            if target.is_meta:  # it has no values, and its kernel is slow
                return target
        if func in (torch.empty, torch.zeros, torch.randn, torch.rand):
            blank = func(*args, **kwargs | {"device": "meta"})
            # A large table of positions starts as zeros too, but has only two axes.
            if blank.numel() > LARGE and (func is not torch.zeros or blank.dim() > 2):
                return blank
        return func(*args, **kwargs)
