"""Keeps input sizes free: one program from runs at several, with formulas for what varies."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, takewhile
from typing import Any

from nnspec.compiler.graph.flat import Port
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.fitting import exact_offset, exact_ratio
from nnspec.importing.recover.constructs import Entry, Exit
from nnspec.importing.recover.steps import (
    Program,
    Reading,
    Scope,
    ScopedPort,
    ScopedStep,
    Sizes,
    Varying,
    axis_sizes,
    mapped,
    number,
)

SHAPE_ARGUMENTS = {"Reshape": "shape", "Unflatten": "unflattened_size"}  # one size may be -1
_AXIS = re.compile(r"\[\d+]")


class SizeBoundError(Exception):
    """No spec follows the module from one input size to another. It names the step."""

    def __init__(self, step: ScopedStep) -> None:
        path = step.scope[-1].path if step.scope else ""
        subject = f"`{path}`" if path else "the model"
        super().__init__(f"{subject} depends on the size")


def merge(runs: Sequence[Program]) -> Program:
    """The steps that all runs share. Whole numbers that differ become `Varying`."""
    merged: dict[ScopedStep, ScopedStep] = {}

    def moved(port: ScopedPort) -> ScopedPort:
        return Port(merged[port.step], port.path)

    def outline(step: ScopedStep) -> object:
        ranks = [(port.path, port.tensor.rank) for port in step.ports]
        return step.op_name, step.weights, [*step.arguments], ranks, [*map(moved, step.operands)]

    for steps in zip(*([*run.inputs, *run.steps] for run in runs), strict=False):
        first, *others = steps
        if any(outline(other) != outline(first) for other in others):
            raise SizeBoundError(first)
        joined = replace(
            first,
            operands=[*map(moved, first.operands)],
            reads=[],
            variables=dict(first.variables),
            other_results=[other.result for other in others],
            value=first.value if all(other.value == first.value for other in others) else None,
        )
        given = [step.arguments for step in steps]
        joined.update(**{name: _merged([x[name] for x in given], first) for name in given[0]})
        merged |= dict.fromkeys(steps, joined)
    if any(len(run.steps) != len(runs[0].steps) for run in runs):
        raise SizeBoundError(runs[0].inputs[0])
    return Program(
        [merged[step] for step in runs[0].inputs],
        [merged[step] for step in runs[0].steps],
        {name: moved(port) for name, port in runs[0].outputs.items()},
    )


def _merged(values: list[Any], step: ScopedStep) -> Any:
    if all(value == values[0] for value in values):
        return values[0]
    if all(type(value) is int for value in values):
        return Varying(tuple(values))
    if lengths := {len(value) for value in values if isinstance(value, tuple)}:
        length = lengths.pop()  # a list of equal values may have been written as one
        lists = [value if isinstance(value, tuple) else (value,) * length for value in values]
        if not lengths:
            return tuple(_merged([*column], step) for column in zip(*lists, strict=True))
    raise SizeBoundError(step)


def free_axes(port: ScopedPort) -> list[int]:
    """The written axes, from 0, whose size changes with the input's."""
    return [axis for axis, sizes in enumerate(axis_sizes(port)) if len(set(sizes)) > 1]


def generalise(program: Program) -> None:
    """Writes each varying number as -1, or as a formula of the sizes of a tensor nearby."""
    for position, step in enumerate(program.steps):
        if name := SHAPE_ARGUMENTS.get(step.op_name):
            step.update(**{name: _with_wildcard(step.arguments[name], step.op_name == "Unflatten")})
        if step.op_name == "Expand":
            kept = dict(enumerate(map(number, reversed(axis_sizes(step.operands[0]))), 1))
            wanted = step.arguments["shape"]
            shape = tuple(
                -1 if kept.get(len(wanted) - axis) == size else size
                for axis, size in enumerate(wanted)
            )
            step.update(shape=shape)

        _read_sizes(step, partial(_nearby, program, position))


