"""Decides which calls of a block one class can serve.

Two calls fit one class if every node that both build would be written the same way, apart
from its numbers. A node that only one of them builds becomes an `if`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from nnspec.compiler.codegen.sites import BlankSite
from nnspec.compiler.graph.attention import fuse_attention
from nnspec.compiler.graph.checked import Call, Graph, Model, Node
from nnspec.compiler.graph.modes import SCAN
from nnspec.compiler.language.definitions import BlockDef, NodeDef
from nnspec.compiler.language.expressions import names_in, reads_in
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.sources import Source
from nnspec.core.tensors import Bundle, Value, tensors
from nnspec.core.walks import innermost_first, reachable


class Instance(NamedTuple):
    """One distinct call of a block: as the spec has it, and with its attention fused."""

    graph: Graph
    code: Graph


class Form(NamedTuple):
    """Equal for calls whose code differs only in its numbers."""

    code: Group | str
    results: tuple[object, ...] | None
    inputs: tuple[str, ...]  # of a module that needs its sources stretched to the batch
    frozen: bool


@dataclass(eq=False)
class Group:
    """The calls that one class serves."""

    block: BlockDef
    outline: object
    instances: list[Instance] = field(default_factory=list)
    forms: dict[tuple[str, bool], object] = field(default_factory=dict)  # by node, and if built
    children: dict[Group, None] = field(default_factory=dict)

    def reaches(self, other: Group) -> bool:
        return other in reachable([self], lambda group: group.children)


def structure(value: Value) -> tuple[object, ...] | None:
    """The nesting of lists in `value`."""
    return tuple(map(structure, value.items)) if isinstance(value, Bundle) else None


def stretched_states(node: Node, graph: Graph) -> list[int]:
    """The places in a scan's `wires` of the first states that all samples share."""
    given = node.calls[0].inputs[len(node.items) :]
    return [place for place, wire in enumerate(node.wires) if graph.value(wire) != given[place]]


class Grouping:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.group_of: dict[Graph, Group] = {}
        self.groups: dict[BlockDef, list[Group]] = {}
        self._forms: dict[Call, Form] = {}
        for graph in model.graph.descendants():
            self._place(Instance(graph, graph if graph.kept else fuse_attention(graph)))

    def ordered(self) -> list[Group]:
        """Every group, after those that it calls."""
        return innermost_first(self.group_of[self.model.graph], lambda group: group.children)

    def entry(self, node: Node) -> NodeDef:
        """Where a node's op and arguments are written."""
        return self.model.spec.shared[node.shared] if node.shared else node.definition

    def is_stored(self, node: Node, call: Call) -> bool:
        """Whether a call is a module or parameter, not just an expression in `forward`."""
        op = call.target
        if not isinstance(op, Op) or node.control:
            return True
        arguments = self.entry(node).arguments.values()
        return op.is_module and not (
            op.rereads and any(reads_in(a.formula.expr) for a in arguments)
        )

    def is_chosen(self, node: Node, call: Call, block: BlockDef) -> bool:
        """Whether a call is a plain layer that the block's caller picks, as in `op: act`."""
        op, written = call.target, node.definition
        if not isinstance(op, Layer) or op.inline or call.arguments or written.op is None:
            return False
        chosen = any(name in block.params for name in names_in(written.op.expr))
        return chosen and not op.widths(call.operands)

    def form(self, node: Node, call: Call, block: BlockDef) -> Form:
        if call not in self._forms:
            op, code = call.target, self._code(node, call, block)
            inputs = (
                op.module_inputs(BlankSite(call)) if isinstance(op, Op) and op.stretches else []
            )
            self._forms[call] = Form(code, structure(call.result), tuple(inputs), call.frozen)
        return self._forms[call]

    def _code(self, node: Node, call: Call, block: BlockDef) -> Group | str:
        op = call.target
        if isinstance(op, Graph):
            return self.group_of[op]
        if self.is_chosen(node, call, block):
            return "chosen"
        site = BlankSite(call)
        if self.is_stored(node, call):
            return op.module(site)
        layout = op.layout(site) if isinstance(op, Source) else ""
        return op.spelled(call.operands).call(site) + layout

    def _node_form(self, node: Node, graph: Graph) -> object:
        if not node.calls:
            return node.stands_for, node.mode.gathers
        copies = [self.form(node, call, graph.definition) for call in node.calls]
        exprs = tuple(given.formula.expr for given in self.entry(node).arguments.values())
        wires = [graph.read_wires.get(read) for expr in exprs for read in reads_in(expr)]
        ranks = [[tensor.rank for tensor in tensors(graph.value(wire))] for wire in wires]
        # Copies of an op with several results are written out, so their number is in the code.
        written_out = isinstance(node.calls[0].target, Op) and node.calls[0].gives_several
        same = copies[:1] if len(set(copies)) == 1 and not written_out else copies
        scan = (node.control, stretched_states(node, graph)) if node.mode is SCAN else None
        return node.wires, node.items, same, exprs, ranks, scan

    def _place(self, instance: Instance) -> None:
        graph = instance.code
        outline = (
            [structure(value) for value in graph.inputs.values()],
            [(name, structure(node.result)) for name, node in graph.nodes.items()],
            # A list cannot be the result of an `if` here: torch.fx could not unpack it.
            [bool(node.calls) for node in graph.nodes.values() if isinstance(node.result, Bundle)],
            graph.outputs,
            graph.kept,
            graph.training_outputs,
            [name for name, node in graph.nodes.items() if node.training_only],
        )
        forms = {
            (name, bool(n.calls)): self._node_form(n, graph) for name, n in graph.nodes.items()
        }
        children = dict.fromkeys(self.group_of[child] for child in graph.children())
        groups = self.groups.setdefault(graph.definition, [])
        for group in groups:
            alike = group.outline == outline and all(
                group.forms.get(k, f) == f for k, f in forms.items()
            )
            if alike and not any(c.reaches(group) for c in children if c not in group.children):
                break
        else:
            groups.append(group := Group(graph.definition, outline))
        group.instances.append(instance)
        group.forms |= forms
        group.children |= children
        self.group_of[instance.graph] = group
