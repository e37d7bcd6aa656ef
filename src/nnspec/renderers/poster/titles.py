"""The titles of panels, and what a box need not say once they and the other boxes are known."""

from __future__ import annotations

import re
from collections import Counter

from nnspec.compiler.graph.checked import Graph, Node
from nnspec.renderers.poster.arguments import brief
from nnspec.renderers.poster.content import Panel, Section
from nnspec.renderers.poster.listing import side_by_side
from nnspec.renderers.poster.roles import only_counts, shown_name, tells_role
from nnspec.renderers.poster.sketch import own_words

LONGEST_FEATURE = 14  # letters
SHORT_DOC = 40  # letters, which can be said again in each box


def part_title(node: Node, graphs: list[Graph], model: Graph) -> str:
    """With its node's name, if that gives its role."""
    title = panel_title(graphs)
    if own_words(graphs[0]) or not tells_role(node.name, node.calls[0], title, "block", model):
        return title
    return f"{title} ({node.name})"


def panel_title(graphs: list[Graph]) -> str:
    labels = {graph.prose.label for graph in graphs}
    return (labels.pop() if len(labels) == 1 else None) or graphs[0].name


def wiring_titles(groups: list[list[Graph]]) -> list[str]:
    """Titles that tell a block's wirings apart: by label, by node, by param, or by number."""
    titles = [panel_title(graphs) for graphs in groups]
    if len(set(titles)) == len(titles):
        return titles
    built = [[name for name, node in graphs[0].nodes.items() if node.calls] for graphs in groups]
    extra = [[x for x in names if not all(x in other for other in built)] for names in built]
    stems = [
        list(dict.fromkeys(_feature(graphs[0].nodes[x]) for x in names))
        for names, graphs in zip(extra, groups, strict=True)
    ]
    extra = stems if len(set(map(tuple, stems))) == len(groups) else extra
    by_node = [f" with {', '.join(names[:2])}" if names else "" for names in extra]
    options = [by_node] + [
        [f" ({name}={side_by_side(brief(g.params[name]) for g in graphs)})" for graphs in groups]
        for name in groups[0][0].params
        if all(len({repr(g.params[name]) for g in graphs}) == 1 for graphs in groups)
    ]
    numbered = [f" ({number})" for number in range(1, len(groups) + 1)]
    suffixes = next((option for option in options if len(set(option)) == len(groups)), numbered)
    return [title + suffix for title, suffix in zip(titles, suffixes, strict=True)]


def _feature(node: Node) -> str:
    """What a node adds to a block: its name, or where that says little, its op."""
    stem = re.sub(r"(_\d+)+$", "", node.name)
    if re.fullmatch(r"add\d*", stem):
        return "residual"
    return shown_name(node.calls[0]) if stem[-1].isdigit() or len(stem) > LONGEST_FEATURE else stem


def name_blocks(section: Section) -> None:
    """Where the author has labelled nothing, node names tell the calls of one block apart."""
    calls = {
        box: nodes[-1] for box in section.boxes if box.key for _, nodes in box.members[:1] if nodes
    }
    if not any(node.calls[0].prose.label for node in calls.values()):
        times = Counter(node.calls[0].name for node in calls.values())
        for box, node in calls.items():
            is_twin = box.kind == "block" and times[node.calls[0].name] > 1
            if is_twin and not box.named and not only_counts(node.name, node.calls[0]):
                box.title += f" ({node.name})"


def describe_once(panels: list[Panel]) -> None:
    """A closed block is described in its first box, or not at all if a panel has its name."""
    said: set[tuple[str, str]] = set()
    names = {panel.title.partition(" ")[0] for panel in panels}
    for box in (box for panel in panels for box in panel.boxes if not box.defined_in):
        calls = [node.calls[0] for _, nodes in box.members[:1] for node in nodes[-1:]]
        if not calls or calls[0].prose.doc or not isinstance(block := calls[0].target, Graph):
            continue
        name = panel_title([block])
        if name in names and not own_words(block):  # it is another form of that panel's block
            box.facts = tuple(fact for fact in box.facts if not fact.endswith(" steps"))
            box.doc = ""
        is_long = block.definition.hints.get("draw") == "box" or len(box.doc) > SHORT_DOC
        if is_long and (name, box.doc) in said:
            box.doc = ""
        said.add((name, box.doc))
