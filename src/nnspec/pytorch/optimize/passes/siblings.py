"""Joins convolutions or linears that read one tensor into one wider layer, and slices its result.

If all of them feed the same activation, that is joined too. Left alone: layers that differ in
anything but width, grouped and transposed convolutions, and layers that feed different
activations, which could no longer be fused.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from nnspec.pytorch.optimize.layers import ACTIVATIONS, CONVOLUTIONS, Layer, read_layer
from nnspec.pytorch.optimize.program import Program, name_of, sole_reader


def join_siblings(program: Program) -> None:
    families: dict[Any, list[Node]] = defaultdict(list)
    for node in program.find("linear", *CONVOLUTIONS):
        if (layer := read_layer(node)) and layer.groups == 1:
            after = _activation(node)
            activation = after and (after.target, after.args[1:], repr(after.kwargs))
            geometry = (layer.kernel, layer.stride, layer.padding, layer.dilation)
            families[layer.x, geometry, activation].append(node)
    for nodes in families.values():
        if len(nodes) > 1:
            with program.graph.inserting_before(nodes[0]):
                parts = _joined(program, nodes)
            for node, part in zip(nodes, parts, strict=True):
                program.replace(_activation(node) or node, part)


def _activation(node: Node) -> Node | None:
    reader = sole_reader(node)
    return reader if name_of(reader) in ACTIVATIONS else None


def _joined(program: Program, nodes: list[Node]) -> list[Node]:
    layers: list[Layer] = [layer for node in nodes if (layer := read_layer(node))]
    weight = torch.cat([layer.weight for layer in layers])
    biased = any(layer.bias is not None for layer in layers)
    bias = torch.cat([layer.offset for layer in layers]) if biased else None
    whole = replace(layers[0], weight=weight, bias=bias).add_to(program)
    if after := _activation(nodes[0]):
        whole = program.call_again(after, {nodes[0]: whole})
    parts, start = [], 0
    for layer in layers:
        parts.append(program.call("narrow", whole, layer.axis, start, layer.width))
        start += layer.width
    return parts
