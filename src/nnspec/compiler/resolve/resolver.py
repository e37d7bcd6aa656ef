"""Finds what an op's name means, and resolves each distinct call of a block once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Call, Graph
from nnspec.compiler.language.definitions import BlockDef, Formula, Library, NodeDef
from nnspec.compiler.language.evaluate import Word, describe, misspelling
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.resolve.absent import absent_op
from nnspec.compiler.resolve.primitives import Target
from nnspec.compiler.resolve.reporter import Reporter
from nnspec.compiler.resolve.reuse import Reuse, Walked, apply_effects, call_key, take_effects
from nnspec.compiler.resolve.scope import Globals, over_limit
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, suggest
from nnspec.core.tensors import Value

# What other libraries call an op.
_OP_SYNONYMS = {"Swish": "SiLU", "Dense": "Linear", "Cat": "Concat", "View": "Reshape"}


class Callee(NamedTuple):
    target: Target
    faults: list[Fault]  # in the names of the arguments that it is given


class Resolver:
    """What the graphs of one model have in common."""

    def __init__(
        self, model: Globals, walk: Callable[[Resolver, Graph, dict[str, Any]], Reporter]
    ) -> None:
        """`walk` fills in a block's graph, given its arguments."""
        self.model, self.walk = model, walk
        self.resolved: dict[object, Reporter] = {}
        self.named: dict[NodeDef, Callee] = {}  # for nodes that always call the same thing
        self.calling: list[BlockDef] = []
        self.shared: dict[str, Call] = {}
        self.work = 0
        self.has_training_nodes = False  # most models have none, and skip their checks
        self.reuse: Reuse | None = None
        self.walked: list[Walked] = []  # for the next check to reuse
        self.steps_in_blocks = self.work_in_blocks = 0

    def library(self, name: object, formula: Formula) -> Library:
        """The blocks of the file where `name` was written."""
        source = (name.span if isinstance(name, Word) else formula.span).source
        return self.model.spec.libraries.get(source, self.model.spec.library)

    def find(self, name: str, formula: Formula) -> Target | None:
        return self.library(name, formula).find(name) or PRIMITIVES.get(name)

    def target(self, name: object, formula: Formula) -> Target:
        """The block or primitive that `name` means."""
        if not isinstance(name, str):
            message = f"`op` must name an op or a block, not {describe(name)}"
            hint = "`Identity` does nothing" if name is None else None
            raise Fault("unknown-op", message, formula.span, hint)
        if target := self.find(name, formula):
            return target
        if name in self.model.spec.shared:
            hint = f"call a shared entry with `use: {name}`"
        else:
            choices = [*self.library(name, formula).visible(), *PRIMITIVES]
            self.model.spend(len(choices) // 16, formula.span)
            known = _OP_SYNONYMS.get(name)
            hint = f"did you mean `{known}`?" if known else suggest(name, choices, "")
            hint = absent_op(name) or hint or misspelling(name)
        hint = hint or "define it under `blocks`, or name its file in `imports`"
        raise Fault("unknown-op", f"there is no op or block `{name[:60]}`", formula.span, hint)

    def block(self, block: BlockDef, params: dict[str, Any], inputs: list[Value]) -> Reporter:
        key = call_key(block, params, inputs)
        if key not in self.resolved:
            self.calling.append(block)
            try:
                copied = self.reuse and self._copied(self.reuse, key, params, inputs)
                self.resolved[key] = copied or self._walked(block, params, inputs)
            finally:
                self.calling.pop()
        return self.resolved[key]

    def _walked(self, block: BlockDef, params: dict[str, Any], inputs: list[Value]) -> Reporter:
        """Walks a block, and notes apart from its callers' what it reads, does and costs."""
        model, graph = self.model, Graph(block, {}, dict(zip(block.inputs, inputs, strict=True)))
        steps, work = model.steps - self.steps_in_blocks, self.work - self.work_in_blocks
        outer_params, model.params_read = model.params_read, set()
        outer_effects = take_effects(model.input_axes)
        try:
            walk = self.walk(self, graph, params)
        finally:
            effects = take_effects(model.input_axes)
            read, model.params_read = model.params_read, outer_params
            apply_effects(model.input_axes, outer_effects)
        steps = model.steps - self.steps_in_blocks - steps
        work = self.work - self.work_in_blocks - work
        self.steps_in_blocks += steps
        self.work_in_blocks += work
        self.walked.append(Walked(graph, params, read, effects, steps, work, bool(walk.problems)))
        return walk

    def _copied(
        self, reuse: Reuse, key: object, params: dict[str, Any], inputs: list[Value]
    ) -> Reporter | None:
        old = reuse.find(key, params, inputs)
        graph = old and reuse.copy(old.graph, inputs, self._callee)
        if old is None or graph is None:
            return None
        self.model.spend(old.steps, graph.definition.span)
        self.work += old.calls
        self.steps_in_blocks += old.steps
        self.work_in_blocks += old.calls
        self.walked.append(old._replace(graph=graph))
        return Reporter(graph)

    def _callee(self, block: BlockDef, params: dict[str, Any], inputs: list[Value]) -> Reporter:
        self.check_depth(block, block.span)
        return self.block(block, params, inputs)

    def settle_axes(self) -> None:
        """Gives the axes what each block has done to them, which was kept apart until now."""
        for block in self.walked:
            apply_effects(self.model.input_axes, block.effects)

    def check_depth(self, block: BlockDef, span: Span) -> None:
        if block in self.calling:
            names = [step.name for step in (*self.calling[self.calling.index(block) :], block)]
            hides = f"it hides the op `{block.name}`; give the block another name"
            hint = hides if block.name in PRIMITIVES else None
            raise Fault("cycle", f"a block cannot call itself: {' → '.join(names)}", span, hint)
        if len(self.calling) >= limits.BLOCK_DEPTH:
            raise over_limit(f"blocks are nested more than {limits.BLOCK_DEPTH} deep", span)
