"""Calls that read or write where tensors of indices, or masks, say."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Fold, InexpressibleError, MixesSamplesError, Operand
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates
from nnspec.importing.modules.composites import scaled, where
from nnspec.importing.modules.layouts import cast
from nnspec.importing.modules.sources import identity
from nnspec.importing.recover.steps import items

Indices = Sequence[Operand | None]


@translates(COMPOSITES, "embedding")
def _lookup(call: CallSite, weight: Operand, indices: Operand) -> Operand:
    if weight.fold:
        raise InexpressibleError("picks from a tensor that differs between samples")
    return call.add.emit("Lookup", [weight, indices], indices.fold)[0]


@translates(COMPOSITES, "index_select")
def _index_select(call: CallSite, self: Operand, dim: int, index: Operand) -> Operand:
    axis = dim % self.rank
    if self.fold and not index.fold:
        flat = call.add.reshape(index, (-1,))
        picked = call.add.emit("IndexSelect", [self, flat], self.fold, dim=self.axis(axis))[0]
        return call.add.reshape(picked, call.shape)
    rows = _lookup(call, call.add.move(self, axis, 0), index)
    before = range(index.rank, index.rank + axis)
    return call.add.permute(rows, [*before, *range(index.rank), *range(before.stop, rows.rank)])


@translates(COMPOSITES, "unfold")
def _windows(
    call: CallSite, self: Operand, dimension: int, size: int, step: int, gap: int = 1
) -> Operand:
    axis, reach = dimension % self.rank, gap * (size - 1) + 1
    starts = call.add("Arange", end=self.shape[axis] - reach + 1, step=step)
    offsets = call.add("Arange", end=reach, step=gap)
    index = call.add("Add", call.add.unsqueeze(starts, 1), offsets)
    shape = (*self.shape[:axis], *index.shape, *self.shape[axis + 1 :])
    return call.add.move(_index_select(call._replace(shape=shape), self, axis, index), axis + 1, -1)


@translates(COMPOSITES, "im2col")
def _patches(
    call: CallSite,
    self: Operand,
    kernel_size: Shape,
    dilation: Shape,
    padding: Shape,
    stride: Shape,
) -> Operand:
    """For a batch that shares its axis, which `Unfold` cannot take."""
    x = call.add("ZeroPad2d", self, padding=(padding[1], padding[1], padding[0], padding[0]))
    for axis in range(2):
        x = _windows(call, x, axis + 2, kernel_size[axis], stride[axis], dilation[axis])
    return call.add.reshape(call.add.permute(x, (0, 1, 4, 5, 2, 3)), call.shape)


@translates(COMPOSITES, "as_strided")
def _strided(
    call: CallSite, self: Operand, size: Shape, stride: Shape, storage_offset: int | None
) -> Operand:
    """Of a tensor whose first axis stays as it is. The run has its strides as if contiguous."""
    if size[0] != self.shape[0] or (size[0] > 1 and stride[0] != prod(self.shape[1:])):
        raise InexpressibleError("has an op only within the rows of a tensor")
    index = call.add.tensor(storage_offset or 0, "int")
    for count, gap in zip(size[1:], stride[1:], strict=True):
        offsets = scaled(call, call.add("Arange", end=count), gap)
        index = call.add("Add", call.add.unsqueeze(index, -1), offsets)
    return _index_select(call, call.add.reshape(self, (size[0], -1)), 1, index)


def _one_index(call: CallSite, x: Operand, indices: Indices) -> tuple[Operand, list[int], Operand]:
    """`x` with the indexed axes merged at the first of them, those axes, and the merged index."""
    given = {axis: index for axis, index in enumerate(indices) if index}
    if any(index.dtype != "int" for index in given.values()):
        raise InexpressibleError("picks by a mask, so its shape depends on values")
    axes = list(given)
    merged = _from_start(call, given[axes[0]], x.shape[axes[0]])
    for axis in axes[1:]:
        own = _from_start(call, given[axis], x.shape[axis])
        merged = call.add("Add", scaled(call, merged, x.shape[axis]), own)
    if len(axes) > 1:
        after = [axis for axis in range(axes[0], x.rank) if axis not in axes]
        shape = (*x.shape[: axes[0]], -1, *(x.shape[axis] for axis in after))
        x = call.add.reshape(call.add.permute(x, [*range(axes[0]), *axes, *after]), shape)
    return x, axes, merged


def _from_start(call: CallSite, index: Operand, size: int) -> Operand:
    """Python counts a negative index from the end. Only a known one is worth a step."""
    step = index.port.step
    while step.value is None and step.op_name in ("Reshape", "Expand"):
        step = step.operands[0].step
    known = step.value or items(step.arguments["value"] if step.op_name == "Constant" else ())
    return call.add("Remainder", index, other=size) if min(known, default=0) < 0 else index


@translates(COMPOSITES, "index")
def pick(call: CallSite, self: Operand, indices: Indices) -> Operand:
    x, axes, index = _one_index(call, self, indices)
    axis = axes[0]
    if x.fold == index.fold == Fold() and index.rank + x.rank - 2 == len(call.shape):
        # `translate` took the samples' numbers out, which come first in the result.
        return call.add.emit("Index", [call.add.move(x, axis, 1), index], x.fold)[0]
    if axes == list(range(axis, axis + len(axes))):
        return _index_select(call, x, axis, index)
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    picked = _index_select(call._replace(shape=shape), x, axis, index)
    own = range(axis, axis + index.rank)  # indices that stand apart put their axes first
    return call.add.permute(picked, [*own, *range(axis), *range(own.stop, picked.rank)])


@translates(COMPOSITES, "index_put _index_put_impl")
def _index_put(
    call: CallSite, self: Operand, indices: Indices, values: Operand, accumulate: bool = False
) -> Operand:
    values = cast(call, values)
    (axis, first), *others = [(axis, index) for axis, index in enumerate(indices) if index]
    if first.dtype == "bool" and not others:
        return _put_by_mask(call, self, axis, first, values, accumulate)
    x, axes, index = _one_index(call, self, indices)
    if axes != list(range(axis, axis + len(axes))):
        raise InexpressibleError("has no op for indices that stand apart")
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    flat = (*x.shape[:axis], -1, *x.shape[axis + 1 :])
    values = call.add.reshape(_beside(call, values, x, shape), flat)
    written = _put(call, x, axis, call.add.reshape(index, (-1,)), values, accumulate)
    return call.add.reshape(written, self.shape)


def _put_by_mask(
    call: CallSite, x: Operand, axis: int, mask: Operand, values: Operand, accumulate: bool
) -> Operand:
    trail = x.rank - axis - mask.rank
    if values.rank > trail and values.shape != x.shape:  # see `masking` for that shape
        if prod(values.shape[: values.rank - trail]) > 1:
            raise InexpressibleError("writes one value for each true element of a mask")
        values = call.add.reshape(values, values.shape[values.rank - trail :])
    mask = call.add.reshape(mask, (*mask.shape, *[1] * trail))
    return where(call, mask, call.add("Add", x, values) if accumulate else values, x)


def _beside(call: CallSite, x: Operand, model: Operand, shape: Shape) -> Operand:
    """`x` stretched to a shape that has the batch where `model` has it."""
    return call.add.expand(x, shape, model.fold.axis if model.fold else None)


def _put(
    call: CallSite, x: Operand, axis: int, index: Operand, values: Operand, accumulate: bool
) -> Operand:
    column = call.add.reshape(index, (-1, *[1] * (x.rank - axis - 1)))
    places = _beside(call, column, values, values.shape)
    return call.add("ScatterAdd" if accumulate else "Scatter", x, places, values, dim=axis)


@translates(COMPOSITES, "index_add index_copy")
def _write_rows(
    call: CallSite, self: Operand, dim: int, index: Operand, source: Operand, alpha: float = 1
) -> Operand:
    values = scaled(call, source, alpha)
    return _put(call, self, dim % self.rank, index, values, call.name == "index_add")


@translates(COMPOSITES, "index_fill")
def _fill_rows(
    call: CallSite, self: Operand, dim: int, index: Operand, value: Operand | float
) -> Operand:
    indices = [*[None] * (dim % self.rank), index]
    return _index_put(call, self, indices, call.add.tensor(value, self.dtype))


@translates(COMPOSITES, "masked_scatter")
def _masked_scatter(call: CallSite, self: Operand, mask: Operand, source: Operand) -> Operand:
    """Each sample must take all of its own part of the source, as images do in a text."""
    if self.fold and (self.fold != Fold() or not source.fold):
        raise MixesSamplesError
    rows = (self.shape[0], -1) if self.fold else (-1,)
    marks = call.add.reshape(_beside(call, mask, self, self.shape), rows)
    counts = call.add("Cumsum", call.add("To", marks, dtype="int"), dim=-1)
    places = call.add(
        "MaskedFill", call.add("Sub", counts, other=1), call.add("LogicalNot", marks), value=0
    )
    values = call.add("Gather", call.add.reshape(source, rows), places, dim=-1)
    return where(call, mask, call.add.reshape(values, self.shape), self)


@translates(COMPOSITES, "gather")
def _gather(call: CallSite, self: Operand, dim: int, index: Operand) -> Operand:
    """From a table that all samples share, by indices that have the batch folded into them."""
    if self.port.tensor.batched or prod(self.port.tensor.shape) != self.shape[dim]:
        raise MixesSamplesError
    return _lookup(call, call.add.reshape(Operand(self.port, None), (-1,)), index)


@translates(COMPOSITES, "take_along_dim")
def _take_along(call: CallSite, self: Operand, indices: Operand, dim: int) -> Operand:
    shape = list(call.shape)
    shape[dim] = self.shape[dim]
    x = _beside(call, self, indices, tuple(shape))
    return call.add("Gather", x, _beside(call, indices, self, call.shape), dim=dim)


@translates(COMPOSITES, "diagonal")
def _diagonal(
    call: CallSite, self: Operand, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Operand:
    pair = [dim1 % self.rank, dim2 % self.rank]
    x = call.add.permute(self, [*(a for a in range(self.rank) if a not in pair), *pair])
    width = x.shape[-1]
    start = offset if offset >= 0 else -offset * width
    stop = start + (call.shape[-1] - 1) * (width + 1) + 1
    flat = call.add.reshape(x, (*x.shape[:-2], -1))
    return call.add("Slice", flat, dim=-1, start=start or None, stop=stop, step=width + 1)


@translates(COMPOSITES, "diag diag_embed")
def _diag(
    call: CallSite,
    self: Operand,
    diagonal: int = 0,
    offset: int = 0,
    dim1: int = -2,
    dim2: int = -1,
) -> Operand:
    if call.name == "diag" and self.rank == 2:
        return _diagonal(call, self, diagonal)
    rank = self.rank + 1
    if diagonal or offset or (dim1 % rank, dim2 % rank) != (rank - 2, rank - 1):
        raise InexpressibleError("has an op only for the main diagonal of the last two axes")
    size = self.shape[-1]
    return where(call, identity(call, size, size), call.add.unsqueeze(self, -1), 0)
