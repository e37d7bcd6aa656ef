"""Finds routed experts in a run, from the calls and their shapes alone.

Routing starts at each token's choices, which are integers. What is computed from them alone, such
as masks, counts and orders, is plumbing: it only says which rows go where. Calls that take such
rows and the weights of an expert are the experts' work. However the rows get there and back, the
guess is that the result is the sum of the chosen experts' results, each times its share.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import prod

from torch import fx, nn

from nnspec.core.walks import reachable
from nnspec.importing.modules.constructs import (
    JOINS,
    NO_MATCH,
    ROUTED,
    TOKENS,
    NoMatchError,
    Rewriter,
    aten,
    shape_of,
    shared_stack,
)
from nnspec.importing.modules.experts_body import VIEWS, Experts, listed_experts, stacked_experts
from nnspec.pytorch.capture import Captured, arguments, facts, plain_name

CHOOSERS = {"topk", "sort", "max", "argsort", "argmax"}
COUNTERS = {"to", "_to_copy", "histc"}  # they may hold whole numbers as floats
ROW_MOVES = {"index", "index_select", "gather", "take_along_dim", "masked_select", "embedding"}
ROW_MOVES |= {"repeat", "repeat_interleave", "expand", "select", "slice", "narrow", "getitem"}
ROW_MOVES |= {"split", "split_with_sizes", "tensor_split", "masked_fill", *VIEWS}
PRODUCTS = {"mul", "bmm", "matmul", "einsum"}


def fold_experts(captured: Captured, module: nn.Module, batch: int) -> bool:
    """Rewrites each mixture of experts, and says whether there was one."""
    plumbing: set[fx.Node] = set()
    for node in list(captured.graph.nodes):
        if node not in plumbing and _chooses(node):
            with suppress(*NO_MATCH):
                mixture = _Mixture(node, module)
                mixture.rewrite(captured, batch)
                plumbing |= mixture.plumbing | mixture.worked
    captured.reads = [read for read in captured.reads if read.node not in plumbing]
    return bool(plumbing)


def _is_float(node: fx.Node) -> bool:
    dtype = facts(node).dtype
    return dtype is not None and dtype.is_floating_point


def _size(node: fx.Node) -> int:
    return prod(shape_of(node))


def _maker(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def _chooses(node: fx.Node) -> bool:
    """Whether it holds the places of the best of some scores."""
    if node.op != "call_function" or not shape_of(node) or _is_float(node):
        return False
    if plain_name(node) in JOINS:  # each choice was made in its turn
        return all(map(_chooses, node.all_input_nodes))
    maker = _maker(node)
    if plain_name(maker) not in CHOOSERS or not facts(node).from_inputs:
        return False
    scores, dim = maker.all_input_nodes[0], arguments(maker).get("dim")
    return _is_float(scores) and dim in (-1, len(shape_of(scores)) - 1)


def _descendants(starts: Iterable[fx.Node], among: Iterable[fx.Node]) -> set[fx.Node]:
    """`starts`, and what they lead to in `among`, which is in order."""
    found = set(starts)
    for node in among:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


class _Mixture:
    """The routing that starts at some choices. Raises `NoMatchError` if none does."""

    def __init__(self, choices: fx.Node, module: nn.Module) -> None:
        if any(plain_name(user) in JOINS and _chooses(user) for user in choices.users):
            raise NoMatchError  # they are only some of the choices
        first = choices.all_input_nodes[0] if plain_name(choices) in JOINS else choices
        *self.tokens, self.count = shape_of(_maker(first).all_input_nodes[0])
        while len(choices.users) == 1 and plain_name(cut := next(iter(choices.users))) == "slice":
            choices = cut  # the first few of a sort
        self.choices, self.chosen = choices, _size(choices) // prod(self.tokens)
        self.plumbing = set(reachable([choices], self._plumbing_after)) - {choices}
        self.routed = dict.fromkeys(self._routed())
        self.experts = self._experts(module)
        self.worked = _descendants(self.experts.calls, self.routed)
        self.moved = _descendants(self.plumbing, self.routed) | self.worked
        product, self.shares = self._shares()
        self.result = self._result(product)
        self.worked = {x for x in self.worked if x <= self.result}
        self.rows = self._rows()

    @staticmethod
    def _plumbing_after(node: fx.Node) -> Iterator[fx.Node]:
        for user in node.users:
            if user.op == "output" or (facts(user).shape is None and _is_float(node)):
                continue
            if plain_name(user) in COUNTERS or not _is_float(user):
                yield user

    def _routed(self) -> Iterator[fx.Node]:
        """All that follows from the choices, in order, as far as the next such choices."""
        found, node = {self.choices}, self.choices.next
        while node.op != "output":
            if not found.isdisjoint(node.all_input_nodes):
                if node not in self.plumbing and _chooses(node):
                    return
                found.add(node)
                yield node
            node = node.next

    def _experts(self, module: nn.Module) -> Experts:
        calls = [x for x in self.routed if _is_float(x) and x not in self.plumbing]
        for place, call in enumerate(calls):
            found = stacked_experts(calls[place:], self.count) or listed_experts(
                calls[place:], self.count, module, facts(self.choices).path
            )
            if found:
                return found
            if plain_name(call) == "linear":
                break  # an ordinary layer comes first
        raise NoMatchError

    def _rows(self) -> fx.Node:
        """The tensor that has each token once, from which the experts get theirs."""
        node, width = self.experts.operand, prod(shape_of(self.experts.operand)[1:])
        while node in self.routed or _size(node) != prod(self.tokens) * width:
            if node.op != "call_function" or plain_name(node) not in ROW_MOVES:
                raise NoMatchError
            node = node.all_input_nodes[0]
        return node

    def _shares(self) -> tuple[fx.Node, fx.Node]:
        """The first product of the experts' results with their shares, and whence those come."""

        def sources(node: fx.Node) -> list[fx.Node]:
            passes = node in self.moved or node in self.routed or plain_name(node) in ROW_MOVES
            return [x for x in node.all_input_nodes if _is_float(x)] if passes else []

        for node in self.routed:
            if node in self.worked and plain_name(node) in PRODUCTS:
                factors = (x for x in node.all_input_nodes if x not in self.worked)
                found = reachable([x for x in factors if facts(x).from_inputs], sources)
                found = [x for x in found if x not in self.moved]
                for last in (self.chosen, self.count):
                    for x in found:
                        fits = last == 1 or shape_of(x)[-1:] == (last,)
                        if fits and _size(x) == prod(self.tokens) * last:
                            return node, x
        raise NoMatchError

    def _result(self, product: fx.Node) -> fx.Node:
        """The first tensor with a row for each token that has been through all the routing."""
        indices = {self.choices, *self.plumbing}
        movers = (x for x in self.worked if x.users and not indices.isdisjoint(x.all_input_nodes))
        needed = {product, *self.experts.calls, *(x for x in movers if x.op != "output")}
        size = prod(self.tokens) * prod(shape_of(self.experts.result)[1:])
        last = max(needed)

        def sources(node: fx.Node) -> list[fx.Node]:
            return [x for x in node.all_input_nodes if x in self.worked]

        for node in (x for x in self.routed if x >= last):
            if _size(node) == size and needed.issubset(reachable([node], sources)):
                return node
        raise NoMatchError

    def _start(self) -> fx.Node | None:
        """What the experts' results are added into, unless that is blank."""
        node = self.result
        while plain_name(node) in ("index_add", "scatter_add") and node in self.worked:
            node = node.all_input_nodes[0]
        if node in self.worked:
            return None
        blank = plain_name(node).removeprefix("new_").removesuffix("_like") == "zeros"
        return node if facts(node).from_inputs and not blank else None

    def rewrite(self, captured: Captured, batch: int) -> None:
        experts = self.experts
        new = Rewriter(captured, self.result, shared_stack([self.result, *experts.calls]))
        route = (*self.tokens, self.chosen)
        choices = new.reshape(self.choices, route)
        shares = new.reshape(self.shares, (*self.tokens, _size(self.shares) // prod(self.tokens)))
        if shape_of(shares) != route:  # there is one for every expert
            shares = new.call(shares, route, aten.gather.default, shares, -1, choices)
        width = _size(self.rows) // prod(self.tokens)
        rows = new.reshape(self.rows, (*self.tokens, width))
        [token] = new.marker(TOKENS, [rows], [(rows, (batch, width))])
        result = experts.copy(new, token)
        settings = self.count, experts.stacked, tuple(experts.keys), tuple(experts.transposed)
        shape = (*self.tokens, shape_of(result)[-1])
        [total] = new.marker(ROUTED, [token, result, choices, shares, *settings], [(result, shape)])
        if start := self._start():
            total = new.call(total, shape, aten.add.Tensor, new.reshape(start, shape), total)
        new.replace(self.result, total)
