"""Knows a block that hides later keys from each query, by what it computes:

scores + Where(−inf, 0) of (a column of 0, 1, 2 … < a row of 0, 1, 2 …)
"""

from __future__ import annotations

from math import inf

from nnspec.compiler.graph.checked import Graph, Node, Wire
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.arithmetic import Add
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.comparisons import Lt, Where
from nnspec.compiler.ops.reshaping import Reshape
from nnspec.compiler.ops.sources import Arange
from nnspec.core.tensors import Tensor


def hides_later_keys(node: Node) -> bool:
    block = node.calls[0].target if node.mode is SINGLE and not node.shared else None
    if not isinstance(block, Graph) or len(block.inputs) != 1 or len(block.outputs) != 1:
        return False
    ((name, scores),), (result,) = block.inputs.items(), block.outputs.values()
    if not isinstance(scores, Tensor) or len(scores.shape) < 2 or any(block.weights("")):
        return False

    def inputs_of(wire: Wire | None, kind: type[Op], count: int, **wanted: object) -> list[Wire]:
        """Raises `LookupError` unless the wire comes from such an op."""
        step = block.nodes[wire.name if wire else ""]
        op = step.calls[0].target
        if step.mode is not SINGLE or type(op) is not kind or len(step.wires) != count:
            raise LookupError
        if any(getattr(op, argument) != value for argument, value in wanted.items()):
            raise LookupError
        return list(filter(None, step.wires))

    queries, keys = scores.shape[-2:]
    try:
        x, mask = inputs_of(result, Add, 2)
        (later,) = inputs_of(mask, Where, 1, input=-inf, other=0)
        column, row = inputs_of(later, Lt, 2)
        (counted,) = inputs_of(column, Reshape, 1, shape=(-1, 1))
        inputs_of(counted, Arange, 0, start=0, step=1, end=queries)
        inputs_of(row, Arange, 0, start=0, step=1, end=keys)
    except LookupError:
        return False
    return x == Wire(name)
