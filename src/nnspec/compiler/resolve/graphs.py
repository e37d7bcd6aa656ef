"""Walks a graph's nodes, and the blocks that they call, to find every shape.

A node that fails is reported and gives `UNKNOWN`. The walk goes on, checking what it still
can, so that independent mistakes are found together and none is reported twice.
"""

from __future__ import annotations

from typing import Any

from nnspec.compiler import limits
from nnspec.compiler.diagnostics import Fault, Span, count, suggest
from nnspec.compiler.graph import Call, Graph, Node, Prose, replaced
from nnspec.compiler.language.evaluate import Word, describe, misspelling, show
from nnspec.compiler.language.expressions import Name, Reference, names_in
from nnspec.compiler.language.spec import BlockDef, Formula, NodeDef
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.base import Op
from nnspec.compiler.resolve.calls import Caller, over_limit, spread
from nnspec.compiler.resolve.problems import place_of
from nnspec.compiler.resolve.reporter import Feed, wires_of
from nnspec.compiler.resolve.scope import UNKNOWN, Globals, Spoilt, memo_key
from nnspec.compiler.tensors import Bundle, Tensor, Value, axes_of, identity, show_shape

Target = type[Op] | BlockDef


class Resolver:
    """What the graphs of one model have in common."""

    def __init__(self, model: Globals) -> None:
        self.model = model
        self.resolved: dict[object, GraphWalk] = {}
        self.calling: list[BlockDef] = []
        self.shared: dict[str, Call] = {}
        self.work = 0

    def target(self, name: object, formula: Formula) -> Target:
        """The block or primitive that `name` means in the file where it was written."""
        spec = self.model.spec
        source = (name.span if isinstance(name, Word) else formula.span).source
        library = spec.libraries.get(source, spec.library)
        if isinstance(name, str):
            for holder in (library, *reversed(library.imports)):
                if name in holder.blocks:
                    return holder.blocks[name]
            if name in PRIMITIVES:
                return PRIMITIVES[name]
            hint = suggest(name, [*PRIMITIVES, *library.visible()], "") or misspelling(name)
            if name in spec.shared:
                hint = f"call a shared entry with `use: {name}`"
            hint = hint or "define it under `blocks`, or name its file in `imports`"
            fault = Fault(
                "unknown-op", f"there is no op or block `{name[:60]}`", formula.span, hint
            )
        else:
            message = f"`op` must name an op or a block, not {describe(name)}"
            fault = Fault("unknown-op", message, formula.span)
        raise fault

    def block(self, block: BlockDef, params: dict[str, Any], inputs: list[Value]) -> GraphWalk:
        key = block, tuple(params), memo_key(params), tuple(map(identity, inputs))
        if key not in self.resolved:
            graph = Graph(block, {}, dict(zip(block.inputs, inputs, strict=True)))
            self.calling.append(block)
            try:
                self.resolved[key] = GraphWalk(self, graph).run(params)
            finally:
                self.calling.pop()
        return self.resolved[key]

    def check_depth(self, block: BlockDef, span: Span) -> None:
        if block in self.calling:
            names = [step.name for step in (*self.calling[self.calling.index(block) :], block)]
            raise Fault("cycle", f"a block cannot call itself: {' → '.join(names)}", span)
        if len(self.calling) >= limits.BLOCK_DEPTH:
            raise over_limit(f"blocks are nested more than {limits.BLOCK_DEPTH} deep", span)


