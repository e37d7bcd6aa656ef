"""What experts or a scan run. Each body is a program of its own, and gets the passes too.

The call of `route` or `scan` stays as the generated code has it, so only the chosen experts run,
and a scan takes any length. Its first operand is a node that holds the bodies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from nnspec.compiler.ops.control import Route, Scan
from nnspec.pytorch.build import is_generated
from nnspec.pytorch.optimize.program import BATCH
from nnspec.pytorch.private import tree_map_only


def runs_bodies(function: Any) -> bool:
    return is_generated(function) and function.__name__ in (Route.helper, Scan.helper)


def body_inputs(function: Any, operands: Sequence[Any]) -> list[Tensor | None]:
    """One batch of tokens, or one step, from the examples of the operands after the bodies."""
    if function.__name__ == Route.helper:
        indices, _, *inputs = operands
        return [x.new_empty(BATCH, *x.shape[indices.dim() - 1 :]) for x in inputs]
    sequences, inputs, _, dim = operands
    return [*(x.select(dim, 0) for x in sequences), *inputs]


def stand_in(function: Any, result: Any) -> Callable[..., Any]:
    """Takes a body's place on meta tensors. `result` is the example of what the body gives."""
    if function.__name__ == Route.helper:
        return lambda x, *others: result.new_empty(len(x), *result.shape[1:])
    fresh = tree_map_only(Tensor, torch.empty_like, result)
    return lambda *inputs: fresh
