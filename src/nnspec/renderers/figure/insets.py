"""The insides of closed blocks, each drawn once, beside the network or under it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

from nnspec.compiler.graph.checked import Graph, Node, called_by
from nnspec.renderers.figure.content import Subject, add_shapes, content_of
from nnspec.renderers.figure.detail import MEDIUM, NARROW, PLAIN, Detail
from nnspec.renderers.figure.opening import likeness, outline
from nnspec.renderers.figure.stack import PADDING, heading, sideways, stacks
from nnspec.renderers.layout.geometry import Diagram, Rect
from nnspec.renderers.poster.content import Box, Group, Section
from nnspec.renderers.poster.kinds import kind_of
from nnspec.renderers.poster.selecting import bypass
from nnspec.renderers.poster.sketch import drawn_as, is_empty

GAP = 16
LEAST_CORNER = 250
MOST_INSETS = 4  # of our own choosing
MOST_STEPS = 32  # in one of those
FOLDED_BOXES = 12  # an inset with fewer is never folded
LEAST_SHARE = 0.04  # of the model's parameters or FLOPs


@dataclass(eq=False)
class Inset:
    """The calls of one block that are wired alike."""

    graph: Graph
    alike: list[Graph]
    calls: int
    share: float
    required: bool = False
    stressed: bool = False  # it is highlighted or marked, or holds something that is

    @property
    def steps(self) -> int:
        return sum(1 for node in self.graph.nodes.values() if node.calls)

    @property
    def worth(self) -> float:
        """Attention has few of the parameters, and is what readers look for."""
        share = 1 if kind_of(self.graph) == "attention" else self.share
        return share * self.steps


class Insets:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.model = subject, subject.policy.model
        self.built, self.runs = self.model.times_built(), self.model.times_called()

    def wanted(self, section: Section, drawn: list[Section]) -> list[Inset]:
        """For the closed blocks of a section that are not `drawn` already, the best first."""
        shown = {graph for other in drawn for box in other.boxes for graph, _ in box.members}
        outlines, titles = set(map(outline, shown)), set(map(_title, shown))
        found: dict[object, Inset] = {}
        for box in section.boxes:
            for node in (node for _, nodes in box.members for node in nodes[-1:]):
                for block in called_by([node]):
                    if outline(block) not in outlines and not is_empty(block):
                        if outline(block) not in found:
                            found[outline(block)] = self._inset(block)
                        self._add(found[outline(block)], box, node)
        # Of a block's several wirings, the commonest stands for it, unless it has its own title.
        best: dict[str, Inset] = {}
        for inset in sorted(found.values(), key=lambda x: (x.required, x.stressed, x.calls)):
            best[_title(inset.graph)] = inset
        chosen = [
            inset
            for title, inset in best.items()
            if inset.required or (title not in titles and self._is_worth(inset))
        ]
        return sorted(chosen, key=lambda x: (not x.required, -x.worth))

    def _inset(self, block: Graph) -> Inset:
        own = (graph for graph in self.built if graph.definition is block.definition)
        alike = [graph for graph in own if outline(graph) == outline(block)]
        parameters = sum(graph.parameters * self.built[graph] for graph in alike)
        flops = sum(graph.flops * self.runs[graph] for graph in alike)
        share = max(parameters / max(1, self.model.parameters), flops / max(1, self.model.flops))
        return Inset(block, alike or [block], sum(self.runs[graph] for graph in alike), share)

    def _add(self, inset: Inset, box: Box, node: Node) -> None:
        asked = self.subject.policy.asked
        inset.required |= bool(asked and asked.reaches(node))
        if found := self.subject.difference:  # a further call of a known block needs no inset
            within = any((graph, node.name) in found.changed_within for graph, _ in box.members)
            inset.stressed |= within or inset.graph.name not in found.old_blocks
        if self.subject.highlighted.calls and box.emphasis != "faint":
            inset.stressed |= box.emphasis == "strong" or kind_of(inset.graph) != "conv"

    def _is_worth(self, inset: Inset) -> bool:
        if (
            self.subject.policy.asked
            or drawn_as(inset.graph) != "panel"
            or inset.steps > MOST_STEPS
        ):
            return False
        if self.subject.has_focus:
            return inset.stressed
        return inset.share >= LEAST_SHARE and kind_of(inset.graph) != "conv"

    def section(self, inset: Inset, name: str, detail: Detail) -> Section:
        """Shapes are left out if the calls differ in them."""
        level = PLAIN._replace(light_layers=detail.light_layers)
        content = content_of(
            self.subject, inset.graph, name, level, lambda node, scopes: False, alike=inset.alike
        )
        if detail.shapes and len(set(map(likeness, inset.alike))) == 1:
            add_shapes(content)
        section = content.section
        if inset.stressed and not any(box.emphasis == "strong" for box in section.boxes):
            for box in section.boxes:
                box.emphasis = ""
        outputs = [box for box in section.boxes if box.role == "output"]
        bypass(section, outputs if len(outputs) == 1 else ())
        for box in section.boxes:
            if box.role == "input":
                box.form, box.facts = "tag", ()
        return section

    def drawings(self, inset: Inset, section: Section, room: int) -> Iterator[Diagram]:
        """Each in a frame at the origin, the handsomest first."""
        group = Group(section.id, _title(inset.graph), inset=True)
        for widest in (MEDIUM, NARROW):
            for diagram in islice(stacks(section, widest, room), 1):
                yield _framed(group, diagram)
        yield _framed(group, sideways(section, NARROW))
        if inset.required or len(section.boxes) >= FOLDED_BOXES:
            for diagram in islice(stacks(section, NARROW, room - 2 * PADDING), 1, None):
                yield _framed(group, diagram)


def _title(graph: Graph) -> str:
    return graph.prose.label or graph.name


def _framed(group: Group, diagram: Diagram) -> Diagram:
    bounds = diagram.bounds()
    labels, left, right = heading(group, bounds.x - PADDING, bounds.right + PADDING, [], NARROW)
    top = bounds.y - max((label.y for label in labels), default=0) - PADDING
    diagram.labels += [label._replace(y=label.y + top) for label in labels]
    diagram.outlines.insert(
        0, (group, Rect(left, top, right - left, bounds.bottom + PADDING - top))
    )
    return diagram.moved(-left, -top)


def footprint(diagram: Diagram) -> list[Rect]:
    """Steps that cover a diagram from its top left, and leave the room under a short column."""
    bounds = diagram.bounds()
    rects = [*(s.rect for s in diagram.shapes), *diagram.bands, *(r for _, r in diagram.outlines)]
    corners = [(rect.right, rect.bottom) for rect in rects]
    corners += [point for _, points in diagram.routes for point in points]
    steps: list[Rect] = []
    for x, y in sorted(corners, reverse=True):
        if not steps or y - bounds.y > steps[-1].height:
            steps.append(Rect(0, 0, x - bounds.x, y - bounds.y))
    # Only a corner that an inset could fill is left open.
    lowest = next((s for s in steps if bounds.height - s.height < LEAST_CORNER), steps[-1])
    steps = [*steps[: steps.index(lowest)], lowest._replace(height=bounds.height)]
    return steps if bounds.width - steps[-1].width >= LEAST_CORNER else [bounds._replace(x=0, y=0)]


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
