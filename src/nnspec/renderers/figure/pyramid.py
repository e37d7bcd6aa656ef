"""Finds a feature pyramid, or a U, from the shapes alone.

A pass is a chain of boxes that only ever shrinks its maps or only ever enlarges them. It gets a
column, and runs down or up through the bands, one for each resolution. Boxes that a wire joins
at one resolution share a row, so that the wire is straight.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import prod
from typing import NamedTuple

from nnspec.core.walks import reachable
from nnspec.renderers.figure.content import Content
from nnspec.renderers.figure.opening import Policy
from nnspec.renderers.poster.content import Box, Edge, Group, Section

MOST_BOXES = 160
ABOVE = -1  # the band of what comes before any map, such as a timestep's embedding
DOWN, UP = 1, -1


@dataclass(eq=False)
class Pass:
    boxes: list[Box]
    zone: int
    direction: int = 0
    after: set[Pass] = field(default_factory=set)  # the passes that it reads
    column: int = 0


class Pyramid(NamedTuple):
    section: Section
    sizes: list[tuple[int, ...]]  # of the maps in each band
    image: tuple[int, ...]  # the size of its largest input, from which strides are counted
    spans: dict[Box, tuple[int, int]]  # each box's first and last band; most have only one
    passes: list[Pass]
    rows: dict[Box, int]  # within its band
    zones: list[Group | None]  # the part that each stretch of columns is


def find_pyramid(content: Content, policy: Policy) -> Pyramid | None:
    section, values = content
    own = {box: policy.size_of(values.get(box)) for box in section.boxes}
    own = {box: size for box, size in own.items() if prod(size) > 1}
    sizes = sorted(set(own.values()), key=lambda size: (-prod(size), size))
    if len(sizes) < 2 or len(section.boxes) > MOST_BOXES:
        return None
    _gather_removed(section)
    _split_outputs(section)
    spans = _spans(section, {box: sizes.index(size) for box, size in own.items()})
    _note_side_inputs(section, spans)
    zones, passes = _passes(section, spans)
    homes = {box: one for one in passes for box in one.boxes}
    across = [
        edge
        for edge in section.edges
        if homes[edge.source] is not homes[edge.target] and edge.target.role == "node"
    ]
    # A pyramid hands maps of two or more sizes on from the pass that made them.
    handed = {(homes[edge.source], spans[edge.source]) for edge in across if edge.source in own}
    if len(handed) == len({one for one, _ in handed}):
        return None
    _assign_columns(passes, spans)
    image = max((size for box, size in own.items() if box.role == "input"), default=())
    return Pyramid(section, sizes, image, spans, passes, _rows(section, passes, spans), zones)


def _gather_removed(section: Section) -> None:
    """What a part has lost is one box with no wires, which would cross the live ones."""
    removed: dict[tuple[Group, ...], list[Box]] = {}
    for box in section.boxes:
        if box.mark == "removed":
            removed.setdefault(box.groups, []).append(box)
    for first, *rest in removed.values():
        if rest:
            names = Counter(box.name for box in (first, *rest))
            first.title = ", ".join(f"{n} {name}" for name, n in names.items())
        section.boxes = [box for box in section.boxes if box not in rest]
    section.edges = [edge for edge in section.edges if not edge.removed]


def _split_outputs(section: Section) -> None:
    """A list of maps ends in a tag on each map's row."""
    for tag in [box for box in section.boxes if box.role == "output"]:
        further = [edge for edge in section.edges if edge.target is tag][1:]
        for number, edge in enumerate(further, 1):
            section.boxes.append(replace(tag, id=f"{tag.id}-{number}", key=""))
            section.edges[section.edges.index(edge)] = edge._replace(target=section.boxes[-1])


def _feeds(section: Section) -> dict[Box, list[Box]]:
    feeds: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    for source, target, _ in section.edges:
        feeds[target].append(source)
    return feeds


