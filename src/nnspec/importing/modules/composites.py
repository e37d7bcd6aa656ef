"""Calls that take several of our ops."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, log, prod
from typing import Any

from nnspec.compiler.ops.reductions import corrected
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import InexpressibleError, Operand
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates
from nnspec.importing.modules.layouts import cast, matmul, stack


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


def with_other(call: CallSite, name: str, x: Operand, other: Operand | float) -> Operand:
    return (
        call.add(name, x, other) if isinstance(other, Operand) else call.add(name, x, other=other)
    )


def scaled(call: CallSite, x: Operand | float, by: float) -> Any:
    return x if by == 1 else call.add("Mul", x, other=by) if isinstance(x, Operand) else x * by


@translates(COMPOSITES, "add sub")
def _add(call: CallSite, self: Operand, other: Operand | float, alpha: float) -> Operand:
    return with_other(call, call.name.capitalize(), self, scaled(call, other, alpha))


@translates(COMPOSITES, "rsub")
def _subtract_from(call: CallSite, self: Operand, other: Operand | float, alpha: float) -> Operand:
    return with_other(call, "Add", scaled(call, self, -alpha), other)


@translates(COMPOSITES, "addcmul")
def _add_product(
    call: CallSite, self: Operand, tensor1: Operand, tensor2: Operand, value: float
) -> Operand:
    return call.add("Add", self, scaled(call, call.add("Mul", tensor1, tensor2), value))


@translates(COMPOSITES, "addmm baddbmm")
def _add_matmul(
    call: CallSite, self: Operand, alpha: float, beta: float, **factors: Operand
) -> Operand:
    product = scaled(call, matmul(call, *factors.values()), alpha)
    return call.add("Add", product, scaled(call, self, beta))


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
def where(
    call: CallSite, condition: Operand, self: Operand | float, other: Operand | float
) -> Operand:
    return call.add("Choose", condition, *(call.add.tensor(x, call.dtype) for x in (self, other)))


@translates(COMPOSITES, "masked_fill")
def _masked_fill(call: CallSite, self: Operand, mask: Operand, value: Operand | float) -> Operand:
    """With a tensor for its value."""
    return where(call, mask, value, self)


@translates(COMPOSITES, "clamp clip clamp_min clamp_max")
def _limited(
    call: CallSite, self: Operand, min: Operand | None = None, max: Operand | None = None
) -> Operand:
    for name, bound in (("Maximum", min), ("Minimum", max)):
        self = self if bound is None else call.add(name, self, call.add.tensor(bound, call.dtype))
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


@translates(COMPOSITES, "cumsum cumprod sum prod mean")
def _in_another_dtype(
    call: CallSite, self: Operand, dim: int | Shape, keepdim: bool = False
) -> Operand:
    options = {"keepdim": True} if keepdim else {}
    return call.add(call.name.capitalize(), cast(call, self), dim=dim, **options)


@translates(COMPOSITES, "_weight_norm")
def _weight_norm(call: CallSite, v: Operand, g: Operand, dim: int) -> Operand:
    others = tuple(axis for axis in range(v.rank) if axis != dim)
    return call.add("Mul", v, call.add("Div", g, call.add("Norm", v, dim=others, keepdim=True)))


@translates(COMPOSITES, "lerp")
def _lerp(call: CallSite, self: Operand, end: Operand, weight: Operand | float) -> Operand:
    return call.add("Add", self, with_other(call, "Mul", call.add("Sub", end, self), weight))


@translates(COMPOSITES, "addcdiv")
def _add_quotient(
    call: CallSite, self: Operand, tensor1: Operand, tensor2: Operand, value: float
) -> Operand:
    return call.add("Add", self, scaled(call, call.add("Div", tensor1, tensor2), value))


@translates(COMPOSITES, "log2 log10")
def _logarithm(call: CallSite, self: Operand) -> Operand:
    base = 2 if call.name == "log2" else 10
    return call.add("Div", call.add("Log", cast(call, self)), other=log(base))


@translates(COMPOSITES, "exp2 special_exp2")
def _power_of_two(call: CallSite, self: Operand) -> Operand:
    return call.add("Pow", cast(call, self), base=2)


@translates(COMPOSITES, "sinh cosh")
def _hyperbolic(call: CallSite, self: Operand) -> Operand:
    halves = [call.add("Exp", x) for x in (self, call.add("Neg", self))]
    return call.add("Div", call.add("Sub" if call.name == "sinh" else "Add", *halves), other=2)


@translates(COMPOSITES, "logaddexp")
def _log_add_exp(call: CallSite, self: Operand, other: Operand) -> Operand:
    pair = [call.add.expand(x, call.shape, call.batch_axis) for x in (self, other)]
    return call.add("Logsumexp", stack(call, pair, -1), dim=-1)


@translates(COMPOSITES, "trunc fix")
def truncated(call: CallSite, self: Operand) -> Operand:
    return call.add("Mul", call.add("Sign", self), call.add("Floor", call.add("Abs", self)))


@translates(COMPOSITES, "frac")
def _fraction(call: CallSite, self: Operand) -> Operand:
    return call.add("Sub", self, truncated(call, self))


@translates(COMPOSITES, "div divide true_divide")
def _divide(
    call: CallSite, self: Operand | float, other: Operand | float, rounding_mode: str | None = None
) -> Operand:
    self = call.add.tensor(self, call.dtype)
    if rounding_mode == "floor":
        return with_other(call, "FloorDivide", self, other)
    quotient = with_other(call, "Div", self, other)
    return cast(call, truncated(call, quotient)) if rounding_mode else quotient


@translates(COMPOSITES, "fmod")
def _fmod(call: CallSite, self: Operand, other: Operand | float) -> Operand:
    whole = with_other(call, "Mul", _divide(call, self, other, "trunc"), other)
    return call.add("Sub", self, whole)


@translates(COMPOSITES, "__iand__ __ior__ __ixor__")
def _logical_in_place(call: CallSite, self: Operand, other: Operand) -> Operand:
    names = {"__iand__": "LogicalAnd", "__ior__": "LogicalOr", "__ixor__": "LogicalXor"}
    return call.add(names[call.name], self, other)


@translates(COMPOSITES, "isnan")
def _is_nan(call: CallSite, self: Operand) -> Operand:
    return call.add("Ne", self, self)


@translates(COMPOSITES, "isinf isfinite")
def _is_infinite(call: CallSite, self: Operand) -> Operand:
    return call.add("Eq" if call.name == "isinf" else "Lt", call.add("Abs", self), other=inf)


@translates(COMPOSITES, "isposinf isneginf")
def _is_signed_infinity(call: CallSite, self: Operand) -> Operand:
    return call.add("Eq", self, other=inf if call.name == "isposinf" else -inf)


@translates(COMPOSITES, "isin")
def _is_in(call: CallSite, elements: Operand, test_elements: Operand) -> Operand:
    choices = call.add.reshape(test_elements, (-1,))
    return call.add("Any", call.add("Eq", call.add.unsqueeze(elements, -1), choices), dim=-1)


@translates(COMPOSITES, "bucketize")
def _bucketize(call: CallSite, self: Operand, boundaries: Operand, right: bool) -> Operand:
    passed = call.add("Ge" if right else "Gt", call.add.unsqueeze(self, -1), boundaries)
    return call.add("Sum", cast(call, passed), dim=-1)


@translates(COMPOSITES, "searchsorted")
def _search(
    call: CallSite,
    sorted_sequence: Operand,
    self: Operand,
    right: bool,
    side: str | None = None,
) -> Operand:
    if sorted_sequence.rank > 1:
        sorted_sequence = call.add.unsqueeze(sorted_sequence, -2)
    return _bucketize(call, self, sorted_sequence, right or side == "right")


@translates(COMPOSITES, "diff")
def _differences(
    call: CallSite,
    self: Operand,
    n: int,
    dim: int,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Operand:
    x = call.add("Concat", *filter(None, [prepend, self, append]), dim=dim)
    for _ in range(n):
        later, earlier = (
            call.add("Slice", x, dim=dim, start=1),
            call.add("Slice", x, dim=dim, stop=-1),
        )
        x = call.add("LogicalXor" if x.dtype == "bool" else "Sub", later, earlier)
    return x


@translates(COMPOSITES, "cummax cummin")
def _running_extreme(call: CallSite, self: Operand, dim: int) -> list[Operand]:
    """Each position takes the extreme of those up to it, and the last index that has it."""
    x = call.add.move(self, dim, -1)
    positions = call.add("Arange", end=x.shape[-1])
    seen = call.add("Le", positions, call.add.unsqueeze(positions, 1))
    rows = call.add.unsqueeze(x, -2)
    rows = call.add("Choose", seen, rows, call.add.unsqueeze(x, -1))
    values = call.add("Amax" if call.name == "cummax" else "Amin", rows, dim=-1)
    found = call.add("LogicalAnd", call.add("Eq", rows, call.add.unsqueeze(values, -1)), seen)
    indices = call.add(
        "Amax", call.add("Mul", call.add("To", found, dtype="int"), positions), dim=-1
    )
    return [call.add.move(result, -1, dim) for result in (values, indices)]


@translates(COMPOSITES, "pad constant_pad_nd")
def _pad(
    call: CallSite, self: Operand, pad: Shape, mode: str = "constant", value: float | None = None
) -> Operand:
    """Of integers, of more than three axes, or with amounts of 0 for the batch's axis."""
    if mode != "constant":
        raise InexpressibleError("has no op for these arguments")
    filling = call.add.tensor(value or 0 if self.dtype == "float" else int(value or 0), self.dtype)
    for axis, before, after in zip(range(self.rank)[::-1], pad[::2], pad[1::2], strict=False):
        if before < 0 or after < 0:
            self = call.add(
                "Slice", self, dim=axis, start=max(-before, 0), stop=min(after, 0) or None
            )
        if before > 0 or after > 0:
            edge = call.add.expand(filling, (1,) * self.rank)
            first, last = (
                [like(call, edge, self, axis, amount)] if amount > 0 else []
                for amount in (before, after)
            )
            self = call.add("Concat", *first, self, *last, dim=axis)
    return self


def like(call: CallSite, x: Operand, model: Operand, axis: int, size: int) -> Operand:
    """`x` stretched to the shape of `model`, but for one axis."""
    shape = (*model.shape[:axis], size, *model.shape[axis + 1 :])
    return call.add.expand(x, shape, model.fold.axis if model.fold else None)
