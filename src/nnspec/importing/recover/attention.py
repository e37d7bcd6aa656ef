"""Writes attention that the source spells out as the one op that it is.

    MatMul(queries, keys) → any scalings → any added masks → Softmax → Dropout → MatMul

Attention whose weights are also read elsewhere, or are changed in another way, is left alone.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from math import inf
from typing import Any

from nnspec.compiler.graph.flat import Port
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.diagnostics import Fault
from nnspec.core.tensors import Shape
from nnspec.importing.recover.steps import Program, ScopedPort, ScopedStep, items, trial_shapes


def fold_attention(program: Program) -> None:
    uses, steps = program.uses(), []

    def maker(port: ScopedPort, *op_names: str) -> ScopedStep | None:
        """The step that makes a tensor which only one step reads."""
        return port.step if port.step.op_name in op_names and len(uses[port]) == 1 else None

    def unscaled(port: ScopedPort) -> tuple[ScopedPort, float]:
        scale = 1.0
        while (step := maker(port, "Mul", "Div")) and len(step.operands) == 1:
            if not isinstance(factor := step.arguments.get("other"), int | float) or not factor:
                break
            scale *= factor if step.op_name == "Mul" else 1 / factor
            port = step.operands[0]
        return port, scale

    def unreshaped(port: ScopedPort) -> ScopedPort:
        """Past reshapes that keep the rows, such as one that drops the axis of a single head."""
        while (step := maker(port, "Flatten", "Unflatten", "Reshape")) and _rows(port) == _rows(
            step.operands[0]
        ):
            port = step.operands[0]
        return port

    def matched(last: ScopedStep) -> tuple[list[ScopedPort], dict[str, Any]] | None:
        weights, values = unreshaped(last.operands[0]), last.operands[1]
        given, masks = {}, list[ScopedPort]()
        if dropout := maker(weights, "Dropout"):
            weights, given["dropout_p"] = dropout.operands[0], dropout.arguments["p"]
        softmax = maker(weights, "Softmax")
        if not softmax or softmax.arguments["dim"] not in (-1, weights.tensor.rank - 1):
            return None
        scores = softmax.operands[0]
        while (added := maker(scores, "Add")) and len(added.operands) == 2:
            scores, masks = added.operands[0], [added.operands[1], *masks]
        scores, scale = unscaled(scores if masks else unreshaped(scores))
        is_restored = trial_shapes(scores) == trial_shapes(last.operands[0])
        if not (product := maker(scores, "MatMul")) or not (masks or is_restored):
            return None
        if masks and softmax.ports[0].tensor.shape != last.operands[0].tensor.shape:
            return None
        (queries, first), (keys, second) = map(unscaled, product.operands)
        return [queries, keys, values, *masks], given | {"scale": scale * first * second}

    for step in program.steps:
        if step.op_name == "MatMul" and (found := matched(step)):
            (queries, keys, values, *masks), given = found
            new = [_swapped(keys, step), *([_summed(masks, step)] if len(masks) > 1 else [])]
            operands = [queries, Port(new[0]), values, *(map(Port, new[1:]) if new[1:] else masks)]
            if _fits(operands, given, step):
                steps += new
                step.operands = operands
                step.set_op("ScaledDotProductAttention", **given)
        steps.append(step)
    program.steps = steps
    program.prune()


def _rows(port: ScopedPort) -> list[Shape]:
    return [shape[-2:] for shape in trial_shapes(port)]


def fold_causal_masks(program: Program) -> None:
    """A constant mask that hides just the later keys is `is_causal`."""
    attentions = (x for x in program.steps if x.op_name == "ScaledDotProductAttention")
    causal = list(filter(_has_a_causal_constant, attentions))
    for step in causal:
        step.operands = step.operands[:3]
        step.update(is_causal=True)
    if causal:
        program.prune()


def _has_a_causal_constant(step: ScopedStep) -> bool:
    if len(step.operands) != 4:
        return False
    mask = step.operands[3]
    length = mask.tensor.shape[-1] if mask.tensor.shape else 0
    lengths = {shape[-2] for port in step.operands[:2] for shape in trial_shapes(port)}
    if lengths != {length} or mask.tensor.shape[-2:] != (length, length):
        return False
    source = _before_added_axes(mask).step
    if source.op_name == "Log" and (cast := source.operands[0].step).op_name == "To":
        return _compares_positions(_before_added_axes(cast.operands[0]).step, length)
    if source.op_name != "Constant":
        return False
    kept, hidden = (True, False) if mask.tensor.dtype == "bool" else (0, -inf)
    places = product(range(length), repeat=2)
    wanted = [kept if key <= query else hidden for query, key in places]
    return list(items(source.arguments["value"])) == wanted


def _before_added_axes(port: ScopedPort) -> ScopedPort:
    while port.step.op_name in ("Reshape", "Expand") and _rows(port) == _rows(
        port.step.operands[0]
    ):
        port = port.step.operands[0]
    return port


def _compares_positions(test: ScopedStep, length: int) -> bool:
    """Whether it is `key <= query`."""
    if test.op_name != "Le" or [x.tensor.shape for x in test.operands] != [(length,), (length, 1)]:
        return False
    keys, queries = test.operands
    return keys.step.op_name == "Arange" and queries.step.operands == [keys]


def _swapped(keys: ScopedPort, reader: ScopedStep) -> ScopedStep:
    """It cancels the source's own transpose, when permutes are next fused."""
    rank, first = keys.tensor.rank, keys.step.op_name == "Permute"
    result, *others = (keys.tensor.with_shape((*x[:-2], *x[:-3:-1])) for x in trial_shapes(keys))
    near = first and keys.step.scope[: len(reader.scope)] == reader.scope
    scope = keys.step.scope if near and len(keys.step.scope) == len(reader.scope) else reader.scope
    step = replace(reader, operands=[keys], result=result, other_results=others, scope=scope)
    step.variables, step.mentions = {}, {}
    step.set_op("Permute", dims=(*range(rank - 2), rank - 1, rank - 2))
    return step


def _summed(masks: list[ScopedPort], reader: ScopedStep) -> ScopedStep:
    step = ScopedStep(PRIMITIVES["Add"].of(), masks, masks[0].tensor, reader.scope)
    assert step.op is not None
    step.result, *step.other_results = (
        step.op.infer(
            [port.tensor.with_shape(shape) for port, shape in zip(masks, shapes, strict=True)]
        )
        for shapes in zip(*map(trial_shapes, masks), strict=True)
    )
    return step


def _fits(operands: list[ScopedPort], given: dict[str, Any], step: ScopedStep) -> bool:
    inputs = [port.tensor for port in operands]
    if any(x.dtype != "float" for x in inputs):
        return False
    try:
        return PRIMITIVES["ScaledDotProductAttention"].of(**given).infer(inputs) == step.result
    except Fault:
        return False
