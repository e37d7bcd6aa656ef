"""A module's run as a flat list of our ops. Nothing here needs torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nnspec.core.tensors import Dtype, Shape

Sizes = tuple[int, ...]  # the size of one axis, at each of the input sizes that were tried


class Scope(NamedTuple):
    """One call of a module."""

    path: str
    module: Any
    number: int


@dataclass(frozen=True)
class Varying:
    """A number that changes with the input's size."""

    values: Sizes


@dataclass(frozen=True)
class Reading:
    """An expression such as `{0}.shape[2]`, whose fields are the places of a step's `reads`."""

    template: str


@dataclass(eq=False)
class Step:
    op: str  # empty for an input of the model
    arguments: dict[str, Any]
    inputs: list[Ref]
    shapes: list[list[Shape]]  # of each result as a spec writes it, at each input size
    dtype: Dtype = "float"
    scope: tuple[Scope, ...] = ()  # outermost first
    weights: dict[str, str] = field(default_factory=dict)  # the module's key for each of ours
    name: str = ""  # what the author calls it, if it is not a module
    listed: bool = False  # its results are a list
    reads: list[Ref] = field(default_factory=list)  # the tensors whose sizes its arguments read
    value: Any = None  # its numbers, if they are few and depend on nothing

    @property
    def results(self) -> list[Ref]:
        return [Ref(self, index) for index in range(len(self.shapes))]


class Ref(NamedTuple):
    step: Step
    part: int = 0

    @property
    def shape(self) -> Shape:
        return self.step.shapes[self.part][0]

    @property
    def sizes(self) -> list[Sizes]:
        return list(zip(*self.step.shapes[self.part], strict=True))


@dataclass
class Program:
    inputs: list[Step]
    steps: list[Step]
    outputs: dict[str, Ref]

    def prune(self) -> None:
        """Drops the steps that no output needs."""
        needed = {ref.step for ref in self.outputs.values()}
        for step in reversed(self.steps):
            if step in needed:
                needed.update(ref.step for ref in (*step.inputs, *step.reads))
        self.steps = [step for step in self.steps if step in needed]

    def uses(self) -> dict[Ref, list[Step | None]]:
        """The steps that take each tensor, with `None` for the model's outputs."""
        found: dict[Ref, list[Step | None]] = {ref: [None] for ref in self.outputs.values()}
        for step in self.steps:
            for ref in (*step.inputs, *step.reads):
                found.setdefault(ref, []).append(step)
        return found


def number(sizes: Sizes) -> int | Varying:
    return Varying(sizes) if len(set(sizes)) > 1 else sizes[0]


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """An argument, with `function` applied to each of its single values."""
    if isinstance(value, tuple | list):
        return tuple(mapped(item, function) for item in value)
    return function(value)


def items(value: Any) -> Iterator[Any]:
    """The single values in an argument."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from items(item)
    else:
        yield value
