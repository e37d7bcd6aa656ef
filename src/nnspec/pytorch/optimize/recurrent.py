"""A recurrent layer as one function of its weights. torch.fx cannot follow the module's code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def call_of(layer: nn.RNNBase, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments of `recurrent` for a call of `layer`."""
    widths = [layer.proj_size or layer.hidden_size]
    if isinstance(layer, nn.LSTM):
        widths.append(layer.hidden_size)
    weights = [getattr(layer, name) for name, _ in layer.named_parameters()]
    design = layer.mode.lower(), widths, layer.num_layers, layer.bias, layer.bidirectional
    return inputs[0], list(inputs[1:]), weights, *design


def recurrent(
    x: Tensor,
    first: list[Tensor],
    weights: list[Tensor],
    function: str,
    widths: list[int],
    layers: int,
    bias: bool,
    bidirectional: bool,
) -> tuple[Tensor, ...]:
    """The output and the last states. All have the batch first, as do the `first` states."""
    rows = 2 * layers if bidirectional else layers
    states = [state.transpose(0, 1).contiguous() for state in first]
    states = states or [x.new_zeros(rows, len(x), width) for width in widths]
    output, *last = getattr(torch, function)(
        x,
        states if function == "lstm" else states[0],
        weights,
        has_biases=bias,
        num_layers=layers,
        dropout=0.0,
        train=False,
        bidirectional=bidirectional,
        batch_first=True,
    )
    return output, *(state.transpose(0, 1) for state in last)
