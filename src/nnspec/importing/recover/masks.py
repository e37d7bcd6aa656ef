"""Takes out the masks that hide nothing, as when a model pads a batch of equal images.

Only what follows from a constant by its ops counts. A mask that merely happens to be blank at the
sizes that were tried, as a sliding window is on a short text, stays.
"""

from __future__ import annotations

import operator

from nnspec.compiler.graph.flat import Port
from nnspec.core.tensors import Tensor
from nnspec.importing.recover.steps import (
    Program,
    ScopedPort,
    ScopedStep,
    axis_sizes,
    items,
    number,
    trial_shapes,
    written_axis,
)

Value = bool | int | float
Uniform = dict[ScopedPort, Value]  # the tensors that hold one value throughout

REARRANGING = ("Reshape", "Permute", "Expand", "Select", "Slice", "Concat", "Stack", "Upsample")
WITH_A_NUMBER = {"Mul": operator.mul, "Div": operator.truediv}
IDLE_VALUES = {"MaskedFill": 0, "Add": 0, "Mul": 1}  # of a second operand
TYPES = {"bool": bool, "int": int}


def drop_blank_masks(program: Program) -> None:
    uniform: Uniform = {}
    from_masks: Uniform = {}  # a state that starts at zero or one is no mask, and stays
    for step in (x for x in program.steps if isinstance(x.result, Tensor)):
        if (value := _value_of(step, uniform)) is None:
            continue
        port = Port(step)
        uniform[port] = TYPES.get(port.tensor.dtype, float)(value)
        if port.tensor.dtype == "bool" or any(x in from_masks for x in step.operands):
            from_masks[port] = uniform[port]
    if not from_masks:
        return
    for step in program.steps:
        if Port(step) in from_masks:
            _write_as_constant(step, from_masks[Port(step)])
        else:
            _drop_mask(step, from_masks)
    program.prune()


def _value_of(step: ScopedStep, uniform: Uniform) -> Value | None:
    given = step.arguments
    if step.op_name == "Constant":
        value, *others = set(items(given["value"]))
        return value if isinstance(value, Value) and not others else None  # it may follow a size
    if not step.operands or not all(port in uniform for port in step.operands):
        return None
    first, *others = (uniform[port] for port in step.operands)
    if step.op_name == "MaskedFill":
        return None if others[0] else first
    if step.op_name in REARRANGING and given.get("mode", "nearest") == "nearest":
        return first if {first} >= {*others} else None
    if others:
        return None
    if step.op_name in ("To", "LogicalNot"):
        return first if step.op_name == "To" else not first
    if step.op_name == "Sum" and type(given.get("dim")) is int and type(first) is not float:
        size, *other_sizes = set(axis_sizes(step.operands[0])[written_axis(given["dim"])])
        return None if other_sizes else first * size
    if step.op_name in WITH_A_NUMBER and type(other := given.get("other")) in (int, float):
        result: Value | None = WITH_A_NUMBER[step.op_name](first, other) if other else None
        return result if result in (0, 1) else None  # any other might be rounded
    return None


def _write_as_constant(step: ScopedStep, value: Value) -> None:
    made = Port(step).tensor
    is_fixed = len(set(trial_shapes(Port(step)))) == 1 and not made.batched
    if step.operands and is_fixed and made.dtype != "precise":
        step.set_op("Constant", value=value, shape=made.shape, dtype=made.dtype)
        step.operands, step.reads = [], []


def _drop_mask(step: ScopedStep, masks: Uniform) -> None:
    """It leaves an `Expand`, which goes too if it changes no shape."""
    if len(step.operands) < 2 or step.operands[-1] not in masks:
        return
    *kept, mask = step.operands
    if step.op_name == "ScaledDotProductAttention":
        hides_nothing = masks[mask] == (mask.tensor.dtype == "bool")
        step.operands = kept if hides_nothing and len(kept) == 3 else step.operands
    elif len(kept) == 1 and masks[mask] == IDLE_VALUES.get(step.op_name):
        old, new = kept[0].tensor, Port(step).tensor
        if (old.dtype, old.batched, len(old.shape)) == (new.dtype, new.batched, len(new.shape)):
            step.set_op("Expand", shape=tuple(map(number, axis_sizes(Port(step)))))
            step.operands = kept
