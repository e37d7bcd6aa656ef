"""Calls that take complex tensors, or make them. Each is held as its real and imaginary parts."""

from __future__ import annotations

from typing import Any

from nnspec.importing.modules.batch import Operand
from nnspec.importing.modules.calls import SPECTRAL, CallSite, translates
from nnspec.importing.modules.layouts import stack

Complex = list[Operand]


@translates(SPECTRAL, "fft_rfft fft_irfft fft_rfft2 fft_irfft2")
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


@translates(SPECTRAL, "real imag")
def _part(call: CallSite, self: Operand | Complex) -> Operand:
    return self[("real", "imag").index(call.name)] if isinstance(self, list) else self


@translates(SPECTRAL, "complex")
def _complex(call: CallSite, real: Operand, imag: Operand) -> Complex:
    return [real, imag]


@translates(SPECTRAL, "view_as_real")
def _side_by_side(call: CallSite, self: Complex) -> Operand:
    return stack(call, self, -1)


@translates(SPECTRAL, "view_as_complex")
def _apart(call: CallSite, self: Operand) -> Complex:
    return call.add.apply("Unbind", [self], {"dim": -1})
