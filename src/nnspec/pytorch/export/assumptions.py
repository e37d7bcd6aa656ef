"""Finds input sizes that break what the exporter assumed.

Where a model decides something from a size, as in `3 if x.features > 5 else 2`, PyTorch traces
one side and notes the condition, and the ONNX file leaves the note out. A size that breaks a
condition is where the file may differ, so it is worth a trial.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch.export import ExportedProgram

from nnspec.compiler.graph.checked import Model

Sizes = dict[str, tuple[int, ...]]  # the shape of each input, without the batch
Values = dict[Any, int]  # of the exporter's symbols, which are sizes or count strides
# How many strides from the declared size to look.
DISTANCES = (*range(1, 17), *(2**n for n in range(5, 13)))


def doubtful_sizes(model: Model, program: ExportedProgram) -> list[Sizes]:
    """For each condition, a size that breaks it and differs from the declared one on one axis."""
    names = program.graph_signature.user_inputs
    examples = [node.meta["val"] for node in program.graph.nodes if node.name in names]
    shapes = {name: x.shape[1:] for name, x in zip(model.axes, examples, strict=True)}
    free = [
        (size, axis)
        for name, axes in model.axes.items()
        for size, axis in zip(shapes[name], axes, strict=True)
        if isinstance(size, torch.SymInt)
    ]
    if not free:
        return []
    declared = _values(size for x in examples for size in x.shape)
    # A symbol that counts strides has a step of 1.
    steps = dict.fromkeys(_values(size for size, _ in free), 1)
    steps |= {size.node.expr: int(axis.stride) for size, axis in free if size.node.expr in steps}
    found: list[Sizes] = []
    for condition in _conditions(program, free[0][0].node.shape_env):
        for symbol in (symbol for symbol in steps if symbol in condition.free_symbols):
            candidates = _candidates(condition, declared[symbol], steps[symbol])
            attempts = (declared | {symbol: value} for value in candidates)
            if values := next((one for one in attempts if _breaks(condition, one)), None):
                sizes = {n: tuple(_at(s, values) for s in shape) for n, shape in shapes.items()}
                if sizes not in found:
                    found.append(sizes)
    return found


def _values(sizes: Iterable[Any]) -> Values:
    """Each size of an input is a number, or linear in one symbol."""
    values: Values = {}
    for size in (size for size in sizes if not isinstance(size, int)):
        for symbol in size.node.expr.free_symbols:
            offset, first = _at(size, {symbol: 0}), _at(size, {symbol: 1})
            values[symbol] = (size.node.hint - offset) // (first - offset)
    return values


def _conditions(program: ExportedProgram, environment: Any) -> list[Any]:
    conditions = [
        one.expr for some in environment.deferred_runtime_asserts.values() for one in some
    ]
    for size, bounds in program.range_constraints.items():
        conditions += [size >= bounds.lower, size <= bounds.upper]
    return [environment.replace(condition) for condition in dict.fromkeys(conditions)]


def _candidates(condition: Any, declared: int, step: int) -> list[int]:
    """Sizes around the declared one and around the condition's own numbers, the nearest first."""
    numbers = [abs(int(atom)) for atom in condition.atoms() if atom.is_Integer]
    values = {declared + sign * step * distance for distance in DISTANCES for sign in (1, -1)}
    values |= {number + change for number in (0, *numbers) for change in (-step, 0, step)}
    reach = declared + step * DISTANCES[-1]
    return sorted((n for n in values if 0 < n <= reach), key=lambda n: (abs(n - declared), n))


def _breaks(condition: Any, values: Values) -> bool:
    try:
        return not condition.subs(values)
    except (ArithmeticError, TypeError):  # it divides by zero, or reads a tensor's values
        return False


def _at(size: Any, values: Values) -> int:
    return int(size.node.expr.subs(values)) if isinstance(size, torch.SymInt) else int(size)
