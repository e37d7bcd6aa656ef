"""The boxes and wires of one diagram, for one or more calls of a block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from nnspec.compiler.graph.checked import Graph
from nnspec.core.tensors import Bundle, tensors
from nnspec.renderers.poster.attending import describe_attention
from nnspec.renderers.poster.captions import is_tag
from nnspec.renderers.poster.content import Box, Edge, Section
from nnspec.renderers.poster.covering import counterpart
from nnspec.renderers.poster.listing import Images, Lister, side_by_side
from nnspec.renderers.poster.merging import merged_box
from nnspec.renderers.poster.ports import name_inputs, name_wires
from nnspec.renderers.poster.roles import readable
from nnspec.renderers.poster.sketch import Item, Sketch
from nnspec.renderers.poster.stacks import join_opaque, stack_boxes
from nnspec.renderers.poster.tags import Tagger
from nnspec.renderers.poster.terminals import gather_terminals
from nnspec.renderers.poster.wires import join_lists, tag_side_inputs


class Sections:
    def __init__(
        self, sketch: Callable[[Graph], Sketch], images: Images, times: Mapping[Graph, int]
    ) -> None:
        self.sketch, self.images, self.times = sketch, images, times

    def make(
        self,
        prefix: str,
        graphs: list[Graph],
        tagger: Tagger,
        lister: Lister | None = None,
        drawn: int | None = None,
    ) -> Section:
        lister = lister or Lister(self.images)
        sketches, drawn = [self.sketch(graph) for graph in graphs], drawn or len(graphs)
        fullest: Sketch = max(sketches[:drawn], key=len)
        section = Section([], [], flow=graphs[0].definition.hints.get("flow", ""), id=prefix)
        boxes: dict[str, Box] = {}
        read: dict[str, set[tuple[int, ...]]] = {key: set() for key in fullest}
        for port in (port for item in fullest.values() for port in item.feeds):
            read[port.key].add(port.path)
        wired: set[Box] = set()
        listed: dict[Box, list[Item]] = {}
        evaluated = any(self.times[graph] for graph in graphs)
        for key, item in fullest.items():
            own = [found[key] for found in sketches[:drawn] if key in found]
            simpler = (counterpart(item, found, fullest) for found in sketches[drawn:])
            items = own + list(filter(None, simpler))
            tag = None if item.role == "node" else tagger(item)
            if (item.role == "output" and tag is None) or item.is_only_measured:
                continue
            if item.role == "node":
                box = merged_box(f"{prefix}/{key}", items, lister, read[key])
                _name_skip(box, [boxes[port.key] for port in item.feeds])
            else:
                box = self.terminal(
                    f"{prefix}/{key}", items, tag, lister, optional=len(own) < len(sketches[:drawn])
                )
            box.role, box.name, box.key = item.role, item.name, key
            box.training_only = not evaluated or item.training_only
            box.members, listed[box] = [(member.graph, member.nodes) for member in own], items
            for port in item.feeds:
                source = boxes[port.key]
                # A tag is repeated beside each distant reader, which saves a long wire.
                if source.form == "tag" and source in wired and len(item.feeds) > 1:
                    source = _repeated(source, f"{source.id}-{len(section.boxes)}")
                    section.boxes.append(source)
                section.edges.append(Edge(source, box, port.path))
                wired.add(source)
            section.boxes.append(boxes.setdefault(key, box))
        join_opaque(section)
        bundles = join_lists(section)
        stack_boxes(section, graphs[0].definition.stacks)
        gather_terminals(section)
        if not section.flow:
            tag_side_inputs(section)
        describe_attention(section, listed, lister)
        name_inputs(section)
        name_wires(section, bundles)
        return section

    def terminal(
        self, box_id: str, items: list[Item], tag: str | None, lister: Lister, optional: bool
    ) -> Box:
        item = items[0]
        level = next((tensor.shape[1:] for tensor in tensors(item.value)), ())
        # A part's only input is a box, which has room for its shape.
        one_of_several = len(item.graph.inputs) > 1 and not isinstance(item.value, Bundle)
        if tag is not None and (item.role == "output" or one_of_several):
            return Box(box_id, tag, "input", "tag", level=level)
        labels = [label for member in items if (label := member.graph.input_labels.get(item.name))]
        plain = "Input" if item.name == "x" else readable(item.name)
        kinds = [
            tensor.dtype for tensor in tensors(item.value)[:1] if tensor.dtype in ("int", "bool")
        ]
        if item.role == "input" and item.graph.definition.inputs[item.name].many:
            lists = [member.value for member in items if isinstance(member.value, Bundle)]
            sizes = side_by_side(str(len(found.items)) for found in lists)
            members = [member for found in lists for member in found.items]
            facts = (f"list of {sizes}", *lister.plain().values(members), *kinds)
        else:
            facts = (*lister.values([member.value for member in items]), *kinds)
            if optional:
                facts += ("optional",)
        title = tag or side_by_side(labels) or plain
        return Box(box_id, title, "input", facts=facts, optional=optional, level=level)


def _repeated(tag: Box, box_id: str) -> Box:
    return replace(tag, id=box_id, key="", level=())


def _name_skip(box: Box, sources: list[Box]) -> None:
    """`Concat with B4`, if just one of two inputs has a name."""
    names = [source.title if source.form == "tag" else source.tag for source in sources]
    named = [name for name in names if name and is_tag(name)]
    if box.kind == "join" and " " not in box.title and len(sources) == 2 and len(named) == 1:
        box.title += f" with {named[0]}"
