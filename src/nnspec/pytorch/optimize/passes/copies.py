"""Drops calls that change nothing, or that repeat an earlier call.

- Dropout, which is off.
- A permute or transpose of another becomes one, or none if they cancel.
- All the chunks of a tensor, concatenated in order, become that tensor.
- The same call on the same operands runs once, unless it is a random draw.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch.fx import Node

from nnspec.pytorch.optimize.program import Program, arguments, example, is_draw, name_of, operand


def drop_copies(program: Program) -> None:
    for node in program.find("dropout", "dropout1d", "dropout2d"):
        program.replace(node, operand(node))
    for node in program.find("permute", "transpose"):
        if (outer := _order(node)) and (inner := _order(operand(node))):
            x, order = operand(operand(node)), [inner[axis] for axis in outer]
            program.replace(
                node, x if order == sorted(order) else program.call("permute", x, order)
            )
    for node in program.find("cat"):
        parts, axis = arguments(node, dim=0)
        if len(fewer := _rejoined(parts, axis)) < len(parts):
            program.replace(node, program.call(node.target, fewer, dim=axis))
    seen: dict[tuple[Any, str], Node] = {}
    for node in program.find():
        # As text, since slices cannot be hashed and 1 equals 1.0.
        first = seen.setdefault((node.target, repr((node.args, node.kwargs))), node)
        if first is not node and not is_draw(node):
            program.replace(node, first)


def _rejoined(parts: Sequence[Node], axis: int) -> list[Node]:
    fewer: list[Node] = []
    for part in parts:
        fewer.append(part)
        if name_of(part) != "getitem" or name_of(chunks := operand(part)) != "chunk":
            continue
        whole, _, along = arguments(chunks, chunks=None, dim=0)
        pieces = [(chunks, index) for index in range(len(example(chunks)))]
        last = [name_of(piece) == "getitem" and piece.args for piece in fewer[-len(pieces) :]]
        if last == pieces and (along - axis) % example(whole).dim() == 0:
            fewer[-len(pieces) :] = [whole]
    return fewer


def _order(node: Node) -> list[int] | None:
    if name_of(node) not in ("permute", "transpose"):
        return None
    order = list(range(example(node).dim()))
    if name_of(node) == "transpose":
        _, first, second = arguments(node, dim0=None, dim1=None)
        order[first], order[second] = order[second], order[first]
        return order
    axes: Any = node.args[1:] if isinstance(node.args[1], int) else node.args[1]
    return [order[axis] for axis in axes]
