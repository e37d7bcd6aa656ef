"""A few numbers that stand for a tensor, so that two runs can be compared without storing them.

The moments do not depend on the order of the values, so they hold through any change of layout.
"""

from __future__ import annotations

import random
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping
from functools import cache
from math import inf
from typing import Generic, NamedTuple, TypeVar

import torch

from nnspec.core.tensors import without_ones

TOLERANCE = 1e-9  # relative to a tensor's RMS; float64 rounding stays far below it
SAMPLES = 32
HUGE = 1e30  # stands for anything larger, such as a mask's infinities

Key = TypeVar("Key", bound=Hashable)


class Fingerprint(NamedTuple):
    shape: tuple[int, ...]  # without axes of size 1
    mean: float
    size: float  # the mean absolute value
    rms: float
    samples: tuple[float, ...]  # from fixed positions, which show the order
    continuous: bool
    low: float = 0
    high: float = 0

    @property
    def distinctive(self) -> bool:
        """Whether another tensor could hardly have this fingerprint by chance."""
        return self.continuous and len({abs(x) for x in self.samples}) > 2

    def distance(self, other: Fingerprint) -> float:
        gaps = (self.mean - other.mean, self.size - other.size, self.rms - other.rms)
        return max(map(abs, gaps)) / (max(self.rms, other.rms) or 1)

    def ordered_distance(self, other: Fingerprint) -> float:
        if self.shape != other.shape:
            return inf
        gaps = (a - b for a, b in zip(self.samples, other.samples, strict=True))
        return max(map(abs, gaps), default=0) / (max(self.rms, other.rms) or 1)


def fingerprint(tensor: torch.Tensor) -> Fingerprint:
    shape, continuous = without_ones(tensor.shape), tensor.is_floating_point()
    if not tensor.numel() or tensor.layout != torch.strided or tensor.is_meta:
        return Fingerprint(shape, 0, 0, 0, (), False)
    values = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.double()
    number = values.numel()
    samples = values.take(torch.tensor(_positions(number), device=values.device))
    # In the order of memory, a permuted tensor is one run of numbers and needs no copy.
    axes = sorted(range(values.dim()), key=values.stride, reverse=True)
    flat = values.permute(axes).reshape(-1)
    if not (square := float(flat @ flat)) < HUGE**2:
        flat, samples = tamed(flat), tamed(samples)
        square, continuous = float(flat @ flat), False
    mean, size = float(flat.sum()) / number, float(flat.norm(1)) / number
    rms = (square / number) ** 0.5
    low, high = map(float, flat.aminmax())
    return Fingerprint(shape, mean, size, rms, tuple(samples.tolist()), continuous, low, high)


def tamed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.nan_to_num(nan=HUGE / 2).clamp(-HUGE, HUGE)


@cache
def _positions(number: int) -> list[int]:
    return random.Random(0).sample(range(number), min(number, SAMPLES))


class Index(Generic[Key]):
    """Finds the tensors of a run that have given values, in any order."""

    def __init__(
        self, prints: Mapping[Key, Fingerprint], tolerances: Mapping[Key, float] | None = None
    ) -> None:
        self.prints, self.tolerances = prints, tolerances or {}
        self.order = {key: number for number, key in enumerate(prints)}
        self.by_rms = sorted(prints, key=self._rms)
        self.widest = max(self.tolerances.values(), default=TOLERANCE)

    def tolerance(self, key: Key) -> float:
        return self.tolerances.get(key, TOLERANCE)

    def find(self, wanted: Fingerprint) -> list[Key]:
        """In the order of the run."""
        reach = 2 * self.widest * wanted.rms
        start = bisect_left(self.by_rms, wanted.rms - reach, key=self._rms)
        stop = bisect_right(self.by_rms, wanted.rms + reach, key=self._rms)
        near = self.by_rms[start:stop]
        found = [key for key in near if wanted.distance(self.prints[key]) <= self.tolerance(key)]
        return sorted(found, key=self.order.__getitem__)

    def _rms(self, key: Key) -> float:
        return self.prints[key].rms
