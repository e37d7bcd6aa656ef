"""Removes the steps that a person would not write, and spells the rest as they would."""

from __future__ import annotations

from math import isclose, prod
from typing import Any

from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.aten import WINDOW, single
from nnspec.compiler.ops.padding import Pad
from nnspec.core.tensors import without_ones
from nnspec.importing.recover.steps import Program, Ref, Sizes, Step, Varying, items, number


def tidy(program: Program) -> None:
    for step in program.steps:
        if step.value is not None and not _is_range(step):
            value = step.value[0] if len(set(step.value)) == 1 else step.value
            step.arguments = {"value": value, "shape": step.shapes[0][0], "dtype": step.dtype}
            step.op, step.inputs = "Constant", []
    for _ in range(2):  # each pass opens the way for the others
        _drop_idle(program)
        _fuse(program)
        _squeeze_permutes(program)
    _drop_idle(program)
    _copy_constants(program)
    for step in program.steps:
        _respell(step)


def _is_range(step: Step) -> bool:
    return len(step.value) > 4 and step.value == tuple(range(len(step.value)))


def _drop_idle(program: Program) -> None:
    stands_for: dict[Ref, Ref] = {}
    for step in program.steps:
        step.inputs = [stands_for.get(ref, ref) for ref in step.inputs]
        if _is_idle(step):
            stands_for[Ref(step)] = step.inputs[0]
    program.outputs = {name: stands_for.get(ref, ref) for name, ref in program.outputs.items()}
    program.prune()


def _is_idle(step: Step) -> bool:
    if len(step.inputs) != 1 or step.dtype != step.inputs[0].step.dtype:
        return False
    given, same = step.arguments, step.results[0].sizes == step.inputs[0].sizes
    match step.op:
        case "Reshape" | "Expand" | "Concat" | "Chunk":
            return same
        case "Permute":
            return list(given["dims"]) == sorted(given["dims"])
        case "Slice":  # a fixed bound may yet cut a larger input
            fixed = not isinstance(number(step.inputs[0].sizes[_axis(given["dim"])]), Varying)
            return same and (fixed or not any(type(given.get(k)) is int for k in ("start", "stop")))
        case "Dropout" | "Dropout2d":
            return bool(given["p"] == 0)
        case "Mul" | "Div" | "Add" | "Sub":
            return bool(given["other"] == (step.op in ("Mul", "Div")))
    return issubclass(PRIMITIVES[step.op], Pad) and set(items(given["padding"])) == {0}


def _axis(dim: int) -> int:
    return dim - 1 if dim > 0 else dim


def _fuse(program: Program) -> None:
    """Two reshapes or two permutes are one, and a source can be made in the shape that is used."""
    uses = program.uses()
    for step in program.steps:
        if len(step.inputs) != 1:
            continue
        before = step.inputs[0].step
        alone = len(uses.get(step.inputs[0], ())) == 1
        if step.op == "Mul" and step.arguments["other"] == 1 and before.op == "Arange":
            step.op, step.inputs = "Arange", []
            step.arguments = before.arguments | {"dtype": step.dtype}
        elif step.op in ("Reshape", "Permute") and (before.op, before.scope) == (
            step.op,
            step.scope,
        ):
            step.inputs = before.inputs
            if step.op == "Permute":
                order = before.arguments["dims"]
                step.arguments["dims"] = tuple(order[dim] for dim in step.arguments["dims"])
        elif step.op == "Reshape" and (before.op == "Constant" or (alone and _only_ones(step))):
            step.arguments = before.arguments | step.arguments
            step.op, step.inputs = before.op, []
            step.weights, step.name = before.weights, before.name
    program.prune()


def _squeeze_permutes(program: Program) -> None:
    """Between two reshapes, a permute needs no axes of size 1."""
    uses = program.uses()
    for step in program.steps:
        if step.op != "Permute" or len(uses[step.inputs[0]]) > 1:
            continue
        before = step.inputs[0].step
        if any(other is None or other.op != "Reshape" for other in (before, *uses[Ref(step)])):
            continue
        kept = [axis for axis, sizes in enumerate(Ref(before).sizes) if set(sizes) != {1}]
        order = [kept.index(dim - 1) for dim in step.arguments["dims"] if dim - 1 in kept]
        before.shapes = [[tuple(shape[axis] for axis in kept) for shape in before.shapes[0]]]
        before.arguments["shape"] = tuple(map(number, Ref(before).sizes))
        step.shapes = [[tuple(shape[axis] for axis in order) for shape in before.shapes[0]]]
        step.arguments["dims"] = (0, *(axis + 1 for axis in order))


def _only_ones(step: Step) -> bool:
    """Whether it only adds or removes a saved tensor's axes of size 1, as loading can."""
    old, new = step.inputs[0], Ref(step)
    return old.step.op == "Parameter" and without_ones(old.shape) == without_ones(new.shape)


def _copy_constants(program: Program) -> None:
    """Each use gets its own, so that no block takes a constant as an input."""
    steps: list[Step] = []
    for step in program.steps:
        for index, ref in enumerate(step.inputs):
            if (source := ref.step).op == "Constant":
                own = Step("Constant", dict(source.arguments), [], source.shapes, source.dtype)
                own.scope, own.name = step.scope, source.name
                steps.append(own)
                step.inputs = [*step.inputs[:index], Ref(own), *step.inputs[index + 1 :]]
        steps.append(step)
    program.steps = steps
    program.prune()


def _respell(step: Step) -> None:
    given = step.arguments
    if step.op == "Convolve":
        step.arguments = {k: single(v) if k in WINDOW else v for k, v in given.items()}
    elif step.op == "ScaledDotProductAttention" and given.get("scale"):
        if isclose(given["scale"], step.inputs[0].shape[-1] ** -0.5, rel_tol=1e-14):
            del given["scale"]
    elif step.op == "Arange" and given.get("dtype") == "int":
        del given["dtype"]
    elif step.op == "Constant" and not given["shape"]:
        del given["shape"]
    elif step.op == "Permute":
        if len(moved := [dim for dim, old in enumerate(given["dims"]) if dim != old]) == 2:
            step.op, step.arguments = "Transpose", {"dim0": moved[0], "dim1": moved[1]}
    elif step.op == "Reshape":
        old, new = step.inputs[0].sizes, Ref(step).sizes
        if run := _merged_run(old, new):
            last = -1 if run.stop == len(old) else run.stop
            step.op, step.arguments = "Flatten", {"start_dim": run.start + 1, "end_dim": last}
        elif run := _merged_run(new, old):
            parts: Any = tuple(map(number, new[run.start : run.stop]))
            step.op, step.arguments = "Unflatten", {"dim": run.start + 1, "unflattened_size": parts}


def _merged_run(more: list[Sizes], fewer: list[Sizes]) -> range | None:
    """The neighbouring axes of `more` that are one axis of `fewer`, if nothing else differs."""
    length = len(more) - len(fewer) + 1
    for start in range(len(fewer) if length > 1 else 0):
        merged = tuple(map(prod, zip(*more[start : start + length], strict=True)))
        if [*more[:start], merged, *more[start + length :]] == fewer:
            return range(start, start + length)
    return None
