"""What a poster says of experts, scans, loops, and frozen and training-only nodes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from nnspec.compiler.graph.checked import Graph, Node, called_by
from nnspec.compiler.ops.control import Scan
from nnspec.compiler.ops.conversions import Detach
from nnspec.compiler.ops.unused import Unused
from nnspec.core.diagnostics import count
from nnspec.renderers.numbers import parameters_text

MOST_HOLDERS = 3


class Usage(NamedTuple):
    """How a node runs its block, as far as the block's panel shows it."""

    piece: str = ""  # what its shapes are of, if not of a whole sample
    steps: tuple[str, ...] = ()  # the inputs that are one step of a sequence
    states: tuple[str, ...] = ()


def usages(graphs: Iterable[Graph]) -> dict[Graph, set[Usage]]:
    """For each block that the graphs call."""
    found: dict[Graph, set[Usage]] = {}
    for node in (node for graph in graphs for node in graph.nodes.values()):
        for block in called_by([node]):
            found.setdefault(block, set()).add(_usage(node, block))
    return found


def _usage(node: Node, block: Graph) -> Usage:
    if isinstance(scan := node.control, Scan):
        states = tuple(list(block.outputs)[output] for output, _ in scan.carried)
        return Usage("One step of a scan", tuple(block.inputs)[: scan.sequences], states)
    return Usage("One token in one expert" if node.chosen else "")


def loops(node: Node) -> bool:
    """Whether one set of weights runs again on its own result."""
    return isinstance(node.control, Scan) or (node.mode.tied and len(node.calls) > 1)


def tally(node: Node) -> str:
    """`2 of 8 experts`, `repeats=3` or `scan of 100 steps`."""
    if isinstance(scan := node.control, Scan):
        axis = f" along axis {scan.dim}" if scan.dim != 1 else ""
        return f"scan of {node.runs} steps{axis}"
    if node.chosen:
        return f"{node.chosen} of {len(node.calls)} experts"
    return node.mode.tally.format(len(node.calls))


def frozen_fact(nodes: list[Node]) -> str:
    """For one node, in each call of the block that holds it."""
    frozen = [call.frozen for node in nodes for call in node.calls]
    if not any(frozen):
        return ""
    if all(frozen):
        return "frozen"
    return f"{frozen.count(True)} of {len(frozen)} frozen" if len(nodes) == 1 else "some frozen"


def units(root: Graph) -> dict[Graph, set[str]]:
    """`token` for each block that runs inside experts, and `step` for each inside a scan."""
    found: dict[Graph, set[str]] = {root: set()}
    for graph in reversed(root.descendants()):
        for node in graph.nodes.values():
            for block in called_by([node]):
                found.setdefault(block, set()).update(found[graph])
                if node.control:
                    found[block].add("token" if node.chosen else "step")
    return found


def runs_text(evaluating: int, training: int, per: set[str]) -> str:
    """`twice` or `8 times per token`, from how often a block runs in each mode."""
    unit = f" per {' and '.join(sorted(per))}" if per else ""
    if not evaluating:
        return f"{times_text(training)}{unit}, in training only"
    if evaluating == training:
        return f"{times_text(evaluating)}{unit}"
    return f"{times_text(evaluating)}{unit}, and {times_text(training)} in training"


def times_text(times: int) -> str:
    return {1: "once", 2: "twice"}.get(times, f"{times:,} times")


def unused_notes(graph: Graph) -> dict[str, str]:
    """For each node that only holds weights, which has no wire and so gets no box."""
    found = {}
    for node in graph.nodes.values() if len(graph.nodes) > 1 else ():
        if node.calls and isinstance(op := node.calls[0].target, Unused):
            amount = f"{parameters_text(node.parameters)} parameters"
            amount = amount if node.parameters else "some buffers"
            holders = _holders(op.names.split())
            found[node.name] = f"Inference skips {amount}, among those of {holders}."
    return found


def _holders(keys: list[str]) -> str:
    """The few modules that hold them, as deep down as they are few."""
    paths = [re.sub(r"\.\d.*|\.[^.]*$", "", key, count=1).split(".") for key in keys]
    for depth in range(max(map(len, paths), default=1), 0, -1):
        names = list(dict.fromkeys(".".join(path[:depth]) for path in paths))
        if len(names) <= MOST_HOLDERS:
            break
    leaves = list(
        dict.fromkeys(re.sub(r"(\.\d+)*\.[^.]*$", "", x).rpartition(".")[2] for x in keys)
    )
    if depth == 1 and len(leaves) <= MOST_HOLDERS:  # they are spread over the whole model
        names = leaves
    return ", ".join([*names[:MOST_HOLDERS], "…"] if names[MOST_HOLDERS:] else names)


def detach_note(graph: Graph) -> str:
    nodes = [x for x in graph.nodes.values() if x.calls and isinstance(x.calls[0].target, Detach)]
    hidden = [node for node in nodes if not any(node.calls[0].prose) and len(graph.nodes) > 1]
    return f"Training stops the gradient in {count(len(hidden), 'place')} here." if hidden else ""
