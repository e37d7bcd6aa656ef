"""Says which tensor a wire is, where it leaves a box with several results or enters one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from nnspec.compiler.graph.checked import Graph, Wire
from nnspec.renderers.poster.attending import attention_in, parts_of_splits, parts_played
from nnspec.renderers.poster.content import Box, Edge, Section, WireName
from nnspec.renderers.poster.results import result_names
from nnspec.renderers.poster.sketch import drawn_as
from nnspec.renderers.poster.terminals import spans
from nnspec.renderers.poster.wires import MANY, Path

LONGEST_NAME = 28  # letters
_DULL = re.compile(r"(x|y|in|inp|out|input|output)_?\d*|[a-z_]{3,}\d")


def name_inputs(section: Section) -> None:
    """A block that several unnamed wires enter lists its inputs, in the order of those wires."""
    for box, edges in _feeds(section).items():
        sources = [edge.source for edge in edges]
        nodes = box.members[0][1] if box.role == "node" and box.form == "box" else []
        unnamed = [x for x in sources if x.role == "node" and x.form != "tag" and not x.tag]
        if (
            len(nodes) != 1
            or len(unnamed) < 2
            or len(sources) < MANY
            or any(nodes[0].calls[0].prose)
        ):
            continue
        block = nodes[0].calls[0].target
        if isinstance(block, Graph) and drawn_as(block) == "panel" and not nodes[0].items:
            names = _given_inputs(block)
            if len(names) == len(sources) and not any(name[-1].isdigit() for name in names):
                said = (fact for fact in box.facts if not fact.startswith("reads "))
                box.facts = (*said, f"takes {', '.join(map(_as_input, sources, names))}")


def _as_input(source: Box, name: str) -> str:
    """A tag may have another name for it."""
    is_renamed = source.form == "tag" and source.title.lower() != name and "," not in source.title
    return f"{source.title} as {name}" if is_renamed else name


def name_wires(section: Section, bundles: dict[Edge, list[Path]]) -> None:
    """`bundles` has the results in each wire that carries several."""
    feeds = _feeds(section)
    found = [name for box, edges in feeds.items() for name in _operands(box, edges)]
    at_attention = {name.edge for name in found if attention_in(name.edge.target)}
    results = [x for x in _results(section, bundles, feeds) if x.edge not in at_attention]
    known = {(name.edge.source, name.edge.port) for name in results}
    found = [x for x in found if x.edge in at_attention or x.edge[::2] not in known]
    tags = {box.title for box in section.boxes if box.form == "tag"}  # perhaps of other tensors
    counts = Counter(x.edge.target for x in found if re.fullmatch(r"x\d", x.text))
    numbered = [x for x in found if counts[x.edge.target] > 1]  # only those tell them apart
    leaving = Counter(x.edge.source for x in results if not x.at_target)
    numbered += [x for x in results if leaving[x.edge.source] >= MANY and x.text[-1].isdigit()]
    early = [x for x in _parts_of_splits(section) if x.edge not in at_attention]
    kept = (x for x in (*found, *results, *early) if _tells(x.text) or x in numbered)
    section.wire_names = [x for x in kept if x.text not in tags]


def _parts_of_splits(section: Section) -> Iterator[WireName]:
    """`q`, `k` and `v`, where they have steps to pass before the attention."""
    firsts = {(edge.source, edge.port): edge for edge in reversed(section.edges) if edge.port}
    for (source, port), edge in firsts.items():
        if source.role == "node" and source.form == "box" and not result_names(source):
            graph, nodes = source.members[0]
            if role := parts_of_splits(graph).get(Wire(nodes[-1].name, port)):
                yield WireName(edge, role, False)


def _given_inputs(block: Graph) -> list[str]:
    return [name for name, value in block.inputs.items() if value is not None]


def _feeds(section: Section) -> dict[Box, list[Edge]]:
    found: dict[Box, list[Edge]] = {}
    for edge in section.edges:
        found.setdefault(edge.target, []).append(edge)
    return found


def _tells(name: str) -> bool:
    return 0 < len(name) <= LONGEST_NAME and not _DULL.fullmatch(name)


def _operands(box: Box, edges: list[Edge]) -> Iterator[WireName]:
    """What a box takes each wire as, unless it lists its inputs or the wire has a name."""
    nodes = box.members[0][1] if box.role == "node" and box.form == "box" else []
    if not nodes or len(edges) < 2 or (nodes[0].items and not box.looped):
        return
    block, attention = nodes[-1].calls[0].target, attention_in(box)
    if nodes[1:] and not (attention and box.stacked and not box.in_a_row):
        return
    if attention is nodes[0] and len(edges) == len(nodes[0].wires) >= MANY:
        yield from (WireName(edge, name, True) for edge, name in zip(edges, "qkv", strict=False))
    if not isinstance(block, Graph) or any(fact.startswith("takes ") for fact in box.facts):
        return
    names = _given_inputs(block)
    if attention and len(names) == len(edges):
        parts = parts_played(block, attention)
        if "q, k, v" not in parts.values():
            yield from (WireName(x, parts[y], True) for x, y in zip(edges, names, strict=True))
            return
    is_spelt_out = any(" = " in fact for fact in box.inside)  # in terms of those names
    if len(names) == len(edges) and (len(edges) <= MANY or is_spelt_out) and _reads_singly(edges):
        for edge, name in zip(edges, names, strict=True):
            source = edge.source
            if source.role == "node" and source.form != "tag" and not source.tag:
                yield WireName(edge, name, True)


def _reads_singly(edges: list[Edge]) -> bool:
    return all(edge.port or len(result_names(edge.source)) < 2 for edge in edges)


def _results(
    section: Section, bundles: dict[Edge, list[Path]], feeds: dict[Box, list[Edge]]
) -> Iterator[WireName]:
    readers, named = Counter(edge.source for edge in section.edges), set[tuple[Box, Path]]()
    for edge in section.edges:
        source, target, port = edge
        names = result_names(source) if source.role == "node" and source.form == "box" else []
        names = [name.removesuffix("_out") for name in names]
        if len(names) < 2 or not all(names) or target.form == "tag":
            continue
        if len(port) == 1 and readers[source] > 1 and (source, port) not in named:
            named.add((source, port))
            yield WireName(edge, names[port[0]], False)
        elif not port and readers[source] + len(feeds[target]) > 2:  # else it plainly has them all
            held = [names[path[0]] for path in bundles.get(edge, ()) if len(path) == 1]
            yield WireName(edge, ", ".join(spans(held)), True)
