"""Works out a program at other input sizes from a like one that was really run at them.

A probe differs from its model only in some numbers. If its steps line up with the model's, each of
its numbers must change with the input's size as the model's does. That spares a run at each size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nnspec.compiler.graph.flat import Port
from nnspec.core.tensors import Bundle, Tensor
from nnspec.importing.recover.steps import Program, ScopedPort, ScopedStep


class UnlikeError(Exception):
    """The two programs do not line up."""


def at_other_sizes(program: Program, like: Sequence[Program]) -> list[Program]:
    """The first of `like` is at the size that `program` is at. So is the first of the result."""
    first, *others = like
    if len({len(x.steps) for x in (program, *like)}) > 1:
        raise UnlikeError
    return [program, *(_resized(program, first, other) for other in others)]


def is_same(one: Program, other: Program) -> bool:
    def outline(program: Program) -> list[object]:
        return [(x.op_name, x.arguments, x.result) for x in (*program.inputs, *program.steps)]

    return outline(one) == outline(other)


def _resized(program: Program, before: Program, after: Program) -> Program:
    made: dict[ScopedStep, ScopedStep] = {}

    def moved(port: ScopedPort) -> ScopedPort:
        return Port(made[port.step], port.path)

    rows = ([*x.inputs, *x.steps] for x in (program, before, after))
    for step, old, new in zip(*rows, strict=True):
        if len({(x.op_name, *x.arguments) for x in (step, old, new)}) > 1:
            raise UnlikeError
        made[step] = replace(
            step,
            operands=list(map(moved, step.operands)),
            result=_scaled(step.result, old.result, new.result),
            value=step.value if old.value == new.value else None,
        )
        if old.op != new.op:
            given = step.arguments.items()
            made[step].update(
                **{k: _scaled(v, old.arguments[k], new.arguments[k]) for k, v in given}
            )
    inputs, steps = ([made[step] for step in part] for part in (program.inputs, program.steps))
    outputs = {name: moved(port) for name, port in program.outputs.items()}
    return Program(inputs, steps, outputs, program.output_folds)


def _scaled(value: Any, old: Any, new: Any) -> Any:
    if old == new:
        return value
    if value == old:
        return new
    if isinstance(value, Tensor):
        return value.with_shape(_scaled(value.shape, old.shape, new.shape))
    if isinstance(value, Bundle):
        return Bundle(_scaled(value.items, old.items, new.items), value.names)
    if all(isinstance(x, tuple) and len(x) == len(value) for x in (value, old, new)):
        return tuple(map(_scaled, value, old, new))
    if all(type(x) is int for x in (value, old, new)) and old and value % old == 0:
        return value // old * new
    raise UnlikeError
