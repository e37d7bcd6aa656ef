"""Layers whose ATen call does not name its weights and settings as our op does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nnspec.compiler.ops.aten import single
from nnspec.importing.modules.batch import Fold, InexpressibleError, Operand
from nnspec.importing.modules.builder import checked_op
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates


def _layer(
    call: CallSite,
    name: str,
    operands: Sequence[Operand],
    weights: Sequence[Operand],
    **arguments: Any,
) -> list[Operand]:
    """A step that takes saved tensors as its own weights, which come in the op's order."""
    if any(x.fold != Fold() for x in operands):
        raise InexpressibleError("has something other than the batch in its batch axis")
    if any(x.port.step.op_name != "Parameter" for x in weights):
        raise InexpressibleError("has weights that are computed")
    results = call.add.emit(name, operands, operands[0].fold, **arguments)
    step = results[0].port.step
    keys = checked_op(name, arguments).weights(step.inputs)
    step.weights = {key: x.port.step.weights[""] for key, x in zip(keys, weights, strict=True)}
    return results


def _is_zero(state: Operand) -> bool:
    """Whether it is the state that PyTorch makes when it is given none."""
    step = state.port.step
    while step.op_name in ("Expand", "Reshape", "Permute"):
        step = step.operands[0].step
    return step.op_name == "Constant" and step.arguments["value"] == 0


def _recur(
    call: CallSite, x: Operand, states: list[Operand], weights: Sequence[Operand], **arguments: Any
) -> list[Operand]:
    """All operands and results have the batch first."""
    family, _, nonlinearity = call.name.removesuffix("_cell").partition("_")
    hidden, width = states[-1].shape[-1], states[0].shape[-1]
    if nonlinearity:
        arguments["nonlinearity"] = nonlinearity
    if width != hidden:
        arguments["proj_size"] = width
    operands = [x] if all(map(_is_zero, states)) else [x, *states]
    return _layer(call, family.upper(), operands, weights, hidden_size=hidden, **arguments)


def _listed(hx: Operand | Sequence[Operand]) -> Sequence[Operand]:
    return [hx] if isinstance(hx, Operand) else hx


@translates(COMPOSITES, "lstm gru rnn_tanh rnn_relu")
def _recurrent(
    call: CallSite,
    input: Operand,
    hx: Operand | Sequence[Operand],
    params: Sequence[Operand],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    batch_first: bool,
) -> list[Operand]:
    def swapped(x: Operand) -> Operand:
        return call.add.move(x, 0, 1)

    output, *states = _recur(
        call,
        input if batch_first else swapped(input),
        list(map(swapped, _listed(hx))),
        params,
        num_layers=num_layers,
        bias=has_biases,
        dropout=dropout,
        bidirectional=bidirectional,
    )
    return [output if batch_first else swapped(output), *map(swapped, states)]


@translates(COMPOSITES, "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def _cell(
    call: CallSite,
    input: Operand,
    hx: Operand | Sequence[Operand],
    w_ih: Operand,
    w_hh: Operand,
    b_ih: Operand | None,
    b_hh: Operand | None,
) -> list[Operand]:
    """A cell is one layer over a length of 1."""
    x, *states = (call.add.unsqueeze(tensor, 1) for tensor in (input, *_listed(hx)))
    weights = [w_ih, w_hh, *filter(None, [b_ih, b_hh])]
    _, *states = _recur(call, x, states, weights, bias=b_ih is not None)
    return [call.add.reshape(state, (state.shape[0], -1)) for state in states]


@translates(COMPOSITES, "deform_conv2d")
def _deform(
    call: CallSite,
    input: Operand,
    weight: Operand,
    offset: Operand,
    mask: Operand,
    bias: Operand,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    use_mask: bool,
) -> list[Operand]:
    """torchvision passes zeros for a bias or a mask that it was not given."""
    return _layer(
        call,
        "DeformConv2d",
        [input, offset, mask] if use_mask else [input, offset],
        [weight] if _is_zero(bias) else [weight, bias],
        out_channels=weight.shape[0],
        kernel_size=single(weight.shape[2:]),
        stride=single((stride_h, stride_w)),
        padding=single((pad_h, pad_w)),
        dilation=single((dilation_h, dilation_w)),
        groups=groups,
        bias=not _is_zero(bias),
    )
