"""Mixes channels on the smaller side of a resize.

A resize treats every channel alike and its weights sum to one, so it commutes with a pointwise
convolution, and with an einsum that only mixes channels.

- A resize that shrinks moves ahead of them.
- A pointwise convolution moves ahead of a resize that enlarges, even through a concatenation.

Left alone: a tensor in between that has another reader.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from nnspec.pytorch.optimize.layers import (
    CONVOLUTIONS,
    Layer,
    fixed_channels,
    read_layer,
    read_mixing,
)
from nnspec.pytorch.optimize.program import Program, arguments, example, name_of, operand


def move_resizes(program: Program) -> None:
    for node in program.find("interpolate"):
        work = operand(node)
        if _growth(node) < 1 and len(work.users) == 1 and (source := _mixed_by(work)):
            small = program.call_again(node, {work: source})
            program.replace(node, program.call_again(work, {source: small}))
    for node in program.find(*CONVOLUTIONS):
        layer = read_layer(node)
        if layer is None or not layer.is_pointwise or len(layer.x.users) > 1:
            continue
        if _enlarges(layer.x) and layer.width <= example(layer.x).shape[1]:
            program.replace(node, _ahead(program, layer))
        elif name_of(layer.x) == "cat" and layer.groups == 1 and (total := _split(program, layer)):
            program.replace(node, total)


def _growth(resize: Node) -> float:
    return float(example(resize).numel() / example(operand(resize)).numel())


def _enlarges(node: Any) -> bool:
    return name_of(node) == "interpolate" and len(node.users) == 1 and _growth(node) > 1


def _mixed_by(node: Node) -> Node | None:
    """The tensor whose channels `node` mixes, position by position."""
    if name_of(node) in CONVOLUTIONS and (layer := read_layer(node)) and layer.is_pointwise:
        return layer.x
    mixing = read_mixing(node)
    return mixing.x if mixing and mixing.x is not mixing.weights else None


def _ahead(program: Program, layer: Layer) -> Node:
    small = operand(layer.x)
    return program.call_again(layer.x, {small: replace(layer, x=small).add_to(program)})


def _split(program: Program, layer: Layer) -> Node | None:
    """A convolution of two joined tensors, one of them enlarged, as a sum of two convolutions."""
    parts, axis = arguments(layer.x, dim=0)
    if len(parts) != 2 or axis not in (1, layer.axis) or parts[0] is parts[1]:
        return None
    widths = [fixed_channels(program, part) for part in parts]
    known = next((index for index, width in enumerate(widths) if width), None)
    if known is None or not any(map(_enlarges, parts)):
        return None
    if any(example(part).dtype != layer.weight.dtype for part in parts):
        return None
    weights = torch.split(layer.weight, [example(part).shape[1] for part in parts], dim=1)
    terms = []
    for part, weight, bias in zip(parts, weights, (layer.bias, None), strict=True):
        term = replace(layer, x=part, weight=weight.contiguous(), bias=bias)
        terms.append(_ahead(program, term) if _enlarges(part) else term.add_to(program))
    return program.call(add_alike, *terms)


def add_alike(first: Tensor, second: Tensor) -> Tensor:
    """A plain sum would broadcast at input sizes that the concatenation refused."""
    if first.shape != second.shape:
        sizes = f"{tuple(first.shape[2:])} and {tuple(second.shape[2:])}"
        raise RuntimeError(f"the input's size does not fit: maps of {sizes} cannot be joined")
    return first + second
