"""Fewer wires for a section: one for a list, and tags for a tensor that many boxes read."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import groupby
from string import digits

from nnspec.compiler.graph.checked import Graph, Wire
from nnspec.core.tensors import Bundle, tensors
from nnspec.core.walks import reachable
from nnspec.renderers.poster.content import Box, Edge, Section
from nnspec.renderers.poster.results import result_names
from nnspec.renderers.poster.terminals import spans

Path = tuple[int, ...]  # to one of a box's results
MANY = 3  # readers, each further down than the last
APART, CROWDED = 4, 4  # rows, and inputs of one box
FAR = 12  # rows, for a wire of a tensor that fewer boxes read


def join_lists(section: Section) -> dict[Edge, list[Path]]:
    """Results of a block that go to one box travel as one wire. Gives what each such wire holds."""
    read: dict[Box, set[Path]] = {}
    runs: dict[tuple[Box, Box], list[Edge]] = {}
    for edge in section.edges:
        read.setdefault(edge.source, set()).add(edge.port)
        runs.setdefault(edge[:2], []).append(edge)
    joined: dict[tuple[Box, Box], Edge] = {}
    readers = Counter(edge.source for edge in section.edges)
    for (source, target), run in runs.items():
        ports = [edge.port for edge in run]
        facts = _as_one(source, target, ports, read[source]) if len(run) > 1 else None
        # Two wires are clearer than a word on their order, where another box takes one of them.
        is_a_pair = len(run) == 2 and readers[source] > 2 and not source.stacked
        if facts is not None and not (facts and is_a_pair):
            joined[source, target] = Edge(source, target, ports[0] if len(set(ports)) == 1 else ())
            target.facts += tuple(fact for fact in facts if fact not in target.facts)
    firsts = {id(run[0]) for run in runs.values()}
    kept = (edge for edge in section.edges if edge[:2] not in joined or id(edge) in firsts)
    section.edges = [joined.get(edge[:2], edge) for edge in kept]
    return {edge: [part.port for part in runs[ends]] for ends, edge in joined.items()}


def _as_one(source: Box, target: Box, ports: list[Path], read: set[Path]) -> list[str] | None:
    """What the target must then say of its inputs. `None` if each needs its wire."""
    if len(set(ports)) == 1:  # it goes to each copy, or comes from each
        if target.stacked:
            return []
        return ["of every copy"] if _repeats(source, len(ports)) else None
    takes_all = target.stacked or target.title == "Add"
    if len(ports) >= MANY and takes_all and ports == _all_ports(source):
        return []
    if len(ports) >= MANY and source.stacked:
        if _takes_lists(target) and _are_all_results(ports, source):
            return []
        if _is_one_of_each(ports):
            return [f"reads each {name}" for name in filter(None, [_copy_result(source, ports[0])])]
    names = result_names(source)
    if not (names and {*map(len, ports)} == {1} and _takes_lists(target)):
        return None
    # A box with named results lists only those that are read.
    listed = any(names) and () not in read
    wanted = sorted(read) if listed else [(n,) for n in range(len(names))]
    if ports == wanted:
        return []
    if sorted(ports) == wanted or (listed and len(ports) >= MANY):
        return ["reads " + ", ".join(spans([names[n] or str(n) for (n,) in ports]))]
    return None


def _repeats(box: Box, times: int) -> bool:
    return box.stacked and len(box.members[0][1][-1].calls) == times


def _all_ports(box: Box) -> list[Path]:
    result = box.members[0][1][-1].result if box.role == "node" else None
    return [(n,) for n in range(len(result.items))] if isinstance(result, Bundle) else []


def _are_all_results(ports: list[Path], box: Box) -> bool:
    """Whether they are every result of every copy, where each copy has several."""
    every = tensors(box.members[0][1][-1].result)
    return {*map(len, ports)} == {2} and len(set(ports)) == len(every)


def _is_one_of_each(ports: list[Path]) -> bool:
    """Whether they are the same result of each copy, in order."""
    return len(ports[0]) == 2 and ports == [(n, ports[0][1]) for n in range(len(ports))]


def _copy_result(box: Box, port: Path) -> str:
    result = box.members[0][1][-1].calls[0].result
    return result.names[port[1]] if isinstance(result, Bundle) and result.names else ""


def _takes_lists(box: Box) -> bool:
    if box.role != "node":
        return False
    node = box.members[0][1][-1]
    if node.chosen:  # a route's two tensors have a meaning each
        return False
    return isinstance(node.calls[0].target, Graph) or box.stacked or box.kind in ("join", "opaque")


def tag_side_inputs(section: Section) -> None:
    """A time embedding, a mask or positions end in a tag, which stands beside each reader too.

    Such a tensor is never a box's only input. What a join reads is a skip, and keeps its wire.
    """
    feeds: dict[Box, list[Edge]] = {box: [] for box in section.boxes}
    readers: dict[tuple[Box, Path], list[Edge]] = {}
    depths = dict.fromkeys(section.boxes, 0)
    neighbours: dict[Box, set[Box]] = {box: set() for box in section.boxes}
    for edge in section.edges:
        feeds[edge.target].append(edge)
        neighbours[edge.source].add(edge.target)
        neighbours[edge.target].add(edge.source)
        depths[edge.target] = max(depths[edge.target], depths[edge.source] + 1)
        if edge.target.role == "node" and edge.source.form != "tag":
            readers.setdefault((edge.source, edge.port), []).append(edge)
    tagged: dict[Edge, str] = {}
    ends: dict[Box, list[Edge]] = {}
    taken = {box.title for box in section.boxes if box.form == "tag"}
    givers = Counter(name for box in section.boxes for name in result_names(box))
    read_again, lowest = _inputs_read_again(readers, depths), _lowest_rows(feeds, depths)
    skips, taps = _skips_of_twin_streams(feeds, depths), _taps_of_side_outputs(feeds, depths)
    for (source, port), edges in readers.items():
        rows = {depths[edge.target] for edge in edges}
        spread = len(rows) >= MANY or max(rows) - min(rows) >= FAR
        aside = all(
            edge.target.kind != "join"
            and any(other.source is not source for other in feeds[edge.target])
            for edge in edges
        )
        # The main path goes on through a box's first input.
        if not (spread and aside) or any(feeds[edge.target][0] == edge for edge in edges):
            far = (x for x in edges if lowest[x.target] - depths[source] >= _apart(x, feeds))
            edges = [edge for edge in far if edge in skips or _is_unclear(edge, feeds[edge.target])]
            edges = [edge for edge in edges if not _is_from_an_island(edge, neighbours)]
            edges += [edge for edge in readers[source, port] if edge in taps and edge not in edges]
            if source in read_again:
                edges = readers[source, port]
            elif not edges or source.role == "input":
                continue
        name = _taken_as(source, port, edges) or _tag_name(source, port)
        if skips.issuperset(edges):
            name = f"skip {len(skips & tagged.keys()) + 1}"
        if name in taken or (port and givers[name] > 1):
            name = f"{source.key}.{name}" if port else source.key
        taken.add(name)
        if source.role == "input" and not port:  # its own box serves the first reader
            edges = edges[1:]
        else:
            ends.setdefault(source, []).append(Edge(source, tag_for(source, name), port))
        tagged |= dict.fromkeys(edges, name)
    if tagged:
        _rewire(section, feeds, tagged, ends)


def _lowest_rows(feeds: dict[Box, list[Edge]], depths: dict[Box, int]) -> dict[Box, int]:
    """The laterals of a pyramid can drop to their readers, once tags feed them."""
    readers: dict[Box, list[Box]] = {box: [] for box in feeds}
    for edge in (edge for edges in feeds.values() for edge in edges):
        readers[edge.source].append(edge.target)
    lone = (x for x in feeds if len(feeds[x]) == len(readers[x]) == 1)
    laterals = [x for x in lone if depths[readers[x][0]] - depths[x] > APART]
    counts = Counter(feeds[x][0].source for x in laterals)
    return depths | {
        x: depths[readers[x][0]] - 1 for x in laterals if counts[feeds[x][0].source] >= MANY
    }


def _taps_of_side_outputs(feeds: dict[Box, list[Edge]], depths: dict[Box, int]) -> set[Edge]:
    """Into like blocks that branch off all down a trunk, and only meet in one join at its end."""
    readers = Counter(edge.source for edges in feeds.values() for edge in edges)
    found: set[Edge] = set()
    for join in (box for box in feeds if box.kind == "join" and len(feeds[box]) > CROWDED):
        sides = [edge.source for edge in feeds[join]]
        kinds = {x.title.partition(" (")[0] for x in sides}
        if len(kinds) == 1 and all(len(feeds[x]) == readers[x] == 1 for x in sides):
            is_long = depths[join] - min(depths[x] for x in sides) >= FAR
            found |= {feeds[x][0] for x in sides if is_long and depths[join] - depths[x] > 1}
    return found


def _inputs_read_again(
    readers: dict[tuple[Box, Path], list[Edge]], depths: dict[Box, int]
) -> set[Box]:
    """Those that a box far below reads too, if they are many or would cross other inputs."""
    again = {
        source: (first.target, rest[0].target)
        for (source, port), (first, *rest) in readers.items()
        if source.role == "input" and not port and len(rest) == 1
        if depths[rest[0].target] > depths[first.target] + 1
    }
    found = {source for source, (_, far) in again.items() if far.kind == "block"}
    inputs = Counter(
        x.target for (y, _), edges in readers.items() if y.role == "input" for x in edges
    )
    crossing = {
        x for x, (near, far) in again.items() if far.kind == "opaque" and inputs[near] >= MANY
    }
    return crossing | (found if len(found) >= MANY else set())


def _skips_of_twin_streams(feeds: dict[Box, list[Edge]], depths: dict[Box, int]) -> set[Edge]:
    """Two streams that read each other cannot be drawn as a U, so their skips would be a bundle."""
    pairs = {tuple(x.source for x in edges) for edges in feeds.values() if len(edges) == 2}
    sides = (x for box, edges in feeds.items() if box.kind == "block" for x in edges[1:])
    skips = {x for x in sides if depths[x.target] - depths[x.source] > APART}
    are_twins = any(first is not second and (second, first) in pairs for first, second in pairs)
    return skips if are_twins and len(skips) > MANY else set()


def _is_from_an_island(edge: Edge, neighbours: dict[Box, set[Box]]) -> bool:
    """Whether a tag would leave a few small boxes with no wire to the rest."""
    if edge.source.kind == "block":
        return False
    return len(reachable([edge.source], lambda box: neighbours[box] - {edge.target})) <= MANY


def _apart(edge: Edge, feeds: dict[Box, list[Edge]]) -> int:
    """The more wires meet a box, the shorter are those that get in each other's way."""
    if len(feeds[edge.target]) > CROWDED + 1:
        return APART - 2
    results = len(result_names(edge.source))
    is_busy = results >= MANY or (results > 1 and edge.target.kind == "block")
    return APART - 1 if is_busy else APART


