"""Writes the constructor of one class, and knows what its callers must pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nnspec.compiler.codegen import python
from nnspec.compiler.codegen.forms import Group
from nnspec.compiler.codegen.python import INDENT, LayerType, Namespace
from nnspec.compiler.codegen.scope import ModuleScope
from nnspec.compiler.codegen.sites import CodeSite
from nnspec.compiler.codegen.values import ABSENT, INDEX, Case, Leaf
from nnspec.compiler.codegen.widths import Sizes, Widths, over_copies
from nnspec.compiler.graph.checked import Call, Graph, Node
from nnspec.compiler.graph.modes import REPEAT, SINGLE, SKIPPED
from nnspec.compiler.language.expressions import Const, Expr, Name, apply, names_in
from nnspec.compiler.language.names import MODULE_ATTRIBUTES
from nnspec.compiler.ops.base import Op
from nnspec.core.diagnostics import Fault, SpecError


@dataclass(eq=False)
class Member:
    """A node, as all the calls that the class serves have it."""

    node: Node  # from a call that builds it, with the most copies
    versions: dict[Graph, Node]
    cases: list[Case]
    uniform: bool  # one line can serve all its copies
    optional: bool  # some of the calls do not build it
    stored: bool  # it has an attribute

    @property
    def name(self) -> str:
        return self.node.name

    def copy(self, index: int) -> list[Case]:
        return [case for case in self.cases if case.index == index]


@dataclass
class Argument:
    leaf: Leaf
    name: str
    annotation: str
    default: Expr | None = None


class ClassWriter:
    def __init__(
        self, module: ModuleScope, group: Group, name: str, writers: dict[Group, ClassWriter]
    ) -> None:
        self.module, self.group, self.name, self.writers = module, group, name, writers
        self.grouping, self.block = module.grouping, group.block
        self.widths = module.widths[group] = Widths(group, self.grouping, module.widths)
        self.values, self.root = self.widths.values, self.widths.root
        self.graphs = self.widths.graphs
        self.steps = [self._step(name) for name in group.instances[0].code.nodes]
        self.locals = Namespace(["i", "_"])
        self.attributes = Namespace([*MODULE_ATTRIBUTES, *self.block.nodes, *module.model.shared])
        self.used: dict[Leaf, str] = {}
        self.kept: dict[str, str] = {}  # what `forward` needs of the arguments: text to attribute
        self.counted = False  # whether the text in hand mentions `i`
        self.body: list[str] = []
        self.arguments: list[Argument] = []
        # What `forward` takes besides tensors: `dtype`, `device` and shared entries.
        self.context: dict[str, str] = {}

    def writer_of(self, graph: Graph) -> ClassWriter:
        return self.writers[self.grouping.group_of[graph]]

    def _step(self, name: str) -> Member:
        versions = {graph: code.nodes[name] for graph, code in self.group.instances}
        node = max(versions.values(), key=lambda version: len(version.calls))
        cases = [
            Case(graph, index, call)
            for graph, version in versions.items()
            for index, call in enumerate(version.calls)
        ]
        uniform = len({self.grouping.form(node, call, self.block) for call in node.calls}) <= 1
        # A loop of no copies needs no `if`.
        unbuilt = [version for version in versions.values() if not version.calls]
        optional = any(not uniform or version.mode is not REPEAT for version in unbuilt)
        stored = any(self.grouping.is_stored(node, call) for call in node.calls)
        return Member(node, versions, cases, uniform, optional, stored and not node.shared)

    def namer(self, name: Name) -> str:
        """Names a leaf inside the constructor."""
        if name == INDEX:
            self.counted = True
            return "i"
        leaf = self.values.leaves[name.id]
        if leaf.kind == "model":
            return self.module.constant(leaf.name)
        if leaf not in self.used:
            self.used[leaf] = self.locals.claim(self._hint(leaf))
        return self.used[leaf]

    def _hint(self, leaf: Leaf) -> str:
        if leaf.wire is None:
            return leaf.name
        owner = "_".join([leaf.wire.name, *map(str, leaf.wire.path)])
        if leaf.kind == "given":
            return f"has_{owner}"
        role = self.widths.role(leaf)
        plain = f"in_{role}" if role in ("channels", "features") else role
        return plain if owner == "x" and plain not in self.block.params else f"{owner}_{role}"

    def text(self, expr: Expr, floor: int = 0) -> str:
        return python.expression(expr, self.namer, floor)

    def keep(self, text: str, hint: str) -> str:
        """An attribute that holds a value of the constructor's for `forward`."""
        if text not in self.kept:
            self.kept[text] = self.attributes.claim(hint)
        return f"self.{self.kept[text]}"

    def precision(self) -> str:
        """The model's floating-point type, for a model that has no float input to read it from."""
        weights = self.module.model.weights()
        if key := next((key for key, weight in weights.items() if weight.trained), None):
            steps = (f"[{part}]" if part.isdigit() else f".{part}" for part in key.split("."))
            return f"self{''.join(steps)}.dtype"
        # `.to()` converts a buffer even if it is empty, and an empty one cannot hold garbage.
        return self.keep("nn.Buffer(torch.empty(0), persistent=False)", "precision") + ".dtype"

    def count(self, step: Member) -> Expr:
        """The number of copies."""
        written = step.node.definition.copies
        cases = [
            Case(graph, 0) for graph, node in step.versions.items() if node.mode is not SKIPPED
        ]
        candidates = [self.widths.lift(written)] if written else []
        return self.values.express(
            f"{step.name}_copies",
            cases,
            lambda case: len(step.versions[case.graph].calls),
            candidates,
        )

    def condition(self, step: Member, live: bool = False) -> Expr:
        """Whether an optional node is built."""
        when, repeat = step.node.definition.when, step.node.definition.repeat
        tests = [self.widths.lift(when, live=self.graphs[0] if live else None)] if when else []
        if repeat:
            some = apply(">", self.widths.lift(repeat), Const(0))
            tests += [apply("and", tests[0], some) if tests else some]
        cases = [Case(graph, 0) for graph in step.versions]
        return self.values.express(
            f"with_{step.name}", cases, lambda case: bool(step.versions[case.graph].calls), tests
        )

    def guesses(
        self,
        step: Member,
        cases: list[Case],
        make: Callable[[Call, list[Sizes], Expr], Expr | None],
    ) -> list[Expr]:
        """Candidates for a value, from what `make` finds for each of the copies in `cases`."""
        indices = sorted({case.index for case in cases})
        inputs = self.widths.copy_inputs.get(step.name, [])
        if not inputs or not step.node.calls:
            return []
        index = INDEX if step.uniform and step.node.mode.numbered else Const(indices[0])
        calls = step.node.calls
        exprs: list[Expr | None] = []
        for n in indices:
            settled = exprs and calls[n] is calls[n - 1] and inputs[n] == inputs[n - 1]
            exprs.append(exprs[-1] if settled else make(calls[n], inputs[n], index))
        return list(over_copies(exprs))

    def op_argument(self, step: Member, cases: list[Case], name: str, live: bool = False) -> Expr:
        node, widths = step.node, self.widths
        given = self.grouping.entry(node).arguments.get(name)

        def value(case: Case) -> Any:
            assert case.call is not None and isinstance(case.call.target, Op)
            op = case.call.target
            found = getattr(op, name)
            return op.widths(case.call.operands).get(name) if found is None and not given else found

        if given is None:
            if value(cases[0]) is getattr(cases[0].call and cases[0].call.target, name):
                return Const(value(cases[0]))  # the op's default
            guesses = self.guesses(step, cases, lambda *copy: widths.inferred(name, node, *copy))
            return self.values.express(f"{step.name}_{name}", cases, value, guesses)
        looped = step.uniform and node.mode.numbered
        index = INDEX if looped else Const(cases[0].index)
        formula = widths.lift(
            given.formula, index, not node.shared, cases[0].graph if live else None
        )
        if any(self.values.leaves[n].kind == "shape" for n in names_in(formula) if n != INDEX.id):
            return formula  # no number could stand in for it
        return self.values.express(f"{step.name}_{name}", cases, value, [formula])

    def construct(self, step: Member, cases: list[Case]) -> str:
        """The expression that makes the module of these copies."""
        made, call = self._made(step, cases), cases[0].call
        return f"{made}.requires_grad_(False)" if call and call.frozen else made

    def _made(self, step: Member, cases: list[Case]) -> str:
        call, node = cases[0].call, step.node
        assert call is not None
        if isinstance(call.target, Graph):
            return self._construct_block(step, cases, self.writer_of(call.target))
        if not self.grouping.is_stored(node, call):
            return "nn.Identity()"  # holds the place of a copy that `forward` writes out
        if self.grouping.is_chosen(node, call, self.block) and node.definition.op:
            choice = self.widths.lift(
                node.definition.op, INDEX if step.uniform else Const(cases[0].index)
            )
            kind = self.values.express(
                f"{step.name}_type",
                cases,
                lambda case: case.call and LayerType(case.call.name),
                [choice],
            )
            return f"{self.text(kind, python.ATOM)}()"
        site = CodeSite(call, lambda name: self.op_argument(step, cases, name), self.namer, str)
        return call.target.module(site)

    def _construct_block(self, step: Member, cases: list[Case], callee: ClassWriter) -> str:
        texts, by_position = [], True
        written = self.grouping.entry(step.node).arguments
        required = [a for a in callee.arguments if a.default is None and a.leaf.kind != "size"]
        for argument in callee.arguments:
            leaf = argument.leaf

            def value(case: Case, leaf: Leaf = leaf) -> Any:
                assert case.call is not None and isinstance(case.call.target, Graph)
                return callee.values.value(leaf, case.call.target)

            def guess(
                call: Call, inputs: list[Sizes], index: Expr, leaf: Leaf = leaf
            ) -> Expr | None:
                return self.widths.passed(leaf, step.node, call, inputs, index)

            if leaf.kind == "param":
                unneeded = leaf.name not in written
            else:
                unneeded = all(value(case) is ABSENT for case in cases)
            if unneeded and argument.default is not None:
                by_position = False
                continue
            name = f"{step.name}_{argument.name}"
            text = self.text(
                self.values.express(name, cases, value, self.guesses(step, cases, guess))
            )
            leading = leaf.kind == "size" or (argument.default is None and len(required) == 1)
            by_position = by_position and (leading or text == argument.name)
            texts.append(text if by_position else f"{argument.name}={text}")
        return f"{callee.name}({', '.join(texts)})"

    def is_sequential(self, step: Member) -> bool:
        """Whether nn.Sequential can run a repeat: one tensor in and out, and nothing else."""
        node = step.node
        if node.mode is not REPEAT or not step.stored or any(node.wires[1:]):
            return False
        callees = {self.writer_of(c.target) for c in node.calls if isinstance(c.target, Graph)}
        plain = all(len(callee.block.outputs) == 1 and not callee.context for callee in callees)
        stored = all(self.grouping.is_stored(node, call) for call in node.calls)
        return plain and stored and not self.collects(step)

    def collects(self, step: Member) -> bool:
        """Whether something reads the result of every copy."""
        return f"{step.name}.copies" in self.module.wire_names(self.group)

    def write_constructor(self) -> None:
        for name in self.module.model.shared if self.root else ():
            self._write_shared(name)
        for step in self.steps:
            if step.stored:
                value = self._module(step)
                if step.optional:
                    value = f"{value} if {self.text(self.condition(step), 2)} else None"
                self.body.append(f"self.{step.name} = {value}")

    def _module(self, step: Member) -> str:
        if not step.node.mode.numbered:
            return self.construct(step, step.cases)
        sequential = self.is_sequential(step)
        if not step.uniform:
            made = ", ".join(
                self.construct(step, step.copy(n)) for n in range(len(step.node.calls))
            )
            return f"nn.Sequential({made})" if sequential else f"nn.ModuleList([{made}])"
        self.counted = False
        made = self.construct(step, step.cases)
        loop = f"{made} for {'i' if self.counted else '_'} in range({self.text(self.count(step))})"
        return f"nn.Sequential(*({loop}))" if sequential else f"nn.ModuleList({loop})"

    def _write_shared(self, name: str) -> None:
        """Shared modules live on the model, which hands them to the blocks that call them."""
        graph, uses = self.graphs[0], self.module.uses_of(name)
        node = next((node for node in uses if graph.nodes.get(node.name) is node), None)
        first = node or uses[0]
        calls = list(dict.fromkeys(call for use in (first, *uses) for call in use.calls))
        if not self.grouping.is_stored(first, calls[0]):
            return
        # Only a call from the model's own graph has widths in the model's terms.
        known = Node(first.definition, SINGLE, first.calls[:1] if node else (), first.wires, None)
        step = Member(known, {}, [Case(graph, 0, call) for call in calls], True, False, True)
        try:
            if len({self.grouping.form(first, call, self.block).code for call in calls}) > 1:
                raise Fault("shared-mismatch", "its calls differ in their axes, dtypes or lists")
            self.body.append(f"self.{name} = {self.construct(step, step.cases)}")
        except Fault as fault:
            fault.message = f"`{name}` cannot be one module: {fault.message}"
            raise SpecError([fault.diagnostic(self.module.model.spec.shared[name].span)]) from None

    def finish_signature(self) -> None:
        """Orders the arguments that were used: widths, then required params, then the rest."""
        inputs, params = list(self.block.inputs), list(self.block.params)
        for leaf, name in self.used.items():
            values = [self.values.value(leaf, graph) for graph in self.graphs]
            default = self._default(leaf, values)
            known = [value for value in values if value is not ABSENT]
            if isinstance(default, Const) or (default and leaf.kind == "param"):
                known.append(self.values.evaluate(default, Case(self.graphs[0], 0)))
            self.arguments.append(Argument(leaf, name, python.annotation(known), default))

        def order(argument: Argument) -> tuple[Any, ...]:
            leaf = argument.leaf
            if leaf.wire is not None:
                place = (inputs.index(leaf.wire.name), leaf.wire.path, leaf.axis < 0, leaf.axis)
                return argument.default is not None, leaf.kind != "size", 0, place
            position = params.index(leaf.name) if leaf.kind == "param" else len(params) + leaf.axis
            return argument.default is not None, True, 1, position

        self.arguments.sort(key=order)

    def _default(self, leaf: Leaf, values: list[Any]) -> Expr | None:
        if any(value is ABSENT for value in values):
            return Const(next(value for value in values if value is not ABSENT))
        if leaf.kind != "param" or self.block.params[leaf.name].value is None:
            return None
        default = self.widths.default(leaf.name)
        simple = isinstance(default, Name) and self.values.leaves[default.id].kind == "model"
        return default if simple or isinstance(default, Const) else None

    def constructor(self) -> list[str]:
        arguments = [
            f"{a.name}: {a.annotation}"
            + ("" if a.default is None else f" = {self.text(a.default)}")
            for a in self.arguments
        ]
        body = [*(f"self.{name} = {text}" for text, name in self.kept.items()), *self.body]
        if not body:
            return []
        lines = [f"def __init__({', '.join(['self', *arguments])}) -> None:"]
        return lines + [INDENT + line for line in ("super().__init__()", *body)]
