"""Walks a graph's nodes, and the blocks that they call, to find every shape.

A node that fails is reported and gives `UNKNOWN`. The walk goes on, checking what it still
can, so that independent mistakes are found together and none is reported twice.
"""

from __future__ import annotations

from typing import Any

from nnspec.compiler.graph.checked import Graph, Node, Prose, Wire, called_by, replaced
from nnspec.compiler.graph.modes import EACH, REPEAT, SINGLE, SKIPPED, Mode
from nnspec.compiler.language.definitions import BlockDef, Formula, NodeDef
from nnspec.compiler.language.evaluate import describe, misspelling
from nnspec.compiler.language.expressions import Reference, names_in, reads_in
from nnspec.compiler.resolve.calls import items_of, spread, takes_nothing
from nnspec.compiler.resolve.control import ControlWalk, check_gathering
from nnspec.compiler.resolve.primitives import Target
from nnspec.compiler.resolve.problems import Place
from nnspec.compiler.resolve.reporter import wires_of, wiring_span
from nnspec.compiler.resolve.resolver import Resolver
from nnspec.compiler.resolve.scope import UNKNOWN, AlreadyReported, over_limit
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, count
from nnspec.core.tensors import Bundle, Tensor, Value, axes_of, identity, show_shape


class GraphWalk(ControlWalk):
    def __init__(self, resolver: Resolver, graph: Graph, root: bool = False) -> None:
        super().__init__(resolver, graph)
        self.root = root

    def run(self, arguments: dict[str, Any]) -> GraphWalk:
        graph, scope, block = self.graph, self.scope, self.graph.definition
        self.resolver.model.spend(4 * len(block.nodes) + len(block.outputs), block.span)
        for name, param in block.params.items():
            value = arguments.get(name, UNKNOWN)
            if name not in arguments and param.value is not None:
                value = self.attempt(UNKNOWN, scope.built_in, param.value)
            graph.params[name] = value
        owner = "" if self.root else f"{graph.name}."
        for node in block.nodes.values():
            self.place, scope.index = (
                Place(f"`{owner}{node.name}`", graph.name if owner else ""),
                None,
            )
            built = self.attempt(None, self.node, node) or Node(node, SKIPPED, (), (), UNKNOWN)
            graph.nodes[node.name] = built
            if built.calls and any(node.prose):
                self.attempt(None, self.describe, built)
            self.resolver.model.steps += len(built.calls) // 16
            for call in built.calls:
                graph.size += 1 + call.target.size if type(call.target) is Graph else 1
            if graph.size > limits.EXPANDED_NODES:
                message = f"the model has more than {limits.EXPANDED_NODES:,} nodes written out"
                raise over_limit(message, node.span)
        self.place, scope.index = Place(f"`{graph.name}`", graph.name), None
        for name, reference in block.outputs.items():
            when = block.output_conditions.get(name)
            if when is None or self.attempt(True, self.flag, when, "when", scope):
                graph.outputs[name] = self.attempt(None, lambda r: scope.follow(r)[0], reference)
        if block.output_conditions and not graph.outputs:
            message = f"`{graph.name}` needs an output, but every `when` is false"
            self.report(Fault("missing-key", message, when.span if when else block.span))
        if self.resolver.has_training_nodes and not self.failed:
            self.attempt(None, self.check_output_in_evaluation)
        graph.prose = self.attempt(Prose(), scope.prose, block.prose)
        for name, declared in block.inputs.items():
            if label := self.attempt(None, scope.show, declared.label):
                graph.input_labels[name] = label
        return self

    def node(self, node: NodeDef) -> Node:
        if node.op is None and node.use is None:
            raise AlreadyReported
        if node.cases:
            node = node.cases.get(self.op_name(node) or "", node)
        if node.when is not None and not self.flag(node.when, "when", self.scope):
            return self.skipped(node, SKIPPED)
        built = self.built(node)
        check_gathering(built, self.graph)
        if self.resolver.has_training_nodes:
            self.check_loop_in_evaluation(built)
        if self.flag(node.training_only, "training_only", self.scope) and built.calls:
            built.training_only = self.resolver.has_training_nodes = True
        elif self.resolver.has_training_nodes and built.calls:
            self.check_reads_in_evaluation(built)
        return built

    def built(self, node: NodeDef) -> Node:
        if node.repeat is not None:
            return self.repeated(node, node.repeat)
        if node.each is not None:
            return self.mapped(node, node.each)
        if node.experts is not None:
            built = self.routed(node, node.experts)
        elif node.times is not None:
            built = self.looped(node, node.times)
        elif node.scan:
            built = self.scanned(node)
        else:
            call, feeds = self.call(node, 0, self.feeds(node.sources))
            built = Node(node, SINGLE, (call,), wires_of(feeds), call.result)
        self.check_expectation(node, built.result)
        return built

    def check_reads_in_evaluation(self, node: Node) -> None:
        written = node.definition
        wires: list[Wire | None] = [*node.reads()]
        if any(getattr(call.target, "rereads", False) for call in set(node.calls)):
            formulas = (given.formula for given in written.arguments.values())
            wires += [self.graph.read_wires.get(x) for f in formulas for x in reads_in(f.expr)]
        for wire in wires:
            if wire and self.graph.is_training_only(wire, wholly=False):
                message = (
                    f"`{node.name}` runs in evaluation, which lacks part or all of `{wire.name}`"
                )
                hint = f"give `{node.name}` `training_only: true`, or read only what evaluation has"
                raise Fault("training-only", message, wiring_span(written), hint)

    def check_loop_in_evaluation(self, node: Node) -> None:
        lacking = any(block.lacks_in_evaluation for block in called_by([node]))
        if lacking and node.mode not in (SINGLE, EACH):
            message = f"`{node.mode.name}` cannot run a block with a training-only output"
            raise Fault("training-only", message, node.definition.span)

    def check_output_in_evaluation(self) -> None:
        graph = self.graph
        built = [name for name, wire in graph.outputs.items() if graph.value(wire) is not None]
        if built and set(built) <= set(graph.training_outputs):
            hint = None if self.root else "put `training_only` on the nodes that call it"
            span = graph.definition.outputs[built[0]].span
            raise Fault("training-only", f"`{graph.name}` gives nothing in evaluation", span, hint)

    def mapped(self, node: NodeDef, each: tuple[Reference, ...]) -> Node:
        lists, feeds = self.feeds(each), self.feeds(node.sources)
        items = [item for feed in lists for item in items_of(feed)]
        calls, further = [], feeds
        for index, item in enumerate(items):
            call, taken = self.call(node, index, [item, *feeds])
            if call.result is UNKNOWN or item[1] is UNKNOWN:
                raise AlreadyReported
            self.check_expectation(node, call.result)
            calls.append(call)
            further = taken[1:] if isinstance(call.target, Graph) else spread(feeds)
        names = getattr(lists[0][1], "names", ()) if len(lists) == 1 else ()
        result = Bundle(tuple(call.result for call in calls), names)
        self.spend_on([result], node.span)
        return Node(node, EACH, tuple(calls), wires_of(further), result, wires_of(items))

    def skipped(self, node: NodeDef, mode: Mode) -> Node:
        """A node that is not built, which stands for `else` or for its first input."""
        if node.otherwise is not None and mode is SKIPPED:
            feeds = self.feeds([node.otherwise])
        elif items := node.each or node.scan:
            feeds = self.feeds(items[:1])
        else:
            feeds = self.feeds(node.sources[:1])
            target = self.intended(node)
            if target is not None and node.implied_source and takes_nothing(target):
                feeds = []
            elif target is not None and not isinstance(target, BlockDef):
                feeds = spread(feeds)
        wire, value, _ = feeds[0] if feeds else (None, None, "")
        return Node(node, mode, (), (wire,), value, stands_for=wire)

    def intended(self, node: NodeDef) -> Target | None:
        """What a node would have called. As it is not built, it need not name anything."""
        entry = self.resolver.model.spec.shared.get(node.use.name, node) if node.use else node
        name = self.op_name(entry)
        return self.resolver.find(name, entry.op) if name and entry.op else None

    def op_name(self, node: NodeDef) -> str | None:
        """`None` for a mistake, which is reported if the node is built."""
        try:
            name = node.op and self.scope.peek(node.op)
        except (Fault, AlreadyReported):
            return None
        return name if isinstance(name, str) else None

    def repeated(self, node: NodeDef, formula: Formula) -> Node:
        copies = self.copies(formula, "repeat", 0)
        if copies == 0:
            return self.skipped(node, REPEAT)
        call, feeds = self.call(node, 0, self.feeds(node.sources))
        calls, wires = [call], wires_of(feeds)
        if call.result is not UNKNOWN and replaced(call) > len(feeds):
            gives, takes = count(replaced(call), "result"), count(len(feeds), "input")
            message = f"`{call.name}` cannot repeat: it gives {gives} but takes {takes}"
            hint = "each copy's results become the next copy's leading inputs"
            raise Fault("input-count", message, formula.span, hint)
        counts_copies = _counts_copies(node)
        while len(calls) < copies and call.result is not UNKNOWN:
            result = call.result
            results = (
                result.items if isinstance(result, Bundle) and replaced(call) > 1 else [result]
            )
            label = f"{node.name}.{len(calls) - 1}"
            following = [(f[0], value, label) for f, value in zip(feeds, results, strict=False)]
            following += feeds[len(following) :]
            same = [identity(f[1]) for f in following] == [identity(f[1]) for f in feeds]
            if same and not counts_copies:
                calls += [call] * (copies - len(calls))
                break
            call, feeds = self.call(node, len(calls), following)
            calls.append(call)
        self.scope.index = copies - 1
        self.check_expectation(node, call.result)
        return Node(node, REPEAT, tuple(calls), wires, call.result)

    def check_expectation(self, node: NodeDef, result: Value) -> None:
        if node.expect is not None and result is not UNKNOWN:
            self.attempt(None, self.expect, node.expect, f"`{node.name}`", result)

    def expect(self, formula: Formula, what: str, value: Value) -> None:
        """Asserts the shape of a tensor, or the shapes of a list of them."""
        wanted = self.scope.peek(formula)
        if isinstance(value, Tensor) and _is_shape(wanted):
            if wanted != value.shape:
                shapes = f"{show_shape(value.shape)}, not the expected {show_shape(wanted)}"
                hint = "leave the batch axis out" if wanted[1:] == value.shape else None
                fault = Fault("unexpected-shape", f"{what} is {shapes}", formula.span, hint)
                self.report(fault, axes=axes_of(value.shape))
        elif isinstance(value, Bundle) and wanted and _is_shapes(wanted):
            if wanted != tuple(getattr(item, "shape", None) for item in value.items):
                shapes = f"{value}, not the expected [{', '.join(map(show_shape, wanted))}]"
                raise Fault("unexpected-shape", f"{what} is {shapes}", formula.span)
        elif _is_shape(wanted):
            found = f"a list of {len(value.items)}" if isinstance(value, Bundle) else "`none`"
            raise Fault("unexpected-shape", f"{what} is {found}, not one tensor", formula.span)
        else:
            message = f"`expect` must be a list of integers, not {describe(wanted)}"
            raise Fault("bad-value", message, formula.span, misspelling(wanted))

    def describe(self, node: Node) -> None:
        """Fills in the text of each copy, which may read the node's own result."""
        written = node.definition
        calls = node.calls if _counts_copies(written) else dict.fromkeys(node.calls)
        for index, call in enumerate(calls):
            self.scope.index = index
            own, shared = self.scope.prose(written.prose), call.prose
            label, doc = own.label or shared.label, own.doc or shared.doc
            call.prose = Prose(label, doc, own.notes or shared.notes)


def walk_block(resolver: Resolver, graph: Graph, arguments: dict[str, Any]) -> GraphWalk:
    return GraphWalk(resolver, graph).run(arguments)


def _is_shape(value: object) -> bool:
    sizes = value if isinstance(value, tuple) else [None]
    return all(isinstance(size, int) and not isinstance(size, bool) for size in sizes)


def _is_shapes(value: object) -> bool:
    return isinstance(value, tuple) and all(map(_is_shape, value))


def _counts_copies(node: NodeDef) -> bool:
    """Whether anything in `node` mentions the copy's index."""
    exprs = [
        formula.expr
        for formula in (node.op, node.frozen, *(a.formula for a in node.arguments.values()))
        if formula
    ]
    texts = (node.prose.label, node.prose.doc, *node.prose.notes)
    exprs += [part for text in texts if text for part in text.parts if not isinstance(part, str)]
    return any("i" in names_in(expr) for expr in exprs)
