"""Keeps the caller's tensors apart from the copy's.

Inputs are detached, so no gradient is recorded, and must have the dtype that the kernels were
chosen for: oneDNN would take an image of bytes, and give bytes back.
"""

from __future__ import annotations

import torch
from torch import Tensor

from nnspec.pytorch.optimize.program import Program, example


def seal_boundary(program: Program) -> None:
    graph = program.graph
    first_step = next(node for node in graph.nodes if node.op != "placeholder")
    for node in graph.find_nodes(op="placeholder"):
        readers = list(node.users)
        with graph.inserting_before(first_step):
            detached = program.call(accept, node, node.target, example(node).dtype)
        for reader in readers:
            reader.replace_input_with(node, detached)


def accept(x: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    if x.dtype != dtype and (dtype.is_floating_point or x.is_floating_point()):
        raise ValueError(f"{name} is {x.dtype}; this optimised model needs {dtype}")
    return x.detach()
