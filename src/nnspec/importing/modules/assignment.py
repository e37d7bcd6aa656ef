"""An assignment to a slice, as the old tensor's other slices joined round the new values."""

from __future__ import annotations

from functools import lru_cache
from itertools import permutations
from math import prod

import torch

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import InexpressibleError, Operand
from nnspec.importing.modules.builder import Builder
from nnspec.pytorch.capture import Place, overwritten

Box = list[range]  # the positions on each axis


def assigned(add: Builder, old: Operand, new: Operand, at: Place, new_at: Place) -> Operand:
    """Both are views of one storage, and `old` is read after `new` was written."""
    box, source, order = _landing(tuple(old.shape), tuple(new.shape), at, new_at)
    for axis, span in enumerate(source):
        new = cut(add, new, axis, span)
    turned = new if order == tuple(range(new.rank)) else add.permute(new, order)
    return _pasted(add, old, add.reshape(turned, tuple(map(len, box))), box, 0)


@lru_cache(maxsize=256)  # every layer of a model writes in the same way
def _landing(old: Shape, new: Shape, at: Place, new_at: Place) -> tuple[Box, Box, Shape]:
    """Where the values land, which of them do if not all, and the order of their axes."""
    marks = torch.arange(1, prod(new) + 1).view(new)
    landed = overwritten(torch.zeros(old, dtype=torch.long), marks, at, new_at)
    box = _box(landed > 0)
    arrived = landed[_slices(box)]
    # The view that is read may hold only a part of what was written.
    source = _box(torch.isin(marks, arrived)) if arrived.count_nonzero() < marks.numel() else []
    marks = marks[_slices(source)]
    for order in permutations(range(len(new))):
        if torch.equal(arrived.flatten(), marks.permute(order).flatten()):
            return box, source, order
    raise InexpressibleError("writes to something other than a slice of a tensor")


def _box(chosen: torch.Tensor) -> Box:
    """The evenly spaced positions that reach from the first true element to the last."""
    box = []
    for axis, size in enumerate(chosen.shape):
        places = chosen.movedim(axis, 0).reshape(size, -1).any(1).nonzero().flatten().tolist()
        step = places[1] - places[0] if len(places) > 1 else 1
        box.append(range(places[0], places[-1] + 1, step))
    return box


def _slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop, span.step) for span in box)


def _pasted(add: Builder, old: Operand, new: Operand, box: Box, axis: int) -> Operand:
    if old.shape == new.shape:
        return new
    span, size = box[axis], old.shape[axis]
    middle = _pasted(add, cut(add, old, axis, span), new, box, axis + 1)
    if len(span) == size:
        return middle
    if span.step == 1:
        before, after = (
            [cut(add, old, axis, rest)] if rest else []
            for rest in (range(span.start), range(span.stop, size))
        )
        return add("Concat", *before, middle, *after, dim=axis)
    if len(span) * span.step == size:
        return _interleaved(add, old, middle, axis, span)
    places = add("Arange", start=span.start, end=span.stop, step=span.step)
    column = add.reshape(places, (-1, *[1] * (old.rank - axis - 1)))
    index = add.expand(column, middle.shape, old.fold.axis if old.fold else None)
    return add("Scatter", old, index, middle, dim=axis)


def _interleaved(add: Builder, old: Operand, new: Operand, axis: int, span: range) -> Operand:
    """Every n-th position is one column of the axis, laid out in rows of n."""
    rows = add.reshape(old, (*old.shape[:axis], -1, span.step, *old.shape[axis + 1 :]))
    box = [range(size) for size in rows.shape]
    box[axis + 1] = range(span.start, span.start + 1)
    return add.reshape(_pasted(add, rows, add.unsqueeze(new, axis + 1), box, 0), old.shape)


def cut(add: Builder, x: Operand, axis: int, span: range) -> Operand:
    if len(span) == x.shape[axis]:
        return x
    if span.step == 1 and (parts := _parts_within(x, axis, span)):
        return add("Concat", *parts, dim=axis) if len(parts) > 1 else parts[0]
    stop = None if span[-1] + span.step >= x.shape[axis] else span.stop
    steps = {"step": span.step} if span.step > 1 else {}
    return add("Slice", x, dim=axis, start=span.start or None, stop=stop, **steps)


def _parts_within(x: Operand, axis: int, span: range) -> list[Operand]:
    """What earlier assignments joined to fill this span, so that a blank tensor drops out."""
    step = x.port.step
    while step.op_name == "Reshape":
        step = step.operands[0].step
    if step.op_name != "Concat" or step.ports[0].tensor != x.port.tensor:
        return []
    if step.arguments["dim"] != x.axis(axis):
        return []
    parts, start = [], 0
    for part in (Operand(port, x.fold) for port in step.operands):
        if part.rank != x.rank:
            return []
        if span.start <= start and start + part.shape[axis] <= span.stop:
            parts.append(part)
        start += part.shape[axis]
    return parts if sum(part.shape[axis] for part in parts) == len(span) else []
