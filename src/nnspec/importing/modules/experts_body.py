"""The work of one expert, cut out of a run and rewritten for one token of each sample.

Experts are `stacked`, with each weight of them all in one tensor, or are listed modules. Either
way, the first that ran stands for all, and its rows are along the first axis of its tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from string import digits
from typing import Any, NamedTuple

import torch
from torch import fx, nn

from nnspec.core.tensors import Shape
from nnspec.core.walks import reachable
from nnspec.importing.modules.constructs import (
    NoMatchError,
    Rewriter,
    Stack,
    aten,
    is_block,
    shape_of,
)
from nnspec.pytorch.capture import facts, plain_name
from nnspec.pytorch.capture.record import ModuleCall
from nnspec.pytorch.private import part_tables

CASTS = {"to", "_to_copy", "type_as", "contiguous", "clone", "alias"}
VIEWS = {"view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", *CASTS}
FLIPS = {"transpose", "t", "mT", "numpy_T"}
PICKS = {"select", "index", "index_select", "unbind"}
GROUPED = {"_grouped_mm", "grouped_mm"}  # they take all the experts' matrices, and runs of rows
PRODUCTS = {"matmul", "mm", "bmm", *GROUPED}


class Pick(NamedTuple):
    """One expert's part of a stacked weight, or for each row that of its own expert."""

    weight: fx.Node
    flipped: bool  # its last two axes have been swapped

    @property
    def key(self) -> str:
        return str(self.weight.target)


def _pick(node: fx.Node, user: fx.Node, count: int) -> Pick | None:
    flipped, picked = False, plain_name(user) in GROUPED
    while node.op == "call_function":
        name = plain_name(node)
        if name not in {*CASTS, *FLIPS, *PICKS, "getitem"}:
            return None
        flipped, picked = flipped != (name in FLIPS), picked or name in PICKS
        node = node.all_input_nodes[0]
    stacked = node.op == "get_attr" and len(shape_of(node)) > 1 and shape_of(node)[0] == count
    return Pick(node, flipped) if picked and stacked and facts(node).from_weights else None


def _picks(call: fx.Node, count: int) -> dict[fx.Node, Pick]:
    """The operands of a call that are an expert's weights."""
    if plain_name(call) in {*CASTS, *FLIPS, *PICKS}:
        return {}
    found = {x: _pick(x, call, count) for x in call.all_input_nodes}
    return {x: pick for x, pick in found.items() if pick}


class Experts:
    """Raises `NoMatchError` unless the body takes one tensor and gives one."""

    stacked: bool
    keys: list[str]  # of all the experts' weights

    def __init__(self, calls: list[fx.Node], body: list[fx.Node], operands: list[fx.Node]) -> None:
        self.calls, self.body = calls, body  # `calls` are those of every expert that take weights
        taken = [x for x in dict.fromkeys(operands) if facts(x).from_inputs and x not in body]
        if len(taken) != 1:
            raise NoMatchError
        self.operand, self.result = taken[0], body[-1]
        self.transposed: list[str] = []
        self.copies: dict[fx.Node, fx.Node] = {}

    def copy(self, new: Rewriter, token: fx.Node) -> fx.Node:
        """Adds the body for `token`, which is batch × width, and gives its result likewise."""
        self.new, self.batch = new, shape_of(token)[0]
        self.call = self.body_call()
        self.copies[self.operand] = self.reshaped(token, self.shape(self.operand), self.body[0])
        for node in self.body:
            self.copied(node)
        shape = (self.batch, prod(self.shape(self.result)[1:]))
        return self.reshaped(self.copies[self.result], shape, self.result)

    def body_call(self) -> ModuleCall:
        raise NotImplementedError

    def stack(self, node: fx.Node) -> Stack:
        raise NotImplementedError

    def key(self, node: fx.Node) -> str:
        return str(node.target)

    def shape(self, node: fx.Node) -> Shape:
        return (self.batch, *shape_of(node)[1:]) if facts(node).from_inputs else shape_of(node)

    def add(
        self, like: fx.Node, shape: Shape | None, target: Any, *args: Any, **kw: Any
    ) -> fx.Node:
        known = replace(facts(like), shape=shape, stack=self.stack(like))
        return self.new.add(known, target, *args, **kw)

    def reshaped(self, x: fx.Node, shape: Shape, like: fx.Node) -> fx.Node:
        return x if shape_of(x) == shape else self.add(like, shape, aten.reshape.default, x, shape)

    def copied(self, node: fx.Node) -> fx.Node:
        if node not in self.copies:
            self.copies[node] = self.made(node)
        return self.copies[node]

    def made(self, node: fx.Node) -> fx.Node:
        shape = None if facts(node).shape is None else self.shape(node)
        if node.op == "get_attr":
            return self.add(node, shape, self.key(node))
        args, kwargs = fx.map_arg((node.args, node.kwargs), self.copied)
        return self.add(node, shape, node.target, *args, **kwargs)


