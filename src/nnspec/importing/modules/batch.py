"""Follows the batch through code that moves it or folds other axes into it.

A real tensor has the batch in one axis, whose size is outer × batch × inner. The spec's tensor
is the same data with the batch in front, and that axis reduced to outer × inner, or left out if
that is 1. A tensor that is the same for every sample has no such axis, and keeps its shape.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from nnspec.core.tensors import BatchSize, Dtype, Shape
from nnspec.importing.recover.steps import ScopedPort

BATCH = 2  # the fewest samples that show where the batch is


class InexpressibleError(Exception):
    """Why a call cannot be written with our ops, as the rest of a sentence about it."""


class MixesSamplesError(InexpressibleError):
    def __init__(self) -> None:
        super().__init__("mixes the samples of a batch in a way that no op does")


@dataclass(frozen=True)
class Fold:
    """Where the batch is in a real tensor."""

    axis: int = 0
    outer: int = 1
    inner: int = 1
    batch: int = field(default=BATCH, compare=False)  # its size, in the run that this is from

    @property
    def rest(self) -> int:
        """The size of what shares the batch's axis."""
        return self.outer * self.inner

    def at(self, axis: int) -> Fold:
        return replace(self, axis=axis)

    def of_batch(self, batch: int) -> Fold:
        return replace(self, batch=batch)

    @property
    def is_alone(self) -> bool:
        """Whether the batch has its axis to itself, so that the spec leaves the axis out."""
        return self.rest == 1

    def written(self, real: Shape) -> Shape:
        before, after = real[: self.axis], real[self.axis + 1 :]
        return (*before, *after) if self.is_alone else (*before, self.rest, *after)

    def real(self, written: Shape) -> Shape:
        after = written[self.axis :] if self.is_alone else written[self.axis + 1 :]
        return (*written[: self.axis], self.rest * self.batch, *after)

    def reshaped(self, old: Shape, new: Shape) -> Fold:
        """A reshape keeps the batch's place in the flattened order."""
        before = prod(old[: self.axis]) * self.outer
        after = self.inner * prod(old[self.axis + 1 :])
        for axis in range(len(new)):
            lead, trail = prod(new[:axis]), prod(new[axis + 1 :])
            if before % lead == 0 and after % trail == 0:
                return Fold(axis, before // lead, after // trail, self.batch)
        raise MixesSamplesError


@dataclass(frozen=True)
class Operand:
    """A real tensor, and the spec's tensor that holds its data."""

    port: ScopedPort
    fold: Fold | None

    @cached_property
    def shape(self) -> Shape:
        written = self.port.tensor.shape
        sizes = tuple(BATCH if isinstance(size, BatchSize) else size for size in written)
        return self.fold.real(sizes) if self.fold else sizes

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Dtype:
        return self.port.tensor.dtype

    def place(self, axis: int) -> int:
        """The spec's number for a real axis, from 0, that is not left out."""
        return written_axis(axis, self.fold)

    def axis(self, dim: int) -> int:
        """The spec's number for an axis that an op works along. The last stays -1."""
        axis = dim % max(self.rank, 1)
        if self.fold and axis == self.fold.axis:
            raise MixesSamplesError
        place = self.place(axis)
        return place - len(self.port.tensor.shape) - 1 if dim < 0 else place


def written_axis(axis: int, fold: Fold | None) -> int:
    """The spec's number for a real axis, which counts the batch that the spec puts in front."""
    if fold and fold.is_alone and axis > fold.axis:
        return axis
    return axis + 1


def agreed(folds: list[Fold]) -> Fold | None:
    """The one place where some operands have the batch."""
    if len(set(folds)) > 1:
        raise MixesSamplesError
    return folds[0] if folds else None
