"""Keeps the caller's tensors apart from the copy's.

Inputs are detached, so no gradient is recorded, and must have the dtype that the kernels were
chosen for: oneDNN would take an image of bytes, and give bytes back. An output that may be a
constant, or a view of one, is cloned, so that writing to it cannot change the next result.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from nnspec.compiler.optimize.program import Program, example, is_tensor


def seal_boundary(program: Program) -> None:
    graph = program.graph
    first_step = next(node for node in graph.nodes if node.op != "placeholder")
    for node in graph.find_nodes(op="placeholder"):
        readers = list(node.users)
        with graph.inserting_before(first_step):
            detached = program.call(accept, node, node.target, example(node).dtype)
        for reader in readers:
            reader.replace_input_with(node, detached)
    from_input: set[Node] = set()
    for node in graph.nodes:
        sources = filter(_carries_values, node.all_input_nodes)
        if node.op == "placeholder" or not from_input.isdisjoint(sources):
            from_input.add(node)
    output = graph.output_node()
    with graph.inserting_before(output):
        output.args = map_arg(
            output.args, lambda node: node if node in from_input else program.call("clone", node)
        )


def accept(x: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    if x.dtype != dtype and (dtype.is_floating_point or x.is_floating_point()):
        raise ValueError(f"{name} is {x.dtype}; this optimised model needs {dtype}")
    return x.detach()


def _carries_values(node: Node) -> bool:
    """Whether it is a tensor or several, and not a size."""
    result: Any = example(node)
    return is_tensor(node) or (isinstance(result, tuple) and isinstance(result[0], Tensor))
