"""Where a block has several forms, says which one each box is, and how the undrawn ones differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from string import digits

from nnspec.compiler.graph.checked import Graph, Node, called_by
from nnspec.compiler.language.expressions import names_in
from nnspec.compiler.ops.base import Op
from nnspec.renderers.poster.arguments import full_caption
from nnspec.renderers.poster.carrying import FIRST
from nnspec.renderers.poster.constructs import times_text
from nnspec.renderers.poster.content import Box, Panel
from nnspec.renderers.poster.contents import few_layers, layers_in
from nnspec.renderers.poster.features import (
    Difference,
    Step,
    difference,
    is_plain,
    only_in,
    other_span,
    resizings,
    unmatched,
)
from nnspec.renderers.poster.kinds import kind_of
from nnspec.renderers.poster.switches import among_copies
from nnspec.renderers.poster.titles import class_title, panel_title, usual_form

MOST_NOTES, MOST_ON_A_BOX = 3, 2
SOME = " in some"
Times = Mapping[Graph, int]


def explain_forms(panels: list[Panel], undrawn: Collection[Graph], times: Times) -> None:
    """`undrawn` are the calls that no panel shows."""
    namesakes: dict[str, list[Panel]] = defaultdict(list)
    for panel in (panel for panel in panels if not panel.main):
        namesakes[class_title(panel.graphs[0])].append(panel)
    others: dict[Panel, list[Graph]] = defaultdict(list)
    for graph in (x for x in undrawn if times[x] and class_title(x) in namesakes):
        own = namesakes[class_title(graph)]
        nearest = min(own, key=lambda x: (graph not in x.covers, _distance(x.graphs[0], graph)))
        others[nearest].append(graph)
    places = _places_in_loops(panels)
    explained: set[Graph] = set()
    for panel, graphs in others.items():
        plain = [x for x in graphs if panel.graphs[0] in places or is_plain(panel.graphs[0], x)]
        if plain != graphs:  # the counts are then of the runs that it is drawn for
            plain = panel.covers if {*panel.covers} <= {*plain} else []
            if names := only_in(graphs, panel.graphs[0]):
                panel.notes.append(f"Other runs have {', '.join(names)}.")
        _count_runs(panel, graphs, plain, times, places)
        _note_others(panel, plain, times, places)
        _mark_optional(panel, plain, times, places)
        explained.update(plain)
    usual: dict[Graph, Graph] = {}  # for each call, the form that its box is compared with
    for own in namesakes.values():
        for title in {panel_title(panel.graphs) for panel in own}:
            alike = (panel for panel in own if panel_title(panel.graphs) == title)
            graphs = [x for panel in alike for x in (*panel.graphs, *others.get(panel, ()))]
            graphs = [x for x in graphs if x in explained or x not in undrawn]
            if len(graphs) > 1 and (len(own) > 1 or own[0] in others):
                usual |= dict.fromkeys(graphs, usual_form(graphs, times))
    unlike = {class_title(x) for own in others.values() for x in own if x not in explained}
    boxes = [(x, y) for x in panels for y in x.boxes if y.role == "node" and y.form == "box"]
    called = {box: called_by(x for _, nodes in box.members for x in nodes) for _, box in boxes}
    listed = Counter((x, class_title(called[y][0])) for x, y in boxes if y.inside and called[y])
    for panel, box in boxes:
        if all(box.name in x.nodes and x.nodes[box.name].calls for x in panel.covers):
            _name_form(box, usual)  # otherwise it stands for other nodes too
        blocks = called[box]
        closed = {block for block in blocks if block in undrawn}
        if closed and closed <= explained and box.kind == "block":
            box.facts = tuple(fact for fact in box.facts if fact not in box.inside)
            box.facts += _other_resizings(closed, namesakes[class_title(blocks[0])])
        elif box.kind == "block" and blocks and class_title(blocks[0]) in unlike:
            _list_layers(box, blocks, like_others=listed[panel, class_title(blocks[0])] > 2)
            own = namesakes[class_title(blocks[0])]
            forms = [x for twin in own for x in (*twin.graphs, *others.get(twin, ()))]
            _name_resizing(box, blocks, forms)
            _name_optional_block(box, blocks, forms)


def _name_optional_block(box: Box, blocks: list[Graph], forms: list[Graph]) -> None:
    """`with SqueezeExcitation`, where some forms of its class hold one, and others none."""

    def held(graph: Graph) -> frozenset[str]:
        inner = (x for x in graph.children() if x.parameters and kind_of(x) == "block")
        return frozenset(map(class_title, inner))

    every, (own, *rest) = set(map(held, forms)), set(map(held, blocks))
    optional = frozenset.union(*every) - frozenset.intersection(*every)
    said = " ".join(box.facts)
    if len(optional) == 1 and not rest and (name := min(optional)) not in said and "→" not in said:
        box.facts += (f"{'with' if name in own else 'no'} {name}",)


def _list_layers(box: Box, blocks: list[Graph], like_others: bool) -> None:
    """Where no few words tell a class's forms apart, a list of layers does, and no formula."""
    lists = {tuple(layers_in(block)) for block in blocks}
    is_a_row = any(block.definition.stacks for block in blocks)
    is_a_formula = any("(" in fact for fact in box.inside)
    others = tuple(fact for fact in box.facts if fact not in box.inside)
    if len(lists) == 1 and (is_a_row or is_a_formula or (like_others and not box.inside)):
        box.facts = (*others, *lists.pop())
    elif is_a_formula:
        box.facts = others


