"""Runs a small average pool as a depthwise convolution, for which oneDNN has a faster kernel.

Left alone: pools that round their size up or leave padding out of the count, windows of more
than 3 × 3, tensors whose number of channels may change, and a share, such as a ninth, that bfloat16
would round.
"""

from __future__ import annotations

from typing import Any

import torch

from nnspec.pytorch.optimize.layers import Layer, fixed_channels
from nnspec.pytorch.optimize.passes.onednn import has_onednn
from nnspec.pytorch.optimize.program import Program, arguments, example


def convolve_pools(program: Program) -> None:
    if not has_onednn(program):
        return
    for node in program.find("avg_pool2d"):
        x, kernel, stride, padding, rounds_up, counts_padding, divisor = arguments(
            node,
            kernel_size=None,
            stride=None,
            padding=0,
            ceil_mode=False,
            count_include_pad=True,
            divisor_override=None,
        )
        if node.all_input_nodes != [x] or example(x).dim() != 4 or rounds_up:
            continue
        kernel, stride, padding = _pair(kernel), _pair(stride or kernel), _pair(padding)
        channels = fixed_channels(program, x)
        if channels and max(kernel) <= 3 and (counts_padding or not any(padding)):
            share = 1 / (divisor or kernel[0] * kernel[1])
            weight = torch.full((channels, 1, *kernel), share, dtype=program.dtype, device="cpu")
            if program.dtype == torch.bfloat16 and float(weight[0, 0, 0, 0]) != share:
                continue
            layer = Layer("conv2d", x, weight, None, stride, padding, (1, 1), channels)
            program.replace(node, layer.add_to(program))


def _pair(value: Any) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value)