def _spans(section: Section, bands: dict[Box, int]) -> dict[Box, tuple[int, int]]:
    """A box whose result is no map stays with those that it reads, and may span their bands."""
    spans: dict[Box, tuple[int, int]] = {}
    for box, sources in _feeds(section).items():
        read = [sum(spans[source]) // 2 for source in sources if spans[source][0] != ABOVE]
        if box.mark == "removed":
            read = [0]
        elif box in bands and box.kind != "weights" and box.role != "output":
            read = [bands[box]]
        spans[box] = min(read, default=ABOVE), max(read, default=ABOVE)
        if box.form == "circle" and len(set(read)) > 1:
            box.form = "box"
    return spans


def _note_side_inputs(section: Section, spans: dict[Box, tuple[int, int]]) -> None:
    """A box names a side input, such as a timestep, whose wires would cross every band."""
    feeds, kept = _feeds(section), []
    for edge in section.edges:
        source, target, _ = edge
        on_path = any(spans[other][0] != ABOVE for other in feeds[target])
        if spans[source][0] == ABOVE and on_path:
            target.facts += (f"with {source.title}",)
            target.form = "box" if target.form == "circle" else target.form
        else:
            kept.append(edge)
    wired = {box for edge in kept for box in edge[:2]}
    section.edges = kept
    section.boxes = [box for box in section.boxes if box in wired or spans[box][0] != ABOVE]


def _zones(section: Section) -> tuple[list[Group | None], dict[Box, int]]:
    """Stretches of boxes in one part. An input joins its first reader, and what was removed
    joins the part that it was in."""
    zones: list[Group | None] = []
    numbers: dict[Box, int] = {}
    for box in section.boxes:
        group = box.groups[-1] if box.groups else None
        if box.mark == "removed" and group in zones:
            numbers[box] = zones.index(group)
        elif box.role != "input":
            zones += [] if zones and zones[-1] is group else [group]
            numbers[box] = len(zones) - 1
    for box in section.boxes:
        if box.role == "input":
            readers = (numbers[edge.target] for edge in section.edges if edge.source is box)
            numbers[box] = min(readers, default=0)
    return zones, numbers


def _passes(
    section: Section, spans: dict[Box, tuple[int, int]]
) -> tuple[list[Group | None], list[Pass]]:
    feeds, (zones, zone_of) = _feeds(section), _zones(section)
    depths: dict[Box, int] = {}
    for box, sources in feeds.items():
        depths[box] = max((depths[source] + 1 for source in sources), default=0)
    heights = dict.fromkeys(feeds, 0)
    for source, target, _ in reversed(section.edges):
        heights[source] = max(heights[source], heights[target] + 1)
    parents = {box: max(own, key=depths.__getitem__) for box, own in feeds.items() if own}
    heirs: dict[Box, Box] = {}  # the reader that goes on furthest
    for box in sorted(parents, key=lambda box: -heights[box]):
        heirs.setdefault(parents[box], box)
    homes: dict[Box, Pass] = {}
    for box, sources in feeds.items():
        parent, read = parents.get(box), {homes[source] for source in sources}
        home = Pass([], zone_of[box])
        if parent:
            rise = spans[box][0] - spans[parent][0]
            home.direction = DOWN if rise > 0 else UP if rise < 0 else 0
            old = homes[parent]
            # The first join of the way back up belongs to it, though its map has not grown yet.
            joins = sum(1 for source in sources if homes[source] is old) > 1
            if joins and not rise and spans[heirs.get(box, box)] < spans[box]:
                home.direction = UP
            flat = all(spans[x][0] == spans[x][1] for x in (box, parent))
            onward = old.direction * home.direction >= 0 and old.zone == home.zone
            circular = old in reachable(read - {old}, lambda one: one.after)
            alone = [edge.target for edge in section.edges if edge.source is parent] == [box]
            if box.role == "output" and alone and spans[parent][0] != spans[parent][1]:
                spans[box], home = spans[parent], old  # it hangs under a box that spans bands
            elif heirs[parent] is box and flat and onward and not circular:
                old.direction, home = old.direction or home.direction, old
        home.boxes.append(box)
        home.after |= read - {home}
        homes[box] = home
    return zones, list(dict.fromkeys(homes.values()))


def _assign_columns(passes: list[Pass], spans: dict[Box, tuple[int, int]]) -> None:
    """Each pass is as far left as its sources, its part and the passes before it allow."""
    taken: set[tuple[int, int]] = set()
    placed: list[Pass] = []
    waiting = sorted(passes, key=lambda one: one.zone)
    while waiting:
        one = next(one for one in waiting if one.after.issubset(placed))
        before = [other for other in placed if other.zone < one.zone or other in one.after]
        one.column = max((other.column + 1 for other in before), default=0)
        ends = [band for box in one.boxes for band in spans[box]]
        bands = range(min(ends), max(ends) + 1)
        while any((one.column, band) in taken for band in bands):
            one.column += 1
        taken |= {(one.column, band) for band in bands}
        waiting.remove(one)
        placed.append(one)


def _rows(
    section: Section, passes: list[Pass], spans: dict[Box, tuple[int, int]]
) -> dict[Box, int]:
    stacked = [
        (upper, lower)
        for one in passes
        for upper, lower in pairwise(one.boxes[:: one.direction or DOWN])
        if spans[upper] == spans[lower]
    ]
    leaders = {box: box for box in section.boxes}  # one box for each set that shares a row

    def ranked(leaders: dict[Box, Box]) -> dict[Box, int]:
        above: dict[Box, list[Box]] = {leader: [] for leader in leaders.values()}
        for upper, lower in stacked:
            above[leaders[lower]].append(leaders[upper])
        rows: dict[Box, int] = {}
        for leader in TopologicalSorter(above).static_order():
            rows[leader] = max((rows[other] + 1 for other in above[leader]), default=0)
        return {box: rows[leader] for box, leader in leaders.items()}

    columns = {box: one.column for one in passes for box in one.boxes}

    def reach(edge: Edge) -> int:
        return columns[edge.target] - columns[edge.source]

    rows, leaving, arriving = ranked(leaders), set(), set()
    ends = {one.boxes[-1] for one in passes}  # a wire from one of these can turn a corner
    across = sorted(filter(reach, section.edges), key=lambda e: (reach(e), e.source in ends))
    for source, target, _ in across:
        if spans[source] != spans[target] or source in leaving or target in arriving:
            continue
        old, new = leaders[target], leaders[source]
        joined = {box: new if leader is old else leader for box, leader in leaders.items()}
        try:
            rows, leaders = ranked(joined), joined
        except CycleError:  # the wire would have to cross another that is straight already
            continue
        leaving.add(source)
        arriving.add(target)
    return rows
