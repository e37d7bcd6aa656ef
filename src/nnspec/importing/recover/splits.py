"""Respells how the source takes tensors apart, and puts them together."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from typing import Any

from nnspec.compiler.graph.flat import Port
from nnspec.core.tensors import Bundle, Tensor
from nnspec.importing.recover.steps import (
    Program,
    ScopedPort,
    ScopedStep,
    axis_sizes,
    common_scope,
    number,
    trial_shapes,
    written_axis,
)

FEWEST_SLICES = 3  # two halves read as well as a split

Pieces = dict[ScopedStep, int]  # the place of each step's result among all the pieces


def drop_idle_splits(program: Program) -> None:
    """To take the one item along an axis, as a loop over one sample does, is to reshape."""
    stands_for: dict[ScopedPort, ScopedPort] = {}
    for step in program.steps:
        if step.op_name == "Select" and _picks_a_copy(step):
            step.operands = step.operands[0].step.operands
            step.update(index=0)
        takes_all = step.op_name == "Unbind" or step.arguments.get("index") == 0
        if takes_all and step.op_name in ("Unbind", "Select") and _cuts_an_axis_of_one(step):
            [old], shapes = step.ports, trial_shapes(step.ports[0])
            step.set_op("Reshape", shape=tuple(map(number, axis_sizes(old))))
            step.result, *step.other_results = map(old.tensor.with_shape, shapes)
            stands_for |= {old: Port(step)} if old.path else {}
    program.replace(stands_for)


def _picks_a_copy(step: ScopedStep) -> bool:
    """Along the one axis that an `Expand` has stretched."""
    source, axis = step.operands[0].step, written_axis(step.arguments["dim"])
    if source.op_name != "Expand" or source.scope != step.scope:
        return False
    old, new = axis_sizes(source.operands[0]), axis_sizes(step.operands[0])
    if len(old) != len(new) or set(old[axis]) != {1}:
        return False
    del old[axis], new[axis]
    return old == new


def _cuts_an_axis_of_one(step: ScopedStep) -> bool:
    x = step.operands[0]
    return x.tensor.batched and set(axis_sizes(x)[written_axis(step.arguments["dim"])]) == {1}


def drop_idle_stacks(program: Program) -> None:
    """An item of a stack is that tensor, if the stack holds no other or no other is read.

    The layers that make the unread items then go too.
    """
    while stands_for := _plain_items(program):
        program.replace(stands_for)


def _plain_items(program: Program) -> dict[ScopedPort, ScopedPort]:
    stacks = [step for step in program.steps if step.op_name == "Stack"]
    uses, found = program.uses() if stacks else {}, dict[ScopedPort, ScopedPort]()
    for stack in stacks:
        readers, dim = uses.get(Port(stack), []), stack.arguments["dim"]
        selects = [x for x in readers if x and x.op_name == "Select" and x.arguments["dim"] == dim]
        is_uniform = len(set(stack.operands)) == 1
        picks = {0 if is_uniform else x.arguments["index"] for x in selects}
        is_all_read = len(selects) == len(readers) and not any(x.reads for x in selects)
        if len(picks) == 1 and (is_uniform or is_all_read):
            item = stack.operands[picks.pop()]
            same = (Port(x) for x in selects if Port(x).tensor == item.tensor)
            found |= dict.fromkeys(same, found.get(item, item))
    return found


def join_pieces(program: Program) -> None:
    """Slices or items that cover a tensor are the results of one step."""
    cuts: dict[tuple[ScopedPort, str, int, object], list[ScopedStep]] = defaultdict(list)
    for step in program.steps:
        if step.op_name in ("Select", "Slice"):
            call = tuple(scope for scope in step.scope if not scope.is_turn)
            cuts[step.operands[0], step.op_name, step.arguments.get("dim", 1), call].append(step)
    stands_for: dict[ScopedPort, ScopedPort] = {}
    for (port, op_name, dim, _), steps in cuts.items():
        size, *others = set(axis_sizes(port)[written_axis(dim)])
        found = (_items if op_name == "Select" else _slices)(steps, size)
        if found and not others:
            pieces, op_name, arguments = found
            whole = _added(program, pieces)
            whole.set_op(op_name, **arguments, dim=dim)
            stands_for |= {Port(step): Port(whole, (place,)) for step, place in pieces.items()}
    program.replace(stands_for)


def _items(steps: list[ScopedStep], size: int) -> tuple[Pieces, str, dict[str, Any]] | None:
    pieces = {step: step.arguments["index"] for step in steps}
    return (pieces, "Unbind", {}) if size > 1 and {*pieces.values()} == {*range(size)} else None


def _slices(steps: list[ScopedStep], size: int) -> tuple[Pieces, str, dict[str, Any]] | None:
    given = [[x.arguments.get(name) for name in ("start", "stop", "step")] for x in steps]
    if not all(isinstance(x, int | None) for numbers in given for x in numbers):
        return None
    spans = [range(size)[slice(*numbers)] for numbers in given]
    ordered = sorted(set(spans), key=lambda span: span.start)
    ends = [0, *(span.stop for span in ordered)]
    if (
        ordered != list(map(range, ends, ends[1:]))
        or ends[-1] != size
        or len(ordered) < FEWEST_SLICES
    ):
        return None
    pieces = {step: ordered.index(span) for step, span in zip(steps, spans, strict=True)}
    sizes = tuple(map(len, ordered))
    if len(set(sizes)) == 1:
        return pieces, "Chunk", {"chunks": len(sizes)}
    return pieces, "Split", {"sizes": sizes}


def _added(program: Program, pieces: Pieces) -> ScopedStep:
    """A step with all their results, before the first of them and outside their loop."""
    first, scope = next(iter(pieces)), reduce(common_scope, (step.scope for step in pieces))
    by_place = {place: step for step, place in pieces.items()}
    columns = ([x.result, *x.other_results] for _, x in sorted(by_place.items()))
    result, *others = (
        Bundle(tuple(x for x in row if isinstance(x, Tensor))) for row in zip(*columns, strict=True)
    )
    whole = replace(first, result=result, other_results=others, scope=scope, value=None)
    whole.variables, whole.mentions = {}, {}
    turn, position = first.scope[: len(scope) + 1], program.steps.index(first)
    while len(turn) > len(scope) and position:
        before = program.steps[position - 1]
        if before is first.operands[0].step or before.scope[: len(turn)] != turn:
            break
        position -= 1
    program.steps.insert(position, whole)
    return whole
