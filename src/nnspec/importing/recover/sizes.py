"""Keeps input sizes free: one program from runs at several, with formulas for what varies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from nnspec.compiler.ops import PRIMITIVES
from nnspec.importing.recover.steps import (
    Program,
    Reading,
    Ref,
    Sizes,
    Step,
    Varying,
    mapped,
    number,
)

SHAPE_ARGUMENTS = {"Reshape": "shape", "Unflatten": "unflattened_size"}  # one size may be -1


class SizeBoundError(Exception):
    """No spec follows the module from one input size to another. It names the step."""

    def __init__(self, step: Step) -> None:
        path = step.scope[-1].path if step.scope else ""
        super().__init__(f"{f'`{path}`' if path else 'the model'} depends on the size")


def merge(runs: Sequence[Program]) -> Program:
    """The steps that all runs share. Whole numbers that differ become `Varying`."""
    merged: dict[Step, Step] = {}

    def moved(ref: Ref) -> Ref:
        return Ref(merged[ref.step], ref.part)

    for steps in zip(*([*run.inputs, *run.steps] for run in runs), strict=False):
        first = steps[0]
        forms = [
            (
                s.op,
                s.weights,
                [*s.arguments],
                [len(x[0]) for x in s.shapes],
                [*map(moved, s.inputs)],
            )
            for s in steps
        ]
        if any(form != forms[0] for form in forms):
            raise SizeBoundError(first)
        joined = replace(
            first,
            arguments={k: _merged([s.arguments[k] for s in steps], first) for k in first.arguments},
            inputs=[*map(moved, first.inputs)],
            reads=[],
            shapes=[[s.shapes[part][0] for s in steps] for part in range(len(first.shapes))],
            value=first.value if all(s.value == first.value for s in steps) else None,
        )
        merged |= dict.fromkeys(steps, joined)
    if any(len(run.steps) != len(runs[0].steps) for run in runs):
        raise SizeBoundError(runs[0].inputs[0])
    return Program(
        [merged[step] for step in runs[0].inputs],
        [merged[step] for step in runs[0].steps],
        {name: moved(ref) for name, ref in runs[0].outputs.items()},
    )


def _merged(values: list[Any], step: Step) -> Any:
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


def generalise(program: Program) -> None:
    """Writes each varying number as -1, or as a formula of the sizes of a tensor nearby."""
    for position, step in enumerate(program.steps):
        if name := SHAPE_ARGUMENTS.get(step.op):
            step.arguments[name] = _with_wildcard(step.arguments[name], step.op == "Unflatten")
        if step.op == "Expand":
            kept = dict(enumerate(map(number, reversed(step.inputs[0].sizes)), 1))
            wanted = step.arguments["shape"]
            step.arguments["shape"] = tuple(
                -1 if kept.get(len(wanted) - axis) == size else size
                for axis, size in enumerate(wanted)
            )

        def read(value: Any, step: Step = step, position: int = position) -> Any:
            if not isinstance(value, Varying):
                return value
            if not PRIMITIVES[step.op].rereads:
                raise SizeBoundError(step)
            return _reading(value.values, step, _nearby(program, position))

        step.arguments = {name: mapped(value, read) for name, value in step.arguments.items()}


def _with_wildcard(shape: tuple[Any, ...], always: bool) -> tuple[Any, ...]:
    varying = [axis for axis, size in enumerate(shape) if isinstance(size, Varying)]
    if not shape or len(varying) > 1 or not (varying or always):
        return shape
    axis = varying[0] if varying else len(shape) - 1
    return (*shape[:axis], -1, *shape[axis + 1 :])


def _nearby(program: Program, position: int) -> list[Ref]:
    """Earlier tensors, starting with those that the step's own block would already have."""
    step, earlier = program.steps[position], {*program.inputs, *program.steps[:position]}
    found = list(step.inputs)
    for depth in range(len(step.scope), 0, -1):
        scope = step.scope[:depth]
        inside = [other for other in program.steps if other.scope[:depth] == scope]
        taken = [ref for x in inside for ref in (*x.inputs, *x.reads) if ref.step in earlier]
        found += [ref for ref in taken if ref.step.scope[:depth] != scope]
        found += [ref for ref in taken[::-1] if len(ref.step.scope) <= depth + 1]
    return list(dict.fromkeys(found + [Ref(x) for x in program.inputs]))


def _reading(wanted: Sizes, step: Step, nearby: list[Ref]) -> Reading:
    for formulas in (_plain, _scaled):
        for ref in nearby:
            for template in formulas(wanted, ref.sizes):
                step.reads += [ref] * (ref not in step.reads)
                return Reading(template.replace("@", f"{{{step.reads.index(ref)}}}.shape"))
    raise SizeBoundError(step)


def _plain(wanted: Sizes, sizes: list[Sizes]) -> Iterator[str]:
    yield from (f"@[{axis}]" for axis, own in enumerate(sizes, 1) if own == wanted)
    for (a, first), (b, second) in combinations(enumerate(sizes, 1), 2):
        if tuple(x * y for x, y in zip(first, second, strict=True)) == wanted:
            yield f"@[{a}] * @[{b}]"


def _scaled(wanted: Sizes, sizes: list[Sizes]) -> Iterator[str]:
    for axis, own in enumerate(sizes, 1):
        times, parts, more = wanted[0] // own[0], own[0] // (wanted[0] or 1), wanted[0] - own[0]
        if tuple(size * times for size in own) == wanted:
            yield f"@[{axis}] * {times}"
        if tuple(size + more for size in own) == wanted:
            yield f"@[{axis}] {'+' if more > 0 else '-'} {abs(more)}"
        if parts > 1 and tuple(size // parts for size in own) == wanted:
            yield f"@[{axis}] // {parts}"
