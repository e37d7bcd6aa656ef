"""Calls that take several of our ops."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from nnspec.compiler.ops.reductions import corrected
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Fold, InexpressibleError, MixesSamplesError, Operand
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates
from nnspec.importing.modules.layouts import matmul


@translates(COMPOSITES, "meshgrid")
def _meshgrid(call: CallSite, tensors: Sequence[Operand], indexing: str = "ij") -> list[Operand]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = tuple(prod(tensors[axis].shape) for axis in axes)
    return [
        call.add.expand(call.add.reshape(x, (-1, *[1] * (len(axes) - axis - 1))), shape)
        for x, axis in zip(tensors, axes, strict=True)
    ]


@translates(COMPOSITES, "outer")
def _outer(call: CallSite, self: Operand, vec2: Operand) -> Operand:
    return call.add("Mul", call.add.unsqueeze(self, 1), vec2)


@translates(COMPOSITES, "narrow")
def _narrow(call: CallSite, self: Operand, dim: int, start: int, length: int) -> Operand:
    return call.add("Slice", self, dim=dim, start=start, stop=start + length or None)


@translates(COMPOSITES, "channel_shuffle")
def _shuffle(call: CallSite, self: Operand, groups: int) -> Operand:
    """For a batch that shares its axis, which `ChannelShuffle` cannot take."""
    grouped = call.add.reshape(self, (self.shape[0], groups, -1, *self.shape[2:]))
    return call.add.reshape(call.add.move(grouped, 1, 2), self.shape)


def _with(call: CallSite, name: str, x: Operand, other: Operand | float) -> Operand:
    return (
        call.add(name, x, other) if isinstance(other, Operand) else call.add(name, x, other=other)
    )


def _scaled(call: CallSite, x: Operand | float, by: float) -> Any:
    return x if by == 1 else call.add("Mul", x, other=by) if isinstance(x, Operand) else x * by


@translates(COMPOSITES, "add sub")
def _add(call: CallSite, self: Operand, other: Operand | float, alpha: float) -> Operand:
    return _with(call, call.name.capitalize(), self, _scaled(call, other, alpha))


@translates(COMPOSITES, "rsub")
def _subtract_from(call: CallSite, self: Operand, other: Operand | float, alpha: float) -> Operand:
    return _with(call, "Add", _scaled(call, self, -alpha), other)


@translates(COMPOSITES, "addcmul")
def _add_product(
    call: CallSite, self: Operand, tensor1: Operand, tensor2: Operand, value: float
) -> Operand:
    return call.add("Add", self, _scaled(call, call.add("Mul", tensor1, tensor2), value))


@translates(COMPOSITES, "addmm baddbmm")
def _add_matmul(
    call: CallSite, self: Operand, alpha: float, beta: float, **factors: Operand
) -> Operand:
    product = _scaled(call, matmul(call, *factors.values()), alpha)
    return call.add("Add", product, _scaled(call, self, beta))


@translates(COMPOSITES, "prelu")
def _prelu(call: CallSite, self: Operand, weight: Operand) -> Operand:
    """For slopes that are computed or tied, or a batch that shares its axis."""
    slopes = call.add.reshape(weight, (-1, *[1] * (self.rank - 2)))
    below = call.add("Mul", call.add("Clamp", self, max=0), slopes)
    return call.add("Add", call.add("ReLU", self), below)


@translates(COMPOSITES, "square")
def _square(call: CallSite, self: Operand) -> Operand:
    return call.add("Pow", self, exponent=2)


@translates(COMPOSITES, "where")
def _where(
    call: CallSite, condition: Operand, self: Operand | float, other: Operand | float
) -> Operand:
    return call.add("Choose", condition, *(call.add.tensor(x, call.dtype) for x in (self, other)))


@translates(COMPOSITES, "masked_fill")
def _masked_fill(call: CallSite, self: Operand, mask: Operand, value: Operand | float) -> Operand:
    """With a tensor for its value."""
    return _where(call, mask, value, self)


@translates(COMPOSITES, "clamp clip clamp_min clamp_max")
def _limited(
    call: CallSite, self: Operand, min: Operand | None = None, max: Operand | None = None
) -> Operand:
    for name, bound in (("Maximum", min), ("Minimum", max)):
        self = self if bound is None else call.add(name, self, call.add.tensor(bound))
    return self


@translates(COMPOSITES, "max min")
def _extreme(call: CallSite, self: Operand, other: Operand | None = None) -> Operand:
    if other is None:
        return call.add(f"A{call.name}", self, dim=tuple(range(self.rank)))
    return call.add("Maximum" if call.name == "max" else "Minimum", self, other)


@translates(COMPOSITES, "var_mean std_mean")
def _spread_and_mean(
    call: CallSite,
    self: Operand,
    dim: Shape,
    keepdim: bool,
    correction: float | None = None,
    unbiased: bool = True,
) -> list[Operand]:
    name, correction = "Var" if call.name == "var_mean" else "Std", corrected(correction, unbiased)
    spread = call.add(name, self, dim=dim, keepdim=keepdim, correction=correction)
    return [spread, call.add("Mean", self, dim=dim, keepdim=keepdim)]


@translates(COMPOSITES, "_weight_norm")
def _weight_norm(call: CallSite, v: Operand, g: Operand, dim: int) -> Operand:
    others = tuple(axis for axis in range(v.rank) if axis != dim)
    return call.add("Mul", v, call.add("Div", g, call.add("Norm", v, dim=others, keepdim=True)))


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


@translates(COMPOSITES, "index")
def _index(call: CallSite, self: Operand, indices: Sequence[Operand | None]) -> Operand:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) > 1 or given[0][1].dtype != "int":
        raise InexpressibleError("has an op only for one tensor of integer indices")
    axis, index = given[0]
    if axis == 1 and self.fold == index.fold == Fold():  # `translate` took the samples' numbers out
        return call.add.emit("Index", [self, index], self.fold)[0]
    return _index_select(call, self, axis, index)


@translates(COMPOSITES, "gather")
def _gather(call: CallSite, self: Operand, dim: int, index: Operand) -> Operand:
    """From a table that all samples share, by indices that have the batch folded into them."""
    if self.port.tensor.batched or prod(self.port.tensor.shape) != self.shape[dim]:
        raise MixesSamplesError
    return _lookup(call, call.add.reshape(Operand(self.port, None), (-1,)), index)
