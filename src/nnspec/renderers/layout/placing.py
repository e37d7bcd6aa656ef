"""Gives each column its x, and each wire the point where it meets its box."""

from __future__ import annotations

from itertools import pairwise
from math import inf

from nnspec.renderers.layout.geometry import Pins, Spacing
from nnspec.renderers.layout.layers import Cell, Column, Feed, Layers, Net

SIDES = (-1, 1)


def place_columns(layers: Layers, sideways: bool, spacing: Spacing) -> None:
    box_gap = spacing.lane if sideways else spacing.box
    for cell in layers.cells:
        _face_wire(cell)
        if cell.pins:
            _fix_pins(cell, cell.pins)
        else:
            _spread_pins(cell, spacing)
    rows: list[list[Column]] = [[] for _ in range(len(layers.gaps) + 1)]
    for column in layers.columns:
        for row in column.cells:
            rows[row].append(column)
    # For each column and side: its neighbours there, and how far it must stay from each.
    apart: dict[Column, dict[int, dict[Column, int]]] = {c: {-1: {}, 1: {}} for c in layers.columns}
    for row, columns in enumerate(rows):
        for a, b in pairwise(columns):
            gap = box_gap if a.cells[row] and b.cells[row] else spacing.lane
            distance = max(_reach(a, row, 1) + gap + _reach(b, row, -1), apart[a][1].get(b, 0))
            apart[a][1][b] = apart[b][-1][a] = distance
    for column in layers.columns:
        column.x = max(
            (other.x + distance for other, distance in apart[column][-1].items()), default=0
        )
    _relax(layers, apart, spacing)
    for row, nets in enumerate(layers.gaps, 1):
        arriving = {feed: net for net in nets for feed in net.readers}
        for number, column in enumerate(rows[row]):
            if (reader := column.cells[row]) and reader.feeds and not reader.pins:
                rooms = {side: _room(rows[row], number, row, side) - spacing.lane for side in SIDES}
                _unhook(reader, arriving, rooms, spacing)
                for side in SIDES:
                    _meet_wires(reader, side, arriving, rooms[side], sideways, spacing)


def _room(columns: list[Column], number: int, row: int, side: int) -> float:
    """From a column's x to the nearest thing beside it in that row."""
    if not 0 <= number + side < len(columns):
        return inf
    neighbour = columns[number + side]
    return abs(neighbour.x - columns[number].x) - _reach(neighbour, row, -side)


