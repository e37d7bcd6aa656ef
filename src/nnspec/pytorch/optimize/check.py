"""Checks an optimised program against the traced one, step by step, on an example.

Comparing outputs alone both misses faults and cries wolf: fresh weights can fade a signal to
nothing before it gets there, and rounding can flip a threshold. So every result that the two
programs have in common is compared at its own scale, and the optimised program then carries on
from the original's value.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from math import isfinite
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.optimize.program import Program, evaluate, is_tensor, name_of, value_of


def check(original: Program, optimized: Program, inputs: Sequence[Tensor]) -> None:
    origins = {
        node: node.meta["origin"]
        for node in optimized.graph.nodes
        if "origin" in node.meta and name_of(node) and is_tensor(node)
    }
    needed = set(origins.values())
    # The original runs only as far ahead as it must, which bounds the memory.
    reference = _steps(original, inputs)
    wanted: dict[Node, Tensor] = {}
    for node, found in _steps(optimized, inputs):
        if (origin := origins.get(node)) is None:
            continue
        while origin not in wanted:
            step, value = next(reference)
            if step in needed:
                wanted[step] = value
        value = wanted.pop(origin)
        if not _same(found, value):
            require_close(found, value, _place(origin))
            _overwrite(found, value)


def _same(found: Tensor, wanted: Tensor) -> bool:
    return found.dtype == wanted.dtype and torch.equal(found, wanted)


def require_close(found: Tensor, wanted: Tensor, place: str) -> None:
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        problem = f"is {found.dtype} {tuple(found.shape)}, not {wanted.dtype} {tuple(wanted.shape)}"
    elif torch.equal(found, wanted):
        return
    elif not wanted.is_floating_point():
        problem = f"differs in {int((found != wanted).sum()):,} places"
    else:
        # CUDA rounds the operands of a float32 convolution as float16 does.
        rounded = wanted.is_cuda and wanted.dtype == torch.float32
        limits = torch.finfo(torch.float16 if rounded else wanted.dtype)
        if not isfinite(scale := _largest(wanted)):
            scale = _largest(wanted.nan_to_num(0, 0, 0))
        limit = limits.eps**0.5 * scale + torch.finfo(wanted.dtype).tiny
        error = _largest(found - wanted)
        if error <= limit or torch.allclose(found, wanted, rtol=0, atol=limit, equal_nan=True):
            return
        problem = f"is off by {error:.2g}, in values of up to {scale:.2g}"
    raise NnspecError(f"the optimised copy differs from the model: {place} {problem}")


def _largest(x: Tensor) -> float:
    """Unlike `max`, these need no copy of a tensor that is not contiguous."""
    return float(torch.maximum(x.amax(), -x.amin()))


def _steps(program: Program, inputs: Sequence[Tensor]) -> Generator[tuple[Node, Any]]:
    """Runs a program, and gives each node with its result."""
    given = iter(inputs)
    values: dict[Node, Any] = {}
    readers = {node: len(node.users) for node in program.graph.nodes}
    for node in program.graph.nodes:
        if node.op == "placeholder":
            values[node] = next(given).clone()
        elif node.op == "get_attr":
            values[node] = value_of(node)
        elif node.op != "output":
            values[node] = evaluate(node, values.__getitem__)
            yield node, values[node]
        for operand in node.all_input_nodes:
            readers[operand] -= 1
            if not readers[operand]:
                del values[operand]


def _overwrite(found: Tensor, wanted: Tensor) -> None:
    """Writes in place, so that the layout and any sharing of memory stay as they will be."""
    once = tuple(slice(None) if stride else slice(1) for stride in found.stride())
    found[once].copy_(wanted[once])


def _place(node: Node) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return f"{name_of(node)} in `{paths[-1]}`" if paths else name_of(node)
