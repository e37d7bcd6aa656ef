"""Puts a weight back in the arithmetic that got it as a Python number, as from `k.item()`.

The number is known only by its value, so this is a guess, which a run with other weights confirms.
"""

from __future__ import annotations

from nnspec.importing.modules.constructs import Rewriter, aten
from nnspec.pytorch.capture import Captured, facts, plain_name

ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "pow"}


def fold_readouts(captured: Captured) -> bool:
    reads = [x for x in captured.reads if facts(x.node).from_weights and not x.from_inputs]
    nodes, found = list(captured.graph.nodes), False
    for read in (x for x in reads if x.number is not None):
        for node in nodes[read.position :]:
            given = node.args[1] if plain_name(node) in ARITHMETIC else None
            if isinstance(given, float) and given == read.number:
                new = Rewriter(captured, node, facts(node).stack)
                weight = new.reshape(read.node, ())
                node.update_arg(1, new.call(weight, (), aten.detach.default, weight))
                found = True
    return found
