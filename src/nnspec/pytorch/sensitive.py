"""Weights and images under which a wrong network gives a different answer.

Default initial values hide faults: activations fade through a deep stack of convolutions, and
a layer scale of 1e-5 switches its branch off. These keep every branch at a similar strength.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import nn

from nnspec.pytorch.private import AnyBatchNorm, AnyInstanceNorm

Module = TypeVar("Module", bound=nn.Module)

OTHER_NORMS = nn.LayerNorm | nn.GroupNorm | nn.RMSNorm | AnyInstanceNorm
QUERY_OR_KEY = re.compile(r"(^|\.)(q_proj|k_proj|query|key|qkv)$")


def images(batch: int, height: int, width: int, channels: int = 3, seed: int = 0) -> torch.Tensor:
    """Float64 images in 0..1 with detail at several scales, since white noise averages out."""
    generator = torch.Generator().manual_seed(seed)
    total = torch.zeros(batch, channels, height, width, dtype=torch.float64)
    for cell in (1, 4, 16, 64):
        size = (batch, channels, height // cell + 1, width // cell + 1)
        noise = torch.randn(size, generator=generator, dtype=torch.float64)
        total += F.interpolate(noise, (height, width), mode="bilinear")
    return total.sigmoid()


@torch.no_grad()
def sensitise(model: Module, *sample: Any, seed: int = 0) -> Module:
    """Redraws all of a model's weights in place, and returns it in evaluation mode.

    `sample` is a batch of arguments for the model. It is needed only to set up BatchNorm.
    """
    generator = torch.Generator().manual_seed(seed)
    layers = [(path, m) for path, m in model.named_modules() if list(m.parameters(recurse=False))]
    for index, (path, layer) in enumerate(layers, 1):
        following = layers[index][1] if index < len(layers) else None
        for name, weight in layer.named_parameters(recurse=False):
            weight.copy_(_draw(path, layer, following, name, weight.shape, generator))
    norms: list[nn.Module]
    norms = [m for m in model.modules() if isinstance(m, AnyBatchNorm) and m.track_running_stats]
    for norm in filter(_is_frozen_norm, model.modules()):
        norms.append(norm)
        for name in ("weight", "bias"):
            buffer = norm.get_buffer(name)
            buffer.copy_(_draw("", norm, None, name, buffer.shape, generator))
    model.eval()
    if norms:
        _measure_statistics(model, norms, sample, generator)
    return model


def _is_frozen_norm(layer: nn.Module) -> bool:
    """Each library has a class of its own for this, but all have the same buffers."""
    buffers = dict(layer.named_buffers(recurse=False))
    return buffers.keys() >= {"weight", "bias", "running_mean", "running_var"}


def _draw(
    path: str,
    layer: nn.Module,
    following: nn.Module | None,
    name: str,
    shape: torch.Size,
    generator: torch.Generator,
) -> torch.Tensor:
    def normal(std: float, mean: float = 0.0) -> torch.Tensor:
        return torch.empty(shape).normal_(mean, std, generator=generator)

    def uniform(low: float, high: float) -> torch.Tensor:
        return torch.empty(shape).uniform_(low, high, generator=generator)

    if isinstance(layer, AnyBatchNorm) or _is_frozen_norm(layer):
        return uniform(0.4, 0.9) if name == "weight" else normal(0.1, mean=0.3)
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):  # larger weights would saturate its gates
        return normal(shape[1] ** -0.5 if len(shape) == 2 else 0.1)
    if name.endswith("bias"):
        return normal(0.1)
    if isinstance(layer, OTHER_NORMS) or (name == "weight" and len(shape) == 1):
        return uniform(0.7, 1.3)
    if len(shape) == 1 or re.search("gamma|lambda|scale", name):
        return uniform(0.2, 0.6)  # layer scales
    if isinstance(layer, nn.Embedding) or not name.endswith("weight"):
        return normal(1)  # tokens and positions
    gain = 0.3 if isinstance(following, AnyBatchNorm) else 1.3 if QUERY_OR_KEY.search(path) else 1
    fan_in = shape[0] if getattr(layer, "transposed", False) else shape[1:].numel()
    return normal(gain / fan_in**0.5)


def _measure_statistics(
    model: nn.Module, norms: Sequence[nn.Module], sample: Sequence[Any], generator: torch.Generator
) -> None:
    """Gives each BatchNorm the statistics of what reaches it, a little off as after training."""

    def measure(norm: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        values = inputs[0].transpose(0, 1).flatten(1)
        if values.shape[1] == 1:  # one value has no spread
            return
        shift, stretch = torch.rand(2, len(values), generator=generator) - 0.5
        # A frozen norm may keep them in the shape in which it broadcasts them.
        norm.running_mean.view(-1).copy_(values.mean(1) + 0.2 * shift * values.std(1))
        norm.running_var.view(-1).copy_(values.var(1) * (1 + 0.4 * stretch))

    with ExitStack() as hooks:
        for norm in norms:
            hooks.enter_context(norm.register_forward_pre_hook(measure))
        model(*sample)
