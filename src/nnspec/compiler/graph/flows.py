"""Follows something along a graph's wires: steps, variables, sizes or boxes.

This is the one place that knows which inputs each copy of a node gets, and what becomes of the
copies' results. A flow stands for one tensor, or is a list of flows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, cast

from nnspec.compiler.graph.checked import Call, Graph, Node, Wire, copies_of
from nnspec.core.tensors import Value, leaves

Flow = TypeVar("Flow")


class Flows(Generic[Flow]):
    def __init__(
        self,
        value_at: Callable[[Wire | None], Value],
        nothing: Flow,
        pick: Callable[[Flow, int], Flow] | None = None,
    ) -> None:
        """`nothing` is the flow of `none`. `pick` takes an item from a flow that is no list."""
        self.value_at, self.nothing, self.pick = value_at, nothing, pick
        self.named: dict[str, Any] = {}

    def at(self, wire: Wire | None) -> Flow:
        if wire and not wire.name:
            return cast(Flow, self.all_at(wire.members))
        flow: Flow = self.named.get(wire.name, self.nothing) if wire else self.nothing
        for index in wire.path if wire else ():
            if isinstance(flow, list):
                flow = flow[index] if index < len(flow) else self.nothing
            elif self.pick and flow != self.nothing:
                flow = self.pick(flow, index)
            else:
                return self.nothing
        return flow

    def all_at(self, wires: Iterable[Wire | None]) -> list[Flow]:
        return [self.at(wire) for wire in wires]

    def item_wires(self, node: Node, index: int) -> list[Wire | None]:
        """What one copy alone takes. An op takes the items of a list as inputs of their own."""
        if not node.mode.gathers:
            return []
        item = node.items[index]
        if item is None or isinstance(node.calls[index].target, Graph):
            return [item]
        return [Wire(item.name, item.path + path) for path, _ in leaves(self.value_at(item))]

    def run(self, node: Node, apply: Callable[[int, Call, list[Flow]], Flow]) -> Flow:
        """Applies each copy to its inputs, and records the node's result under its name."""
        shared, copies = self.all_at(node.wires), []
        for index, call in enumerate(node.calls):
            result = apply(index, call, [*self.all_at(self.item_wires(node, index)), *shared])
            copies.append(result)
            if node.mode.chains:
                carried = result if call.gives_several and isinstance(result, list) else [result]
                shared = [*carried, *shared[len(carried) :]]
        self.named[copies_of(node.name)] = copies
        if node.mode.gathers:
            self.named[node.name] = copies
        else:
            self.named[node.name] = copies[-1] if copies else self.at(node.stands_for)
        return self.at(Wire(node.name))
