"""All that nnspec uses of PyTorch's private API, which any release may change.

It is in one file so that a new version of torch needs one review. A test holds the rule.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._ops import OpOverload
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.instancenorm import _InstanceNorm
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["OpOverload", "TorchDispatchMode", "tree_leaves", "tree_map_only"]

# The base classes of every number of axes.
AnyBatchNorm = _BatchNorm
AnyDropout = _DropoutNd
AnyInstanceNorm = _InstanceNorm

SYMBOLIC_SQRT = torch._sym_sqrt  # type: ignore[attr-defined]


def schema(func: OpOverload) -> torch.FunctionSchema:
    return func._schema


class LightDispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds


def version(tensor: Tensor) -> int:
    """It rises with each write in place."""
    return tensor._version


@contextmanager
def unrecorded() -> Iterator[None]:
    """Hides what is done inside from all dispatch and function modes, and so from a capture."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def set_tracing_flag(value: object) -> None:
    """Replaces torch.fx's flag for tracing, in the versions that have one for all threads."""
    if hasattr(fx._symbolic_trace, "_is_fx_tracing_flag"):
        vars(fx._symbolic_trace)["_is_fx_tracing_flag"] = value


def weight_tables(module: nn.Module) -> tuple[dict[str, Any], ...]:
    """The dicts of a module's own parameters and buffers. A write to them skips all checks."""
    return module._parameters, module._buffers


def part_tables(module: nn.Module) -> tuple[dict[str, Any], ...]:
    """The same, and then the dict of its children."""
    return *weight_tables(module), module._modules


def count_children(module: nn.Module) -> int:
    """`children()` would count a repeated one once."""
    return len(module._modules)


def shallow_copy(module: nn.Module) -> nn.Module:
    """A module with the same parts in tables of its own. None of the module's code runs."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module))
    for name in ("_parameters", "_buffers", "_modules"):
        vars(twin)[name] = dict(vars(module)[name])
    return twin


def has_forward_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def before_compiling(module: nn.Module) -> nn.Module | None:
    """The module that `torch.compile` wrapped, if this is its wrapper."""
    return getattr(module, "_orig_mod", None)


def uncompiled_key(key: str) -> str:
    """A state dict's key without the part that `torch.compile` adds."""
    return key.replace("_orig_mod.", "")


def state_metadata(state: Mapping[str, Any]) -> object:
    """Where a state dict keeps its modules' versions, by path."""
    return getattr(state, "_metadata", None)


def with_state_metadata(state: Mapping[str, Tensor], metadata: object) -> dict[str, Tensor]:
    copy = OrderedDict(state)
    vars(copy)["_metadata"] = metadata
    return copy


def onednn(name: str) -> Any:
    """One of oneDNN's kernels, such as `linear_pointwise`. Some builds of torch have none."""
    return getattr(torch.ops.mkldnn, f"_{name}")


# What `F.interpolate` calls with `antialias`.
CAST = torch.ops.aten._to_copy
ANTIALIASED_BILINEAR = torch.ops.aten._upsample_bilinear2d_aa.default
ANTIALIASED_BICUBIC = torch.ops.aten._upsample_bicubic2d_aa.default
