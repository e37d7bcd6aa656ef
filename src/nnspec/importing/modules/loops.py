"""Finds loops in a run: stretches that make the same calls, at the same lines, turn after turn.

A loop that hands states from turn to turn is a scan if each turn takes the next step of some
sequences. Without sequences, it applies the same weights some number of times. Any other loop
stays as it ran, and so does one whose turns are used in any way but stacked, or the last alone.
"""

from __future__ import annotations

import operator
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import fx

from nnspec.core.tensors import Shape
from nnspec.core.walks import reachable
from nnspec.importing.modules.constructs import (
    JOINS,
    NO_MATCH,
    SCANNED,
    STEPS,
    NoMatchError,
    Rewriter,
    Stack,
    aten,
    is_block,
    shape_of,
    shared_stack,
)
from nnspec.importing.recover.steps import items, mapped
from nnspec.pytorch.capture import Captured, arguments, facts, plain_name
from nnspec.pytorch.capture.record import ModuleCall

FEWEST_TURNS = 3  # two like stretches may be chance, and read as well written out
MOST_REPEATS = 16  # of one call within a turn
CUTS = {"unbind", "split", "split_with_sizes", "chunk", "tensor_split"}
Column = tuple[fx.Node, ...]  # one call, in each turn


def fold_loops(captured: Captured) -> bool:
    """Rewrites each loop, and says whether there was one."""
    needed = set(reachable(captured.outputs.values(), lambda node: node.all_input_nodes))
    calls = [x for x in captured.graph.nodes if x.op == "call_function"]
    tested = {read.node for read in captured.reads if read.from_inputs}
    found, done = False, 0
    for start, period, turns in _stretches(list(map(_signature, calls))):
        stretch = calls[start : start + period * turns]
        if start >= done and tested.isdisjoint(stretch):
            try:
                _Loop([tuple(stretch[n::period]) for n in range(period)], needed).rewrite(captured)
            except NO_MATCH:
                continue
            found, done = True, start + len(stretch)
            needed = set(reachable(captured.outputs.values(), lambda node: node.all_input_nodes))
    return found


def _signature(node: fx.Node) -> object:
    known = facts(node)
    weights = (x.target for x in node.all_input_nodes if x.op == "get_attr")
    return node.target, known.line, known.path, known.shape, *weights


