"""Calls that take several of our ops."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, log, prod
from typing import Any

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import InexpressibleError, MixesSamplesError, Operand
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates
from nnspec.importing.modules.layouts import cast, interleave, matmul, split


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


@translates(COMPOSITES, "neg")
def _negative(call: CallSite, self: Operand) -> Operand:
    return call.add("Mul", self, other=-1)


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


@translates(COMPOSITES, "square reciprocal")
def _power(call: CallSite, self: Operand) -> Operand:
    return call.add("Pow", self, exponent=2 if call.name == "square" else -1)


@translates(COMPOSITES, "log_sigmoid")
def _log_sigmoid(call: CallSite, self: Operand) -> Operand:
    return _negative(call, call.add("Softplus", _negative(call, self), threshold=40.0))


@translates(COMPOSITES, "glu")
def _glu(call: CallSite, self: Operand, dim: int) -> Operand:
    values, gate = split(call, self, dim, 2)
    return call.add("Mul", values, call.add("Sigmoid", gate))


@translates(COMPOSITES, "prelu")
def _prelu(call: CallSite, self: Operand, weight: Operand) -> Operand:
    slopes = call.add.reshape(weight, (-1, *[1] * (self.rank - 2)))
    below = call.add("Mul", call.add("Clamp", self, max=0), slopes)
    return call.add("Add", call.add("ReLU", self), below)


@translates(COMPOSITES, "logical_not bitwise_not")
@translates(COMPOSITES, "logical_and bitwise_and __and__ logical_or bitwise_or __or__")
def _logic(call: CallSite, self: Operand, other: Operand | None = None) -> Operand:
    if any(x.dtype != "bool" for x in (self, other or self)):
        raise InexpressibleError("has an op only for bool tensors")
    if other is None:
        return call.add("Eq", self, other=0)
    return call.add("Mul" if "and" in call.name else "Add", self, other)


@translates(COMPOSITES, "where")
def _where(
    call: CallSite, condition: Operand, self: Operand | float, other: Operand | float
) -> Operand:
    return call.add("Choose", condition, *(call.add.tensor(x, call.dtype) for x in (self, other)))


@translates(COMPOSITES, "masked_fill")
def _masked_fill(call: CallSite, self: Operand, mask: Operand, value: Operand | float) -> Operand:
    return _where(call, mask, value, self)


@translates(COMPOSITES, "tril triu")
def _triangle(call: CallSite, self: Operand, diagonal: int) -> Operand:
    rows = call.add("Arange", start=diagonal, end=self.shape[-2] + diagonal)
    columns = call.add("Arange", end=self.shape[-1])
    kept = call.add("Le" if call.name == "tril" else "Ge", columns, call.add.unsqueeze(rows, 1))
    return _where(call, kept, self, 0)


@translates(COMPOSITES, "clamp clip clamp_min clamp_max")
def _limited(
    call: CallSite, self: Operand, min: Operand | None = None, max: Operand | None = None
) -> Operand:
    for name, bound in (("Maximum", min), ("Minimum", max)):
        self = self if bound is None else call.add(name, self, call.add.tensor(bound))
    return self


@translates(COMPOSITES, "max min")
def _extreme(
    call: CallSite,
    self: Operand,
    other: Operand | None = None,
    dim: int | None = None,
    keepdim: bool = False,
) -> Operand | list[Operand]:
    if other:
        return call.add("Maximum" if call.name == "max" else "Minimum", self, other)
    if dim is None:
        raise MixesSamplesError
    sign = 1 if call.name == "max" else -1
    x = _scaled(call, self, sign)
    value, place = (call.add(name, x, dim=dim, keepdim=keepdim) for name in ("Amax", "Argmax"))
    return [_scaled(call, value, sign), place]


@translates(COMPOSITES, "pow")
def _exponential(call: CallSite, self: Operand | float, exponent: Operand) -> Operand:
    if isinstance(self, Operand) or self <= 0:
        raise InexpressibleError("has ops only for a fixed exponent or a fixed, positive base")
    return call.add("Exp", call.add("Mul", exponent, other=log(self)))


@translates(COMPOSITES, "_weight_norm")
def _weight_norm(call: CallSite, v: Operand, g: Operand, dim: int) -> Operand:
    others = tuple(axis for axis in range(v.rank) if axis != dim)
    return call.add("Mul", v, call.add("Div", g, _norm(call, v, others, keepdim=True)))


@translates(COMPOSITES, "var std var_mean std_mean")
def _variance(
    call: CallSite,
    self: Operand,
    dim: Shape,
    keepdim: bool,
    correction: float | None = None,
    unbiased: bool = True,
) -> Operand | list[Operand]:
    centred = call.add("Sub", self, call.add("Mean", self, dim=dim, keepdim=True))
    spread = call.add("Mean", call.add("Pow", centred, exponent=2), dim=dim, keepdim=keepdim)
    if correction is None:
        correction = 1 if unbiased else 0
    if correction:
        count = prod(self.shape[axis] for axis in dim)
        spread = call.add("Mul", spread, other=count / (count - correction))
    spread = call.add("Sqrt", spread) if "std" in call.name else spread
    if "mean" in call.name:
        return [spread, call.add("Mean", self, dim=dim, keepdim=keepdim)]
    return spread


@translates(COMPOSITES, "norm linalg_vector_norm linalg_norm")
def _norm(
    call: CallSite, self: Operand, dim: Shape, keepdim: bool, p: Any = None, ord: Any = 2
) -> Operand:
    order = p or ord or 2
    if order == 2:
        squares = call.add("Pow", self, exponent=2)
        return call.add("Sqrt", call.add("Sum", squares, dim=dim, keepdim=keepdim))
    if order not in (1, inf):
        raise InexpressibleError("has ops only for the orders 1, 2 and infinity")
    total = "Sum" if order == 1 else "Amax"
    return call.add(total, call.add("Abs", self), dim=dim, keepdim=keepdim)


@translates(COMPOSITES, "scaled_dot_product_attention")
def _attend(
    call: CallSite,
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> Operand:
    """Attention in which several heads share each key and value."""
    if dropout_p or query.rank < 3:
        raise InexpressibleError("has no op for these arguments")

    def spread(x: Operand) -> Operand:
        shape = (*query.shape[:-2], *x.shape[-2:])
        return interleave(call._replace(shape=shape), x, shape[-3] // x.shape[-3], -3)

    operands = [query, spread(key), spread(value), *filter(None, [attn_mask])]
    return call.add("ScaledDotProductAttention", *operands, is_causal=is_causal, scale=scale)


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
    x = call.add("ZeroPad2d", self, padding=(padding[1], padding[1], padding[0], padding[0]))
    for axis in range(2):
        x = _windows(call, x, axis + 2, kernel_size[axis], stride[axis], dilation[axis])
    return call.add.reshape(call.add.permute(x, (0, 1, 4, 5, 2, 3)), call.shape)


@translates(COMPOSITES, "one_hot")
def _one_hot(call: CallSite, self: Operand, num_classes: int) -> Operand:
    if num_classes < 0:
        raise InexpressibleError("takes its number of classes from the values")
    marks = call.add("Eq", call.add.unsqueeze(self, -1), call.add("Arange", end=num_classes))
    return cast(call, marks)


@translates(COMPOSITES, "index")
def _index(call: CallSite, self: Operand, indices: Sequence[Operand | None]) -> Operand:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) > 1 or given[0][1].dtype != "int":
        raise InexpressibleError("has an op only for one tensor of integer indices")
    return _index_select(call, self, *given[0])


@translates(COMPOSITES, "gather")
def _gather(call: CallSite, self: Operand, dim: int, index: Operand) -> Operand:
    if self.port.tensor.batched or prod(self.port.tensor.shape) != self.shape[dim]:
        raise InexpressibleError("has an op only for a table that is the same for every sample")
    return _lookup(call, call.add.reshape(Operand(self.port, None), (-1,)), index)
