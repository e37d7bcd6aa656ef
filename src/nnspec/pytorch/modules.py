"""What several stages need of any module: its precision, inputs for it, and its mode."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import Tensor as TensorType
from nnspec.core.tensors import tensors
from nnspec.pytorch.dtypes import torch_dtype

# The attribute under which a model keeps what its checkpoint recorded about itself.
RECORDED = "_nnspec_metadata"
RETURNS_NODES = "_nnspec_returns_nodes"  # marks a model that was built with `outputs`


def typical_weight(module: nn.Module, otherwise: Tensor | None = None) -> Tensor:
    """A tensor with the module's floating-point type and device."""
    floats = (x for x in chain(module.parameters(), module.buffers()) if x.is_floating_point())
    return next(floats, torch.empty(0) if otherwise is None else otherwise)


def usable_device(device: torch.device | str | None) -> torch.device:
    try:
        probe = torch.zeros(1, device=device or "cpu")
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].partition(". ")[0]
        raise NnspecError(f"cannot use the device `{device}`: {reason}") from None
    return probe.device


def example_inputs(
    model: Model, batch: int, dtype: torch.dtype, device: torch.device | str
) -> list[Tensor]:
    """Inputs of the declared size."""
    declared = [x for value in model.graph.inputs.values() for x in tensors(value)]
    return random_inputs(declared, batch, dtype, device)


def random_inputs(
    types: Iterable[TensorType],
    batch: int,
    dtype: torch.dtype,
    device: torch.device | str,
    spread: Callable[[Tensor], Tensor] = lambda noise: noise,
) -> list[Tensor]:
    """Floats are the `spread` of noise in [0, 1). Integers are 0 or 1, which fit any real table."""
    generator, inputs = torch.Generator().manual_seed(0), []
    for declared in types:
        samples = batch if declared.batched else 1
        shape, kind = (samples, *map(int, declared.shape)), torch_dtype(declared.dtype, dtype)
        if device == "meta":
            inputs.append(torch.empty(shape, dtype=kind, device="meta"))
        else:
            noise = spread(torch.rand(shape, generator=generator, device="cpu"))
            inputs.append((noise if kind.is_floating_point else noise > 0.5).to(device, kind))
    return inputs


@contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """Afterwards each layer has its own mode again, which `train()` would not give back."""
    others = [part for part in module.modules() if part.training != training]
    for part in others:
        part.training = training
    try:
        yield
    finally:
        for part in others:
            part.training = not training