def _stretches(signatures: list[object]) -> Iterator[tuple[int, int, int]]:
    """Where each longest stretch that repeats starts, its period and its number of turns."""
    places = defaultdict(list)
    for place, signature in enumerate(signatures):
        places[signature].append(place)
    for start, signature in enumerate(signatures):
        later = bisect(places[signature], start)
        for again in places[signature][later : later + MOST_REPEATS]:
            if start and signatures[start - 1] == signatures[again - 1]:
                continue
            end, period = again, again - start
            while end < len(signatures) and signatures[end] == signatures[end - period]:
                end += 1
            if (turns := (end - start) // period) >= FEWEST_TURNS:
                yield start, period, turns


class Steps(NamedTuple):
    """The pieces of a tensor that the turns take, which follow each other along an axis."""

    whole: fx.Node
    dim: int
    starts: tuple[int, ...]
    width: int | None  # None if a piece lacks the axis


def _piece(node: fx.Node) -> tuple[fx.Node, int, int] | None:
    """The tensor that a node is a piece of, the axis, and where along it the piece starts."""
    name = plain_name(node) if node.op == "call_function" else ""
    if name == "getitem" and plain_name(cut := node.all_input_nodes[0]) in CUTS:
        whole, index = cut.all_input_nodes[0], node.args[1]
        assert isinstance(index, int)
        dim = arguments(cut)["dim"]
        return whole, dim, index if plain_name(cut) == "unbind" else index * shape_of(node)[dim]
    if name in ("select", "slice", "narrow") and len(node.all_input_nodes) == 1:
        given = arguments(node)
        start = given["index" if name == "select" else "start"] or 0
        return given["self"], given["dim"], start % max(shape_of(given["self"])[given["dim"]], 1)
    return None


class _Loop:
    """Some turns, read as a loop. Raises `NoMatchError` if no construct says what they do."""

    def __init__(self, columns: list[Column], needed: set[fx.Node]) -> None:
        self.turns, self.needed = len(columns[0]), needed
        self.column = {node: column for column in columns for node in column}
        self.steady: set[fx.Node] = set()  # calls that give the same in every turn
        self.sequences: dict[fx.Node, Steps] = {}  # by the piece that the first turn takes
        self.states: dict[tuple[fx.Node, Column], None] = {}  # the first value, and the new ones
        self.carried: dict[tuple[fx.Node, int], tuple[fx.Node, Column]] = {}  # by call and operand
        self.body = [x[0] for x in columns if not needed.isdisjoint(x) and self._is_work(x)]
        self.joins, self.lasts = self._uses()
        if not self._is_construct():
            raise NoMatchError

    def _is_construct(self) -> bool:
        states = {new for _, new in self.states}
        if not states or not all(facts(new[-1]).from_inputs for new in states):
            return False
        if self.sequences:
            return any(facts(x.whole).from_inputs for x in self.sequences.values())
        weighted = any(x.op == "get_attr" for call in self.body for x in call.all_input_nodes)
        return weighted and not self.joins and states.issuperset(self.lasts)

    def _body_call(self, new: Rewriter) -> ModuleCall:
        """A scan always has a block of its own, whose outputs are named after its states."""
        host, inner = new.stack[-1], shared_stack(self.body)[len(new.stack) :]
        if inner and not self.sequences and is_block(inner[0]):
            return inner[0]
        name = type(host.module).__name__ + ("Step" if self.sequences else "Turn")
        return new.unnamed_call(host.path, name, facts(self.body[0]).line)

    def _is_work(self, column: Column) -> bool:
        """Notes what a call takes. False if the call only takes a step of a sequence."""
        if self._is_sequence(column):
            return False
        given = [list(items([node.args, tuple(node.kwargs.values())])) for node in column]
        if len(set(map(len, given))) > 1:
            raise NoMatchError
        steady = torch.Tag.nondeterministic_seeded not in getattr(column[0].target, "tags", ())
        for slot, values in enumerate(zip(*given, strict=True)):
            if self._is_steady(values):
                continue
            steady = False
            if not all(isinstance(value, fx.Node) for value in values):
                raise NoMatchError
            new = self.column.get(values[1], ())
            if values[1:] == new[:-1] and values[0] not in self.column:
                self.states[values[0], new] = None
                self.carried[column[0], slot] = values[0], new
            elif values != new and not self._is_sequence(values):
                raise NoMatchError
        if steady:
            self.steady.add(column[0])
        return True

    def _is_steady(self, values: Sequence[Any]) -> bool:
        first = values[0]
        if isinstance(first, fx.Node) and first in self.column:
            return first in self.steady and tuple(values) == self.column[first]
        return all(value == first for value in values)

    def _is_sequence(self, column: Column) -> bool:
        pieces = [piece for node in column if (piece := _piece(node))]
        if len(pieces) < self.turns or len(set(map(shape_of, column))) > 1:
            return False
        wholes, dims, starts = zip(*pieces, strict=True)
        if not self._is_steady(wholes) or len(set(dims)) > 1 or len(set(starts)) == 1:
            return False
        rank = len(shape_of(wholes[0]))
        width = shape_of(column[0])[dims[0]] if len(shape_of(column[0])) == rank else None
        gaps = set(map(operator.sub, starts[1:], starts))
        if gaps not in ({width or 1}, {-(width or 1)}):
            raise NoMatchError
        self.sequences[column[0]] = Steps(wholes[0], dims[0] % rank, starts, width)
        return True

    def _uses(self) -> tuple[dict[fx.Node, Column], list[Column]]:
        """The calls that join a result of every turn, and the results whose last one is used."""
        joins: dict[fx.Node, Column] = {}
        lasts: dict[Column, None] = {}
        for node, column in self.column.items():
            for user in node.users:
                if user in self.column or not (user in self.needed or user.op == "output"):
                    continue
                joined = tuple(items(user.args[0])) if plain_name(user) in JOINS else ()
                if joined in (column, column[::-1]):
                    joins[user] = column
                elif node is column[-1] and facts(node).shape is not None:
                    lasts[column] = None
                else:
                    raise NoMatchError
        return joins, list(lasts)

    def rewrite(self, captured: Captured) -> None:
        new = Rewriter(captured, max(self.column).next, shared_stack(self.column))

        # What the turns hand on: the states, and a tensor of all steps for each other result.
        states = [column for _, column in self.states]
        outputs = [(column, _joined_dim(join)) for join, column in self.joins.items()]
        outputs += [(column, 0) for column in self.lasts if column not in states]
        outputs = list(dict.fromkeys(outputs))

        distinct = list(dict.fromkeys(self.sequences.values()))
        sequences, dims = [_sequence(new, x) for x in distinct], [x.dim for x in distinct]
        scanned = sequences, dims, len({*dims, *(dim for _, dim in outputs)}) == 1
        firsts = [
            new.call(first, shape_of(column[0]), aten.expand.default, first, shape_of(column[0]))
            for first, column in self.states
        ]
        seen = [(x, _without(shape_of(x), dim)) for x, dim in zip(sequences, dims, strict=True)]
        entries = new.marker(STEPS, [*scanned, firsts], seen + [(x, shape_of(x)) for x in firsts])
        copies = {piece: entries[distinct.index(x)] for piece, x in self.sequences.items()}
        self._copy_body(new, copies, dict(zip(self.states, entries[len(distinct) :], strict=True)))

        made = [(x[0], shape_of(x[0])) for x in states]
        made += [(x[0], _with(shape_of(x[0]), dim, self.turns)) for x, dim in outputs]
        results = [copies[x[0]] for x in states], [copies[x[0]] for x, _ in outputs]
        given = *scanned, entries, *results, [dim for _, dim in outputs], self.turns
        ends = new.marker(SCANNED, given, made)
        stacked = dict(zip(outputs, ends[len(states) :], strict=True))
        for join, column in self.joins.items():
            whole, dim = stacked[column, _joined_dim(join)], _joined_dim(join)
            if next(items(join.args[0])) is not column[0]:
                whole = new.call(whole, shape_of(whole), aten.flip.default, whole, [dim])
            Rewriter(captured, join, facts(join).stack).replace(join, whole)
        for column in self.lasts:
            if column in states:
                last = ends[states.index(column)]
            else:
                whole = stacked[column, 0]
                last = new.call(whole, shape_of(column[-1]), aten.select.int, whole, 0, -1)
            new.replace(column[-1], last)

    def _copy_body(
        self,
        new: Rewriter,
        copies: dict[fx.Node, fx.Node],
        states: dict[tuple[fx.Node, Column], fx.Node],
    ) -> None:
        """Adds the first turn's calls again, and notes them in `copies`."""
        call = self._body_call(new)
        for node in self.body:
            # One tensor may be the first value of two states, so it is the place that tells.
            slots = iter(range(len(list(items([node.args, tuple(node.kwargs.values())])))))

            def operand(value: Any, node: fx.Node = node, slots: Iterator[int] = slots) -> Any:
                if state := self.carried.get((node, next(slots))):
                    return states[state]
                return copies.get(value, value) if isinstance(value, fx.Node) else value

            args = mapped(node.args, operand)
            kwargs = {name: mapped(value, operand) for name, value in node.kwargs.items()}
            stack: Stack = (*new.stack, call, *facts(node).stack[len(new.stack) :])
            known = replace(facts(node), stack=tuple(dict.fromkeys(stack)))
            if node not in self.steady:
                known = replace(known, from_inputs=True)
            copies[node] = new.add(known, node.target, *args, **kwargs)


def _joined_dim(join: fx.Node) -> int:
    dim: int = arguments(join)["dim"] % len(shape_of(join))
    return dim


def _with(shape: Shape, dim: int, *sizes: int) -> Shape:
    return (*shape[:dim], *sizes, *shape[dim:])


def _without(shape: Shape, dim: int) -> Shape:
    return (*shape[:dim], *shape[dim + 1 :])


def _sequence(new: Rewriter, steps: Steps) -> fx.Node:
    """A tensor that has the turns' pieces in order, along an axis of their own."""
    x, dim, starts, width = steps
    start, stop = min(starts), max(starts) + (width or 1)
    others = _without(shape_of(x), dim)
    if stop - start < shape_of(x)[dim]:
        end = stop - shape_of(x)[dim] or None  # from the back, as the length may change
        x = new.call(x, _with(others, dim, stop - start), aten.slice.Tensor, x, dim, start, end)
    if width:
        x = new.reshape(x, _with(others, dim, len(starts), width))
    if starts[0] > starts[-1]:
        x = new.call(x, shape_of(x), aten.flip.default, x, [dim])
    return x
