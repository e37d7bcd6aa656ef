"""On CUDA, replays a captured graph, which saves launching each kernel from Python."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from nnspec.compiler.optimize.check import require_close


class Replay(nn.Module):
    """Captures one graph, for the example's shapes. Other inputs run the module as it is."""

    def __init__(self, module: nn.Module, example: Sequence[Tensor]) -> None:
        super().__init__()
        self.module, self.lock = module, threading.Lock()
        self.inputs = [torch.zeros_like(x) for x in example]
        wanted = module(*example)  # also lets the libraries set up, which a capture cannot
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(example[0].device), torch.cuda.graph(self.graph):
            self.outputs = module(*self.inputs)
        for pair in zip(tree_leaves(self(*example)), tree_leaves(wanted), strict=True):
            require_close(pair[0], pair[1], "an output of the CUDA graph")

    @torch.no_grad()
    def forward(self, *inputs: Tensor, **named: Tensor) -> Any:
        if named or list(map(_kind, inputs)) != list(map(_kind, self.inputs)):
            return self.module(*inputs, **named)
        with self.lock:
            for slot, x in zip(self.inputs, inputs, strict=True):
                slot.copy_(x)
            self.graph.replay()
            return tree_map(torch.clone, self.outputs)


def _kind(x: Tensor) -> tuple[Any, ...]:
    return x.shape, x.dtype, x.device
