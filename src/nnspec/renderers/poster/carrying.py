"""In the panel of a loop's step, says what the step before hands over, and what this one does."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from nnspec.compiler.graph.checked import Graph, Node, Wire
from nnspec.compiler.graph.modes import REPEAT
from nnspec.compiler.ops.conversions import Detach
from nnspec.renderers.poster.content import Box, Edge, Panel, Section
from nnspec.renderers.poster.equations import expression
from nnspec.renderers.poster.features import feature
from nnspec.renderers.poster.roles import shown_name
from nnspec.renderers.poster.wires import tag_for

BEFORE, FIRST = "from the step before", "from the first step"


def show_carried(panels: list[Panel]) -> None:
    homes = {graph: panel for panel in panels if not panel.main for graph in panel.graphs}
    done: set[Panel] = set()
    for box in (x for panel in panels for x in panel.boxes if x.role == "node" and x.stacked):
        nodes = box.members[0][1]
        for graph, carried in _in_a_row(nodes) if box.in_a_row else _in_a_repeat(nodes[-1]):
            panel = homes.get(graph)
            if panel and panel not in done and len(carried) > 1:  # one alone is the main path
                done.add(panel)
                _show(panel, graph, carried)


# For each input that an earlier step gives: which step that is, its graph, and its output.
Carried = dict[str, tuple[str, Graph, str]]


def _in_a_repeat(node: Node) -> Iterator[tuple[Graph, Carried]]:
    if node.mode is REPEAT and isinstance(graph := node.calls[-1].target, Graph):
        pairs = zip(graph.inputs, graph.outputs, strict=False)
        yield graph, {taken: (BEFORE, graph, given) for taken, given in pairs}


def _in_a_row(nodes: list[Node]) -> Iterator[tuple[Graph, Carried]]:
    graphs = {x.name: y for x in nodes if isinstance(y := x.calls[-1].target, Graph)}
    for before, node in pairwise(x for x in nodes if x.name in graphs):
        carried: Carried = {}
        for name, wire in zip(graphs[node.name].inputs, node.wires, strict=False):
            if wire and wire.name in (before.name, nodes[0].name) and wire.name in graphs:
                source = graphs[wire.name]
                output = list(source.outputs)[wire.path[0] if wire.path else 0]
                carried[name] = BEFORE if wire.name == before.name else FIRST, source, output
        yield graphs[node.name], carried
        yield from _in_a_repeat(node)
    yield from _in_a_repeat(nodes[0])


def _show(panel: Panel, graph: Graph, carried: Carried) -> None:
    section = panel.sections[0]
    handed: dict[Box, list[str]] = {}
    for box in (x for x in section.boxes if x.role == "input" and x.key and x.name in carried):
        step, source, output = carried[box.name]
        box.facts += (step,)
        if step == BEFORE and (maker := _twin_box(section, graph, source, output)):
            handed.setdefault(maker, []).append(box.title)
        elif step == FIRST and (line := _made_by(source, output, graph)):
            panel.notes.append(f"The first step makes {box.title} as {line}.")
    for maker, titles in handed.items():
        tag = tag_for(maker, f"next {', '.join(titles)}")
        tag.id, place = f"{maker.id}-0", section.boxes.index(maker) + 1
        ends = [x.target for x in section.edges if x.source is maker and x.target.role == "output"]
        given = {output for _, _, output in carried.values()}
        if own := next((x for x in ends if x.name in given), None):
            own.title = tag.title
        else:
            section.boxes.insert(place, tag)
            section.edges.append(Edge(maker, tag))


def _made_by(source: Graph, output: str, drawn: Graph) -> str:
    """From what the drawn step has too, which goes by the title of its box."""
    layers = (x for x in source.nodes.values() if x.calls and x.calls[0].parameters)
    common = {x.name: shown_name(x.calls[0]) for x in layers if x.name in drawn.nodes}
    return expression(source, source.outputs[output], common)


def _twin_box(section: Section, graph: Graph, source: Graph, output: str) -> Box | None:
    """The box that does in the drawn step what gives that output in another."""
    wanted = _maker(source, source.outputs[output])
    if wanted is None or len(getattr(wanted.result, "items", "")) > 1:
        return None
    boxes = (x for x in section.boxes if x.role == "node" and x.form != "tag" and x.key)
    nodes = {box: graph.nodes[box.key] for box in boxes if box.key in graph.nodes}
    found = [
        box
        for box, node in nodes.items()
        if (node is wanted if source is graph else _role(node, graph) == _role(wanted, source))
    ]
    return found[0] if len(found) == 1 else None


def _maker(graph: Graph, wire: Wire | None) -> Node | None:
    wire = graph.origin(wire)
    node = graph.nodes.get(wire.name) if wire else None
    if node and node.calls and isinstance(node.calls[0].target, Detach):
        return _maker(graph, node.wires[0])
    return node if node and node.calls else None


def _role(node: Node, graph: Graph) -> object:
    """A layer is known by its name, and a sum by the layers that feed it."""
    if node.shared or node.calls[0].parameters:
        return feature(node, graph)
    makers = filter(None, (_maker(graph, wire) for wire in node.wires))
    return node.calls[0].name, {_plain(x, graph) for x in makers}


def _plain(node: Node, graph: Graph) -> str:
    return feature(node, graph) if node.shared or node.calls[0].parameters else node.calls[0].name
