"""A model as a networkx graph, for scripts that search or measure it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import networkx

from nnspec.compiler.graph.checked import Call, Graph, Model, Node, copies_of
from nnspec.compiler.graph.flows import Flows
from nnspec.core.tensors import shape_data

Flow = frozenset[str] | list[Any]  # the paths that a value comes from, or a list of those


def as_networkx(model: Model, depth: int | None) -> networkx.DiGraph[str]:
    """Blocks are opened to `depth`, or for `None` down to the primitives."""
    builder = _Builder(depth)
    for name, value in model.graph.inputs.items():
        builder.network.add_node(
            name, op="Input", arguments={}, shape=shape_data(value), parameters=0, flops=0
        )
    inputs: list[Flow] = [frozenset([name]) for name in model.graph.inputs]
    outputs = builder.graph(model.graph, "", "", inputs, 1, 1)
    builder.network.graph["outputs"] = {
        name: sorted(_paths([flow])) for name, flow in outputs.items() if name in model.all_outputs
    }
    return builder.network


class _Builder:
    """`path` names a call and `stored` its weights. `runs` is how often it runs for a sample."""

    def __init__(self, depth: int | None) -> None:
        self.depth = depth
        self.network: networkx.DiGraph[str] = networkx.DiGraph()
        self.counted: set[str] = set()

    def graph(
        self, graph: Graph, path: str, stored: str, inputs: list[Flow], level: int, runs: int
    ) -> dict[str, Flow]:
        flows = Flows[Flow](graph.value, frozenset(), lambda flow, _: flow)
        flows.named.update(zip(graph.inputs, inputs, strict=False))
        for node in graph.nodes.values():
            self.node(node, flows, path, stored, level, 0 if node.training_only else runs)
        return {name: flows.at(wire) for name, wire in graph.outputs.items()}

    def node(
        self, node: Node, flows: Flows[Flow], path: str, stored: str, level: int, runs: int
    ) -> None:
        def copy(index: int, call: Call, inputs: list[Flow]) -> Flow:
            names = path + node.copy_name(index), node.path(stored, index)
            return self.call(call, *names, inputs, level, runs * _runs(node, index))

        if node.chosen:
            inputs = flows.all_at(node.wires)
            results = [copy(index, call, inputs) for index, call in enumerate(node.calls)]
            flows.named[node.name] = _paths([*results, *flows.all_at(node.items)])
        elif node.control or (node.mode.tied and node.calls):  # drawn once, so without a cycle
            result = copy(0, node.calls[0], flows.all_at(node.first_wires))
            flows.named[node.name] = result
            flows.named[copies_of(node.name)] = [result] * len(node.calls)
        else:
            flows.run(node, copy)

    def call(
        self, call: Call, path: str, stored: str, inputs: list[Flow], level: int, runs: int
    ) -> Flow:
        if isinstance(call.target, Graph) and (self.depth is None or level < self.depth):
            outputs = self.graph(call.target, f"{path}.", f"{stored}.", inputs, level + 1, runs)
            results = list(outputs.values())
            return results[0] if len(results) == 1 else results
        self.network.add_node(
            path,
            op=call.name,
            arguments=dict(call.arguments),
            shape=shape_data(call.result),
            parameters=self.new_parameters(call, stored),
            flops=runs * call.flops,
        )
        self.network.add_edges_from((source, path) for source in sorted(_paths(inputs)))
        return frozenset([path])

    def new_parameters(self, call: Call, stored: str) -> int:
        """Shared weights count where they are first used."""
        graphs = call.target.descendants() if isinstance(call.target, Graph) else []
        nodes = (node for graph in graphs for node in graph.nodes.values())
        owners = {stored: call} | {x.shared: x.calls[0] for x in nodes if x.shared and x.calls}
        new = owners.keys() - self.counted
        self.counted |= new
        return sum(owners[name].parameters for name in new)


def _runs(node: Node, index: int) -> int:
    """The work of experts is put down to the first few, as many as one token runs."""
    if node.chosen:
        return node.runs // node.chosen if index < node.chosen else 0
    if node.control:
        return node.runs
    return len(node.calls) if node.mode.tied else 1


def _paths(flows: Iterable[Flow]) -> frozenset[str]:
    return frozenset().union(*(_paths(x) if isinstance(x, list) else x for x in flows))
