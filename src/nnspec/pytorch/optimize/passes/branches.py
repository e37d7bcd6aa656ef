"""Merges a sum of convolutions or linears that read one tensor into one layer.

Kernels may differ in size, if they are centred on the same pixel. A branch may also be the
tensor itself, or BatchNorm of it. Left alone: branches that have another reader, or that differ
in stride, dilation, groups or width, and transposed convolutions.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F

from nnspec.pytorch.optimize.layers import TRANSPOSED, Layer, read_batch_norm, read_private_layer
from nnspec.pytorch.optimize.program import Program, example, operand


def merge_branches(program: Program) -> None:
    for node in program.find("add"):
        for first, second in (node.args, node.args[::-1]):
            large = read_private_layer(first)
            if large is None or large.kind in TRANSPOSED:
                continue
            small = read_private_layer(second) or _shortcut(second, large)
            if small and (merged := _merged(large, small)):
                program.replace(node, merged.add_to(program))
                break


def _shortcut(node: Any, beside: Layer) -> Layer | None:
    """The layer's input, or BatchNorm of it, as a convolution with a kernel of one pixel."""
    norm = read_batch_norm(node)
    each = beside.weight.shape[1]
    # A linear's shortcut would be rounded with its weights, and costs next to nothing as it is.
    if not beside.kernel or each * beside.groups != beside.width:
        return None
    if node is not beside.x and not (norm and operand(node) is beside.x and len(node.users) == 1):
        return None
    if example(node).dim() + beside.axis != 1:
        return None
    ones = (1,) * len(beside.kernel)
    eye = torch.eye(each).to(beside.weight).repeat(beside.groups, 1).view(-1, each, *ones)
    same = replace(beside, weight=eye, bias=None, stride=ones, padding=(0,) * len(ones))
    return same.scaled(*norm) if norm and node is not beside.x else same


def _merged(large: Layer, small: Layer) -> Layer | None:
    def frame(layer: Layer) -> tuple[Any, ...]:
        return layer.kind, layer.x, layer.stride, layer.groups, layer.width

    if frame(large) != frame(small):
        return None
    margins: list[int] = []
    for axis in reversed(range(len(large.kernel))):
        margin, odd = divmod(large.kernel[axis] - small.kernel[axis], 2)
        step = large.dilation[axis]
        if margin < 0 or odd or large.padding[axis] - small.padding[axis] != margin * step:
            return None
        if small.kernel[axis] > 1 and small.dilation[axis] != step:
            return None
        margins += [margin, margin]
    weight = large.weight + F.pad(small.weight, margins)
    return replace(large, weight=weight, bias=large.offset + small.offset)
