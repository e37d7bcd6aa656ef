"""Convolutions and linears with constant weights, read from a node in one form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Node

from nnspec.compiler.ops.equations import parse_equation
from nnspec.pytorch.optimize.program import Program, arguments, name_of, operand, value_of

CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
TRANSPOSED = ("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
LAYERS = ("linear", *CONVOLUTIONS, *TRANSPOSED)
# Functions of each element alone, whose other arguments are plain numbers or words.
ACTIVATIONS = (
    *("relu", "relu6", "hardtanh", "leaky_relu", "elu", "silu", "gelu", "mish", "hardswish"),
    *("hardsigmoid", "softplus", "sigmoid", "tanh"),
)


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str
    x: Node
    weight: Tensor
    bias: Tensor | None
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1
    output_padding: tuple[int, ...] = ()

    @property
    def kernel(self) -> tuple[int, ...]:
        return tuple(self.weight.shape[2:])

    @property
    def axis(self) -> int:
        """The channel axis, counted from the end."""
        return -1 - len(self.kernel)

    @property
    def width(self) -> int:
        """The number of output channels."""
        return self.weight.shape[1] * self.groups if self.kind in TRANSPOSED else len(self.weight)

    @property
    def offset(self) -> Tensor:
        """The bias, or zeros."""
        return self.weight.new_zeros(self.width) if self.bias is None else self.bias

    @property
    def is_pointwise(self) -> bool:
        """Whether it only mixes the channels at each position."""
        return (
            self.kind not in TRANSPOSED
            and set(self.kernel + self.stride) <= {1}
            and not any(self.padding)
        )

    def scaled(self, scale: Tensor, shift: Tensor) -> Layer:
        """The layer whose result is this one's times `scale` plus `shift`, for each channel."""
        grouped = torch.unflatten(self.weight, 0, (self.groups, -1))
        channels = (1, -1) if self.kind in TRANSPOSED else (-1, 1)
        gain = scale.view(self.groups, *channels, *(1,) * len(self.kernel))
        weight, bias = (grouped * gain).flatten(0, 1), self.offset * scale + shift
        return replace(self, weight=weight.to(self.weight.dtype), bias=bias.to(self.weight.dtype))

    def add_to(self, program: Program) -> Node:
        operands = (self.x, self.weight, self.bias)
        if self.kind == "linear":
            return program.call(F.linear, *operands)
        rest: tuple[Any, ...] = (self.dilation, self.groups)
        if self.kind in TRANSPOSED:
            rest = (self.output_padding, self.groups, self.dilation)
        return program.call(getattr(torch, self.kind), *operands, self.stride, self.padding, *rest)


def read_layer(node: Any) -> Layer | None:
    """None for other calls, for computed weights, and for padding that is uneven."""
    kind = name_of(node)
    if kind not in LAYERS:
        return None
    x, weight, bias = arguments(node, weight=None, bias=None)
    if value_of(weight) is None or (bias is not None and value_of(bias) is None):
        return None
    layer = Layer(kind, x, value_of(weight), value_of(bias))
    if kind == "linear":
        return layer
    if len(node.args) < 7:  # only torch.nn's own layers spell out every setting
        return None
    stride, padding, *rest = node.args[3:]
    output_padding, groups, dilation = rest if kind in TRANSPOSED else ((), rest[1], rest[0])
    if padding == "valid":
        padding = [0] * len(layer.kernel)
    elif padding == "same":
        reach = [(k - 1) * d for k, d in zip(layer.kernel, dilation, strict=True)]
        if any(total % 2 for total in reach):
            return None
        padding = [total // 2 for total in reach]
    return replace(
        layer,
        stride=tuple(stride),
        padding=tuple(padding),
        dilation=tuple(dilation),
        groups=groups,
        output_padding=tuple(output_padding),
    )


def read_private_layer(node: Any) -> Layer | None:
    """A layer whose result has one reader, and so can be changed on that reader's behalf."""
    return read_layer(node) if isinstance(node, Node) and len(node.users) == 1 else None


def read_batch_norm(node: Any) -> tuple[Tensor, Tensor] | None:
    """The scale and the shift of a BatchNorm that uses running statistics."""
    if name_of(node) != "batch_norm":
        return None
    _, *state, training, _, eps = arguments(
        node,
        running_mean=None,
        running_var=None,
        weight=None,
        bias=None,
        training=False,
        momentum=0.1,
        eps=1e-5,
    )
    if training:
        return None
    mean, variance, gain, bias = (None if x is None else precise(value_of(x)) for x in state)
    assert mean is not None and variance is not None
    scale = (variance + eps).rsqrt() * (1 if gain is None else gain)
    return scale, (0 if bias is None else bias) - mean * scale


def precise(value: Tensor) -> Tensor:
    """At least float32, so that weights in half precision are rounded only once."""
    return value.to(torch.promote_types(value.dtype, torch.float32))


class Mixing(NamedTuple):
    """A pointwise convolution in which each sample brings its own weights."""

    weights: Node
    x: Node
    transposed: bool  # whether the weights are [batch, in, out], and not [batch, out, in]


def read_mixing(node: Any) -> Mixing | None:
    """Reads an einsum like `boi,bihw->bohw`."""
    if name_of(node) != "einsum" or len(node.args) != 3:
        return None
    equation = parse_equation(node.args[0])
    if equation.has_ellipsis:
        return None
    terms, result = equation
    for side in (0, 1):
        weights, x = terms[side], terms[1 - side]
        if len(x) < 3 or len(result) != len(x) or len(set(x + result)) != len(x) + 1:
            continue
        batch, summed, made = x[0], x[1], result[1]
        if result == batch + made + x[2:] and weights in (
            batch + made + summed,
            batch + summed + made,
        ):
            return Mixing(node.args[1 + side], node.args[2 - side], weights[1] == summed)
    return None


def fixed_channels(program: Program, node: Node) -> int | None:
    """The size of axis 1, if it is the same for every input that the model accepts."""
    while name_of(node) in (*ACTIVATIONS, "interpolate"):
        node = operand(node)
    if name_of(node) in (*CONVOLUTIONS, *TRANSPOSED) and (layer := read_layer(node)):
        return layer.width
    return program.fixed_size(node, 1)
