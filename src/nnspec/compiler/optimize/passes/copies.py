"""Drops calls that change nothing, or that repeat an earlier call.

- Dropout, which is off.
- A permute or transpose of another becomes one, or none if they cancel.
- The same call on the same operands runs once.
"""

from __future__ import annotations

from typing import Any

from torch.fx import Node

from nnspec.compiler.optimize.program import Program, arguments, example, name_of, operand


def drop_copies(program: Program) -> None:
    for node in program.find("dropout", "dropout1d", "dropout2d"):
        program.replace(node, operand(node))
    for node in program.find("permute", "transpose"):
        if (outer := _order(node)) and (inner := _order(operand(node))):
            x, order = operand(operand(node)), [inner[axis] for axis in outer]
            program.replace(
                node, x if order == sorted(order) else program.call("permute", x, order)
            )
    seen: dict[tuple[Any, str], Node] = {}
    for node in program.find():
        # As text, since slices cannot be hashed and 1 equals 1.0.
        first = seen.setdefault((node.target, repr((node.args, node.kwargs))), node)
        if first is not node:
            program.replace(node, first)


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
