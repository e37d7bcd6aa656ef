"""A network as one list of steps, with no blocks.

A spec is expanded to this form, and a trace or a run of a module is read into it. Each of those
subclasses `Step` to say where a step came from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from nnspec.compiler.ops.base import Op
from nnspec.core.tensors import Bundle, Tensor, Value, item_at, leaves


@dataclass(eq=False)
class Step:
    """One application of a primitive. It has no op if it is an input, or beyond what ops say."""

    op: Op | None
    operands: Sequence[Port[Self]]
    result: Tensor | Bundle  # lists may nest, and each tensor has a type of its own

    @property
    def inputs(self) -> list[Tensor]:
        """The types of its operands."""
        return [port.tensor for port in self.operands]

    @property
    def ports(self) -> list[Port[Self]]:
        """Each tensor of its result, in order."""
        if isinstance(self.result, Tensor):
            return [Port(self)]
        return [Port(self, path) for path, leaf in leaves(self.result) if leaf is not None]

    def flow(self, path: tuple[int, ...] = ()) -> Any:
        """Its ports, in lists that nest as its result does."""
        value: Value = item_at(self.result, path)
        if isinstance(value, Bundle):
            return [self.flow((*path, index)) for index in range(len(value.items))]
        return Port(self, path)


AnyStep = TypeVar("AnyStep", bound=Step, covariant=True)


@dataclass(frozen=True)
class Port(Generic[AnyStep]):
    """One tensor of a step's result."""

    step: AnyStep
    path: tuple[int, ...] = ()

    @property
    def tensor(self) -> Tensor:
        value = item_at(self.step.result, self.path)
        assert isinstance(value, Tensor)
        return value