def _is_unclear(edge: Edge, feeds: list[Edge]) -> bool:
    """Whether a long wire would not say which of a block's results or inputs it is."""
    names = result_names(edge.source)
    is_named = len(edge.port) == 1 and len(names) > 1 and bool(names[edge.port[0]])
    is_crowded = len(feeds) >= CROWDED and edge.target.kind == "block" and edge != feeds[0]
    is_crowded &= not edge.target.looped
    return is_named or is_crowded


def _taken_as(source: Box, port: Path, edges: list[Edge]) -> str:
    """The name of the input that it becomes, if its own says little."""
    own = source.name.rstrip(digits)
    is_dull = source.kind in ("layout", "join") or own in (source.title.lower(), "layers")
    if source.role != "node" or source.tag or not is_dull or any(result_names(source)):
        return ""
    names = {_input_names(edge.target).get(Wire(source.name, port), "") for edge in edges}
    return names.pop() if len(names) == 1 else ""


def _input_names(box: Box) -> dict[Wire | None, str]:
    """Of the block that it calls, by the wire that each takes."""
    graph, nodes = box.members[0]
    if not nodes or not isinstance(block := nodes[-1].calls[0].target, Graph):
        return {}
    return dict(zip(map(graph.origin, nodes[-1].first_wires), block.inputs, strict=False))


