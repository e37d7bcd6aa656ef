"""The titles of panels, and what a box need not say once they and the other boxes are known."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from nnspec.compiler.graph.checked import Graph, Node
from nnspec.renderers.poster.arguments import brief
from nnspec.renderers.poster.content import Panel, Section
from nnspec.renderers.poster.features import difference
from nnspec.renderers.poster.listing import side_by_side
from nnspec.renderers.poster.roles import only_counts, tells_role
from nnspec.renderers.poster.sketch import own_words

LONG_LIST = 130  # letters, as when the copies of a repeat each list their own layers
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


def class_title(graph: Graph) -> str:
    """Without the number that tells it from other blocks of one class: `Stage (2)` is `Stage`."""
    return re.sub(r" \(\d+\)$", "", panel_title([graph]))


def usual_form(graphs: list[Graph], times: Mapping[Graph, int]) -> Graph:
    """A call of the form that runs most often, or of the simplest of those."""
    forms: dict[object, list[Graph]] = {}
    for graph in graphs:
        forms.setdefault(difference(graphs[0], graph), []).append(graph)

    def rank(own: list[Graph]) -> tuple[int, int]:
        built = sum(bool(node.calls) for node in own[0].nodes.values())
        return sum(times.get(graph, 0) for graph in own), -built

    return max(forms.values(), key=rank)[0]


def wiring_titles(groups: list[list[Graph]], times: Mapping[Graph, int]) -> list[str]:
    """Titles that tell a block's wirings apart: by label, by node, by param, or by number."""
    titles = [panel_title(graphs) for graphs in groups]
    if len(set(titles)) == len(titles):
        return titles
    usual = usual_form([graph for graphs in groups for graph in graphs], times)
    texts = (difference(usual, graphs[0]).text(most=2) for graphs in groups)
    by_node = [f"{', ' if x.startswith('no') else ' '}{x}" if x else "" for x in texts]
    options = [by_node] + [
        [f" ({name}={side_by_side(brief(g.params[name]) for g in graphs)})" for graphs in groups]
        for name in groups[0][0].params
        if all(len({repr(g.params[name]) for g in graphs}) == 1 for graphs in groups)
    ]
    numbered = [f" ({number})" for number in range(1, len(groups) + 1)]
    suffixes = next((option for option in options if len(set(option)) == len(groups)), numbered)
    return [title + suffix for title, suffix in zip(titles, suffixes, strict=True)]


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
    listed: set[object] = set()
    names = {panel.title.partition(" ")[0] for panel in panels}
    for box in (box for panel in panels for box in panel.boxes if not box.defined_in):
        calls = [node.calls[0] for _, nodes in box.members[:1] for node in nodes[-1:]]
        if not calls or calls[0].prose.doc or not isinstance(block := calls[0].target, Graph):
            continue
        name = panel_title([block])
        is_a_twin = name in names and not own_words(block)  # of that panel's block
        if is_a_twin and box.doc == block.prose.doc:
            box.doc = ""
        is_long = block.definition.hints.get("draw") == "box" or len(box.doc) > SHORT_DOC
        if is_long and (name, box.doc) in said and not is_a_twin:
            box.doc = ""
        said.add((name, box.doc))
        are_lists = box.stacked and not any(" = " in fact for fact in box.inside)
        if are_lists and len("".join(box.inside)) > LONG_LIST and not is_a_twin:
            kept = () if block.definition in listed else box.inside[-1:]
            box.facts = tuple(x for x in box.facts if x not in box.inside or x in kept)
            listed.add(block.definition)
