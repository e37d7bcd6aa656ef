"""Pairs the spec's outputs with the module's, by name, by position, or else by shape."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import combinations
from math import inf, isfinite
from typing import NamedTuple

import torch

from nnspec.core.tensors import without_ones
from nnspec.pytorch.differences import largest_gap

Results = Mapping[str, torch.Tensor]


class Pair(NamedTuple):
    ours: str
    theirs: str
    difference: float
    equal: bool


def difference(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The largest gap over the RMS. For integers, it is the share of elements that differ."""
    exact = not ours.is_floating_point()
    ours, theirs = ours.cpu().double(), theirs.cpu().double()
    if not (gap := largest_gap(ours, theirs)):
        return 0
    if exact and ours.squeeze().shape == theirs.squeeze().shape:
        return float((ours.squeeze() != theirs.squeeze()).double().mean())
    rms = float(ours.nan_to_num(0, 0, 0).square().mean().sqrt())
    return gap / (rms or 1) if isfinite(gap) else inf


def pair_outputs(ours: Results, theirs: Results, tolerance: Callable[[str], float]) -> list[Pair]:
    """`tolerance` takes the module's name for an output."""

    def pair(name: str, other: str) -> Pair:
        gap = difference(ours[name], theirs[other])
        return Pair(name, other, gap, gap <= tolerance(other))

    if len(ours) == len(theirs) == 1:
        return [pair(*ours, *theirs)]
    if len(ours) == len(theirs) and all(_is_position(name) for name in theirs):
        return [pair(name, other) for name, other in zip(ours, theirs, strict=True)]
    pairs = {name: pair(name, name) for name in ours if name in theirs}
    candidates = [
        pair(name, other)
        for name in ours
        for other in theirs
        if name not in theirs and other not in ours and _alike(ours[name], theirs[other])
    ]
    for candidate in sorted(candidates, key=lambda x: not x.equal):
        if candidate.ours not in pairs and all(
            x.theirs != candidate.theirs for x in pairs.values()
        ):
            pairs[candidate.ours] = candidate
    return [pairs[name] for name in ours if name in pairs]


def out_of_order(pairs: list[Pair]) -> tuple[Pair, Pair] | None:
    """Two outputs that one of the module's tuples holds the other way round."""
    for first, second in combinations(pairs, 2):
        steps = zip(first.theirs.split("."), second.theirs.split("."), strict=False)
        one, other = next(((a, b) for a, b in steps if a != b), ("", ""))
        if one.isdigit() and other.isdigit() and int(one) > int(other):
            return first, second
    return None


def _is_position(name: str) -> bool:
    return name.replace(".", "").isdigit()


def _alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    same_kind = one.is_floating_point() == other.is_floating_point()
    return same_kind and without_ones(one.shape) == without_ones(other.shape)
