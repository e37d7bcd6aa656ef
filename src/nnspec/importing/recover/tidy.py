"""Removes the steps that a person would not write, and spells the rest as they would."""

from __future__ import annotations

from math import isclose, prod

from nnspec.compiler.graph.flat import Port
from nnspec.compiler.ops.aten import WINDOW, single
from nnspec.compiler.ops.padding import Pad
from nnspec.core.tensors import Shape, without_ones
from nnspec.importing.recover.attention import fold_attention, fold_causal_masks
from nnspec.importing.recover.functions import settle_functions
from nnspec.importing.recover.fused import fold_linears, part_fused_experts
from nnspec.importing.recover.masks import drop_blank_masks
from nnspec.importing.recover.sources import copy_constants, copy_parameters
from nnspec.importing.recover.splits import (
    drop_idle_splits,
    drop_idle_stacks,
    join_pieces,
)
from nnspec.importing.recover.steps import (
    RESHAPES,
    Program,
    ScopedPort,
    ScopedStep,
    Sizes,
    Varying,
    axis_sizes,
    items,
    number,
    trial_shapes,
    written_axis,
)


def tidy(program: Program) -> None:
    _write_out_constants(program)
    drop_blank_masks(program)
    drop_idle_splits(program)
    _drop_idle(program)
    settle_functions(program)
    fold_attention(program)
    for _ in range(2):  # each pass opens the way for the others
        _drop_idle(program)
        _fuse(program)
        _squeeze_permutes(program)
        _squeeze_lookups(program)
    _drop_idle(program)
    _fold_normalize(program)
    fold_causal_masks(program)
    drop_idle_stacks(program)
    join_pieces(program)
    part_fused_experts(program)
    fold_linears(program)
    copy_constants(program)
    copy_parameters(program)
    settle_functions(program)
    _drop_duplicates(program)
    for step in program.steps:
        _respell(step)


def _write_out_constants(program: Program) -> None:
    """A few numbers are written as they are, unless they count something that may be edited."""
    counted: set[ScopedStep] = set()
    for step in program.steps:
        if step.op_name == "Arange" or not counted.isdisjoint(x.step for x in step.operands):
            counted.add(step)
        if step.value is not None and (step not in counted or len(set(step.value)) == 1):
            value = step.value[0] if len(set(step.value)) == 1 else step.value
            made = Port(step).tensor
            step.set_op("Constant", value=value, shape=made.shape, dtype=made.dtype)
            step.operands = []
            counted.discard(step)


def _drop_idle(program: Program) -> None:
    stands_for: dict[ScopedPort, ScopedPort] = {}
    for step in filter(_is_idle, program.steps):
        source = stands_for[step.ports[0]] = stands_for.get(step.operands[0], step.operands[0])
        kept = {x: name for x, name in step.variables.items() if x in source.step.scope}
        source.step.variables = kept | source.step.variables
        if source.step.scope == step.scope and source.step.op_name in RESHAPES:
            source.step.doc = source.step.doc or step.doc
    program.replace(stands_for)


def _drop_duplicates(program: Program) -> None:
    """A loop may rearrange or scale the same tensors in each of its turns."""
    first: dict[object, ScopedStep] = {}
    stands_for: dict[ScopedPort, ScopedPort] = {}
    returned = {port.step for port in program.outputs.values()}
    for step in program.steps:
        is_plain = step.op_name in ("Reshape", "Permute", "Expand", "Mul") and step not in returned
        if is_plain and not step.weights:
            operands = (stands_for.get(port, port) for port in step.operands)
            key = step.scope, step.op_name, repr(sorted(step.arguments.items())), *operands
            if (same := first.setdefault(key, step)) is not step:
                stands_for[step.ports[0]] = same.ports[0]
    program.replace(stands_for)


def _is_idle(step: ScopedStep) -> bool:
    if len(step.operands) != 1 or step.ports[0].tensor.dtype != step.operands[0].tensor.dtype:
        return False
    given = step.arguments
    match step.op_name:
        case "Reshape" | "Expand" | "Concat" | "Chunk":
            return _keeps_shape(step)
        case "Permute":
            return list(given["dims"]) == sorted(given["dims"])
        case "Slice":  # a fixed bound may yet cut a larger input
            fixed = not isinstance(
                number(axis_sizes(step.operands[0])[written_axis(given["dim"])]), Varying
            )
            is_open = not any(type(given.get(bound)) is int for bound in ("start", "stop"))
            return _keeps_shape(step) and (fixed or is_open)
        case "Dropout" | "Dropout2d":
            return bool(given["p"] == 0)
        case "Mul" | "Div":
            return bool(given["other"] == 1)
        case "Add" | "Sub":
            return bool(given["other"] == 0)
    return isinstance(step.op, Pad) and set(items(given["padding"])) == {0}


def _keeps_shape(step: ScopedStep) -> bool:
    return axis_sizes(step.ports[0]) == axis_sizes(step.operands[0])


def _fuse(program: Program) -> None:
    """Two reshapes or two permutes are one, and a source can be made in the shape that is used."""
    uses = program.uses()
    for step in program.steps:
        if len(step.operands) != 1:
            continue
        before = step.operands[0].step
        same_kind = before.op_name == step.op_name and before.scope == step.scope
        alone = len(uses.get(step.operands[0], ())) == 1
        to_float = step.op_name == "To" and step.arguments["dtype"] == "float"
        if to_float and before.op_name == "Arange":
            step.set_op("Arange", **before.arguments | {"dtype": Port(step).tensor.dtype})
            step.operands = []
        elif step.op_name in RESHAPES and same_kind:
            step.doc = step.doc or before.doc
            step.operands = before.operands
            if step.op_name == "Permute":
                order = before.arguments["dims"]
                step.update(dims=tuple(order[dim] for dim in step.arguments["dims"]))
        elif step.op_name == "Expand" and _fills(before, step):
            step.set_op("Constant", **before.arguments | {"shape": Port(step).tensor.shape})
            step.operands = []
        elif step.op_name == "Reshape" and (
            before.op_name == "Constant" or (alone and _only_ones(step))
        ):
            step.set_op(before.op_name, **before.arguments | step.arguments)
            step.operands = []
            step.weights, step.name = before.weights, before.name
    program.prune()


