"""A model as a flat torch.fx graph of functions, and the few edits that passes make to it.

Passes never change a node or a tensor. They add nodes and `replace` old ones, so shared weights
are safe and the traced graph can still be run for the check.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from nnspec.compiler.ops.draws import DRAW_CALLS

# The batch size of the meta tensors. No other axis is likely to have it.
BATCH = 1_000_003


@dataclass
class Program:
    graph: fx.Graph
    dtype: torch.dtype
    device: torch.device
    pinned: bool  # whether the model refuses every input size but one

    def copy(self) -> Program:
        """The same program, in which each node remembers the one that it must agree with."""
        graph = fx.Graph()
        copies: dict[Node, Node] = {}
        for node in self.graph.nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta["origin"] = node
            if bodies := bodies_of(node):
                copies[node].meta["bodies"] = [body.copy() for body in bodies]
        return Program(graph, self.dtype, self.device, self.pinned)

    def bodies(self) -> list[Program]:
        """The programs that its own experts and scans run."""
        return [body for node in self.graph.nodes for body in bodies_of(node)]

    def find(self, *names: str) -> Iterator[Node]:
        """The calls with one of these names, or all calls. New nodes go just before each."""
        for node in list(self.graph.nodes):
            if node.users and name_of(node) and (not names or name_of(node) in names):
                with self.graph.inserting_before(node):
                    yield node

    def call(self, target: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Node:
        """Adds a call of a function or of a tensor's method. Tensors become constants."""

        def wire(value: Any) -> Any:
            return self.constant(value) if isinstance(value, Tensor) else value

        kind = "call_method" if isinstance(target, str) else "call_function"
        wired: Any = map_aggregate((args, kwargs), wire)
        node = self.graph.create_node(kind, target, wired[0], dict(wired[1]))
        node.meta["example"] = evaluate(node, example)
        return node

    def call_again(self, node: Node, swaps: dict[Node, Node]) -> Node:
        """Adds the same call as `node`, with some operands swapped for others."""
        args, kwargs = map_arg((node.args, node.kwargs), lambda old: swaps.get(old, old))
        return self.call(node.target, *args, **kwargs)

    def kernel(self, like: Node, function: Callable[..., Any], *args: Any) -> None:
        """Replaces `like` by a call that cannot run on meta tensors, and has the same result."""
        wired = tuple(self.constant(arg) if isinstance(arg, Tensor) else arg for arg in args)
        node = self.graph.call_function(function, wired)
        node.meta["example"] = example(like)
        self.replace(like, node)

    def constant(self, value: Tensor) -> Node:
        node = self.graph.create_node("get_attr", "constant")
        node.target = node.name
        node.meta |= {"value": value, "example": on_meta(value)}
        return node

    def replace(self, old: Node, new: Any) -> None:
        """Makes the readers of `old` read `new`, and drops what only `old` needed."""
        if isinstance(new, Node) and "origin" in old.meta:
            new.meta.setdefault("origin", old.meta["origin"])
        for user in list(old.users):
            user.args, user.kwargs = map_arg(
                (user.args, user.kwargs), lambda operand: new if operand is old else operand
            )
        self.drop(old)

    def drop(self, node: Node) -> None:
        """Erases `node` if nothing reads it, and then its operands likewise."""
        unread = {node: None}
        while unread:
            node, _ = unread.popitem()
            if not node.users and node.op != "placeholder":
                unread |= dict.fromkeys(node.all_input_nodes)
                self.graph.erase_node(node)
                node.meta.pop("value", None)

    def fixed_size(self, node: Node, axis: int) -> int | None:
        """The size of an axis, if it is the same for every input that the model accepts."""
        size: int = example(node).shape[axis]
        return size if self.pinned and size != BATCH else None


def name_of(node: Any) -> str:
    """`add` for `x + y`, `torch.add(x, y)` and `x.add(y)` alike. Empty if it is not a call."""
    if not isinstance(node, Node) or node.op not in ("call_function", "call_method"):
        return ""
    return node.target if isinstance(node.target, str) else node.target.__name__


def is_draw(node: Node) -> bool:
    """Whether it gives other values on every run, so that no pass may fold or merge it."""
    if name_of(node) == "getitem":  # a result of a scan
        return isinstance(operand(node), Node) and _runs_draws(operand(node))
    return name_of(node) in DRAW_CALLS or _runs_draws(node)


def _runs_draws(node: Node) -> bool:
    bodies = (body for source in node.all_input_nodes for body in bodies_of(source))
    return any(is_draw(step) for body in bodies for step in body.graph.nodes)


def bodies_of(node: Node) -> list[Program]:
    """The experts, or the cell of a scan, that a node holds. Most hold none."""
    bodies: list[Program] = node.meta.get("bodies", [])
    return bodies


def arguments(node: Node, **defaults: Any) -> list[Any]:
    """A call's first operand, and then the named arguments that follow it, in their order."""
    given = dict(zip(defaults, node.args[1:], strict=False)) | dict(node.kwargs)
    return [node.args[0], *(given.get(name, default) for name, default in defaults.items())]


def operand(node: Node, index: int = 0) -> Any:
    return node.args[index]


def example(node: Node) -> Any:
    """The node's result at the declared input size, with meta tensors for tensors."""
    return node.meta["example"]


def is_tensor(node: Any) -> bool:
    return isinstance(node, Node) and isinstance(example(node), Tensor)


def value_of(node: Any) -> Any:
    """The tensor that a node always holds, or None."""
    return node.meta.get("value") if isinstance(node, Node) else None


def sole_reader(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def on_meta(value: Tensor) -> Tensor:
    return torch.empty(value.shape, dtype=value.dtype, device="meta")


def evaluate(node: Node, look_up: Callable[[Node], Any]) -> Any:
    """Runs one call, on the values that `look_up` gives for its operands."""
    args, kwargs = map_arg((node.args, node.kwargs), look_up)
    if look_up is example and "device" in kwargs:
        kwargs = {**kwargs, "device": "meta"}
    if isinstance(node.target, str):
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)
