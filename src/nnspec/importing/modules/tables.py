"""Writes a large fixed table by the pattern that it has, in place of all its numbers.

    a range                   `Arange`
    a column plus a row       their sum, as relative positions and grids of cells are
    a few rows that repeat    those rows, and an `IndexSelect`, as masks of windows are

The parts are written in the same way. A table that has none of these patterns is left as it is.
"""

from __future__ import annotations

import torch

from nnspec.importing.modules.batch import Operand
from nnspec.importing.modules.builder import Builder
from nnspec.pytorch.dtypes import dtype_of

PLAIN = 64  # this many numbers are easier to read than the steps that would make them
SORTED = 24  # the most layouts to search for equal rows, which takes a sort of each


def table(add: Builder, value: torch.Tensor) -> Operand:
    if value.numel() > PLAIN and (flat := _patterned(add, value.flatten())):
        return add.reshape(flat, value.shape)
    return add.constant(value.flatten().tolist(), tuple(value.shape), dtype_of(value.dtype))


def _patterned(add: Builder, flat: torch.Tensor) -> Operand | None:
    if (flat == flat[0]).all():
        return None
    # The most nearly square layouts first, since their parts are the smallest.
    widths = [n for n in range(2, len(flat) // 2 + 1) if len(flat) % n == 0]
    layouts = [flat.view(-1, n) for n in sorted(widths, key=lambda n: n + len(flat) // n)]
    if flat.dtype != torch.bool:
        if found := _range(add, flat):
            return found
        for rows in layouts:
            column, row = rows[:, 0], rows[0] - rows[0, 0]
            if torch.equal(column[:, None] + row, rows):
                return add("Add", add.unsqueeze(_part(add, column), 1), _part(add, row))
    if not flat.is_floating_point() or len(flat) > PLAIN**2:
        for rows in layouts[:SORTED]:
            distinct, picks = torch.unique(rows, dim=0, return_inverse=True)
            if 4 * (distinct.numel() + len(picks)) <= len(flat):
                return add.emit(
                    "IndexSelect", [table(add, distinct), table(add, picks)], None, dim=1
                )[0]
    return None


def _part(add: Builder, flat: torch.Tensor) -> Operand:
    return _range(add, flat) or table(add, flat)


def _range(add: Builder, flat: torch.Tensor) -> Operand | None:
    start, step = flat[0].item(), (flat[1] - flat[0]).item()
    if not step or step % 1 != 0 or start % 1 != 0 or (flat.diff() != step).any():
        return None
    bounds = {"start": int(start), "end": int(start + step * len(flat)), "step": int(step)}
    return add("Arange", **bounds, dtype=dtype_of(flat.dtype))
