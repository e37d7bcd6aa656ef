"""Finds routed experts in a run, from the calls and their shapes alone.

Routing starts at each token's choices, which are integers. What is computed from them alone, such
as masks, counts and orders, is plumbing: it only says which rows go where. Calls that take such
rows and the weights of an expert are the experts' work. However the rows get there and back, the
guess is that the result is the sum of the chosen experts' results, each times its share.
Choices are the places of the best scores, or the integers that a module of stacked weights gets.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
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
from nnspec.pytorch.capture.record import ModuleCall

CHOOSERS = {"topk", "sort", "max", "argsort", "argmax"}
COUNTERS = {"to", "_to_copy", "histc"}  # they may hold whole numbers as floats
ROW_MOVES = {"index", "index_select", "gather", "take_along_dim", "masked_select", "embedding"}
ROW_MOVES |= {"repeat", "repeat_interleave", "expand", "select", "slice", "narrow", "getitem"}
ROW_MOVES |= {"split", "split_with_sizes", "tensor_split", "masked_fill", *VIEWS}
PRODUCTS = {"mul", "bmm", "matmul", "einsum"}


def fold_experts(captured: Captured, module: nn.Module, batch: int) -> bool:
    """Rewrites each mixture of experts, and says whether there was one."""
    plumbing: set[fx.Node] = set()
    handed = dict(_handed(captured))
    for node in list(captured.graph.nodes):
        if node not in plumbing and (node in handed or _chooses(node)):
            with suppress(*NO_MATCH):
                mixture = _Mixture(node, module, None if _chooses(node) else handed[node])
                mixture.rewrite(captured, batch)
                plumbing |= mixture.plumbing | mixture.worked
    captured.reads = [read for read in captured.reads if read.node not in plumbing]
    return bool(plumbing)


def _handed(captured: Captured) -> Iterator[tuple[fx.Node, ModuleCall]]:
    """Integers that a module of stacked weights gets beside as many shares, however they arose."""
    for call, given in captured.arguments.items():
        shares = {shape_of(x) for x in given if _is_float(x)}
        for node in given:
            fits = len(shape_of(node)) > 1 and shape_of(node) in shares and not _is_float(node)
            if fits and facts(node).from_inputs and _stack_size(call):
                yield node, call


def _stack_size(call: ModuleCall) -> int:
    return next((len(x) for x in call.module.parameters(recurse=False) if x.dim() == 3), 0)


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

    def __init__(self, choices: fx.Node, module: nn.Module, holder: ModuleCall | None) -> None:
        """`holder` has the experts and does all the routing, if it was handed the choices."""
        if any(plain_name(user) in JOINS and _chooses(user) for user in choices.users):
            raise NoMatchError  # they are only some of the choices
        self.holder = holder
        if holder:
            *self.tokens, self.count = *shape_of(choices)[:-1], _stack_size(holder)
        else:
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
        self.rows, self.tail = self._rows(), self._shared_tail()

    @staticmethod
    def _plumbing_after(node: fx.Node) -> Iterator[fx.Node]:
        for user in node.users:
            if user.op == "output" or (facts(user).shape is None and _is_float(node)):
                continue
            if plain_name(user) in COUNTERS or not _is_float(user):
                yield user

    def _routed(self) -> Iterator[fx.Node]:
        """All that follows from the choices, in order, as far as the next such choices."""
        waiting, node = set(self.choices.users), self.choices.next
        while waiting and node.op != "output":
            if node in waiting:
                waiting.remove(node)
                if node not in self.plumbing and _chooses(node):
                    return
                if not self.holder or self.holder in facts(node).stack:
                    waiting.update(node.users)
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

    def _shared_tail(self) -> list[fx.Node]:
        """Calls that all experts' results go through before they meet their shares, as a norm."""
        result = self.experts.result
        found = {result: None}
        for node in self.routed:
            varying = [x for x in node.all_input_nodes if facts(x).from_inputs]
            if shape_of(node)[:1] == shape_of(result)[:1] and all(x in found for x in varying):
                found[node] = None
        ends = [x for x in found if any(user not in found for user in x.users)]
        if len(ends) != 1 or _size(ends[0]) != _size(result):
            return []
        tail = [x for x in found if result < x <= ends[0]]
        return [] if all(plain_name(x) in ROW_MOVES | JOINS for x in tail) else tail

    def _weighted_sum(
        self, new: Rewriter, rows: fx.Node, choices: fx.Node, shares: fx.Node, batch: int
    ) -> fx.Node:
        experts = self.experts
        [token] = new.marker(TOKENS, [rows], [(rows, (batch, shape_of(rows)[-1]))])
        result = experts.copy(new, token)
        settings = self.count, experts.stacked, tuple(experts.keys), tuple(experts.transposed)
        shape = (*shape_of(rows)[:-1], shape_of(result)[-1])
        return new.marker(ROUTED, [token, result, choices, shares, *settings], [(result, shape)])[0]

    def _sum_after_tail(
        self, new: Rewriter, rows: fx.Node, choices: fx.Node, shares: fx.Node, batch: int
    ) -> fx.Node:
        """Each choice is routed as a token of its own, so that the results stay apart."""
        route, width, result = shape_of(choices), shape_of(rows)[-1], self.experts.result
        rows = new.reshape(rows, (*self.tokens, 1, width))
        rows = new.call(rows, (*route, width), aten.expand.default, rows, (*route, width))
        choices, shares = (new.reshape(x, (*route, 1)) for x in (choices, shares))
        ones = new.call(shares, (*route, 1), aten.pow.Tensor_Scalar, shares, 0)
        apart = self._weighted_sum(new, rows, choices, ones, batch)
        copies = {result: new.reshape(apart, (prod(route), *shape_of(result)[1:]))}
        for node in self.tail:
            args, kwargs = fx.map_arg((node.args, node.kwargs), lambda x: copies.get(x, x))
            known = replace(facts(node), shape=(prod(route), *shape_of(node)[1:]))
            copies[node] = new.add(known, node.target, *args, **kwargs)
        shape = shape_of(apart)
        done = new.reshape(copies[self.tail[-1]], shape)
        weighted = new.call(done, shape, aten.mul.Tensor, done, shares)
        return new.call(done, (*self.tokens, shape[-1]), aten.sum.dim_IntList, weighted, [-2])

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
        mixed = self._sum_after_tail if self.tail else self._weighted_sum
        total = mixed(new, rows, choices, shares, batch)
        if start := self._start():
            shape = shape_of(total)
            total = new.call(total, shape, aten.add.Tensor, new.reshape(start, shape), total)
        new.replace(self.result, total)