def _tag_name(source: Box, port: Path) -> str:
    names = result_names(source)
    if port and names and names[port[0]]:
        return ".".join([names[port[0]], *map(str, port[1:])])
    own = source.title if source.role == "input" else source.tag or source.name
    if own == "layers" and "." in source.key:  # of a block that is drawn in place
        own = source.key.partition(".")[0]
    return ".".join([own, *map(str, port)])


def tag_for(source: Box, name: str) -> Box:
    """It stands for the same nodes as its source, which is what the page shows of it."""
    return Box(
        source.id,
        name,
        "input",
        "tag",
        source.role,
        source.name,
        training_only=source.training_only,
        members=source.members,
    )


def _rewire(
    section: Section,
    feeds: dict[Box, list[Edge]],
    tagged: dict[Edge, str],
    ends: dict[Box, list[Edge]],
) -> None:
    boxes, section.boxes, section.edges = section.boxes, [], []

    def added(tag: Box) -> Box:
        section.boxes.append(replace(tag, id=f"{tag.id}-{len(boxes) + len(section.boxes)}"))
        return section.boxes[-1]

    for box in boxes:
        for is_tagged, group in groupby(feeds[box], key=tagged.__contains__):
            run = list(group)
            if is_tagged:  # those that come one after another share a tag
                names = ", ".join(dict.fromkeys(tagged[edge] for edge in run))
                run = [Edge(added(tag_for(run[0].source, names)), box)]
            section.edges += run
        section.boxes.append(box)
        for edge in ends.get(box, ()):
            section.edges.append(edge._replace(target=added(edge.target)))