def _name_resizing(box: Box, blocks: list[Graph], forms: list[Graph]) -> None:
    """If the forms of its class resize in different ways, as those of a pyramid do."""
    own, *rest = {resizings(block) for block in blocks}
    names = [name for name in own if name not in " ".join(box.facts)]
    if names and not rest and len({resizings(form) for form in forms} - {()}) > 1:
        box.facts += (f"with {', '.join(names)}",)


def _other_resizings(blocks: set[Graph], panels: list[Panel]) -> tuple[str, ...]:
    """Where a panel has `PixelShuffle ×2` for the one that is ×4 in these."""

    def titles(graphs: Iterable[Graph]) -> set[str]:
        calls = (call for graph in graphs for x in graph.nodes.values() for call in x.calls[:1])
        ops = ((x.target, x.operands) for x in calls if isinstance(x.target, Op))
        return {full_caption(op, given).title for op, given in ops if op.kind == "resample"}

    drawn = titles(graph for panel in panels for graph in (*panel.graphs, *panel.covers))
    return tuple(f"with {title}" for title in sorted(titles(blocks) - drawn) if drawn)


def _distance(base: Graph, other: Graph) -> tuple[int, int]:
    return len(difference(base, other).phrases), abs(len(base.inputs) - len(other.inputs))


def _places_in_loops(panels: list[Panel]) -> dict[Graph, str]:
    """For the calls that only open or close a stacked row."""
    found: dict[Graph, set[str]] = defaultdict(set)
    for box in (box for panel in panels for box in panel.boxes if box.in_a_row):
        for _, nodes in box.members:
            blocks = [call.target for node in nodes for call in node.calls]
            if not any(call.gives_several for node in nodes for call in node.calls):
                continue  # it is a plain row of layers
            places = ["first", *[""] * len(blocks[2:]), "last"]
            for block, place in zip(blocks, places, strict=True):
                if isinstance(block, Graph):
                    found[block].add(place)
    return {graph: min(places) for graph, places in found.items() if all(places)}


def _which(graphs: list[Graph], places: dict[Graph, str]) -> str:
    found = {places.get(graph, "") for graph in graphs}
    return found.pop() if len(found) == 1 else ""


def _count_runs(
    panel: Panel, others: list[Graph], plain: list[Graph], times: Times, places: dict[Graph, str]
) -> None:
    """It stands for other forms of its own size too, as it marks how they differ."""
    sizes = {repr([*graph.inputs.values()]) for graph in panel.graphs}
    alike = {x for x in plain if x in places or repr([*x.inputs.values()]) in sizes}
    drawn = sum(times[graph] for graph in (*panel.graphs, *panel.covers))
    total = sum(times[graph] for graph in (*panel.graphs, *others))
    panel.subtitle = f"Runs {times_text(total)}"
    if place := _which(panel.graphs, places):
        panel.subtitle += f"; drawn for the {place}"
    elif not {*others} <= {*panel.covers, *alike}:
        panel.subtitle += f"; drawn for {drawn:,} of them"
        _note_other_size(panel, others, times)


def _note_other_size(panel: Panel, others: list[Graph], times: Times) -> None:
    """Its boxes and its table lack the size of a last stage, if that has a form of its own."""
    rest = [x for x in others if x not in panel.covers]
    drawn, undrawn = (
        {str(value) for x in graphs for value in [*x.inputs.values()][:1]}
        for graphs in ((*panel.graphs, *panel.covers), rest)
    )
    if len(drawn) > 1 and len(undrawn) == 1 and drawn.isdisjoint(undrawn):
        count = times_text(sum(times[x] for x in rest))
        panel.notes.append(f"It also runs {count} on {undrawn.pop()}.")


def _note_others(panel: Panel, others: list[Graph], times: Times, places: dict[Graph, str]) -> None:
    """For what the boxes cannot say: a circle has no room, and some nodes have no box."""
    groups: dict[Difference, list[Graph]] = defaultdict(list)
    for graph in others:
        extra, lacking = difference(panel.graphs[0], graph)
        groups[Difference(extra, tuple(x for x in lacking if x == "residual"))].append(graph)
    total = sum(times[graph] for graph in (*panel.graphs, *others))
    runs = Counter({key: sum(times[x] for x in own) for key, own in groups.items() if any(key)})
    for key, count in runs.most_common(MOST_NOTES):
        place = _which(groups[key], places)
        if place == "first" and any(FIRST in box.facts for box in panel.boxes):
            continue  # another note says what it adds
        who = f"The {place}" if place else f"{count:,} of the {total:,}"
        panel.notes.append(f"{who}: {key.text()}.")


