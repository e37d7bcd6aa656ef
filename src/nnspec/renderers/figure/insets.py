"""The insides of closed blocks, each drawn once, beside the network or under it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from nnspec.compiler.graph.checked import Graph, Node, called_by
from nnspec.renderers.figure.content import Subject, add_shapes, content_of
from nnspec.renderers.figure.detail import MEDIUM, NARROW, PLAIN, Detail
from nnspec.renderers.figure.stack import PADDING, heading, sideways, stacks
from nnspec.renderers.layout.geometry import Diagram, Rect
from nnspec.renderers.poster.captions import kind_of
from nnspec.renderers.poster.content import Box, Group, Section
from nnspec.renderers.poster.selecting import bypass
from nnspec.renderers.poster.sketch import drawn_as, is_empty, sketch, wiring

GAP = 16
MOST_INSETS = 4  # of our own choosing
MOST_BOXES = 24  # in one of those
LEAST_SHARE = 0.04  # of the model's parameters or FLOPs


@dataclass(eq=False)
class Inset:
    """The calls of one block that are wired alike."""

    graphs: Counter[Graph] = field(default_factory=Counter)
    required: bool = False
    stressed: bool = False  # it is highlighted or marked, or holds something that is
    share: float = 0

    @property
    def graph(self) -> Graph:
        return self.graphs.most_common(1)[0][0]


class Insets:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.times = subject.policy.model.times_built()
        self.runs = subject.policy.model.times_called()

    def wanted(self, sections: list[Section]) -> list[Inset]:
        """For the closed blocks of some drawings, the best first. None is drawn there already."""
        boxes = [box for section in sections for box in section.boxes if box.kind != "weights"]
        drawn = {graph for box in boxes for graph, _ in box.members}
        shown = {(graph.definition, wiring(sketch(graph))) for graph in drawn}
        found: dict[object, Inset] = {}
        for box in boxes:
            for node in (node for _, nodes in box.members for node in nodes[-1:]):
                for block in called_by([node]):
                    key = block.definition, wiring(sketch(block))
                    if key not in shown and not is_empty(block):
                        self._add(found.setdefault(key, Inset()), box, node, block)
        # Of a block's several wirings, the commonest stands for it, unless it has a name.
        best = {}
        for inset in sorted(
            found.values(), key=lambda x: (x.required, x.stressed, x.graphs.total(), x.share)
        ):
            best[_title(inset.graph)] = inset
        titles = {_title(graph) for graph in drawn}
        chosen = [
            x
            for title, x in best.items()
            if x.required or (title not in titles and self._is_worth(x))
        ]
        return sorted(chosen, key=lambda x: (not x.required, not x.stressed, -x.share))

    def _add(self, inset: Inset, box: Box, node: Node, block: Graph) -> None:
        model, asked = self.subject.policy.model, self.subject.policy.asked
        if block not in inset.graphs:
            inset.share += max(
                block.parameters * self.times[block] / max(1, model.parameters),
                block.flops * self.runs[block] / max(1, model.flops),
            )
        inset.graphs[block] += sum(1 for call in node.calls if call.target is block)
        inset.required |= bool(asked and asked.reaches(node))
        inset.stressed |= box.emphasis == "strong" or bool(box.mark)

    def _is_worth(self, inset: Inset) -> bool:
        if self.subject.policy.asked or drawn_as(inset.graph) != "panel":
            return False
        if self.subject.highlighted.calls or self.subject.difference:
            return inset.stressed
        return inset.share >= LEAST_SHARE and kind_of(inset.graph) != "conv"

    def section(self, inset: Inset, name: str, detail: Detail) -> Section:
        """Sizes are left out where the calls differ in them."""
        level = PLAIN._replace(light_layers=detail.light_layers)
        content = content_of(self.subject, inset.graph, name, level, lambda node, scopes: False)
        alike = {str(graph.result) for graph in inset.graphs}
        if detail.shapes and len(alike) == 1:
            add_shapes(content)
        section = content.section
        outputs = [box for box in section.boxes if box.role == "output"]
        bypass(section, outputs if len(outputs) == 1 else ())
        for box in section.boxes:
            if box.role == "input":
                box.form, box.facts = "tag", ()
        return section

    def drawings(self, inset: Inset, section: Section) -> Iterator[Diagram]:
        """Each in a frame at the origin."""
        title = _title(inset.graph)
        if len({_title(graph) for graph in inset.graphs}) > 1:
            title = inset.graph.name
        group = Group(section.id, title, inset=True)
        for widest in (MEDIUM, NARROW):
            yield _framed(group, next(stacks(section, widest)))
        yield _framed(group, sideways(section, NARROW))


def _title(graph: Graph) -> str:
    return graph.prose.label or graph.name


def _framed(group: Group, diagram: Diagram) -> Diagram:
    bounds = diagram.bounds()
    labels, left, right = heading(group, bounds.x - PADDING, bounds.right + PADDING, [])
    top = bounds.y - max((label.y for label in labels), default=0) - PADDING
    diagram.labels += [label._replace(y=label.y + top) for label in labels]
    diagram.outlines.insert(
        0, (group, Rect(left, top, right - left, bounds.bottom + PADDING - top))
    )
    return diagram.moved(-left, -top)


def best_place(taken: list[Rect], size: Rect, room: int) -> Rect | None:
    """The highest free place, and then the leftmost."""
    xs = sorted({0, *(rect.right + GAP for rect in taken)})
    ys = sorted({0, *(rect.bottom + GAP for rect in taken)})
    for y, x in product(ys, xs):
        place = Rect(x, y, size.width, size.height)
        if place.right <= room and not any(_near(place, rect) for rect in taken):
            return place
    return None


def _near(a: Rect, b: Rect) -> bool:
    across = a.x < b.right + GAP and b.x < a.right + GAP
    return across and a.y < b.bottom + GAP and b.y < a.bottom + GAP
