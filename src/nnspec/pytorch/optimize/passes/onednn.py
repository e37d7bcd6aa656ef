"""Runs 2d convolutions and linears in oneDNN, with packed weights and the activation fused in.

These are the kernels that `torch.compile` calls on a CPU. Left alone: other devices, dtypes but
float32 and bfloat16, 1d and 3d convolutions, transposed ones that overlap or pad, an activation of
a result that has another reader, and activations that clip, such as ReLU, because oneDNN's would
turn a NaN into a number.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from nnspec.pytorch.optimize.layers import Layer, read_layer
from nnspec.pytorch.optimize.program import Program, arguments, example, name_of, sole_reader
from nnspec.pytorch.private import onednn

Activation = tuple[str, list[float], str]
NOTHING: Activation = ("none", [], "")


def has_onednn(program: Program) -> bool:
    """Whether it has kernels for the program's device and dtype, on this processor."""
    if program.device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    if program.dtype == torch.bfloat16:
        return bool(onednn("is_mkldnn_bf16_supported")())
    return program.dtype == torch.float32


def fuse_layers(program: Program) -> None:
    if not has_onednn(program):
        return
    for node in program.find("linear", "conv2d", "conv_transpose2d"):
        if (layer := read_layer(node)) is None:
            continue
        reader = sole_reader(node)
        activation = _activation(reader)
        last = reader if reader and activation != NOTHING else node
        shape = [1, *example(layer.x).shape[1:]]
        weight = layer.weight.contiguous()
        bias = None if layer.bias is None else layer.bias.contiguous()
        with program.graph.inserting_before(last):
            if layer.kind == "linear":
                packed = onednn("reorder_linear_weight")(weight, torch.Size(shape[:-1]).numel())
                program.kernel(last, packed_linear, layer.x, packed, bias, activation)
            elif layer.kind == "conv2d":
                geometry: Any = (layer.padding, layer.stride, layer.dilation, layer.groups)
                packed = onednn("reorder_convolution_weight")(weight, *geometry, shape)
                program.kernel(last, packed_conv, layer.x, packed, bias, geometry, activation)
            elif _tiles(layer):
                geometry = ((0, 0), (0, 0), layer.stride, (1, 1), 1)
                packed = onednn("reorder_convolution_transpose_weight")(weight, *geometry, shape)
                program.kernel(last, packed_upconv, layer.x, packed, bias, geometry, activation)


def _tiles(layer: Layer) -> bool:
    """Whether a transposed convolution turns each pixel into a tile of its own."""
    plain = layer.dilation == (1, 1) and layer.groups == 1
    return plain and layer.stride == layer.kernel and not any(layer.padding + layer.output_padding)


def _activation(node: Node | None) -> Activation:
    name = name_of(node)
    if node is None:
        return NOTHING
    if name in ("sigmoid", "tanh", "hardswish", "silu"):
        return "swish" if name == "silu" else name, [], ""
    if name == "gelu":
        return name, [], arguments(node, approximate="none")[1]
    if name == "leaky_relu":
        return name, arguments(node, negative_slope=0.01)[1:], ""
    return NOTHING


def packed_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation = NOTHING
) -> Tensor:
    result: Tensor = onednn("linear_pointwise").default(x.contiguous(), weight, bias, *activation)
    return result


def packed_conv(
    x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Any, activation: Activation
) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    kernel = onednn("convolution_pointwise").default
    result: Tensor = kernel(x, weight, bias, *geometry, *activation)
    return result


def packed_upconv(
    x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Any, activation: Activation
) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    result: Tensor = onednn("convolution_transpose_pointwise")(
        x, weight, bias, *geometry, *activation
    )
    return result