def _fills(source: ScopedStep, step: ScopedStep) -> bool:
    """Whether it spreads one number over a shape that never changes."""
    is_number = source.op_name == "Constant" and not isinstance(source.arguments["value"], tuple)
    return is_number and len(set(trial_shapes(Port(step)))) == 1


def _squeeze_permutes(program: Program) -> None:
    """Between two reshapes, a permute needs no axes of size 1."""
    uses = program.uses()
    for step in program.steps:
        if step.op_name != "Permute" or len(uses[step.operands[0]]) > 1:
            continue
        before = step.operands[0].step
        if any(
            other is None or other.op_name != "Reshape" for other in (before, *uses[Port(step)])
        ):
            continue
        kept = [axis for axis, sizes in enumerate(axis_sizes(Port(before))) if set(sizes) != {1}]
        order = [kept.index(dim - 1) for dim in step.arguments["dims"] if dim - 1 in kept]
        shapes = [tuple(shape[axis] for axis in kept) for shape in trial_shapes(Port(before))]
        _set_shapes(before, shapes)
        before.update(shape=tuple(map(number, axis_sizes(Port(before)))))
        _set_shapes(step, [tuple(shape[axis] for axis in order) for shape in shapes])
        step.update(dims=(0, *(axis + 1 for axis in order)))


def _squeeze_lookups(program: Program) -> None:
    """Positions that all samples share need no axis of size 1 for the batch."""
    uses = program.uses()
    for step in program.steps:
        if step.op_name != "Embedding" or step.operands[0].step.op_name != "Reshape":
            continue
        [after, *others], [indices] = uses[Port(step)], step.operands[0].step.operands
        if after and not others and after.op_name == "Reshape":
            shapes = trial_shapes(Port(after))
            if [shape[:-1] for shape in shapes] == trial_shapes(indices):
                step.operands = [indices]
                _set_shapes(step, shapes)


def _set_shapes(step: ScopedStep, shapes: list[Shape]) -> None:
    step.result, *step.other_results = map(Port(step).tensor.with_shape, shapes)


def _only_ones(step: ScopedStep) -> bool:
    """Whether it only adds or removes a saved tensor's axes of size 1, as loading can."""
    old, new = step.operands[0], Port(step)
    return old.step.op_name == "Parameter" and without_ones(old.tensor.shape) == without_ones(
        new.tensor.shape
    )


def _fold_normalize(program: Program) -> None:
    """A tensor that is divided by its own clamped norm."""
    for step in program.steps:
        if step.op_name != "Div" or len(step.operands) != 2:
            continue
        x, clamp = step.operands[0], step.operands[1].step
        clamp = clamp.operands[0].step if clamp.op_name == "Expand" else clamp
        if clamp.op_name != "Clamp" or clamp.arguments.keys() != {"min"}:
            continue
        norm = clamp.operands[0].step
        if norm.op_name == "Norm" and norm.operands == [x] and norm.arguments.get("keepdim"):
            dims, eps = list(items(norm.arguments.get("dim"))), clamp.arguments["min"]
            if len(dims) == 1 and dims[0] and eps >= 0:
                step.set_op("Normalize", p=norm.arguments.get("p", 2), dim=dims[0], eps=eps)
                step.operands = [x]
    program.prune()


def _respell(step: ScopedStep) -> None:
    given = step.arguments
    if step.op_name == "Convolve":
        step.update(**{name: single(value) for name, value in given.items() if name in WINDOW})
    elif step.op_name == "ScaledDotProductAttention" and given.get("scale"):
        if isclose(given["scale"], step.operands[0].tensor.shape[-1] ** -0.5, rel_tol=1e-14):
            step.unset("scale")
    elif step.op_name == "Arange" and given.get("dtype") == "int":
        step.unset("dtype")
    elif step.op_name == "Constant" and not given["shape"]:
        step.unset("shape")
    elif step.op_name == "Permute":
        if len(moved := [dim for dim, old in enumerate(given["dims"]) if dim != old]) == 2:
            step.set_op("Transpose", dim0=moved[0], dim1=moved[1])
    elif step.op_name == "Reshape":
        old, new = axis_sizes(step.operands[0]), axis_sizes(Port(step))
        if run := _merged_run(old, new):
            last = -1 if run.stop == len(old) else run.stop
            step.set_op("Flatten", start_dim=run.start + 1, end_dim=last)
        elif run := _merged_run(new, old):
            parts = tuple(map(number, new[run.start : run.stop]))
            step.set_op("Unflatten", dim=run.start + 1, unflattened_size=parts)


def _merged_run(more: list[Sizes], fewer: list[Sizes]) -> range | None:
    """The neighbouring axes of `more` that are one axis of `fewer`, if nothing else differs."""
    length = len(more) - len(fewer) + 1
    for start in range(len(fewer) if length > 1 else 0):
        merged = tuple(map(prod, zip(*more[start : start + length], strict=True)))
        if [*more[:start], merged, *more[start + length :]] == fewer:
            return range(start, start + length)
    return None
