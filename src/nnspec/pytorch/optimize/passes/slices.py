"""Moves a slice ahead of the work that it would throw away, as far up as it can go.

It passes activations, and linears and LayerNorms if it leaves their axes whole. It passes a sum
of two tensors of one shape if the model takes only one input size, since at another they might
broadcast. Left alone: results that have another reader, and bounds that follow the input.
"""

from __future__ import annotations

from typing import Any

from torch.fx import Node

from nnspec.pytorch.optimize.layers import ACTIVATIONS
from nnspec.pytorch.optimize.program import Program, example, is_tensor, name_of, operand


def move_slices(program: Program) -> None:
    waiting = list(program.find("getitem"))
    while waiting:
        node = waiting.pop()
        work = operand(node)
        if node.all_input_nodes != [work] or not is_tensor(work) or len(work.users) > 1:
            continue
        whole = _whole_axes(operand(node, 1), example(work).dim())
        if whole is not None and (sources := _sources(program, work, whole)):
            with program.graph.inserting_before(node):
                sliced = {source: program.call_again(node, {work: source}) for source in sources}
                program.replace(node, program.call_again(work, sliced))
            waiting += sliced.values()


def _whole_axes(index: Any, rank: int) -> int | None:
    """How many of the last axes an index leaves whole. None unless it only takes ranges."""
    parts = index if isinstance(index, tuple) else (index,)
    if not all(part is ... or isinstance(part, slice) for part in parts):
        return None
    cut = [place for place, part in enumerate(parts) if part not in (..., slice(None))]
    if not cut:
        return None
    return (len(parts) if ... in parts[: cut[-1]] else rank) - 1 - cut[-1]


def _sources(program: Program, work: Node, whole: int) -> list[Node]:
    """The operands to slice in place of the result of `work`."""
    name = name_of(work)
    if name in ("add", "mul") and program.pinned:
        operands = work.all_input_nodes
        alike = all(is_tensor(x) and example(x).shape == example(work).shape for x in operands)
        return operands if alike else []
    passes = (
        name in ACTIVATIONS
        or (name == "linear" and whole >= 1)
        or (name == "layer_norm" and whole >= len(operand(work, 1)))
    )
    return [operand(work)] if passes else []
