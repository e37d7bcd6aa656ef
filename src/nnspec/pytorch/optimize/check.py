"""Checks an optimised program against the traced one, step by step, on an example.

Comparing outputs alone both misses faults and cries wolf: fresh weights can fade a signal to
nothing before it gets there, and rounding can flip a threshold. So every result that the two
programs have in common is compared at its own scale, and the optimised program then carries on
from the original's value.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.differences import disagreement
from nnspec.pytorch.optimize.program import (
    BATCH,
    Program,
    bodies_of,
    evaluate,
    example,
    is_draw,
    is_tensor,
    name_of,
    value_of,
)
from nnspec.pytorch.optimize.tracing import assemble_bodies
from nnspec.pytorch.private import tree_map_only


def check(original: Program, optimized: Program, inputs: Sequence[Any]) -> None:
    for node in optimized.graph.nodes:  # each body alone, since one input reaches few experts
        if bodies := bodies_of(node):
            for before, after in zip(bodies_of(node.meta["origin"]), bodies, strict=True):
                check(before, after, _inputs_for(before))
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
        if not is_draw(node) and (problem := disagreement(found, value)):
            place = _place(origin)
            raise NnspecError(f"the optimised copy differs from the model: {place} {problem}")
        if not torch.equal(found, value):
            _overwrite(found, value)


def _inputs_for(body: Program) -> list[Any]:
    """Two samples. Integers are 0, which is an index into anything."""
    generator = torch.Generator().manual_seed(0)

    def made(like: Tensor) -> Tensor:
        noise = torch.rand(
            [2 if size == BATCH else size for size in like.shape], generator=generator
        )
        return noise.to(body.device, like.dtype)

    placeholders = body.graph.find_nodes(op="placeholder")
    return [tree_map_only(Tensor, made, example(node)) for node in placeholders]


def _steps(program: Program, inputs: Sequence[Any]) -> Generator[tuple[Node, Any]]:
    """Runs a program, and gives each node with its result."""
    given = iter(inputs)
    values: dict[Node, Any] = {}
    readers = {node: len(node.users) for node in program.graph.nodes}
    for node in program.graph.nodes:
        if node.op == "placeholder":
            values[node] = tree_map_only(Tensor, Tensor.clone, next(given))
        elif bodies_of(node):
            values[node] = assemble_bodies(node)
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
