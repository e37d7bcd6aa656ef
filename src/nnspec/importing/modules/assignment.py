"""An assignment to a slice, as the old tensor's other slices joined round the new values."""

from __future__ import annotations

from math import prod

import torch

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import InexpressibleError, Operand
from nnspec.importing.modules.builder import Builder
from nnspec.pytorch.capture import Place, overwritten


def assigned(add: Builder, old: Operand, new: Operand, at: Place, new_at: Place) -> Operand:
    marks = torch.arange(1, prod(new.shape) + 1).view(new.shape)
    landed = overwritten(torch.zeros(old.shape, dtype=torch.long), marks, at, new_at)
    places = landed.nonzero()
    box = [slice(int(a), int(b) + 1) for a, b in zip(places.amin(0), places.amax(0), strict=True)]
    if not torch.equal(landed[tuple(box)].flatten(), marks.flatten()):
        raise InexpressibleError("writes to more or less than one plain slice of a tensor")
    shape: Shape = tuple(cut.stop - cut.start for cut in box)
    return _pasted(add, old, add.reshape(new, shape), box, 0)


def _pasted(add: Builder, old: Operand, new: Operand, box: list[slice], axis: int) -> Operand:
    if old.shape == new.shape:
        return new
    start, stop = box[axis].start, box[axis].stop
    if stop - start == old.shape[axis]:
        return _pasted(add, old, new, box, axis + 1)
    middle = add("Slice", old, dim=axis, start=start or None, stop=stop)
    before = [add("Slice", old, dim=axis, stop=start)] if start else []
    after = [add("Slice", old, dim=axis, start=stop)] if stop < old.shape[axis] else []
    return add("Concat", *before, _pasted(add, middle, new, box, axis + 1), *after, dim=axis)
