"""Tells when the input's size is what does not fit, and which sizes would.

Advice is tried before it is given: the model is checked again at the sizes that it names.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, Protocol

from nnspec.compiler.language.definitions import Formula
from nnspec.compiler.resolve.problems import Place, Problem
from nnspec.core.diagnostics import Fault, Span, SpecError, nearest
from nnspec.core.tensors import Axis

_TRIALS = 6


class Side(NamedTuple):
    """A size in the inputs' shapes that the user can change, and the axes that have it."""

    size: int
    span: Span
    axes: list[Axis]


class Walk(Protocol):
    """A finished walk over a model, which can be done again at other sizes."""

    sides: dict[str, Side]
    formulas: dict[str, Formula]

    @property
    def failed(self) -> bool: ...

    def resized(self, sizes: dict[str, int]) -> Walk: ...


def with_size_advice(problems: list[Problem], walk: Walk) -> list[Problem]:
    errors = [problem for problem in problems if problem.diagnostic.severity == "error"]
    if not all(problem.axes for problem in errors):
        return problems
    misfits = _misfits(walk)
    if not misfits:
        return problems
    advice = []
    for name, stride in misfits.items():
        below = walk.sides[name].size // stride * stride
        sizes = " or ".join(str(size) for size in (below, below + stride) if size)
        subject = f"`{name}`" if name in walk.formulas else name
        advice.append(f"{subject} must be a multiple of the model's stride, {stride}: try {sizes}")
    first = errors[0].moved(nearest(walk.sides[name].span for name in misfits), Place("the input"))
    return [replace(first, diagnostic=replace(first.diagnostic, hint="; ".join(advice)))]


def _misfits(walk: Walk) -> dict[str, int]:
    """The stride of each side that is no multiple of it, if rounding them up mends the model."""
    misfits: dict[str, int] = {}
    trial = walk
    for _ in range(_TRIALS):  # a walk that gets further may meet a larger stride
        found = {
            name: stride
            for name, side in trial.sides.items()
            if walk.sides[name].size % (stride := max(axis.stride for axis in side.axes))
        }
        if found == misfits:
            break
        misfits = found
        sizes = {name: -(-walk.sides[name].size // n) * n for name, n in misfits.items()}
        try:
            trial = walk.resized(sizes)
        except (Fault, SpecError):
            return {}
        if trial.sides.keys() != walk.sides.keys():
            return {}
    return {} if trial.failed else misfits
