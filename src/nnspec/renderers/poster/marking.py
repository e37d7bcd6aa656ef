"""A difference between two models, as marks on the new one's boxes."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Graph
from nnspec.compiler.graph.difference import Difference
from nnspec.renderers.poster.content import Box, Edge, Poster, Section


def mark_poster(poster: Poster, found: Difference, all_panels: bool) -> None:
    """Without `all_panels`, only those with a mark are kept, unless none has one."""
    for panel in poster.panels:
        key = found.new.graph, panel.node.name if panel.node else ""
        new_copies = {call.target for call in found.new_copies.get(key, ())}
        panel.mark = "" if new_copies else found.marks.get(key, "")
        for section in panel.sections:
            for box in section.boxes:
                graphs = [graph for graph, nodes in box.members if nodes]
                new = any(
                    g is not found.new.graph and g.name not in found.old_blocks for g in graphs
                )
                box.mark = (
                    "added" if new or new_copies.intersection(graphs) else mark_of(box, found)
                )
            add_removed(section, found)
    changed = [p for p in poster.panels if p.mark or any(box.mark for box in p.boxes)]
    if changed and not all_panels:
        poster.panels = changed


def mark_of(box: Box, found: Difference) -> str:
    """A change inside a block marks its box only if no panel shows that inside."""
    for graph, nodes in box.members:
        for node in nodes:
            key = graph, node.name
            if key in found.new_copies and len(node.calls) == 1:  # a box for one of the copies
                return "added" if node.calls[0] in found.new_copies[key] else ""
            if key in found.marks or (key in found.changed_within and not box.defined_in):
                return found.marks.get(key, "changed")
    return ""


def add_removed(section: Section, found: Difference) -> None:
    """What was removed hangs from where it used to read."""
    boxes: dict[tuple[Graph, str], Box] = {}
    neighbours: dict[Graph, Box] = {}
    for box in (box for box in section.boxes if box.key and box.role != "output"):
        for graph, _ in box.members:
            boxes.setdefault((graph, box.name), box)
            neighbours.setdefault(graph, box)
    added: dict[str, Box] = {}
    for graph, neighbour in neighbours.items():
        scope = neighbour.key.removesuffix(neighbour.name) if neighbour.role == "node" else ""
        for name, (old, node) in found.removed.get(graph, {}).items():
            box = Box(
                f"{section.id}/removed-{scope}{name}", f"{node.calls[0].name} ({name})", "layout"
            )
            if added.setdefault(box.id, box) is not box:
                continue
            box.facts, box.mark = (str(node.result), "removed"), "removed"
            box.groups, box.name = neighbour.groups, node.calls[0].name
            sources = (old.origin(wire) for wire in node.reads())
            section.edges += [
                Edge(boxes[graph, wire.name], box)
                for wire in sources
                if wire and (graph, wire.name) in boxes
            ]
            section.boxes.append(box)
            boxes[graph, name] = box
