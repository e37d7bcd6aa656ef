"""Calls that make a tensor from numbers, as ops that can follow the input's size."""

from __future__ import annotations

from typing import Any

from nnspec.importing.modules.batch import InexpressibleError, Operand
from nnspec.importing.modules.calls import LAYOUTS, CallSite, translates
from nnspec.importing.modules.layouts import cast


@translates(LAYOUTS, "zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full")
@translates(LAYOUTS, "zero fill scalar_tensor")
@translates(LAYOUTS, "empty empty_like new_empty empty_strided")  # any values will do
def _full(call: CallSite, fill_value: Any = None, value: Any = None, s: Any = None) -> Operand:
    implied = 1 if call.name in ("ones", "ones_like", "new_ones") else 0
    filling = next((given for given in (fill_value, value, s) if given is not None), implied)
    x = call.add.tensor(filling, call.dtype)
    return call.add.expand(x, call.shape, call.batch_axis)


@translates(LAYOUTS, "arange")
def _arange(call: CallSite, end: float, start: float = 0, step: float = 1) -> Operand:
    if call.batch_axis is not None:
        raise InexpressibleError("numbers the samples of a batch, which no spec can do")
    return call.add("Arange", end=end, start=start, step=step, dtype=call.dtype)


@translates(LAYOUTS, "linspace")
def _linspace(call: CallSite, start: float, end: float, steps: int) -> Operand:
    if call.dtype != "float" or isinstance(start, Operand) or isinstance(end, Operand):
        raise InexpressibleError("has an op only for floats between two numbers")
    counts = call.add("Arange", end=steps, dtype="float")
    shares = call.add("Div", counts, other=max(steps - 1, 1))
    return call.add("Add", call.add("Mul", shares, other=end - start), other=start)


@translates(LAYOUTS, "eye")
def _eye(call: CallSite) -> Operand:
    return cast(call, identity(call, *call.shape))


def identity(call: CallSite, rows: int, columns: int) -> Operand:
    """True on the main diagonal."""
    down = call.add.unsqueeze(call.add("Arange", end=rows), 1)
    return call.add("Eq", down, call.add("Arange", end=columns))