def stacked_experts(calls: Sequence[fx.Node], count: int) -> Experts | None:
    """The experts, if the first of these calls takes a part of a stacked weight."""
    return _Stacked(calls, count) if _picks(calls[0], count) else None


class _Stacked(Experts):
    stacked = True

    def __init__(self, calls: Sequence[fx.Node], count: int) -> None:
        self.picks = {call: picks for call in calls if (picks := _picks(call, count))}
        first: dict[str, fx.Node] = {}
        for call, picks in self.picks.items():
            for pick in picks.values():
                first.setdefault(pick.key, call)
        self.keys = list(first)
        body = _hull(list(first.values()))
        weights = {x for call in body for x in self.picks.get(call, ())}
        operands = (x for call in body for x in _tensors(call) if x not in weights)
        super().__init__(list(self.picks), body, list(operands))

    def body_call(self) -> ModuleCall:
        host = self.new.stack[-1]
        return self.new.unnamed_call(host.path, "Expert", type(host.module))

    def stack(self, node: fx.Node) -> Stack:
        return (*self.new.stack, self.call, *facts(node).stack[len(self.new.stack) :])

    def weight(self, pick: Pick, user: fx.Node, flipped: bool = False) -> fx.Node:
        shape = shape_of(pick.weight)[1:]
        if flipped:
            self.transposed.append(pick.key)
        known = replace(facts(pick.weight), shape=shape[::-1] if flipped else shape)
        return self.new.add(replace(known, stack=self.stack(user)), pick.key)

    def made(self, node: fx.Node) -> fx.Node:
        picks, name = self.picks.get(node, {}), plain_name(node)
        operands = _tensors(node)
        matrices = [x for x, pick in picks.items() if len(shape_of(pick.weight)) == 3]
        if len(matrices) == 1 and name in {"linear", "addmm", *PRODUCTS}:
            [x] = [x for x in operands if x not in picks]
            pick = picks[matrices[0]]
            on_the_right = name != "linear" and operands.index(matrices[0]) > operands.index(x)
            weight = self.weight(pick, node, pick.flipped != on_the_right)
            bias = [self.weight(other, node) for other in picks.values() if other != pick]
            outputs, inputs = shape_of(weight)
            row = self.reshaped(self.copied(x), (self.batch, inputs), node)
            made = self.add(node, (self.batch, outputs), aten.linear.default, row, weight, *bias)
            return self.reshaped(made, self.shape(node), node)
        if name == "add" and len(picks) == 1 and len(operands) == 2:
            [(bias_node, pick)] = picks.items()
            [x] = [x for x in operands if x is not bias_node]
            if layer := self._layer_without_bias(x):
                weight = self.weight(pick, node)
                layer.prepend(weight)
                layer.args = (*layer.args, weight)
                return self.copied(x)
        self.copies |= {x: self.weight(pick, node, pick.flipped) for x, pick in picks.items()}
        return super().made(node)

    def _layer_without_bias(self, x: fx.Node) -> fx.Node | None:
        made = self.copied(x)
        while plain_name(made) in VIEWS:
            made = made.all_input_nodes[0]
        bare = made.target is aten.linear.default and len(made.args) == 2
        return made if bare and len(x.users) == 1 else None


