"""Rows, and rigid columns that keep a chain straight.

Everything flows down here; a sideways diagram is laid out the same way and then transposed.
A tensor that skips rows gets one lane, which all its readers share.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from nnspec.core.diagnostics import RenderError
from nnspec.renderers.layout.geometry import Pins
from nnspec.renderers.poster.content import Box, Edge, Section

MOST_LANE_ROWS = 200_000  # the rows that all of a panel's lanes pass, added up


@dataclass(eq=False)
class Column:
    """Boxes and lanes that share one x."""

    cells: dict[int, Cell | None] = field(default_factory=dict)  # by row; None where it is a lane
    order: float = 0
    x: int = 0


@dataclass(eq=False)
class Cell:
    """A box in its row."""

    box: Box
    width: int
    height: int
    pins: Pins | None
    row: int = 0
    column: Column = field(default_factory=Column)
    feeds: list[Feed] = field(default_factory=list)  # the operands that come from above
    signals: list[Signal] = field(default_factory=list)  # its results, in port order
    spine: int | None = None  # the feed that arrives at its centre
    # Single-use stubs that sit beside it, on the left (-1) and on the right (1).
    stubs: dict[int, tuple[Cell, Edge]] = field(default_factory=dict)
    # How far its outline, and then all that it needs, reach to each side of the column's x.
    edge: dict[int, int] = field(default_factory=dict)
    reach: dict[int, int] = field(default_factory=dict)

    @property
    def is_a_free_sum(self) -> bool:
        """Or a product: its two wires may come in in either order."""
        is_free = self.box.form == "circle" and self.box.title in ("+", "×") and not self.stubs
        return is_free and len(self.feeds) == 2

    @property
    def takes_either_side(self) -> bool:
        """Whether it has a skip, which may come in from the left or the right."""
        return self.is_a_free_sum and self.spine is not None

    def above(self) -> list[Cell]:
        return list(dict.fromkeys(feed.signal.cell for feed in self.feeds))

    def below(self) -> list[Cell]:
        return list(dict.fromkeys(feed.cell for signal in self.signals for feed in signal.readers))


@dataclass(eq=False)
class Signal:
    """One tensor."""

    cell: Cell
    port: tuple[int, ...]
    readers: list[Feed] = field(default_factory=list)
    lane: Column | None = None
    offset: int = 0  # of its pin, from the column's x


@dataclass(eq=False)
class Feed:
    edge: Edge
    signal: Signal
    cell: Cell
    index: int
    offset: int = 0
    side: int = 0  # if not 0, it comes down beside a circle and turns in


class Net(NamedTuple):
    """What a tensor does between two rows."""

    signal: Signal
    starts: bool  # it leaves its box here, rather than coming down its lane
    readers: list[Feed]
    continues: bool

    @property
    def top(self) -> Column:
        return self.signal.cell.column if self.starts or not self.signal.lane else self.signal.lane

    @property
    def top_offset(self) -> int:
        """A wire leaves its box at a port, but runs down the middle of a lane."""
        return self.signal.offset if self.starts else 0

    @property
    def top_x(self) -> int:
        return self.top.x + self.top_offset


class Layers:
    def __init__(
        self,
        section: Section,
        sizes: dict[Box, tuple[int, int, Pins | None]],
        streams: bool = False,
    ) -> None:
        cells = {box: Cell(box, *sizes[box]) for box in section.boxes}
        edges = _seat_stubs(section, cells)
        seated = {stub for cell in cells.values() for stub, _ in cell.stubs.values()}
        self.cells = [cell for cell in cells.values() if cell not in seated]
        signals: dict[tuple[Box, tuple[int, ...]], Signal] = {}
        for edge in edges:
            source, target = cells[edge.source], cells[edge.target]
            signal = signals.setdefault((edge.source, edge.port), Signal(source, edge.port))
            target.feeds.append(Feed(edge, signal, target, len(target.feeds)))
            signal.readers.append(target.feeds[-1])
        for signal in sorted(signals.values(), key=lambda signal: signal.port):
            signal.cell.signals.append(signal)
        depths = self._rank()
        if streams:
            self._fuse_streams()
        else:
            self._fuse(depths)
        self.gaps: list[list[Net]] = [[] for _ in range(max(cell.row for cell in self.cells))]
        self._lay_lanes(list(signals.values()))
        lanes = [signal.lane for signal in signals.values() if signal.lane]
        self.columns = list(dict.fromkeys([*(cell.column for cell in self.cells), *lanes]))

    def _rank(self) -> dict[Cell, int]:
        """Longest paths, and then every branch that reads nothing else drops to its reader.

        Pins have the first and the last row to themselves.
        """
        pins = [cell for cell in self.cells if cell.box.form == "pin"]
        entries = {cell for cell in pins if cell.signals}
        depths: dict[Cell, int] = {}
        loose = set()
        for cell in self.cells:
            cell.row = depths[cell] = max((depths[other] + 1 for other in cell.above()), default=0)
            if cell in entries:
                continue
            if entries and not cell.feeds:
                cell.row = depths[cell] = 1
            if all(other in loose and len(other.below()) == 1 for other in cell.above()):
                loose.add(cell)
        last = max((cell.row for cell in self.cells if cell.box.form != "pin"), default=0)
        for cell in pins:
            if cell not in entries:
                cell.row = last + 1
        for cell in reversed(self.cells):
            if cell in loose and cell.signals:
                cell.row = min(other.row for other in cell.below()) - 1
        return depths

    def _fuse(self, depths: dict[Cell, int]) -> None:
        """A box shares its column with the longest path through it, unless two are equal."""
        heights: dict[Cell, int] = {}
        for cell in reversed(self.cells):
            heights[cell] = max((heights[other] + 1 for other in cell.below()), default=0)
        parents: dict[Cell, Cell | None] = {}
        for cell in self.cells:
            above = cell.above()
            branches = all(other.feeds and len(other.below()) == 1 for other in above)
            parents[cell] = _leader(above, depths, parallel=branches)
        heirs = {}
        for cell in self.cells:
            below = [c for c in cell.below() if parents[c] is cell and c.row == cell.row + 1]
            heirs[cell] = _leader(below, heights, parallel=True)
        for cell in self.cells:
            if parent := parents[cell]:
                from_parent = [feed.index for feed in cell.feeds if feed.signal.cell is parent]
                if len(from_parent) == 1 or len(from_parent) < len(cell.feeds):
                    cell.spine = from_parent[len(from_parent) // 2]
                if heirs[parent] is cell:
                    cell.column = parent.column
            cell.column.cells[cell.row] = cell

    def _fuse_streams(self) -> None:
        """A box shares its column with its first operand, however many rows lie between them."""
        lengths: dict[Cell, int] = {}
        heirs: dict[Cell, Cell] = {}
        for cell in reversed(self.cells):
            readers = [feed.cell for signal in cell.signals for feed in signal.readers]
            last = max((other.row for other in readers), default=0)
            below = [x for x in readers if x.feeds[0].signal.cell is cell]
            # The column is the tensor's lane, so nothing may read it further down.
            below = [
                x
                for x in below
                if x.row == cell.row + 1 or (x.row == last and len(cell.signals) == 1)
            ]
            if below:
                heirs[cell] = max(below, key=lengths.__getitem__)
            lengths[cell] = lengths[heirs[cell]] + 1 if below else 0
        for cell in self.cells:
            cell.spine = 0 if cell.feeds else None
            if cell.feeds and heirs.get(parent := cell.feeds[0].signal.cell) is cell:
                cell.column = parent.column
            cell.column.cells[cell.row] = cell

    def _lay_lanes(self, signals: list[Signal]) -> None:
        lasts = {signal: max(feed.cell.row for feed in signal.readers) for signal in signals}
        if sum(last - signal.cell.row for signal, last in lasts.items()) > MOST_LANE_ROWS:
            raise RenderError(
                "a graph has too many long wires to draw; group its nodes into blocks"
            )
        for signal, last in lasts.items():
            cell = signal.cell
            if last > cell.row + 1:
                alone = len(cell.signals) == 1 and all(
                    f.cell.row > cell.row + 1 for f in signal.readers
                )
                passed = (cell.column.cells.get(row) for row in range(cell.row + 1, last))
                leads_on = cell.column.cells.get(last) is not None and not any(passed)
                signal.lane = cell.column if alone or leads_on else Column()
                signal.lane.cells |= dict.fromkeys(range(cell.row + 1, last))
            by_row: dict[int, list[Feed]] = {}
            for feed in signal.readers:
                by_row.setdefault(feed.cell.row, []).append(feed)
            for row in range(cell.row, last):
                self.gaps[row].append(
                    Net(signal, row == cell.row, by_row.get(row + 1, []), row + 1 < last)
                )


def _leader(cells: list[Cell], lengths: dict[Cell, int], parallel: bool) -> Cell | None:
    """The one on the longest path, or the middle one of three or more `parallel` branches.

    An even number of equals has no leader, and is centred later.
    """
    longest = max((lengths[cell] for cell in cells), default=0)
    best = cells if parallel and len(cells) > 2 else [c for c in cells if lengths[c] == longest]
    return None if best == cells and len(best) % 2 == 0 else best[(len(best) - 1) // 2]


def _seat_stubs(section: Section, cells: dict[Box, Cell]) -> list[Edge]:
    """Seats each single-use stub beside its box, and returns the edges that are left.

    Only a first operand sits on the left and only a last one on the right, to keep their order.
    """
    fed: dict[Box, list[Edge]] = {box: [] for box in section.boxes}
    for edge in section.edges:
        fed[edge.target].append(edge)
    readers = Counter(edge.source for edge in section.edges)

    def is_stub(box: Box) -> bool:
        small = box.form == "tag" or box.kind == "weights" or box.kind == "input"
        return small and not fed[box] and readers[box] == 1

    seated = set()
    for box, edges in fed.items():
        if not (cells[box].pins or all(is_stub(edge.source) for edge in edges)):
            for side, edge, neighbour in ((-1, edges[0], edges[1:2]), (1, edges[-1], edges[-2:-1])):
                crowded = box.form == "circle" and len(edges) > 2
                if is_stub(edge.source) and not is_stub(neighbour[0].source) and not crowded:
                    cells[box].stubs[side] = cells[edge.source], edge
                    seated.add(edge.source)
    for box, edges in fed.items():
        if box.form == "tag" and len(edges) == 1 and not readers[box]:
            owner = cells[edges[0].source]
            goes_on = readers[owner.box] > 1 and not edges[0].port and owner.box.form != "circle"
            free = [side for side in (1, -1) if side not in owner.stubs]
            if goes_on and free and not owner.pins:
                owner.stubs[free[0]] = cells[box], edges[0]
                readers[owner.box] -= 1
                seated.add(box)
    return [edge for edge in section.edges if not {edge.source, edge.target} & seated]
