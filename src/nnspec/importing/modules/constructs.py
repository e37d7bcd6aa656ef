"""Rewrites a run so that experts and loops are one copy of their body, between two markers.

`experts` and `loops` find them. The markers are calls in the graph, which never run, and which
`marked` translates into the entries and exits of `recover.constructs`. A node that the module
really made keeps its name and its meaning, so a rewritten run can still have opaque parts.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import fx, nn

from nnspec.core.tensors import Shape
from nnspec.core.walks import reachable
from nnspec.pytorch.capture import Captured, Facts, facts
from nnspec.pytorch.capture.record import ModuleCall

aten = torch.ops.aten
JOINS = {"stack", "cat", "concat", "concatenate"}
Stack = tuple[ModuleCall, ...]


class Marker:
    """The target of a node that starts or ends a construct. It has a list of results."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *args: Any) -> NoReturn:
        raise TypeError(f"`{self.__name__}` only marks a place")


TOKENS, ROUTED = Marker("tokens"), Marker("routed")
STEPS, SCANNED = Marker("steps"), Marker("scanned")


class Unnamed(nn.Module):
    """Stands for a body that is no module of the user's."""

    def __init__(self, name: str, identity: object) -> None:
        super().__init__()
        self.name, self.identity = name, identity  # bodies of one identity may become one block


class NoMatchError(Exception):
    """These calls are not the construct that they looked like."""


# A run may be odd in any way, and is then left as it is.
NO_MATCH = (NoMatchError, ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


def shape_of(node: fx.Node) -> Shape:
    return facts(node).shape or ()


def is_block(call: ModuleCall) -> bool:
    """Whether its class is the user's. A Sequential or a layer of torch's becomes no block."""
    return not type(call.module).__module__.startswith(nn.__name__)


def shared_stack(nodes: Iterable[fx.Node]) -> Stack:
    """The calls of modules that hold them all."""
    levels = zip(*(facts(node).stack for node in nodes), strict=False)
    return tuple(level[0] for level in levels if len(set(level)) == 1)


class Rewriter:
    """Adds nodes before `place`, as calls that the innermost module of `stack` makes."""

    def __init__(self, captured: Captured, place: fx.Node, stack: Stack) -> None:
        self.captured, self.place, self.stack = captured, place, stack

    def add(self, known: Facts, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
        kind = "get_attr" if isinstance(target, str) else "call_function"
        with self.captured.graph.inserting_before(self.place):
            # The name is none that the run has, or would have if it went on.
            node = self.captured.graph.create_node(kind, target, args, kwargs, "folded")
        node.meta["facts"] = replace(known, value=None)
        for call in known.stack:
            self.captured.calls.setdefault(call, {})
            self.captured.arguments.setdefault(call, [])
        return node

    def call(self, like: fx.Node, shape: Shape | None, target: Any, *args: Any) -> fx.Node:
        """A call round the body, whose result has the type of `like`."""
        own = facts(like)
        origin = replace(facts(self.place), from_inputs=own.from_inputs, stack=self.stack)
        known = replace(origin, shape=shape, dtype=own.dtype, from_weights=own.from_weights)
        return self.add(known, target, *args)

    def reshape(self, node: fx.Node, shape: Shape) -> fx.Node:
        return self.call(node, shape, aten.reshape.default, node, shape)

    def marker(
        self, marker: Marker, args: Sequence[Any], results: Sequence[tuple[fx.Node, Shape]]
    ) -> list[fx.Node]:
        """Each result has the type of a node, and a shape."""
        whole = self.call(self.place, None, marker, *args)
        parts = [
            self.call(like, shape, operator.getitem, whole, index)
            for index, (like, shape) in enumerate(results)
        ]
        for node in (whole, *parts):
            node.meta["facts"] = replace(facts(node), from_inputs=True)
        return parts

    def unnamed_call(self, path: str, name: str, identity: object) -> ModuleCall:
        earlier = [x for x in self.captured.calls if x.path == path and type(x.module) is Unnamed]
        return ModuleCall(path, Unnamed(name, identity), len(earlier))

    def replace(self, old: fx.Node, new: fx.Node) -> None:
        """`old` stays, as `new` in its own shape."""
        if old is not self.place:
            self.place.prepend(old)
        old.target, old.args, old.kwargs = aten.reshape.default, (new, shape_of(old)), {}
        old.meta["facts"] = replace(facts(old), stack=self.stack, from_inputs=True, value=None)


def rewrite(captured: Captured, folders: Iterable[Callable[[Captured], bool]]) -> bool:
    """Runs each folder, and removes the calls that it made needless. Says if any found work."""
    changed = False
    for fold in folders:
        before = list(captured.graph.nodes)
        if fold(captured):
            changed = True
            _drop_unused(captured, before)
    return changed


def _drop_unused(captured: Captured, before: list[fx.Node]) -> None:
    captured.reads = [read for read in captured.reads if read.outcome]
    roots = [before[-1], *captured.inputs, *(read.node for read in captured.reads)]
    kept = set(reachable(roots, lambda node: node.all_input_nodes))
    for node in reversed(captured.graph.nodes):
        if node not in kept:
            captured.graph.erase_node(node)
    position = {node: place for place, node in enumerate(captured.graph.nodes)}
    captured.reads = [
        read._replace(position=next(position[x] for x in before[read.position :] if x in kept))
        for read in captured.reads
    ]