def _read_sizes(step: ScopedStep, nearby: Callable[[], Iterator[ScopedPort]]) -> None:
    used: list[Reading] = []

    def read(value: Any) -> Any:
        if not isinstance(value, Varying):
            return value
        if isinstance(step.op, Exit) or not PRIMITIVES[step.op_name].rereads:
            raise SizeBoundError(step)
        # Two sizes are more likely two axes, even if those were equal in every run.
        used.append(min(_readings(value.values, step, nearby), key=used.count))
        return used[-1]

    step.update(**{name: mapped(value, read) for name, value in step.arguments.items()})


def _with_wildcard(shape: tuple[Any, ...], always: bool) -> tuple[Any, ...]:
    varying = [axis for axis, size in enumerate(shape) if isinstance(size, Varying)]
    if not shape or len(varying) > 1 or not (varying or always):
        return shape
    axis = varying[0] if varying else max(range(len(shape)), key=lambda n: (shape[n] != 1, n))
    return (*shape[:axis], -1, *shape[axis + 1 :])


def _nearby(program: Program, position: int) -> Iterator[ScopedPort]:
    """Earlier tensors, starting with those that the step's own block would already have."""
    step = program.steps[position]
    yield from step.operands
    earlier = {*program.inputs, *program.steps[:position]}
    for depth in range(len(step.scope), 0, -1):
        scope = step.scope[:depth]
        inside = _inside(program.steps, position, scope)
        taken = [port for x in inside for port in x.needs if port.step in earlier]
        yield from (port for port in taken if port.step.scope[:depth] != scope)
        yield from (port for x in inside[::-1] for port in x.reads if port.step in earlier)
        yield from (port for port in taken[::-1] if len(port.step.scope) <= depth + 1)
    yield from map(Port, program.inputs)
    for other in reversed(program.steps[:position]):
        if Port(other) in other.ports and not isinstance(other.op, Entry):
            yield Port(other)


def _inside(steps: list[ScopedStep], position: int, scope: tuple[Scope, ...]) -> list[ScopedStep]:
    """The stretch of steps round `position` that are in the scope, or are sources."""

    def belongs(step: ScopedStep) -> bool:
        return step.scope[: len(scope)] == scope or not step.operands

    before = list(takewhile(belongs, reversed(steps[:position])))
    return [*reversed(before), *takewhile(belongs, steps[position:])]


def _readings(
    wanted: Sizes, step: ScopedStep, nearby: Callable[[], Iterator[ScopedPort]]
) -> list[Reading]:
    """The simplest formula, for each axis of the nearest tensor that it fits."""
    for formulas in (_plain, _scaled):
        for port in nearby():
            place = step.reads.index(port) if port in step.reads else len(step.reads)
            if templates := list(formulas(wanted, axis_sizes(port), f"{{{place}}}.shape")):
                if port not in step.reads:
                    step.reads.append(port)
                simplest = _AXIS.sub("", templates[0])
                return [Reading(x) for x in templates if _AXIS.sub("", x) == simplest]
    raise SizeBoundError(step)


def _plain(wanted: Sizes, sizes: list[Sizes], shape: str) -> Iterator[str]:
    yield from (f"{shape}[{axis}]" for axis, own in enumerate(sizes, 1) if own == wanted)
    for (a, first), (b, second) in combinations(enumerate(sizes, 1), 2):
        if tuple(x * y for x, y in zip(first, second, strict=True)) == wanted:
            yield f"{shape}[{a}] * {shape}[{b}]"


def _scaled(wanted: Sizes, sizes: list[Sizes], shape: str) -> Iterator[str]:
    for axis, own in enumerate(sizes, 1):
        ratio, offset = exact_ratio(wanted, own), exact_offset(wanted, own)
        if ratio and ratio.denominator == 1:
            yield f"{shape}[{axis}] * {ratio}"
        if offset:
            yield f"{shape}[{axis}] {'+' if offset > 0 else '-'} {abs(offset)}"
        parts = own[0] // (wanted[0] or 1)  # not a ratio, since an odd size is rounded down
        if parts > 1 and tuple(size // parts for size in own) == wanted:
            yield f"{shape}[{axis}] // {parts}"
        parts = -(-own[0] // (wanted[0] or 1))
        if parts > 1 and tuple(-(-size // parts) for size in own) == wanted:
            yield f"({shape}[{axis}] + {parts - 1}) // {parts}"