def _tensors(call: fx.Node) -> list[fx.Node]:
    """Its operands, without where the runs of rows end."""
    return call.all_input_nodes[: 2 if plain_name(call) in GROUPED else None]


def _hull(calls: list[fx.Node]) -> list[fx.Node]:
    """The calls and all that lies between them, in order, and then any activation."""
    after: dict[fx.Node, None] = {}
    node, last = min(calls), max(calls)
    while node <= last:
        if node in calls or any(x in after for x in node.all_input_nodes):
            after[node] = None
        node = node.next
    before = set(reachable(calls, lambda x: [y for y in x.all_input_nodes if y in after]))
    body = [node for node in after if node in before]
    while len(body[-1].users) == 1:
        [user] = body[-1].users
        if len(user.all_input_nodes) > 1 or torch.Tag.pointwise not in getattr(
            user.target, "tags", ()
        ):
            break
        body.append(user)
    return body


def listed_experts(
    calls: Sequence[fx.Node], count: int, module: nn.Module, router: str
) -> Experts | None:
    """The experts, if the first of these calls is inside one of `count` numbered siblings."""
    stack = facts(calls[0]).stack
    for depth in reversed(range(1, len(stack))):
        path = stack[depth].path
        stem = path.rstrip(digits)
        holder = module.get_submodule(path.rpartition(".")[0])
        children = part_tables(holder)[-1]
        names = [f"{path.rpartition('.')[0]}.{name}".lstrip(".") for name in children]
        numbered = [name for name in names if name.rstrip(digits) == stem != name]
        listed = numbered == [f"{stem}{n}" for n in range(count)]
        if listed and not isinstance(holder, nn.Sequential) and not router.startswith(stem):
            return _Listed(calls, depth, numbered, module)
    return None


class _Listed(Experts):
    stacked = False

    def __init__(
        self, calls: Sequence[fx.Node], depth: int, paths: list[str], module: nn.Module
    ) -> None:
        self.depth, self.module, self.first = depth, module, paths[0]
        self.own = facts(calls[0]).stack[depth]
        names = list(self.own.module.state_dict())
        self.keys = [f"{path}.{name}" for path in paths for name in names]
        known = set(paths)
        inside = [x for x in calls if any(call.path in known for call in facts(x).stack)]
        body, node = [], calls[0]
        while self.own in facts(node).stack:
            body += [node] if facts(node).from_inputs else []
            node = node.next
        operands = [x for call in body for x in call.all_input_nodes]
        super().__init__([x for x in inside if x.users], body, operands)

    def _renumbered(self, path: str) -> str:
        inside = f"{path}.".startswith(f"{self.own.path}.")
        return self.first + path.removeprefix(self.own.path) if inside else path

    def _call(self, call: ModuleCall) -> ModuleCall:
        path = self._renumbered(call.path)
        return ModuleCall(path, self.module.get_submodule(path), call.number)

    def key(self, node: fx.Node) -> str:
        return self._renumbered(str(node.target))

    def body_call(self) -> ModuleCall:
        if not is_block(self.own):
            return self.new.unnamed_call(self.first, "Expert", type(self.new.stack[-1].module))
        return self._call(self.own)

    def stack(self, node: fx.Node) -> Stack:
        inner = facts(node).stack[self.depth :] if self.own in facts(node).stack else ()
        outer = self.new.stack[: self.depth]
        return tuple(dict.fromkeys([*outer, self.call, *map(self._call, inner)]))
