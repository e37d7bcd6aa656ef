"""Folds what scales or shifts each channel into the convolution or linear before it.

That is BatchNorm, and `*`, `/`, `+` or `-` with a number or with one constant for each channel,
such as a layer scale. Left alone: a layer whose result has another reader, BatchNorm without
running statistics, and constants that vary along another axis or are not finite.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from nnspec.pytorch.optimize.layers import Layer, precise, read_batch_norm, read_private_layer
from nnspec.pytorch.optimize.program import Program, example, name_of, operand, value_of


def fold_scales(program: Program) -> None:
    for node in program.find("batch_norm", "mul", "truediv", "add", "sub"):
        for side in (0, 1) if name_of(node) in ("mul", "add") else (0,):
            layer = read_private_layer(operand(node, side))
            if layer and (affine := _affine(node, side, layer)):
                folded = layer.scaled(*affine)
                if folded.weight.isfinite().all() and folded.offset.isfinite().all():
                    program.replace(node, folded.add_to(program))
                    break


def _affine(node: Node, side: int, layer: Layer) -> tuple[Tensor, Tensor] | None:
    before, after = example(operand(node, side)), example(node)
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        return None
    if name_of(node) == "batch_norm":
        return read_batch_norm(node) if after.dim() + layer.axis == 1 else None
    if (other := _per_channel(operand(node, 1 - side), layer)) is None:
        return None
    one, zero = torch.ones_like(other), torch.zeros_like(other)
    cases = {"mul": (other, zero), "truediv": (1 / other, zero), "add": (one, other)}
    return cases.get(name_of(node), (one, -other))


def _per_channel(other: Any, layer: Layer) -> Tensor | None:
    if isinstance(other, int | float):
        return torch.full_like(precise(layer.offset), other)
    if (value := value_of(other)) is None:
        return None
    along = value.shape[layer.axis] if value.dim() >= -layer.axis else 1
    if value.numel() != along:
        return None
    flat: Tensor = value.flatten().to(precise(layer.offset).dtype)
    return flat.expand(layer.width).contiguous()
