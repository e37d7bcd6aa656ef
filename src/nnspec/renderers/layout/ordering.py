"""Orders the columns from left to right, for the fewest crossings."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from nnspec.renderers.layout.layers import Column, Layers, Signal
from nnspec.renderers.poster.content import Section

# A crossing between two wires into one box hides their operand order, so it counts for more.
SAME_BOX = 10
EFFORT = 40_000  # comparisons, for one column's move and for one gap

Pin = tuple[Column, int]


class Pair(NamedTuple):
    """Two wires in one gap, which cross if their tops and bottoms are in opposite orders."""

    top_a: Pin
    top_b: Pin
    bottom_a: Pin
    bottom_b: Pin
    weight: int

    def cost(self) -> int:
        (a, i), (b, j), (c, k), (d, m) = self[:4]
        crossed = (i < j if a is b else a.order < b.order) != (
            k < m if c is d else c.order < d.order
        )
        return self.weight if crossed else 0


def order_columns(layers: Layers) -> None:
    _walk_from_outputs(layers)
    pairs = _pairs(layers)
    for _ in range(3):
        if not [column for column in layers.columns if _improve(column, pairs[column])]:
            break
        _renumber(sorted(layers.columns, key=lambda column: column.order), layers)


def order_named_results(layers: Layers, section: Section) -> None:
    """Results leave a box on the side that they go to, if names tell their wires apart."""
    named = {(x.edge.source, x.edge.port) for x in section.wire_names if not x.at_target}

    def heading(signal: Signal) -> tuple[float, int]:
        near = [x for x in signal.readers if x.cell.row == signal.cell.row + 1]
        lane = [(signal.lane.order, 0)] if signal.lane else []
        return min([(x.cell.column.order, x.index) for x in near] or lane)

    for cell in layers.cells:
        if all((cell.box, signal.port) in named for signal in cell.signals):
            cell.signals.sort(key=heading)


def _renumber(columns: list[Column], layers: Layers) -> None:
    layers.columns = columns
    for order, column in enumerate(columns):
        column.order = order


def _walk_from_outputs(layers: Layers) -> None:
    """Each column goes between the operands on its left and those on its right."""
    ordered: list[Column] = []
    seen: set[Column] = set()
    ends = sorted((cell for cell in layers.cells if not cell.signals), key=lambda cell: -cell.row)
    stack = [(column, False) for column in reversed([*(c.column for c in ends), *layers.columns])]
    while stack:
        column, ready = stack.pop()
        if ready:
            ordered.append(column)
        elif column not in seen:
            seen.add(column)
            left: list[Column] = []
            right: list[Column] = []
            for cell in filter(None, column.cells.values()):
                skipping = [
                    f.signal.lane if f.signal.cell.row + 1 < cell.row else None for f in cell.feeds
                ]
                sources = [
                    lane or f.signal.cell.column
                    for lane, f in zip(skipping, cell.feeds, strict=True)
                ]
                middle = len(sources) // 2 if cell.spine is None else cell.spine
                left += reversed(sources[:middle])
                right += sources[middle:]
            stack += [(other, False) for other in reversed(right)]
            stack += [(column, True), *((other, False) for other in left)]
    _renumber(ordered, layers)


def _pairs(layers: Layers) -> dict[Column, list[Pair]]:
    found: dict[Column, list[Pair]] = {column: [] for column in layers.columns}
    places = {signal: place for cell in layers.cells for place, signal in enumerate(cell.signals)}
    budget = 10 * EFFORT
    free = {(x.row, x.column) for x in layers.cells if x.takes_either_side}
    for row, nets in enumerate(layers.gaps, 1):
        wires = []
        for net in nets:
            top = net.top, places[net.signal] if net.starts else 0
            wires += [(net, top, (feed.cell.column, feed.index)) for feed in net.readers]
            if net.continues and net.signal.lane:
                wires.append((net, top, (net.signal.lane, 0)))
        budget -= len(wires) ** 2
        for (one, a, c), (other, b, d) in combinations(wires, 2) if budget > 0 else ():
            if one is not other and not (c[0] is d[0] and (row, c[0]) in free):
                pair = Pair(a, b, c, d, SAME_BOX if c[0] is d[0] else 1)
                for column in {a[0], b[0], c[0], d[0]}:
                    found[column].append(pair)
    return found


def _improve(column: Column, pairs: list[Pair]) -> bool:
    """Moves a column to just beside whichever neighbour gives the fewest crossings."""
    start, best = column.order, sum(pair.cost() for pair in pairs)
    orders = sorted({pin[0].order for pair in pairs for pin in pair[:4] if pin[0] is not column})
    if not best or len(orders) * len(pairs) > EFFORT:
        return False
    between = [(a + b) / 2 for a, b in zip(orders, orders[1:], strict=False)]  # noqa: RUF007
    chosen = start
    for order in sorted(
        [orders[0] - 0.5, *between, orders[-1] + 0.5] if orders else [],
        key=lambda o: abs(o - start),
    ):
        column.order = order
        if (cost := sum(pair.cost() for pair in pairs)) < best:
            best, chosen = cost, order
    column.order = chosen
    return chosen != start
