"""Gives each column its x, and each wire the point where it meets its box."""

from __future__ import annotations

from itertools import pairwise
from math import inf

from nnspec.renderers.layout.layers import Cell, Column, Feed, Layers, Net

BOX_GAP = 30
LANE_GAP = 18
STUB_GAP = 30
PITCH = 14  # the least distance between two pins
INSET = 14  # from a corner to the nearest pin
WIDENING = 110  # the most that a box grows, beyond its pins' needs, to meet a lane
SIDES = (-1, 1)


def place_columns(layers: Layers, sideways: bool) -> None:
    box_gap = LANE_GAP if sideways else BOX_GAP
    for cell in layers.cells:
        _spread_pins(cell)
    rows: list[list[Column]] = [[] for _ in range(len(layers.gaps) + 1)]
    for column in layers.columns:
        for row in column.cells:
            rows[row].append(column)
    # For each column and side: its neighbours there, and how far it must stay from each.
    apart: dict[Column, dict[int, dict[Column, int]]] = {c: {-1: {}, 1: {}} for c in layers.columns}
    for row, columns in enumerate(rows):
        for a, b in pairwise(columns):
            gap = box_gap if a.cells[row] and b.cells[row] else LANE_GAP
            distance = max(_reach(a, row, 1) + gap + _reach(b, row, -1), apart[a][1].get(b, 0))
            apart[a][1][b] = apart[b][-1][a] = distance
    for column in layers.columns:
        column.x = max(
            (other.x + distance for other, distance in apart[column][-1].items()), default=0
        )
    _relax(layers, apart)
    for row, nets in enumerate(layers.gaps, 1):
        arriving = {feed: net for net in nets for feed in net.readers}
        for number, column in enumerate(rows[row]):
            if (reader := column.cells[row]) and reader.feeds:
                for side in SIDES:
                    neighbour = (
                        rows[row][number + side] if 0 <= number + side < len(rows[row]) else None
                    )
                    room = (
                        abs(neighbour.x - column.x) - _reach(neighbour, row, -side)
                        if neighbour
                        else inf
                    )
                    _meet_wires(reader, side, arriving, room - LANE_GAP, sideways)


def _reach(column: Column, row: int, side: int) -> int:
    cell = column.cells[row]
    return cell.reach[side] if cell else 0


def _offsets(count: int, centred: int | None, half: int) -> list[int]:
    """Pins in order along an edge, with the `centred` one in the middle if there is one."""
    middle = (count - 1) / 2 if centred is None else centred
    widest = max(middle, count - 1 - middle)
    pitch = max(PITCH, min(64, (half - INSET) / widest * 0.8)) if widest else 0
    return [round((index - middle) * pitch) for index in range(count)]


def _spread_pins(cell: Cell) -> None:
    half = cell.width // 2
    heir = cell.column.cells.get(cell.row + 1)
    straight = heir.feeds[heir.spine].signal if heir and heir.spine is not None else None
    centred = cell.signals.index(straight) if straight in cell.signals else None
    for signal, offset in zip(
        cell.signals, _offsets(len(cell.signals), centred, half), strict=True
    ):
        signal.offset = offset
    if cell.box.form == "circle":
        top = 1 if len(cell.feeds) == 3 else cell.spine
        for feed in cell.feeds:
            feed.side = 2 * feed.index - 1 if top is None else feed.index - top
            feed.offset = feed.side * (half + LANE_GAP)
    else:
        for feed, offset in zip(
            cell.feeds, _offsets(len(cell.feeds), cell.spine, half), strict=True
        ):
            feed.offset = offset
    pins = [feed.offset for feed in cell.feeds] + [signal.offset for signal in cell.signals]
    for side in SIDES:
        farthest = max((side * offset for offset in pins), default=0)
        cell.edge[side] = half if cell.box.form == "circle" else max(half, farthest + INSET)
        cell.reach[side] = max(cell.edge[side], farthest)
        if side in cell.stubs:
            cell.reach[side] += STUB_GAP + cell.stubs[side][0].width


def _relax(layers: Layers, apart: dict[Column, dict[int, dict[Column, int]]]) -> None:
    """Draws lanes in to their boxes, and centres each fork and join between its branches."""
    pulls: dict[Column, list[tuple[Column, int]]] = {column: [] for column in layers.columns}
    for nets in layers.gaps:
        for net in nets:
            ends = [(feed.cell.column, feed.offset) for feed in net.readers]
            ends += [(net.signal.lane, 0)] if net.continues and net.signal.lane else []
            for column, offset in ends:
                shift = offset - net.top_offset
                if column is not net.top:
                    pulls[net.top].append((column, shift))
                    pulls[column].append((net.top, -shift))
    boxed = {column for column in layers.columns if any(column.cells.values())}
    for column in boxed:  # a lane follows its boxes, never the other way round
        pulls[column] = [pull for pull in pulls[column] if pull[0] in boxed]
        top = column.cells[min(column.cells)]
        if top and top.spine is None and len(top.above()) > 1:  # a join of equals
            above = {other.column for other in top.above()}
            pulls[column] = [pull for pull in pulls[column] if pull[0] in above]
    for sweep in range(6):
        for column in layers.columns[:: -1 if sweep % 2 == 0 else 1]:
            if wishes := [other.x + shift for other, shift in pulls[column]]:
                wish = (min(wishes) + max(wishes)) // 2
                near = min(wishes, key=lambda x: abs(x - wish))
                low = max((other.x + d for other, d in apart[column][-1].items()), default=-inf)
                high = min((other.x - d for other, d in apart[column][1].items()), default=inf)
                # A small jog looks like a mistake, and a lane is best straight at one end.
                wish = near if abs(near - wish) < PITCH or column not in boxed else wish
                column.x = int(min(max(wish, low), high))


def _meet_wires(cell: Cell, side: int, arriving: dict[Feed, Net], room: float, eager: bool) -> None:
    """Slides the pins on one side to where their wires come down, widening the box for lanes.

    If `eager`, it widens for other boxes too, which suits the short edges of a sideways flow.
    """
    feeds = [feed for feed in cell.feeds if side * feed.offset > 0][::side]
    circle = cell.box.form == "circle"
    top_is_free = circle and feeds and all(feed.side for feed in cell.feeds)
    # A wire from almost overhead would have to hook round to reach the side.
    if top_is_free and side * (arriving[feeds[0]].top_x - cell.column.x) < cell.edge[side] + PITCH:
        feeds[0].side = feeds[0].offset = 0
        return
    limit = room if circle else min(room, cell.edge[side] + WIDENING) - INSET
    if side in cell.stubs:
        limit = cell.edge[side] - INSET
    offsets: list[int] = []
    inner = (
        cell.edge[side] if circle else 0 if any(not f.offset for f in cell.feeds) else -PITCH // 2
    )
    for feed in feeds:
        net = arriving[feed]
        wish, least = (
            side * (net.top_x - cell.column.x),
            (offsets[-1] if offsets else inner) + PITCH,
        )
        in_lane = not net.starts and not any(net.top.cells.values())
        within = wish <= cell.edge[side] - INSET
        straight = least <= wish <= limit and (within or in_lane or circle or eager)
        offsets.append(wish if straight else max(least, side * feed.offset))
    if feeds and offsets[-1] <= max(limit, side * feeds[-1].offset):
        for feed, offset in zip(feeds, offsets, strict=True):
            feed.offset = side * offset
        if not circle:
            cell.edge[side] = max(cell.edge[side], offsets[-1] + INSET)
        cell.reach[side] = max(cell.reach[side], cell.edge[side], offsets[-1])
