"""Exact relations between two columns of whole numbers, from which formulas are guessed."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction


def exact_ratio(values: Sequence[int], bases: Sequence[int]) -> Fraction | None:
    """The one factor that turns each base into its value, if there is one."""
    pairs = list(zip(values, bases, strict=True))
    if any(value for value, base in pairs if not base):
        return None
    ratios = {Fraction(value, base) for value, base in pairs if base}
    return ratios.pop() if len(ratios) == 1 else None


def exact_offset(values: Sequence[int], bases: Sequence[int]) -> int | None:
    """The one amount by which each value exceeds its base, if there is one."""
    offsets = {value - base for value, base in zip(values, bases, strict=True)}
    return offsets.pop() if len(offsets) == 1 else None
