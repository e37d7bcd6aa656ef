"""Says which calls of a block shrink or enlarge their map, where no param does."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

from nnspec.compiler.graph.checked import Graph, called_by
from nnspec.compiler.ops.convolution import Convolution
from nnspec.core.tensors import Shape, tensors
from nnspec.renderers.poster.content import Box, Panel
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.switches import among_copies
from nnspec.renderers.poster.titles import class_title

_SAID = re.compile(r"stride|\bs=|[dD]ownsampl")


def name_strides(panels: list[Panel], times: Mapping[Graph, int]) -> None:
    """For a class whose calls differ in their stride."""
    calls: dict[str, list[Graph]] = defaultdict(list)
    for graph in (x for x in times if times[x]):
        calls[class_title(graph)].append(graph)
    mixed = {title for title, own in calls.items() if len({*map(_stride, own)}) > 1}
    for box in (x for panel in panels for x in panel.boxes if x.kind == "block" and x.key):
        rows = [[x.target for x in nodes[-1].calls] for _, nodes in box.members if nodes]
        blocks = [x for row in rows for x in row if isinstance(x, Graph)]
        if not blocks or class_title(blocks[0]) not in mixed or box.in_a_row:
            continue
        stride = max(map(_stride, blocks))
        if stride > 1 and not _SAID.search(" ".join([box.title, *box.facts])):
            patterns = {tuple(isinstance(x, Graph) and _stride(x) > 1 for x in y) for y in rows}
            box.facts += (among_copies(f"with stride {stride}", patterns),)
    for panel in (x for x in panels if not x.main and class_title(x.graphs[0]) in mixed):
        _note_undrawn(panel, panels, calls[class_title(panel.graphs[0])], times)
    for panel in panels:
        _name_enlargements(panel)


def _name_enlargements(panel: Panel) -> None:
    """For boxes of one class that bring maps of several sizes to one, as side outputs do."""
    factors: dict[tuple[str, Shape], dict[Box, int]] = defaultdict(dict)
    for box in (x for x in panel.boxes if x.kind == "block" and x.key and not x.stacked):
        blocks = called_by(node for _, nodes in box.members for node in nodes)
        if len(blocks) == 1 and (factor := _enlargement(blocks[0])) > 1:
            factors[class_title(blocks[0]), tensors(blocks[0].result)[0].shape][box] = factor
    for own in (x for x in factors.values() if len(set(x.values())) > 1):
        for box, factor in own.items():
            box.facts += (f"upsamples ×{factor}",)


def _enlargement(block: Graph) -> int:
    maps = [x.shape for value in (*block.inputs.values(), block.result) for x in tensors(value)]
    if len(maps) != 2 or any(len(shape) != 3 for shape in maps):
        return 1
    factor = maps[1][-1] // maps[0][-1]
    return factor if maps[1][1:] == tuple(factor * side for side in maps[0][1:]) else 1


def _note_undrawn(
    panel: Panel, panels: list[Panel], calls: list[Graph], times: Mapping[Graph, int]
) -> None:
    drawn = (x for other in panels for x in (*other.graphs, *other.covers) if x in calls)
    if all(_stride(x) == 1 for x in drawn) and not _SAID.search(" ".join(panel.notes)):
        strided = [x for x in calls if _stride(x) > 1]
        name = _strided_layer(strided[0])
        count, total = (sum(times[x] for x in own) for own in (strided, calls))
        panel.notes.append(f"{count:,} of the {total:,}: stride {_stride(strided[0])} in {name}.")


@per_graph
def _stride(block: Graph) -> int:
    """Of the convolution that is all by which its map shrinks, if one is."""
    sources = [x for value in list(block.inputs.values())[:1] for x in tensors(value)]
    shapes = [x.shape for x in (*sources[:1], *tensors(block.result)[:1]) if len(x.shape) == 3]
    if len(shapes) < 2 or len(block.inputs) > 2 or shapes[0][1:] == shapes[1][1:]:
        return 1
    sides = {x: tuple(-(-side // x) for side in shapes[0][1:]) for x in _strides_in(block)}
    return next((stride for stride, new in sides.items() if new == shapes[1][1:]), 1)


def _strides_in(block: Graph) -> list[int]:
    calls = (x for y in block.descendants() for node in y.nodes.values() for x in node.calls[:1])
    return [max(x.target.each("stride")) for x in calls if isinstance(x.target, Convolution)]


def _strided_layer(block: Graph) -> str:
    """The first node whose result is smaller than the block's input."""
    sides = tensors(next(iter(block.inputs.values())))[0].shape[1:]
    nodes = (node for node in block.nodes.values() if node.calls and node.calls[0].parameters)
    smaller = (x for x in nodes if any(y.shape[1:] < sides for y in tensors(x.result)))
    return next((re.sub(r"(?<=[a-z])_conv2d.*", "", x.name) for x in smaller), "a layer")
