"""Runs a module that tests its input's values on inputs that may take the other side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from nnspec.pytorch.capture import Captured, Read, op_name

Variation = Callable[[Tensor], Tensor]


def is_mask(x: Tensor) -> bool:
    return not x.is_floating_point() and x.dim() > 1 and bool(((x == 0) | (x == 1)).all())


def _unpadded(x: Tensor) -> Tensor:
    return torch.ones_like(x) if is_mask(x) else x


def padded(x: Tensor) -> Tensor:
    if not is_mask(x) or x.shape[-1] < 2:
        return x
    mask = torch.ones_like(x)
    mask[-1, ..., -max(1, x.shape[-1] // 3) :] = 0
    return mask


def _negative(x: Tensor) -> Tensor:
    return -x if x.is_floating_point() else x


def _large(x: Tensor) -> Tensor:
    return 16 * x if x.is_floating_point() else x


def variations(inputs: Sequence[Tensor]) -> list[Variation]:
    """Those that change these inputs."""
    options = (padded, _unpadded, _negative, _large)
    return [vary for vary in options if not all(torch.equal(vary(x), x) for x in inputs)]


def value_tests(captured: Captured) -> list[Read]:
    return [read for read in captured.reads if read.from_inputs]


def outcomes(captured: Captured) -> dict[object, list[str]]:
    """Of its tests of inputs and of weights, by their places."""
    found: dict[object, list[str]] = {}
    for read in (read for read in captured.reads if read.outcome):
        found.setdefault((read.stack[-1].path, read.line), []).append(read.outcome)
    return found


def path_of(captured: Captured) -> tuple[str, ...]:
    return tuple(op_name(node) for node in captured.graph.nodes if node.op == "call_function")


def deciding_tests(main: Captured, others: Sequence[Captured]) -> list[Read]:
    """The tests of `main` that came out another way in some run."""
    own, varied = outcomes(main), list(map(outcomes, others))
    changed = {
        place for place in own if any(x.get(place, own[place]) != own[place] for x in varied)
    }
    return [x for x in main.reads if x.outcome and (x.stack[-1].path, x.line) in changed]
