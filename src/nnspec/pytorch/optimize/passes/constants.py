"""Works out ahead of time whatever does not depend on the input's values.

- A tensor's dtype and device.
- Its sizes, if the model takes only one input size. The batch size is read from the input.
- Any call whose operands are all known, such as a position table or a mask.

Sizes that follow a free axis are left alone, and so is everything made from them. So are
random draws.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from nnspec.pytorch.optimize.program import (
    BATCH,
    Program,
    evaluate,
    example,
    is_draw,
    name_of,
    operand,
    value_of,
)


def fold_constants(program: Program) -> None:
    for node in program.find():
        if not is_draw(node) and (known := _known(program, node)) is not None:
            program.replace(node, known)


def _known(program: Program, node: Node) -> Any:
    if all(value_of(source) is not None for source in node.all_input_nodes):
        result = evaluate(node, value_of)
        if isinstance(result, Tensor):
            return program.constant(result)
        return tuple(result) if isinstance(result, torch.Size) else _plain(result)
    if name_of(node) == "getattr":
        return {"dtype": example(operand(node)).dtype, "device": program.device}.get(
            operand(node, 1)
        )
    if name_of(node) == "getitem" and name_of(operand(node)) == "getattr":
        return _size(program, node)
    return None


def _plain(result: Any) -> Any:
    return result if isinstance(result, int | float | torch.dtype | torch.device) else None


def _size(program: Program, node: Node) -> Any:
    (tensor, attribute), axis = operand(node).args, operand(node, 1)
    if attribute != "shape" or not isinstance(axis, int):
        return None
    first, *others = program.graph.find_nodes(op="placeholder")
    if example(node) == BATCH and tensor is not first and not others:
        return program.call(operator.getitem, program.call(getattr, first, "shape"), 0)
    return program.fixed_size(tensor, axis)
