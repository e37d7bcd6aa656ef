"""Which blocks get a panel, and how the model's main parts link up.

If the model's own graph only chains blocks that nothing else calls, those parts are the top
row, and a tensor that passes between them is a tag at both ends. Otherwise the model's graph
comes first. Every other block is drawn once for each way that it is wired.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache

from nnspec.compiler.graph.checked import Counts, Graph, Model, Node, called_by
from nnspec.compiler.graph.modes import EACH, SINGLE
from nnspec.compiler.language.definitions import BlockDef
from nnspec.core.walks import reachable
from nnspec.renderers.numbers import cost_text
from nnspec.renderers.poster.carrying import show_carried
from nnspec.renderers.poster.constructs import (
    Usage,
    detach_note,
    runs_text,
    units,
    unused_notes,
    usages,
)
from nnspec.renderers.poster.content import Panel, Section, Table
from nnspec.renderers.poster.covering import is_within
from nnspec.renderers.poster.features import is_plain
from nnspec.renderers.poster.forms import explain_forms
from nnspec.renderers.poster.heads import head_count
from nnspec.renderers.poster.kinds import step_count
from nnspec.renderers.poster.listing import Lister, image_shapes, side_by_side
from nnspec.renderers.poster.schedules import tabulate_copies
from nnspec.renderers.poster.sections import Sections
from nnspec.renderers.poster.sketch import (
    drawn_as,
    is_empty,
    own_words,
    sketch,
    wiring,
)
from nnspec.renderers.poster.striding import name_strides
from nnspec.renderers.poster.symbols import MOST_ROWS, Symbols
from nnspec.renderers.poster.tags import Tagger, every_output, linking_tagger, output_tagger
from nnspec.renderers.poster.titles import (
    class_title,
    describe_once,
    name_blocks,
    panel_title,
    part_title,
    wiring_titles,
)

MOST_SECTIONS = 6


class Panels:
    def __init__(self, model: Model, symbols: bool = True) -> None:
        """`symbols` is off for the family view, which has letters of its own."""
        self.model, self.root, self.symbols = model, model.graph, symbols
        self.times = model.times_per_token()
        self.training_times = model.times_per_token(training=True)
        self.usages, self.units = usages(self.times), units(self.root)
        self.sketch = cache(sketch)
        self.names = Counter[str]()
        self.images = image_shapes(self.times)
        self.sections = Sections(self.sketch, self.images, self.times)
        self.spare: dict[str, list[Graph]] = {}  # by title, the calls that no panel stands for yet
        self.left_out: set[Graph] = set()  # the other wirings of blocks with `draw: once`

    def all(self) -> list[Panel]:
        unused = unused_notes(self.root)
        built = [x for x in self.root.nodes.values() if x.calls and x.name not in unused]
        inner = _callers(
            node for graph in self.times if graph is not self.root for node in graph.nodes.values()
        )
        # A branch for training may use a part's block again, as an auxiliary head does.
        callers = {
            training: inner + _callers(node for node in built if node.training_only == training)
            for training in (False, True)
        }
        chained = all(_is_part(node, callers[node.training_only]) for node in built)
        # A tag names one tensor or list, and a `many` input gathers several.
        gathers = any(wire.members for node in built for wire in node.wires if wire)
        if chained and len(built) > 1 and not gathers:
            panels = [self.part(node, linked=True) for node in built]
        else:
            everywhere = inner + _callers(built)
            parts = [node for node in built if node.mode is SINGLE and _is_part(node, everywhere)]
            titles = Counter(panel_title([x]) for node in built for x in called_by([node])[:1])
            parts = [node for node in parts if titles[panel_title(called_by([node]))] == 1]
            panels = [self.whole_model(), *(self.part(node, linked=False) for node in parts)]
        drawn = {graph.definition for panel in panels for graph in panel.graphs}
        opened = self.opened_blocks()
        shown = {self.root, *(graph for graphs in opened.values() for graph in graphs)}
        for graph in (
            x for x in self.times if x not in shown and self.times[x] and not is_empty(x)
        ):
            self.spare.setdefault(class_title(graph), []).append(graph)
        for block, graphs in opened.items():
            if block not in drawn:
                panels += self.definitions(graphs)
        link(panels)
        shown = {graph for panel in panels for graph in panel.graphs}
        undrawn = {x: None for x in self.times if x not in shown and not is_empty(x)}
        show_carried(panels)
        explain_forms(panels, undrawn, self.times)
        name_strides(panels, self.times)
        for panel in panels if self.symbols else ():
            tabulate_copies(panel)
        describe_once(panels)
        return panels

    def opened_blocks(self) -> dict[BlockDef, list[Graph]]:
        """The calls of each block that gets a panel, in reading order: outermost first."""
        found = self._reached()
        for block, graphs in found.items():
            if block.hints.get("draw") == "once":
                fullest = max(self._wirings(graphs), key=self._fullness)
                self.left_out |= set(graphs) - set(fullest)
        found = self._reached() if self.left_out else found
        # A panel counts its block's calls inside closed boxes too.
        seen = {graph for graphs in found.values() for graph in graphs}
        drawn = {(graph.definition, wiring(self.sketch(graph))) for graph in seen}
        for graph in (x for x in self.times if x not in seen and x.definition in found):
            if drawn_as(graph) != "box" and (graph.definition, wiring(self.sketch(graph))) in drawn:
                found[graph.definition].append(graph)
        return found

    def _reached(self) -> dict[BlockDef, list[Graph]]:
        def opened(graph: Graph) -> list[Graph]:
            nodes = (node for item in self.sketch(graph).values() for node in item.nodes)
            return [x for x in called_by(nodes) if drawn_as(x) != "box" and x not in self.left_out]

        found: dict[BlockDef, list[Graph]] = {}
        for graph in reachable([self.root], opened)[1:]:
            found.setdefault(graph.definition, []).append(graph)
        return found

    def _wirings(self, graphs: list[Graph]) -> list[list[Graph]]:
        groups: dict[object, list[Graph]] = {}
        for graph in graphs:
            groups.setdefault(wiring(self.sketch(graph)), []).append(graph)
        return list(groups.values())

    def _fullness(self, alike: list[Graph]) -> tuple[int, int]:
        """Of two with as many boxes, the one with more blocks within, as experts beside an MLP."""
        within = {graph.definition for graph in alike[0].descendants()}
        return len(self.sketch(alike[0])), len(within)

    def opened(self, closed: Iterable[Graph]) -> list[Panel]:
        """Panels for closed blocks, and then for the blocks that they call."""
        found: dict[BlockDef, list[Graph]] = {}
        for graph in reachable(closed, Graph.children):
            if step_count(graph) > 1:
                found.setdefault(graph.definition, []).append(graph)
        return [panel for graphs in found.values() for panel in self.definitions(graphs)]

    def claim(self, name: str) -> str:
        self.names[name] += 1
        return name if self.names[name] == 1 else f"{name}-{self.names[name]}"

    def whole_model(self) -> Panel:
        root, name = self.root, self.claim(self.model.spec.name)
        section = self.sections.make(name, [root], every_output)
        name_blocks(section)
        cost = cost_text(self.model.counts, self.model.flops)
        return Panel(
            name, root.prose.label or "Model", [section], True, cost, self.notes([root]), [root]
        )

    def part(self, node: Node, linked: bool) -> Panel:
        """A block that only the model's own graph calls."""
        graphs = [call.target for call in node.calls if isinstance(call.target, Graph)]
        name, sections = self.claim(graphs[0].name), []
        for index, (call, graph) in enumerate(zip(node.calls, graphs, strict=True)):
            tagger = (
                linking_tagger(self.root, node, index)
                if linked
                else output_tagger(self.sketch(graph))
            )
            if node.mode is SINGLE:
                sections.append(self.sections.make(name, [graph], tagger))
                self.label_model_inputs(sections[-1], node, graph)
            else:
                sections.append(section := self.sections.make(f"{name}.{index}", [graph], tagger))
                section.title = call.prose.label or f"{node.name}.{index}"
                section.flow = section.flow or "right"
        label = node.calls[0].prose.label if node.mode is SINGLE and linked else None
        notes, prose = self.notes(graphs), node.calls[0].prose
        if linked:
            notes = [*filter(None, [prose.doc]), *prose.notes, *notes]
        if linked and node is [n for n in self.root.nodes.values() if n.calls][0]:  # noqa: RUF015
            notes += self.root.prose.notes
        counts = node.counts._replace(training_only=0) if node.training_only else node.counts
        inside = (inner for graph in graphs for inner in graph.descendants())
        used = {x.shared for graph in inside for x in graph.nodes.values() if x.calls}
        shared = [call.counts for name, call in self.model.shared.items() if name in used]
        cost = cost_text(Counts.summed([counts, *shared]), node.flops)
        if node.training_only:
            cost += " · training only"
            for box in (box for section in sections for box in section.boxes):
                box.training_only = True
        title = label or part_title(node, graphs, self.root)
        return Panel(name, title, sections, True, cost, notes, graphs, node)

    def label_model_inputs(self, section: Section, node: Node, graph: Graph) -> None:
        pairs = zip(graph.inputs, map(self.root.origin, node.wires), strict=True)
        labels = {name: self.root.input_labels.get(wire.name) for name, wire in pairs if wire}
        for box in section.boxes:
            if box.role == "input":
                box.title = labels.get(box.name) or box.title

    def definitions(self, graphs: list[Graph]) -> list[Panel]:
        """A panel for each wiring of one block."""
        groups, panels = self._wirings(graphs), list[Panel]()
        fullest = max(groups, key=self._fullness)
        for alike, title in zip(groups, wiring_titles(groups, self.times), strict=True):
            name = self.claim(alike[0].name)
            usage = self.usage(alike)
            tagger = every_output if usage.states else output_tagger(self.sketch(alike[0]))
            covers = self.simpler_than(alike[0])
            section, table = self.tabulated(name, [*alike, *covers], tagger, len(alike))
            if table and covers:  # those calls came last, wherever they are in the model
                table.rows[1:] = sorted(
                    table.rows[1:], key=lambda row: (len(row[0]), row[0]), reverse=True
                )
            _name_states(section, usage)
            runs = runs_text(
                sum(self.times[graph] for graph in alike),
                sum(self.training_times[graph] for graph in alike),
                {unit for graph in alike for unit in self.units[graph]},
            )
            subtitle = f"{usage.piece} · runs {runs}" if usage.piece else f"Runs {runs}"
            notes = self.notes(alike)
            if alike is not fullest and not own_words(alike[0]):  # its doc speaks of the whole
                notes = [note for note in notes if note != alike[0].prose.doc]
            panels.append(Panel(name, title, [section], False, subtitle, notes, alike, table=table))
            panels[-1].covers = covers
        return panels

    def simpler_than(self, graph: Graph) -> list[Graph]:
        """Takes the calls without a panel whose boxes are all among its own."""
        spare = [] if graph.definition.stacks else self.spare.get(class_title(graph), [])
        found = [x for x in spare if is_within(self.sketch(x), self.sketch(graph))]
        found = [x for x in found if is_plain(graph, x)]
        spare[:] = [x for x in spare if x not in found]
        return found

    def tabulated(
        self, name: str, graphs: list[Graph], tagger: Tagger, drawn: int
    ) -> tuple[Section, Table | None]:
        """The section with its sizes listed, or with letters and a table in place of ranges.

        Its boxes stand for the first `drawn` graphs, and only list the sizes of the rest.
        """
        lister = Lister(self.images)
        section = self.sections.make(name, graphs, tagger, lister, drawn)
        # A range of widths is clear enough for a small block that is used everywhere.
        widths = lister.channel_ranges > 1 and len(graphs) <= MOST_ROWS
        if not (self.symbols and (lister.shape_ranges or widths)):
            return section, None
        symbols = Symbols(self.images, len(graphs), tuple(map(head_count, graphs)))
        section = self.sections.make(name, graphs, tagger, symbols, drawn)
        return section, symbols.table([self.times[g] or self.training_times[g] for g in graphs])

    def usage(self, graphs: list[Graph]) -> Usage:
        """How the graphs are run, if all are run alike."""
        found = {usage for graph in graphs for usage in self.usages[graph]}
        return found.pop() if len(found) == 1 else Usage()

    def notes(self, graphs: list[Graph]) -> list[str]:
        """The block's own doc and notes, then those of its nodes."""

        def texts(graph: Graph) -> dict[object, str]:
            own = [graph.prose.doc] if graph.prose.doc and graph is not self.root else []
            found: dict[object, str] = dict(enumerate([*own, *graph.prose.notes]))
            if graph is not self.root:  # the model's are among the poster's remarks
                found |= {(name,): note for name, note in unused_notes(graph).items()}
            found["detach"] = detach_note(graph)
            for item in self.sketch(graph).values():
                notes = item.call.prose.notes if item.nodes else ()
                found |= {(item.key, n): note for n, note in enumerate(notes)}
            return found

        columns = [texts(graph) for graph in graphs]
        keys = dict.fromkeys(key for column in columns for key in column)
        return [text for key in keys if (text := side_by_side(c[key] for c in columns if key in c))]


