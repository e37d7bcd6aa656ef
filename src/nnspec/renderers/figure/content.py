"""A graph with some blocks open, as boxes with few words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Node, Prose
from nnspec.compiler.graph.difference import Difference
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.activations import Identity
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.normalization import Dropout
from nnspec.core.tensors import Tensor, Value, show_shape
from nnspec.renderers.figure.detail import Detail
from nnspec.renderers.figure.opening import Opener, Policy, Scope
from nnspec.renderers.poster.captions import is_tag, words_for
from nnspec.renderers.poster.constructs import frozen_fact, loops, tally
from nnspec.renderers.poster.content import Box, Edge, Group, Section
from nnspec.renderers.poster.listing import side_by_side
from nnspec.renderers.poster.marking import add_removed, mark_of
from nnspec.renderers.poster.merging import merged_title
from nnspec.renderers.poster.roles import readable, tells_role
from nnspec.renderers.poster.selecting import Selection, bypass, hide
from nnspec.renderers.poster.sketch import RESHAPES, Item, sketch

MOST_TITLES = 3  # side by side, for one box that stands for several calls


@dataclass
class Subject:
    """What a figure is of, and what its author has chosen."""

    policy: Policy
    highlighted: Selection
    hidden: Selection
    difference: Difference | None = None

    @property
    def has_focus(self) -> bool:
        return bool(self.highlighted.calls or self.difference)


class Content(NamedTuple):
    section: Section
    values: dict[Box, Value]


def content_of(
    subject: Subject,
    graph: Graph,
    name: str,
    detail: Detail,
    opens: Callable[[Node, list[Scope]], bool],
    split_lists: bool = False,
    alike: Sequence[Graph] = (),
) -> Content:
    """Its boxes have no shapes yet, since each layout shows them in its own way.

    The words are true of the `alike` graphs too, which are wired like `graph`.
    """
    opener = Opener(opens, split_lists)
    items = opener.sketch(graph)
    others = [sketch(other) for other in alike if other is not graph]
    groups: dict[str, Group] = {}
    boxes: dict[str, Box] = {}
    section, hidden = Section([], [], id=name), set()
    for key, item in items.items():
        box = boxes[key] = _box(f"{name}/{key}", item, [x[key] for x in others if key in x])
        scopes = opener.homes.get(key, ())
        for scope in scopes:
            if scope.key not in groups:
                groups[scope.key] = _group(subject, f"{name}/{scope.key}", scope)
        box.groups = tuple(
            groups[scope.key]
            for scope in scopes
            if split_lists or _has_frame(subject, scope, groups[scope.key], detail)
        )
        if any(group.training_only for group in box.groups):
            box.training_only = True
        elif box.training_only and box.role == "node":
            box.facts += ("training only",)
        box.emphasis = subject.highlighted.emphasis(box)
        if box.emphasis == "faint" and any(subject.highlighted.names(s.node) for s in scopes):
            box.emphasis = ""
        # In a block that is new as a whole, only the frame is marked.
        if subject.difference and not any(group.mark == "added" for group in box.groups):
            box.mark = mark_of(box, subject.difference)
        if subject.hidden.covers(box) or any(s.call in subject.hidden.calls for s in scopes):
            hidden.add(box)
        section.boxes.append(box)
        section.edges += [Edge(boxes[port.key], box, port.path) for port in item.feeds]
    hide(section, hidden)
    bypass(section, {box for key, box in boxes.items() if _left_out(box, items[key], detail)})
    if subject.difference:
        add_removed(section, subject.difference)
    for box in section.boxes:
        box.facts = (
            (box.mark,) if box.mark == "removed" else (*box.facts, *filter(None, [box.mark]))
        )
        if box.facts and box.form == "circle":
            box.form = "box"
    _name_outputs(section)
    _place_constants(section)
    values = {boxes[key]: item.value for key, item in items.items()}
    _skip_mask_steps(section, values)
    _single_wires(section)
    return Content(section, values)


def _box(box_id: str, item: Item, others: list[Item]) -> Box:
    box = Box(box_id, item.name, "input", "box", item.role, item.name, item.key)
    box.members, box.training_only = [(item.graph, item.nodes)], item.training_only
    if item.role == "input":
        plain = "Input" if item.name == "x" else readable(item.name)
        box.title = item.graph.input_labels.get(item.name) or plain
    elif item.role == "output":
        box.form = "tag"
    else:
        _describe(box, item, others)
    return box


def _describe(box: Box, item: Item, others: list[Item]) -> None:
    node, call = item.nodes[-1], item.call
    nodes = [node, *(other.nodes[-1] for other in others)]
    calls = [(x, c) for x in (item, *others) for c in dict.fromkeys(x.nodes[-1].calls)]
    # A label that differs from copy to copy says what the copy's place in the figure shows.
    if len({c.prose.label for c in item.graph.nodes[node.name].calls}) > 1:
        calls = [(x, replace(c, prose=Prose())) for x, c in calls]
    each = [words_for(x, c) for x, c in calls]
    titles = list(dict.fromkeys(words.title for words in each))
    box.title = merged_title(titles) if len(titles) <= MOST_TITLES else call.name
    box.kind, box.tag = each[0].kind, each[0].tag
    op = call.target
    plain = node.mode is SINGLE and not call.prose.label
    if isinstance(op, Op) and op.symbol and plain and 1 < len(item.feeds) <= 3:
        box.form, box.title = "circle", op.symbol
    elif _needs_name(box, item, call):
        box.title += f" ({node.name})"
    copies = [len(other.calls) for other in nodes]
    box.stacked = node.mode.numbered and max(copies) > 1
    if node.control or node.mode.gathers:
        box.facts += (side_by_side(map(tally, nodes)),)
    elif max(copies) > 1:
        times = f"× {side_by_side(map(str, copies))}"
        box.title += f" ({times})" if box.title[-1:].isdigit() else f" {times}"
        box.facts += ("same weights",) if loops(node) else ()
    box.facts += ("shared weights",) if node.shared else ()
    box.facts += tuple(filter(None, [frozen_fact(nodes)]))


def _needs_name(box: Box, item: Item, call: Call) -> bool:
    """Projections all look alike, and their wires seldom tell which is which."""
    vague = box.kind == "linear" and not call.prose.label
    return vague and tells_role(item.name, call, box.title, box.kind, item.graph)


def block_title(call: Call) -> str:
    assert isinstance(call.target, Graph)
    own, label = call.target.prose.label or call.name, call.prose.label
    return f"{own} ({label})" if label and is_tag(label) else label or own


def _group(subject: Subject, group_id: str, scope: Scope) -> Group:
    node = scope.node
    title = block_title(scope.call) if scope.call else readable(node.name)
    counts = [f"× {scope.copies}"] if scope.copies > 1 else []
    counts += ["same weights"] if loops(node) else []
    counts += ["training only"] if node.training_only else []
    counts += filter(None, [frozen_fact([node])])
    group = Group(group_id, title)
    group.part = scope.graph is subject.policy.model.graph and not node.mode.chains
    group.training_only = node.training_only
    if subject.highlighted.names(node):
        group.emphasis = "strong"
    if subject.difference and (scope.graph, node.name) not in subject.difference.new_copies:
        group.mark = subject.difference.marks.get((scope.graph, node.name), "")
    group.tally = ", ".join([*counts, *filter(None, [group.mark])])
    return group


def _has_frame(subject: Subject, scope: Scope, group: Group, detail: Detail) -> bool:
    if group.tally or group.emphasis:
        return True
    asked = subject.policy.asked and subject.policy.asked.names(scope.node)
    return bool(asked or detail.frames) and not subject.policy.is_wrapper(scope)


def _left_out(box: Box, item: Item, detail: Detail) -> bool:
    if box.emphasis == "strong" or box.mark:
        return False
    if box.training_only and not detail.asides:
        return True
    if item.role != "node":
        return False
    op = item.call.target
    if isinstance(op, Dropout | Identity):
        return True
    if box.kind == "layout" and len(item.feeds) == 1 and isinstance(item.value, Tensor):
        unnamed = isinstance(op, RESHAPES) and not item.call.prose.label
        return unnamed or not detail.asides or not item.value.batched
    return box.kind in ("norm", "activation") and not detail.light_layers


def _name_outputs(section: Section) -> None:
    """One tag for the outputs of each box. A tensor that the network goes on to use has none."""
    sources: dict[Box, list[Box]] = {box: [] for box in section.boxes if box.role == "output"}
    read = set()
    for source, target, _ in section.edges:
        if target in sources:
            sources[target].append(source)
        elif not target.training_only and target.mark != "removed":
            read.add(source)
    tags: dict[tuple[tuple[Box, ...], bool], list[Box]] = {}
    for box, own in sources.items():
        if not read.issuperset(own):
            tags.setdefault((tuple(dict.fromkeys(own)), box.training_only), []).append(box)
    for first, *rest in tags.values():
        names = [box.title for box in rest] if len(rest) < MOST_TITLES else [f"{len(rest)} more"]
        first.title = ", ".join([first.title, *names])
    spare = set(sources) - {boxes[0] for boxes in tags.values()}
    bypass(section, spare)


def _place_constants(section: Section) -> None:
    """What depends on no input is one box for its last step, beside each box that reads it.

    Trained weights stay outside a frame of copies, which would otherwise seem to multiply them,
    and so does a first input, which may be a state that the copies pass on.
    """
    feeds: dict[Box, list[Edge]] = {box: [] for box in section.boxes}
    for edge in section.edges:
        feeds[edge.target].append(edge)
    constants: set[Box] = set()
    for box in section.boxes:
        plain = box.role == "node" and not box.mark and box.emphasis != "strong"
        above = [edge.source for edge in feeds[box]]
        if plain and all(x in constants and not _has_weights(x) for x in above):
            constants.add(box)
    read = {edge.source for edge in section.edges}
    constants = {box for box in constants if box in read}
    leading = {edges[0].source for edges in feeds.values() if edges}
    boxes, section.boxes, section.edges = section.boxes, [], []
    placed: dict[Box, list[Box]] = {}
    for box in (box for box in boxes if box not in constants):
        beside: dict[Box, Box] = {}
        for source in dict.fromkeys(edge.source for edge in feeds[box] if edge.source in constants):
            copies = placed.setdefault(source, [])
            stays = _has_weights(source) or source in leading
            groups = source.groups if stays else box.groups
            if groups == box.groups or not copies:
                copies.append(_constant(source, groups))
                section.boxes.append(copies[-1])
            beside[source] = copies[-1] if groups == box.groups else copies[0]
        section.edges += [
            Edge(beside[e.source], box) if e.source in beside else e for e in feeds[box]
        ]
        section.boxes.append(box)
    for source, copies in placed.items():
        for number, copy in enumerate(copies):
            if number:
                copy.id, copy.key = f"{source.id}-{number}", ""
            if copies[1:] and _has_weights(source) and not source.facts:
                copy.facts = ("shared weights",)


def _skip_mask_steps(section: Section, values: dict[Box, Value]) -> None:
    """A mask goes straight from its input to its reader, without the logic that prepares it."""
    sources: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    readers: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    for source, target, _ in section.edges:
        sources[target].append(source)
        readers[source].append(target)
    steps: set[Box] = set()
    for box in section.boxes:
        value = values.get(box)
        inner = readers[box] and all(reader.role == "node" for reader in readers[box])
        plain = box.role == "node" and not box.mark and box.emphasis != "strong"
        early = all(x in steps or not sources[x] for x in sources[box])
        is_mask = isinstance(value, Tensor) and value.dtype == "bool" and box.kind != "block"
        if is_mask and inner and plain and early and not _has_weights(box):
            steps.add(box)
    spent = (x for x in section.boxes if x.kind == "weights" and readers[x])
    bypass(section, steps | {x for x in spent if steps.issuperset(readers[x])})


def _constant(box: Box, groups: tuple[Group, ...]) -> Box:
    title = readable(box.name) if box.form == "circle" else box.title
    return replace(box, title=title, kind="weights", form="box", groups=groups)


def _has_weights(box: Box) -> bool:
    return any(node.parameters for _, nodes in box.members for node in nodes)


def _single_wires(section: Section) -> None:
    """All that one box passes to another travels as one wire."""
    wires: dict[tuple[Box, Box], Edge] = {}
    for edge in section.edges:
        same = wires.setdefault(edge[:2], edge)
        if same.port != edge.port:
            wires[edge[:2]] = Edge(edge.source, edge.target)
    section.edges = list(wires.values())
    fed = {edge.target for edge in section.edges} | {edge.source for edge in section.edges}
    if fed:  # an input that only gives a shape would hang in the air
        section.boxes = [box for box in section.boxes if box in fed or box.role == "node"]


def add_shapes(content: Content) -> None:
    """A shape is shown where it changes."""
    section, values = content
    firsts = {edge.target: edge.source for edge in reversed(section.edges)}
    shown: dict[Box, Value] = {}
    for box in section.boxes:
        before, value = shown.get(firsts.get(box, box)), values.get(box)
        shown[box] = before
        if box.form != "box" or box.kind == "weights" or not isinstance(value, Tensor):
            continue
        if not isinstance(before, Tensor) or before.shape != value.shape:
            shown[box] = value
            box.facts = (show_shape(value.shape), *box.facts) if value.shape else box.facts
