"""Writes the forward method of one class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nnspec.compiler.codegen import python
from nnspec.compiler.codegen.classes import ClassWriter, Member
from nnspec.compiler.codegen.forms import stretched_states, structure
from nnspec.compiler.codegen.python import INDENT, Namespace
from nnspec.compiler.codegen.sites import BlankSite, CodeSite, Operand
from nnspec.compiler.codegen.statements import Body, Statement
from nnspec.compiler.codegen.values import INDEX, Case
from nnspec.compiler.codegen.views import passed_as_views
from nnspec.compiler.graph.checked import Call, Graph, Node, Wire, copies_of, replaced
from nnspec.compiler.graph.flows import Flows
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.language.expressions import Apply, Expr, Name, names_in
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.control import Scan
from nnspec.compiler.ops.sources import Source
from nnspec.core.tensors import Bundle, Tensor, Value, leaves, tensors

# How the method holds a value: in one expression, or as a list of these.
Flow = Operand | list[Any]
NOTHING = Operand("None")
KEPT = "_kept"  # no name in a spec starts like this
# torch.fx can follow these operations on a size that it does not know.
TRACEABLE = {"+", "-", "*", "/", "//", "%", "**", "neg", "abs", "list"}
TRACEABLE |= {"sqrt", "log", "floor", "ceil"}


def _text(flow: Flow) -> str:
    return f"[{', '.join(map(_text, flow))}]" if isinstance(flow, list) else flow.text


def _item(flow: Flow, index: int) -> Flow:
    return Operand(f"{_text(flow)}[{index}]")


def _annotation(values: Sequence[Value]) -> str:
    def kind(value: Value) -> str:
        if isinstance(value, Bundle):
            return f"list[{_annotation(value.items) or 'Tensor'}]"
        return "None" if value is None else "Tensor"

    return " | ".join(sorted(dict.fromkeys(map(kind, values)), key=lambda name: name == "None"))


class ForwardWriter:
    def __init__(self, writer: ClassWriter) -> None:
        self.writer, self.module, self.graphs = writer, writer.module, writer.graphs
        self.body = Body(Namespace(["i", "_"]))
        self.inputs = {name: self.body.parameter(name) for name in writer.block.inputs}
        self.flows = Flows[Flow](writer.widths.example, NOTHING, _item)
        self.flows.named.update({name: Operand(token) for name, token in self.inputs.items()})
        self.at = self.flows.at
        self.loop_variables: dict[str, str] = {}
        self.counted = False  # whether the line in hand mentions `i`
        self.site: CodeSite | None = None  # of the last op written
        self.viewed = {name for graph in self.graphs for name in passed_as_views(graph)}
        late = self.training_steps()
        if writer.root and self.module.model.returned:
            self.body.statements.append(Statement([], lines=[f"{KEPT} = {{}}"]))
        for name in self.inputs:
            self.keep(name)
        for step in (step for step in writer.steps if step not in late or not step.node.calls):
            self.flows.named[step.name] = self.write(step)
            self.keep(step.name)
        returns_late = writer.root and any(self.module.model.returned.values())
        if late or returns_late or self.graphs[0].training_outputs:
            ending = ["if not self.training:", f"{INDENT}return {self.returned(training=False)}"]
            self.body.statements.append(Statement([], lines=ending))
        for step in late:
            self.flows.named[step.name] = self.write(step)
            self.keep(step.name)

    def keep(self, name: str) -> None:
        """Notes what the model returns of an input or a node, in a dict that all callers pass."""
        for path, wire in self.graphs[0].kept.items():
            if wire.name in (name, copies_of(name)):
                line = f"{self.context(KEPT)}[{python.literal(path)}] = {_text(self.at(wire))}"
                self.body.statements.append(Statement([], lines=[line]))

    def training_steps(self) -> list[Member]:
        """They come last, which is safe since nothing else reads them.

        An unbuilt node among them is written early too, for its empty list of copies.
        """
        graph = self.graphs[0]
        return [
            step
            for step in self.writer.steps
            if step.node.training_only
            or (not step.node.calls and graph.is_training_only(step.node.stands_for))
        ]

    def context(self, what: str) -> str:
        """The dtype, the device, `kept` or `shared NAME`: from what is at hand, or the caller."""
        writer, name = self.writer, what.removeprefix("shared ")
        if what in ("dtype", "device") and (wire := self.input_with(what)):
            return f"{_text(self.at(wire))}.{what}"
        if writer.root and what == KEPT:
            return KEPT
        if writer.root:
            return writer.precision() if what == "dtype" else f"self.{name}"
        if what not in writer.context:
            writer.context[what] = self.body.names.claim(name)
        return writer.context[what]

    def input_with(self, what: str) -> Wire | None:
        """An input that has the model's `dtype` or `device` in every call."""

        def has_it(value: Value) -> bool:
            return isinstance(value, Tensor) and (what == "device" or value.dtype == "float")

        inputs = self.graphs[0].inputs.items()
        wires = (Wire(name, path) for name, value in inputs for path, _ in leaves(value))
        return next((w for w in wires if all(has_it(g.value(w)) for g in self.graphs)), None)

    def namer(self, name: Name) -> str:
        """Names a leaf inside `forward`."""
        if name == INDEX:
            self.counted = True
            return "i"
        leaf = self.writer.values.leaves.get(name.id)
        if leaf is None:
            return name.id  # a call of a helper
        if leaf.kind == "shape":
            axis = leaf.axis if leaf.axis < 0 else leaf.axis + 1  # the batch comes first
            return f"{_text(self.at(leaf.wire))}.shape[{axis}]"
        if leaf.kind == "live":
            return f"({_text(self.at(leaf.wire))} is not None)"
        text = self.writer.namer(name)
        return text if leaf.kind == "model" else self.writer.keep(text, text)

    def reads(self, expr: Expr, kind: str) -> bool:
        """Whether `expr` has a leaf of this kind."""
        known = self.writer.values.leaves
        return any(known[name].kind == kind for name in names_in(expr) if name in known)

    def traceable(self, expr: Expr, hint: str) -> Expr:
        """`expr`, with what torch.fx cannot follow moved into a function that it leaves whole."""
        if not isinstance(expr, Apply) or not self.reads(expr, "shape"):
            return expr
        decided = expr.operator == "if" and not self.reads(expr.operands[0], "shape")
        if expr.operator in TRACEABLE or decided:
            return Apply(expr.operator, tuple(self.traceable(part, hint) for part in expr.operands))
        passed = [Name(name) for name in names_in(expr)]
        function = self.module.helper(hint, expr, passed)
        return Name(f"{function}({', '.join(map(self.namer, passed))})")

    def invoke(self, step: Member, cases: list[Case], module: str, inputs: list[Flow]) -> str:
        """The expression that runs these copies of a node."""
        call, node = cases[0].call, step.node
        assert call is not None
        texts = [_text(flow) for flow in inputs]
        if node.shared and self.writer.grouping.is_stored(node, call):
            module = self.context(f"shared {node.shared}")
        if isinstance(call.target, Graph):
            callee = self.writer.writer_of(call.target)
            declared = list(callee.block.inputs.values())
            while texts and texts[-1] == "None" and declared[len(texts) - 1].optional:
                texts.pop()
            texts += self.passed_context(call.target)
            return f"{module}({', '.join(texts)})"
        if self.writer.grouping.is_stored(node, call):
            blank = BlankSite(call)
            blank.operands = [Operand(text) for text in texts]
            texts = call.target.module_inputs(blank)
            return module if isinstance(call.target, Source) else f"{module}({', '.join(texts)})"

        def find(name: str) -> Expr:
            expr = self.writer.op_argument(step, cases, name, live=True)
            return self.traceable(expr, f"{step.name}_{name}")

        site = self.site = CodeSite(call, find, self.namer, self.context)
        site.operands = [flow if isinstance(flow, Operand) else NOTHING for flow in inputs]
        site.whole_list = self.whole(node.wires) if node.mode is SINGLE else None
        return call.target.spelled(call.operands).call(site)

    def whole(self, wires: Sequence[Wire | None]) -> str | None:
        """The variable that holds exactly these wires as its items, if there is one."""
        if not wires or wires[0] is None or not wires[0].path:
            return None
        parent = Wire(wires[0].name, wires[0].path[:-1])
        value, flow = self.writer.widths.example(parent), self.at(parent)
        items = (
            [parent.item(n) for n in range(len(value.items))] if isinstance(value, Bundle) else []
        )
        return flow.text if list(wires) == items and isinstance(flow, Operand) else None

    def write(self, step: Member) -> Flow:
        node, body = step.node, self.body
        if not node.calls:
            return self.unrolled(step)
        if not step.optional:
            return self.compute(step)
        unbuilt = next(version for version in step.versions.values() if not version.calls)
        otherwise = _text(self.at(unbuilt.stands_for))
        test, start = self.test(step), len(body.statements)
        result = _text(self.compute(step))
        inner = body.statements[start:]
        del body.statements[start:]
        if not inner or (len(inner) == 1 and inner[0].targets == [result]):
            value = inner[0].value if inner else result
            return Operand(body.assign(step.name, f"{value} if {test} else {otherwise}"))
        token = body.variable(step.name)
        lines = [line for s in inner for line in s.lines or [f"{', '.join(s.targets)} = {s.value}"]]
        lines = [f"if {test}:", *(INDENT + line for line in (*lines, f"{token} = {result}"))]
        lines += ["else:", f"{INDENT}{token} = {otherwise}"]
        body.statements.append(
            Statement([t for s in inner for t in s.targets] + [token], lines=lines)
        )
        return Operand(token)

    def test(self, step: Member) -> str:
        if step.stored:
            return f"self.{step.name} is not None"
        when = step.node.definition.when
        live = self.writer.widths.lift(when, live=self.graphs[0]) if when else None
        if live and self.reads(live, "live") and not self.reads(live, "shape"):
            condition = self.writer.condition(step, live=True)
            text = python.expression(condition, self.namer, 2)
            return text[1:-1] if isinstance(condition, Name) and text[0] == "(" else text
        text = self.writer.text(self.writer.condition(step))
        return self.writer.keep(text, text if text.isidentifier() else f"with_{step.name}")

    def compute(self, step: Member) -> Flow:
        node = step.node
        inputs = [self.at(wire) for wire in node.wires]
        if node.control:
            return self.bind(step.name, node.calls[0], self.controlled(step, inputs))
        if node.mode is SINGLE:
            value = self.invoke(step, step.cases, f"self.{step.name}", inputs)
            return self.bind(step.name, node.calls[0], value)
        if self.writer.is_sequential(step):
            return Operand(self.body.assign(step.name, f"self.{step.name}({_text(inputs[0])})"))
        # A list that PyTorch returns, or a tuple that a block does, must be unpacked at once.
        tupled = structure(node.calls[0].result) is not None
        looped = step.uniform and not (tupled and isinstance(node.calls[0].target, Op))
        if node.mode.gathers and looped and not tupled and not self.spreads_items(node):
            return self.comprehension(step, inputs)
        if node.mode.chains and looped:
            return self.loop(step, inputs)
        return self.unrolled(step)

    def controlled(self, step: Member, inputs: list[Flow]) -> str:
        """The call of `route` or `scan`."""
        node, target = step.node, step.node.calls[0].target
        items, texts = [_text(self.at(wire)) for wire in node.items], list(map(_text, inputs))
        context = self.passed_context(target) if isinstance(target, Graph) else []
        if not isinstance(node.control, Scan):
            given = [text for text in texts if text != "None"]
            return f"route({', '.join([f'self.{step.name}', *items, *given, *context])})"
        graph = next(graph for graph, version in step.versions.items() if version.calls)
        wires = (*node.items, *node.wires)
        for place in stretched_states(step.versions[graph], graph):
            batched = next(w for w in wires if any(x.batched for x in tensors(graph.value(w))))
            [state] = tensors(graph.value(node.wires[place]))
            sizes = ", ".join([f"{_text(self.at(batched))}.shape[0]", *["-1"] * len(state.shape)])
            texts[place] = f"{getattr(inputs[place], 'bare', None) or texts[place]}.expand({sizes})"
        carried = ", ".join(f"{output}: {place}" for output, place in node.control.carried)
        lists = [f"[{', '.join(items)}]", f"[{', '.join(texts)}]", f"{{{carried}}}"]
        arguments = [f"self.{step.name}", *lists, str(node.control.dim), *context]
        return f"scan({', '.join(arguments)})"

    def passed_context(self, block: Graph) -> list[str]:
        wanted = self.writer.writer_of(block).context
        return [f"{name}={self.context(what)}" for what, name in wanted.items()]

    def spreads_items(self, node: Node) -> bool:
        items = enumerate(node.items)
        return any(self.flows.item_wires(node, n) != [item] for n, item in items)

    def bind(self, name: str, call: Call, value: str) -> Flow:
        target = call.target
        if isinstance(target, Source):
            if name in self.viewed:
                value = f"viewable({value})"
            bare = self.body.assign(name, value) if target.inline else value
            bare += target.layout(site) if (site := self.site) and target.inline else ""
            return Operand(f"{bare}[None]", bare)
        if not call.gives_several:
            return Operand(self.body.assign(name, value))
        assert isinstance(call.result, Bundle)
        names = call.result.names or tuple(map(str, range(len(call.result.items))))
        # A block's author names its outputs, but every TopK has `values`.
        generic = isinstance(target, Op)
        hints = [f"{name}_{own}" if generic or own.isdigit() else own.lower() for own in names]
        tokens = [self.body.variable(hint) for hint in hints]
        self.body.statements.append(Statement(tokens, value if len(tokens) > 1 else f"{value}[0]"))
        return [Operand(token) for token in tokens]

    def unrolled(self, step: Member) -> Flow:
        alone = replace(step, uniform=False, optional=False)

        def copy(index: int, call: Call, inputs: list[Flow]) -> Flow:
            module = (
                f"self.{step.name}[{index}]" if step.node.mode.numbered else f"self.{step.name}"
            )
            value = self.invoke(alone, step.copy(index), module, inputs)
            return self.bind(step.name, call, value)

        return self.flows.run(step.node, copy)

    def header(self, step: Member, lists: dict[str, str]) -> str:
        """`for a, b in zip(...)`, over `lists` by variable, and over `i` if the line used it."""
        if not lists:
            count = python.expression(self.writer.count(step), self.namer)
            return f"for {'i' if self.counted else '_'} in range({count})"
        names, sources = ", ".join(lists), ", ".join(lists.values())
        sources = f"zip({sources}, strict=True)" if len(lists) > 1 else sources
        if self.counted:
            return f"for i, {f'({names})' if len(lists) > 1 else names} in enumerate({sources})"
        return f"for {names} in {sources}"

    def loop_variable(self, hint: str) -> str:
        """All loops share their variables, which hold nothing between them."""
        if hint not in self.loop_variables:
            self.loop_variables[hint] = self.body.names.claim(hint)
        return self.loop_variables[hint]

    def comprehension(self, step: Member, inputs: list[Flow]) -> Flow:
        node, item, layer = step.node, self.loop_variable("item"), self.loop_variable("block")
        items = self.whole(node.items) or _text([self.at(wire) for wire in node.items])
        self.counted = False
        value = self.invoke(step, step.cases, layer, [Operand(item), *inputs])
        lists = {layer: f"self.{step.name}", item: items} if step.stored else {item: items}
        return Operand(self.body.assign(step.name, f"[{value} {self.header(step, lists)}]"))

    def loop(self, step: Member, inputs: list[Flow]) -> Flow:
        body, call, listed = self.body, step.node.calls[0], step.stored and step.node.mode.numbered
        layer = f"self.{step.name}" if step.node.mode.tied else self.loop_variable("block")
        several = replaced(call) > 1
        hints = [f"{step.name}_{n}" for n in range(replaced(call))] if several else [step.name]
        state = [body.assign(hint, _text(flow)) for hint, flow in zip(hints, inputs, strict=False)]
        self.counted = False
        value = self.invoke(step, step.cases, layer, [*map(Operand, state), *inputs[len(state) :]])
        result: Flow = [Operand(token) for token in state] if several else Operand(state[0])
        lines = [self.header(step, {layer: f"self.{step.name}"} if listed else {}) + ":"]
        lines.append(f"{INDENT}{', '.join(state)} = {value}")
        if self.writer.collects(step):
            copies = body.assign(f"{step.name}_copies", "[]")
            self.flows.named[copies_of(step.name)] = Operand(copies)
            lines.append(f"{INDENT}{copies}.append({_text(result)})")
        body.statements.append(Statement(state, lines=lines))
        return result

    def returned(self, training: bool) -> str:
        graph, model = self.graphs[0], self.module.model
        if self.writer.root and model.returned:
            paths = [path for path, late in model.returned.items() if training or not late]
            return f"{{{', '.join(f'{x}: {KEPT}[{x}]' for x in map(python.literal, paths))}}}"
        missing = [] if training else graph.training_outputs
        texts = {
            name: "None" if name in missing else _text(self.at(wire))
            for name, wire in graph.outputs.items()
        }
        if len(texts) == 1 or not self.writer.root:
            return ", ".join(texts.values())
        names = model.all_outputs if training else model.outputs
        return f"{{{', '.join(f'{python.literal(name)}: {texts[name]}' for name in names)}}}"

    def return_type(self) -> str:
        first = self.graphs[0]
        if self.writer.root and self.module.model.returned:
            return "dict[str, Any]"
        values = {
            name: [graph.value(wire) for graph in self.graphs]
            for name, wire in first.outputs.items()
        }
        if len(values) == 1:
            return _annotation(*values.values())
        if self.writer.root:
            return f"dict[str, {_annotation(list(self.module.model.all_outputs.values()))}]"
        for name in first.training_outputs:
            values[name].append(None)
        return f"tuple[{', '.join(map(_annotation, values.values()))}]"

    def method(self) -> list[str]:
        writer, returns = self.writer, self.return_type()
        self.body.statements.append(Statement([], self.returned(training=True)))
        names = {name: self.body.fixed[token] for name, token in self.inputs.items()}
        lines = [*(self.module.guards(names) if writer.root else ()), *self.body.lines()]
        signature = f"def forward({', '.join(['self', *self.parameters(names)])}) -> {returns}:"
        return [signature, *(INDENT + line for line in lines)]

    def parameters(self, names: dict[str, str]) -> list[str]:
        declared, found = self.writer.block.inputs, []
        for position, (name, variable) in enumerate(names.items()):
            values = [graph.inputs[name] for graph in self.graphs]
            if declared[name].optional:
                values = [*filter(None, values)] or [Tensor(())]
                values.append(None)
            omittable = all(later.optional for later in list(declared.values())[position:])
            default = " = None" if omittable else ""
            found.append(f"{variable}: {_annotation(values)}{default}")
        context = [f"{name}: {self.type_of(what)}" for what, name in self.writer.context.items()]
        return [*found, "*", *context] if context else found

    def type_of(self, context: str) -> str:
        if context in ("dtype", "device"):
            return f"torch.{context}"
        if context == KEPT:
            return "dict[str, Any]"
        entry = self.module.model.shared[context.removeprefix("shared ")]
        return "Tensor" if isinstance(entry.target, Source) else "nn.Module"
