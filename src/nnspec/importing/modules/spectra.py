"""Calls that take complex tensors, or make them. Each is held as its real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from math import pi
from typing import Any

from nnspec.core.tensors import Shape
from nnspec.importing.modules.assignment import cut
from nnspec.importing.modules.batch import InexpressibleError, Operand
from nnspec.importing.modules.calls import COMPLEX, LAYOUTS, CallSite, translates
from nnspec.importing.modules.composites import with_other
from nnspec.importing.modules.indexing import pick
from nnspec.importing.modules.layouts import einsum as real_einsum
from nnspec.importing.modules.layouts import matmul, stack
from nnspec.importing.recover.steps import items

Complex = list[Operand]


@translates(COMPLEX, "fft_rfft fft_irfft fft_rfft2 fft_irfft2")
def _transform(
    call: CallSite,
    self: Operand | Complex,
    dim: Any,
    norm: str | None,
    n: Any = None,
    s: Any = None,
) -> list[Operand]:
    name, parts = call.name.removeprefix("fft_"), self if isinstance(self, list) else [self]
    sizes = {"s": s} if name.endswith("2") else {"n": n}
    return call.add.apply(name.capitalize(), parts, sizes | {"dim": dim, "norm": norm})


@translates(COMPLEX, "real imag")
def _part(call: CallSite, self: Complex) -> Operand:
    return self[("real", "imag").index(call.name)]


@translates(COMPLEX, "complex")
def _complex(call: CallSite, real: Operand, imag: Operand) -> Complex:
    return [real, imag]


@translates(COMPLEX, "view_as_real")
def _side_by_side(call: CallSite, self: Complex) -> Operand:
    return stack(call, self, -1)


@translates(COMPLEX, "view_as_complex")
def _apart(call: CallSite, self: Operand) -> Complex:
    return call.add.apply("Unbind", [self], {"dim": -1})


@translates(COMPLEX, "fft_fft fft_ifft fft_fft2 fft_ifft2 fft_fftn fft_ifftn")
def _full_transform(
    call: CallSite,
    self: Operand | Complex,
    dim: int | Shape | None,
    norm: str | None,
    n: Any = None,
    s: Any = None,
) -> Complex:
    """As a product with the matrix of each axis's transform, since the ops keep half a spectrum."""
    if n is not None or s is not None:
        raise InexpressibleError("has no op for a transform that pads or crops")
    inverse = call.name.startswith("fft_i")
    power = {"ortho": -0.5, "forward" if inverse else "backward": 0}.get(norm or "backward", -1)
    x = self
    for axis in range(len(call.shape)) if dim is None else items(dim):
        size = call.shape[axis]
        counts = call.add("Arange", end=size, dtype="float")
        turns = call.add("Div", call.add("Mul", call.add.unsqueeze(counts, 1), counts), other=size)
        angles = call.add("Mul", turns, other=2 * pi if inverse else -2 * pi)
        waves = [
            call.add("Mul", call.add(name, angles), other=size**power) for name in ("Cos", "Sin")
        ]
        last = [call.add.move(part, axis, -1) for part in _parts(x)]
        found = _product(call, lambda a, b: matmul(call, a, b), last, waves)
        x = [call.add.move(part, -1, axis) for part in found]
    return _parts(x)


def _parts(x: Any) -> list[Any]:
    """One part, if it is real."""
    if isinstance(x, complex):
        return [x.real, x.imag]
    return x if isinstance(x, list) else [x]


def _product(
    call: CallSite, times: Callable[[Any, Any], Operand], left: list[Any], right: list[Any]
) -> Complex:
    if len(left) == 1 or len(right) == 1:
        return [times(a, b) for a in left for b in right]
    (a, b), (c, d) = left, right
    return [call.add("Sub", times(a, c), times(b, d)), call.add("Add", times(a, d), times(b, c))]


@translates(COMPLEX, "mul")
def _multiply(call: CallSite, self: Operand | Complex, other: Any) -> Complex:
    return _product(call, lambda a, b: with_other(call, "Mul", a, b), _parts(self), _parts(other))


@translates(COMPLEX, "div")
def _divide(call: CallSite, self: Complex, other: Any) -> Complex:
    if len(_parts(other)) > 1:
        raise InexpressibleError("has no op for a complex divisor")
    return [with_other(call, "Div", part, other) for part in self]


@translates(COMPLEX, "einsum")
def _einsum(call: CallSite, equation: str, tensors: Sequence[Complex]) -> Complex:
    left, right = map(list, tensors)
    return _product(call, lambda a, b: real_einsum(call, equation, [a, b]), left, right)


@translates(COMPLEX, "add sub")
def _add(call: CallSite, self: Complex, other: Complex, alpha: float) -> Complex:
    if alpha != 1 or not isinstance(self, list) or not isinstance(other, list):
        raise InexpressibleError("has an op only for two complex tensors")
    return [call.add(call.name.capitalize(), a, b) for a, b in zip(self, other, strict=True)]


@translates(COMPLEX, "polar")
def _polar(call: CallSite, abs: Operand, angle: Operand) -> Complex:
    return [call.add("Mul", abs, call.add(name, angle)) for name in ("Cos", "Sin")]


@translates(COMPLEX, "abs")
def _magnitude(call: CallSite, self: Complex) -> Operand:
    return call.add("Norm", stack(call, self, -1), dim=-1)


@translates(COMPLEX, "angle")
def _angle(call: CallSite, self: Complex) -> Operand:
    return call.add("Atan2", self[1], self[0])


@translates(COMPLEX, "_conj conj_physical")
def _conjugate(call: CallSite, self: Complex) -> Complex:
    return [self[0], call.add("Neg", self[1])]


@translates(COMPLEX, "slice")
def _slice(
    call: CallSite, self: Complex, dim: int, start: int | None, end: int | None, step: int
) -> Complex:
    span = range(self[0].shape[dim])[start:end:step]
    return [cut(call.add, part, dim % part.rank, span) for part in self]


@translates(COMPLEX, "select")
def _select(call: CallSite, self: Complex, dim: int, index: int) -> Complex:
    return [call.add("Select", part, dim=dim, index=index) for part in self]


@translates(COMPLEX, "cat")
def _concat(call: CallSite, tensors: Sequence[Complex], dim: int) -> Complex:
    return [call.add("Concat", *parts, dim=dim) for parts in zip(*tensors, strict=True)]


def _on_each_part(function: Callable[..., Any]) -> Callable[..., Complex]:
    @wraps(function)  # its signature says which arguments it takes
    def both(call: CallSite, self: Complex, **arguments: Any) -> Complex:
        if not isinstance(self, list):
            raise InexpressibleError("makes a real tensor complex; use `torch.complex`")
        return [function(call, part, **arguments) for part in self]

    return both


_MOVES = "view _unsafe_view reshape flatten unflatten squeeze unsqueeze permute transpose expand"
_COPIES = "alias clone contiguous detach resolve_conj to _to_copy repeat"
COMPLEX.update({name: _on_each_part(LAYOUTS[name]) for name in f"{_MOVES} {_COPIES}".split()})
COMPLEX["index"] = _on_each_part(pick)