def _mark_optional(
    panel: Panel, others: list[Graph], times: Times, places: dict[Graph, str]
) -> None:
    graph, graphs = panel.graphs[0], [*panel.graphs, *others]
    lacking: dict[Graph, set[Node]] = defaultdict(set)
    absent: dict[Graph, set[str]] = defaultdict(set)  # inputs
    for other in others:
        if difference(graph, other).lacking:
            lacking[other] = _with_their_feeders(unmatched(graph, other)[0], graph)
        elif any(other_span(graph, other)) and graph not in places:  # reshapes make the difference
            lacking[other] = {step.node for step in unmatched(graph, other)[0]}
        if other in panel.covers:
            lacking[other] |= {x.node for x in unmatched(graph, other)[0] if not x.node.wires}
        names = {name.rstrip("_" + digits) for name, x in other.inputs.items() if x is not None}
        absent[other] = set(difference(graph, other).lacking) - names
        own, theirs = (list(x.inputs)[1:] for x in (graph, other))
        if {*theirs} < {*own} and graph not in places:
            absent[other] |= {*own} - {*theirs}
    for box in (box for box in panel.boxes if box.form != "tag" and box.role != "output"):
        if box.role == "input":
            having = [x for x in graphs if box.name.rstrip("_" + digits) not in absent[x]]
        else:
            having = [x for x in graphs if box.members[0][1][-1] not in lacking[x]]
        if len(having) < len(graphs):
            box.optional = True
            box.facts += (_where(having, graphs, times, places),)


def _with_their_feeders(steps: list[Step], graph: Graph) -> set[Node]:
    """The telling ones, and the arithmetic that only those read."""
    found = {step.node for step in steps if step.is_telling}
    wires = {x: [y.name for y in x.wires if y] for x in graph.nodes.values()}
    for step in reversed(steps):
        readers = [x for x, names in wires.items() if step.node.name in names]
        if readers and found.issuperset(readers) and step.kind == "math":
            found.add(step.node)
    return found


def _where(having: list[Graph], graphs: list[Graph], times: Times, places: dict[Graph, str]) -> str:
    if place := _which(having, places):
        return f"only in the {place}"
    lacking = [x for x in graphs if x not in having]
    if place := _which(lacking, places):
        return f"not in the {place}"
    spans = {other_span(x, y).text() for x in lacking for y in having}
    if len(spans) == 1 and (span := spans.pop()):
        return f"only {span}"
    some, total = (sum(times[x] for x in own) for own in (having, graphs))
    return f"only in {some:,} of {total:,}"


def _name_form(box: Box, usual: dict[Graph, Graph]) -> None:
    """What it has or lacks beside the usual form, unless it shows the switch for that."""
    rows = [
        [call.target for node in (nodes if box.in_a_row else nodes[-1:]) for call in node.calls]
        for _, nodes in box.members
    ]
    blocks = list(dict.fromkeys(x for row in rows for x in row if isinstance(x, Graph)))
    if not blocks or not usual.keys() >= {*blocks} or _shows_switches(box, blocks):
        return
    if box.in_a_row and any(len(block.outputs) > 1 for block in blocks):  # their panel says it
        return
    phrases = {x: difference(usual[x], x).phrases for x in blocks}
    is_shorter = len(blocks) == 1 and any(x.startswith("no last") for x in phrases[blocks[0]])
    if is_shorter and (layers := few_layers(blocks[0])):  # which does have a last one
        box.facts += (", ".join(layers),)
        return
    firsts = dict.fromkeys(x for own in phrases.values() for x in own[:MOST_ON_A_BOX])
    for phrase in list(firsts)[:MOST_ON_A_BOX]:
        patterns = {
            tuple(isinstance(x, Graph) and phrase in phrases[x] for x in row) for row in rows
        }
        said, text = " ".join(box.facts), among_copies(phrase, patterns)
        if phrase.partition(" ")[2] not in said and not (SOME in text and SOME in said):
            box.facts += (text,)


def _shows_switches(box: Box, blocks: list[Graph]) -> bool:
    conditions = [x.when for block in blocks for x in block.definition.nodes.values() if x.when]
    names = {name for condition in conditions for name in names_in(condition.expr)}
    said = " ".join(box.facts)
    names -= {"with_act"} if "with " in said else set()  # which goes by its op
    return bool(conditions) and all(name.split("_", 1)[-1] in said for name in names)