def _name_states(section: Section, usage: Usage) -> None:
    for box in section.boxes:
        if box.role == "input" and box.name in usage.steps:
            box.facts += ("this step",)
        elif box.role == "input" and box.name in usage.states:
            box.facts += ("previous state",)
        elif box.role == "output" and box.name in usage.states:
            box.title += ", next state"


def _callers(nodes: Iterable[Node]) -> Counter[BlockDef]:
    """How many of the nodes call each block."""
    return Counter(block for node in nodes for block in {g.definition for g in called_by([node])})


def _is_part(node: Node, callers: Counter[BlockDef]) -> bool:
    blocks = called_by([node])
    if node.shared or node.mode not in (SINGLE, EACH) or len(node.calls) > MOST_SECTIONS:
        return False
    whole = all(isinstance(call.target, Graph) for call in node.calls)
    one = len({block.definition for block in blocks}) == 1
    return (
        whole
        and one
        and callers[blocks[0].definition] == 1
        and set(map(drawn_as, blocks)) == {"panel"}
    )


def link(panels: list[Panel]) -> None:
    """Tells each box which panels define the block that it calls."""
    homes = {graph: panel.name for panel in panels for graph in panel.graphs}
    for panel in panels:
        for box in (box for box in panel.boxes if box.form != "tag"):
            called = (graph for _, nodes in box.members for graph in called_by(nodes))
            box.defined_in = list(dict.fromkeys(homes[graph] for graph in called if graph in homes))
