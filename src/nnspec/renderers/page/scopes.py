"""The tables in which the page looks up a path of calls, such as `backbone.b3.cv1`.

A scope is the inside of one distinct call of a block, and the first is the model's own graph.
Identical calls share a scope, so the tables are only as large as the checked graph. A scope has
the `panel` that draws it, if any, its own `notes` if that draws others too, and its `steps`:

    box       the box that stands for the step, if it is drawn
    caption   that box's text in this scope, if it is not what the panel says of all calls
    numbered  whether a path names one of its copies, as in `layers.3`
    shared    the name of its shared weights
    runs      for each run of identical copies: how many, their details, and the scope they enter

Captions and details are indices into lists of the distinct ones.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby

from nnspec.compiler.graph.checked import Call, Graph, Model, Node
from nnspec.compiler.graph.modes import SINGLE
from nnspec.core.tensors import Value
from nnspec.renderers.layout.geometry import Rect, Shape
from nnspec.renderers.layout.sheet import Sheet
from nnspec.renderers.layout.sizing import box_face
from nnspec.renderers.page.calls import Json, call_details, shape_rows
from nnspec.renderers.poster.content import Box, Panel, Section
from nnspec.renderers.poster.panels import Panels
from nnspec.renderers.poster.sketch import RESHAPES, drawn_as
from nnspec.renderers.svg import box_text


class _Distinct:
    """A list that holds each value once."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self.indices: dict[str, int] = {}

    def index(self, value: object) -> int:
        index = self.indices.setdefault(json.dumps(value), len(self.values))
        if index == len(self.values):
            self.values.append(value)
        return index


class Scopes:
    def __init__(self, model: Model, panels: list[Panel], sheet: Sheet) -> None:
        """`panels` are the model's own. The family's sheet has others, whose symbols stay."""
        self.model, self.maker = model, Panels(model, symbols=False)
        self.shapes = {s.box: s for frame in sheet.frames for s in frame.diagram.shapes}
        self.parts = {panel.node: panel for panel in panels if panel.node}
        self.homes = {graph: panel for panel in panels if not panel.node for graph in panel.graphs}
        self.positions = {g: n for p in panels if not p.main for n, g in enumerate(p.graphs)}
        self.details, self.captions = _Distinct(), _Distinct()
        self.numbers: dict[tuple[Graph, str], int] = {}
        self.found: list[tuple[Graph, Panel | None, Section]] = []

    def tables(self) -> Json:
        self.number(self.model.graph)
        # Each scope adds those that it enters to the end of `found`.
        scopes = [self.scope(*found) for found in self.found]
        return {"scopes": scopes, "details": self.details.values, "captions": self.captions.values}

    def number(self, graph: Graph, caller: Node | None = None, copy: int = 0) -> int:
        """A main part has a section for each copy, even if they are identical."""
        panel: Panel | None
        if caller and caller in self.parts:
            panel = self.parts[caller]
            section = panel.sections[copy]
        else:
            panel = self.homes.get(graph)
            section = panel.sections[0] if panel else Section([], [])
        if (graph, section.id) not in self.numbers:
            self.numbers[graph, section.id] = len(self.found)
            self.found.append((graph, panel, section))
        return self.numbers[graph, section.id]

    def scope(self, graph: Graph, panel: Panel | None, section: Section) -> Json:
        boxes = {box.id.removeprefix(f"{section.id}/"): box for box in section.boxes}
        position = self.positions[graph] if panel and not panel.main else 0
        # The nodes of each box: in this scope, one for the box and any that are folded into it.
        groups = {box: box.members[position][1] for box in section.boxes if box.role == "node"}
        folded = {node: box for box, nodes in groups.items() for node in nodes[:-1]}
        steps = {}
        for key, node in _steps(graph, "", boxes if panel else None):
            box = boxes.get(key) or folded.get(node)
            group = groups[box] if box else [node]
            # Stacked nodes and the terms of a sum share a box, but each has a call of its own.
            is_one_step = isinstance(group[0].calls[0].target, RESHAPES) if group[1:] else True
            steps[key] = self.step(node, group if is_one_step else [node], box)
        for key, box in boxes.items():
            if key not in steps and (value := _carried(box, graph, groups.get(box))) is not None:
                details = self.details.index({"tensors": shape_rows([(box.name, value)])})
                steps[key] = {"box": box.id, "runs": [[1, details, None]]}
        scope: Json = {"panel": panel and panel.name, "steps": steps}
        if panel and not panel.main and len(panel.graphs) > 1:
            [own] = self.maker.definitions([graph])
            scope["notes"] = own.notes
            for alone in own.boxes:
                if alone.key in steps and (caption := self.caption(alone, boxes.get(alone.key))):
                    steps[alone.key]["caption"] = self.captions.index(caption)
        return scope

    def step(self, node: Node, group: list[Node], box: Box | None) -> Json:
        def run_of(copy: int, call: Call) -> tuple[Call, int | None]:
            block = call.target
            return call, self.number(block, node, copy) if isinstance(block, Graph) else None

        # The rounds of a loop are one module, and need numbers only if their shapes differ.
        numbered = node.mode.numbered or len(set(node.calls)) > 1
        calls = node.calls if numbered else node.calls[:1]
        runs = []
        for (call, enters), copies in groupby(run_of(*pair) for pair in enumerate(calls)):
            details = call_details(group, call if node is group[-1] else group[-1].calls[0])
            runs.append([len(list(copies)), self.details.index(details), enters])
        step = {"box": box and box.id, "numbered": numbered, "shared": node.shared}
        return {name: value for name, value in step.items() if value} | {"runs": runs}

    def caption(self, alone: Box, merged: Box | None) -> list[list[object]]:
        """The lines of a box for one call, placed about the centre of the box for all."""
        if merged is None or merged not in self.shapes or merged.form != "box":
            return []
        drawn = self.shapes[merged].face
        face = box_face(alone, drawn.width)
        if (face.title, face.details) == (drawn.title, drawn.details):
            return []
        labels = box_text(Shape(alone, face, Rect(0, 0, 0, 0)))
        return [[x.text, x.x, x.y, x.style.size, x.style.bold, x.role] for x in labels]


def _steps(graph: Graph, prefix: str, boxes: dict[str, Box] | None) -> Iterator[tuple[str, Node]]:
    """A graph's nodes. Those of a block that a panel draws inline take the place of its call."""
    for name, node in graph.nodes.items():
        key = prefix + name
        block = node.calls[0].target if node.calls and node.mode is SINGLE else None
        if boxes and key not in boxes and isinstance(block, Graph) and drawn_as(block) == "inline":
            yield from _steps(block, f"{key}.", boxes)
        elif node.calls:
            yield key, node


def _carried(box: Box, graph: Graph, nodes: list[Node] | None) -> Value:
    """What an input, an output or a tag carries. An optional one may carry nothing."""
    if nodes:
        return nodes[-1].result
    if box.role == "input":
        return graph.inputs[box.name]
    return graph.value(graph.outputs[box.name])