class GraphWalk(Caller):
    def __init__(self, resolver: Resolver, graph: Graph, root: bool = False) -> None:
        super().__init__(resolver, graph)
        self.root = root

    def run(self, arguments: dict[str, Any]) -> GraphWalk:
        graph, scope, block = self.graph, self.scope, self.graph.definition
        for name, param in block.params.items():
            value = arguments.get(name, UNKNOWN)
            if name not in arguments and param.value is not None:
                value = self.attempt(UNKNOWN, scope.built_in, param.value)
            graph.params[name] = value
        for node in block.nodes.values():
            self.place, scope.index = place_of(node, graph, self.root), None
            failed = Node(node, "skipped", (), (), UNKNOWN)
            graph.nodes[node.name] = built = self.attempt(failed, self.node, node)
            if built.calls and node.prose != Prose():
                self.attempt(None, self.describe, built)
            graph.size += len(built.calls)
            graph.size += sum(c.target.size for c in built.calls if isinstance(c.target, Graph))
            if graph.size > limits.EXPANDED_NODES:
                message = f"the model has more than {limits.EXPANDED_NODES:,} nodes written out"
                raise over_limit(message, node.span)
        self.place, scope.index = f"`{graph.name}`", None
        for name, reference in block.outputs.items():
            graph.outputs[name] = self.attempt(None, lambda r: scope.follow(r)[0], reference)
        graph.prose = self.attempt(Prose(), scope.prose, block.prose)
        for name, declared in block.inputs.items():
            if label := self.attempt(None, scope.show, declared.label):
                graph.input_labels[name] = label
        return self

    def feeds(self, references: tuple[Reference, ...]) -> list[Feed]:
        return [(*self.scope.follow(reference), str(reference)) for reference in references]

    def node(self, node: NodeDef) -> Node:
        if node.op is None and node.use is None:
            raise Spoilt
        feeds, items = self.feeds(node.sources), spread(self.feeds(node.each or ()))
        if node.when is not None and not self.condition(node.when):
            return self.skipped(node, "skipped", self.feeds(node.each or ()) + feeds)
        if node.repeat is not None:
            return self.repeated(node, node.repeat, feeds)
        if node.each is None:
            call, feeds = self.call(node, 0, feeds)
            self.check_expectation(node, call)
            return Node(node, "single", (call,), wires_of(feeds), call.result)
        calls, further = [], feeds
        for index, item in enumerate(items):
            call, taken = self.call(node, index, [item, *feeds])
            self.check_expectation(node, call)
            calls.append(call)
            further = taken[1:]
        if any(value is UNKNOWN for _, value, _ in items):
            raise Spoilt
        listed = self.scope.follow(node.each[0])[1] if len(node.each) == 1 else None
        result = Bundle(tuple(c.result for c in calls), getattr(listed, "names", ()))
        return Node(node, "each", tuple(calls), wires_of(further), result, wires_of(items))

    def condition(self, formula: Formula) -> bool:
        value = self.scope.built_in(formula)
        if not isinstance(value, bool):
            hint = misspelling(value) or ("compare it: `n > 0`" if type(value) is int else None)
            message = f"`when` must be true or false, not {describe(value)}"
            raise self.refuse("bad-value", message, formula, hint)
        return value

    def skipped(self, node: NodeDef, mode: Any, feeds: list[Feed]) -> Node:
        """A node that is not built, which stands for `else` or for its first input."""
        named = node.op.expr.id if node.op and isinstance(node.op.expr, Name) else ""
        kind = (
            None if named in self.resolver.model.spec.library.visible() else PRIMITIVES.get(named)
        )
        if node.otherwise is not None and mode == "skipped":
            feeds = self.feeds((node.otherwise,))
        elif kind is not None and node.each is None:
            feeds = spread(feeds) if kind.arity[1] != 0 else []
        wire, value, _ = feeds[0] if feeds else (None, None, "")
        return Node(node, mode, (), (wire,), value, stands_for=wire)

    def repeated(self, node: NodeDef, formula: Formula, feeds: list[Feed]) -> Node:
        copies = self.scope.built_in(formula)
        if type(copies) is not int or copies < 0:
            message = f"`repeat` must be an integer from 0, not {describe(copies)}"
            raise self.refuse("bad-value", message, formula, misspelling(copies))
        if copies > limits.COPIES:
            message = f"`repeat` may be {limits.COPIES:,} at most, not {copies:,}"
            raise self.refuse("limit", message, formula)
        if copies == 0:
            return self.skipped(node, "repeat", feeds)
        call, feeds = self.call(node, 0, feeds)
        calls, wires = [call], wires_of(feeds)
        if not feeds or replaced(call) > len(feeds):
            message = f"`{call.name}` cannot repeat: its {count(replaced(call), 'result')} would"
            raise Fault(
                "input-count", f"{message} replace {count(len(feeds), 'input')}", formula.span
            )
        while len(calls) < copies and call.result is not UNKNOWN:
            results = call.result.items if replaced(call) > 1 else [call.result]  # type: ignore[union-attr]
            label = f"{node.name}.{len(calls) - 1}"
            following = [(f[0], result, label) for f, result in zip(feeds, results, strict=False)]
            following += feeds[len(following) :]
            same = [identity(f[1]) for f in following] == [identity(f[1]) for f in feeds]
            if same and not _counts_copies(node):
                calls += [call] * (copies - len(calls))
                break
            call, feeds = self.call(node, len(calls), following)
            calls.append(call)
        self.check_expectation(node, call)
        return Node(node, "repeat", tuple(calls), wires, call.result)

    def check_expectation(self, node: NodeDef, call: Call) -> None:
        if node.expect is not None and call.result is not UNKNOWN:
            self.attempt(None, self.expect, node.expect, f"`{node.name}`", call.result)

    def expect(self, formula: Formula, what: str, value: Value) -> None:
        wanted = self.scope.peek(formula)
        if isinstance(value, Tensor):
            if not isinstance(wanted, tuple) or not all(_is_size(size) for size in wanted):
                message = f"`expect` must be a list of integers, not {describe(wanted)}"
                raise Fault("bad-value", message, formula.span, misspelling(wanted))
            if wanted != value.shape:
                message = (
                    f"{what} is {show_shape(value.shape)}, not the expected {show_shape(wanted)}"
                )
                hint = (
                    "written shapes leave the batch axis out" if wanted[1:] == value.shape else None
                )
                self.report(
                    Fault("unexpected-shape", message, formula.span, hint),
                    axes=axes_of(value.shape),
                )
        elif (
            isinstance(value, Bundle)
            and isinstance(wanted, tuple)
            and wanted
            and type(wanted[0]) is tuple
        ):
            if wanted != tuple(getattr(item, "shape", None) for item in value.items):
                message = f"{what} is {value}, not the expected {show(wanted)}"
                raise Fault("unexpected-shape", message, formula.span)
        else:
            found = "`none`" if value is None else f"a list of {len(value.items)}"
            raise Fault("unexpected-shape", f"{what} is {found}, not one tensor", formula.span)

    def describe(self, node: Node) -> None:
        """Fills in the text of each copy, which may read the node's own result."""
        written = node.definition
        for index, call in enumerate(node.calls if _counts_copies(written) else set(node.calls)):
            self.scope.index = index
            own = self.scope.prose(written.prose)
            call.prose = Prose(*(a or b for a, b in zip(own, call.prose, strict=True)))  # type: ignore[arg-type]


def _is_size(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _counts_copies(node: NodeDef) -> bool:
    """Whether anything in `node` mentions the copy's index."""
    exprs = [
        formula.expr
        for formula in (node.op, *(a.formula for a in node.arguments.values()))
        if formula
    ]
    texts = (node.prose.label, node.prose.doc, *node.prose.notes)
    exprs += [part for text in texts if text for part in text.parts if not isinstance(part, str)]
    return any("i" in names_in(expr) for expr in exprs)