def _unhook(
    cell: Cell, arriving: dict[Feed, Net], rooms: dict[int, float], spacing: Spacing
) -> None:
    """A sum takes the wire from overhead at its top, and the other on the side it comes from."""
    if not cell.is_a_free_sum:
        return
    shifts = {feed: arriving[feed].top_x - cell.column.x for feed in cell.feeds}
    near, far = sorted(cell.feeds, key=lambda feed: abs(shifts[feed]))
    side, distance = 1 if shifts[far] > 0 else -1, cell.width // 2 + spacing.lane
    left, right = cell.feeds
    are_aside = all(x.side * shifts[x] > cell.width // 2 for x in cell.feeds if x.side)
    is_clear = are_aside and shifts[left] <= shifts[right]
    if is_clear or min(abs(shifts[far]), rooms[side]) < distance:
        return
    near.side, near.offset, far.side, far.offset = 0, 0, side, side * distance
    cell.feeds, cell.spine = [near, far][::side], int(side < 0)
    for index, feed in enumerate(cell.feeds):
        feed.index = index


def _face_wire(cell: Cell) -> None:
    """Puts a skip on the side that it comes from."""
    if not cell.takes_either_side or cell.spine is None:
        return
    signal = cell.feeds[1 - cell.spine].signal
    source = signal.lane if signal.lane and signal.cell.row + 1 < cell.row else signal.cell.column
    if source is not cell.column and (source.order < cell.column.order) != (cell.spine == 1):
        cell.feeds.reverse()
        cell.spine = 1 - cell.spine
        for index, feed in enumerate(cell.feeds):
            feed.index = index


def _reach(column: Column, row: int, side: int) -> int:
    cell = column.cells[row]
    return cell.reach[side] if cell else 0


def _offsets(count: int, centred: int | None, half: int, spacing: Spacing) -> list[int]:
    """Pins in order along an edge, with the `centred` one in the middle if there is one."""
    middle = (count - 1) / 2 if centred is None else centred
    widest = max(middle, count - 1 - middle)
    pitch = max(spacing.pitch, min(64, (half - spacing.inset) / widest * 0.8)) if widest else 0
    return [round((index - middle) * pitch) for index in range(count)]


def _fix_pins(cell: Cell, pins: Pins) -> None:
    for feed, x in zip(cell.feeds, pins.inputs, strict=True):
        feed.offset = x - pins.axis
    for signal, x in zip(cell.signals, pins.outputs, strict=True):
        signal.offset = x - pins.axis
    cell.edge = {-1: pins.axis, 1: cell.width - pins.axis}
    cell.reach = dict(cell.edge)


def _spread_pins(cell: Cell, spacing: Spacing) -> None:
    half = cell.width // 2
    heir = cell.column.cells.get(cell.row + 1)
    straight = heir.feeds[heir.spine].signal if heir and heir.spine is not None else None
    centred = cell.signals.index(straight) if straight in cell.signals else None
    for signal, offset in zip(
        cell.signals, _offsets(len(cell.signals), centred, half, spacing), strict=True
    ):
        signal.offset = offset
    if cell.box.form == "circle":
        top = 1 if len(cell.feeds) == 3 else cell.spine
        for feed in cell.feeds:
            feed.side = 2 * feed.index - 1 if top is None else feed.index - top
            feed.offset = feed.side * (half + spacing.lane)
    else:
        for feed, offset in zip(
            cell.feeds, _offsets(len(cell.feeds), cell.spine, half, spacing), strict=True
        ):
            feed.offset = offset
    pins = [feed.offset for feed in cell.feeds] + [signal.offset for signal in cell.signals]
    for side in SIDES:
        farthest = max((side * offset for offset in pins), default=0)
        cell.edge[side] = half if cell.box.form == "circle" else max(half, farthest + spacing.inset)
        cell.reach[side] = max(cell.edge[side], farthest)
        if side in cell.stubs:
            cell.reach[side] += spacing.stub + cell.stubs[side][0].width


def _relax(
    layers: Layers, apart: dict[Column, dict[int, dict[Column, int]]], spacing: Spacing
) -> None:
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
                wish = near if abs(near - wish) < spacing.pitch or column not in boxed else wish
                column.x = int(min(max(wish, low), high))


def _meet_wires(
    cell: Cell, side: int, arriving: dict[Feed, Net], room: float, eager: bool, spacing: Spacing
) -> None:
    """Slides the pins on one side to where their wires come down, widening the box for lanes.

    If `eager`, it widens for other boxes too, which suits the short edges of a sideways flow.
    """
    feeds = [feed for feed in cell.feeds if side * feed.offset > 0][::side]
    circle = cell.box.form == "circle"
    top_is_free = circle and feeds and all(feed.side for feed in cell.feeds)
    # A wire from almost overhead would have to hook round to reach the side.
    if (
        top_is_free
        and side * (arriving[feeds[0]].top_x - cell.column.x) < cell.edge[side] + spacing.pitch
    ):
        feeds[0].side = feeds[0].offset = 0
        return
    limit = room if circle else min(room, cell.edge[side] + spacing.widening) - spacing.inset
    if side in cell.stubs:
        limit = cell.edge[side] - spacing.inset
    offsets: list[int] = []
    inner = (
        cell.edge[side]
        if circle
        else 0
        if any(not f.offset for f in cell.feeds)
        else -spacing.pitch // 2
    )
    for feed in feeds:
        net = arriving[feed]
        wish, least = (
            side * (net.top_x - cell.column.x),
            (offsets[-1] if offsets else inner) + spacing.pitch,
        )
        in_lane = not net.starts and not any(net.top.cells.values())
        within = wish <= cell.edge[side] - spacing.inset
        straight = least <= wish <= limit and (within or in_lane or circle or eager)
        offsets.append(wish if straight else max(least, side * feed.offset))
    if feeds and offsets[-1] <= max(limit, side * feeds[-1].offset):
        for feed, offset in zip(feeds, offsets, strict=True):
            feed.offset = side * offset
        if not circle:
            cell.edge[side] = max(cell.edge[side], offsets[-1] + spacing.inset)
        cell.reach[side] = max(cell.reach[side], cell.edge[side], offsets[-1])
