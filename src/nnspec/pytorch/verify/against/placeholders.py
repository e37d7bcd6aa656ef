"""Puts into random token ids the placeholders that an image's features are to replace.

A module refuses a text that has the wrong number of them. The spec shows that number: it tests the
ids for one value, counts the hits, and gathers features by the count.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import torch

from nnspec.compiler.graph.expanded import Expanded, SpecStep


def with_placeholders(ids: torch.Tensor, expected: Expanded, source: SpecStep) -> torch.Tensor:
    """`ids` are batch × length, for the input `source`."""
    start = 0
    for token, number in _placeholders(expected, source) if ids.dim() == 2 else ():
        ids = ids.masked_fill(ids == token, abs(token - 1))
        ids[:, start : start + number] = token
        start += number
    return ids


def _placeholders(expected: Expanded, source: SpecStep) -> Iterator[tuple[int, int]]:
    """Each special token, and how many of it a sample needs."""
    ids = {source}
    hits: dict[SpecStep, int] = {}
    counts: dict[SpecStep, int] = {}
    for step in expected.steps:
        if step.op is None or not step.operands:
            continue
        name, first, last = step.op.op_name, step.operands[0], step.operands[-1]
        token = getattr(step.op, "other", None)
        if first.step in ids and step.op.kind == "layout":
            ids.add(step)
        elif first.step in ids and name == "Eq" and token is not None:
            hits[step] = int(token)
        elif name == "Gather" and last.step in counts:
            features, places = (prod(map(int, x.tensor.shape)) for x in (first, last))
            yield counts[last.step], int(source.ports[0].tensor.shape[0]) * features // places
        elif first.step in counts:
            counts[step] = counts[first.step]
        elif first.step in hits and first.tensor.dtype != "float":
            (counts if name == "Cumsum" else hits)[step] = hits[first.step]
