"""Keeps images channels-last, which is the layout that convolution kernels work in.

Each 2d convolution gets channels-last weights, and so gives a channels-last result. Most other
functions keep the layout that they are given, and a permute to or from tokens then moves no data.
"""

from __future__ import annotations

from dataclasses import replace

import torch

from nnspec.pytorch.optimize.layers import read_layer
from nnspec.pytorch.optimize.program import Program


def use_channels_last(program: Program) -> None:
    for node in program.find("conv2d", "conv_transpose2d"):
        if layer := read_layer(node):
            weight = layer.weight.to(memory_format=torch.channels_last)
            program.replace(node, replace(layer, weight=weight).add_to(program))
