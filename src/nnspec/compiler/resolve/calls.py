"""Applies one primitive or block to its inputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from nnspec.compiler.graph.checked import Call, Graph, Wire
from nnspec.compiler.language.definitions import BlockDef, Formula, NodeDef
from nnspec.compiler.language.evaluate import describe, misspelling
from nnspec.compiler.language.expressions import Name, Reference
from nnspec.compiler.ops.base import Op, OpFault
from nnspec.compiler.resolve import primitives
from nnspec.compiler.resolve.problems import lifted
from nnspec.compiler.resolve.reporter import Feed, Reporter, wires_of, wiring_span
from nnspec.compiler.resolve.resolver import Callee, Resolver
from nnspec.compiler.resolve.scope import UNKNOWN, AlreadyReported, Scope, over_limit
from nnspec.compiler.resolve.sharing import difference
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, count, listing, suggest
from nnspec.core.tensors import Bundle, Tensor, Value, tensors


class Caller(Reporter):
    def __init__(self, resolver: Resolver, graph: Graph) -> None:
        super().__init__(graph)
        self.resolver = resolver
        self.scope = Scope(resolver.model, graph)

    def call(self, node: NodeDef, index: int | None, feeds: list[Feed]) -> tuple[Call, list[Feed]]:
        """One copy of `node`, and the inputs as its target takes them."""
        self.scope.index = index
        self.resolver.work += 1
        if self.resolver.work > limits.DISTINCT_NODES:
            message = f"the model has more than {limits.DISTINCT_NODES:,} distinct nodes"
            raise over_limit(message, node.span)
        self.spend_on([value for _, value, _ in feeds], node.span)
        if node.use is None:
            call, feeds = self.apply(node, node, self.scope, feeds)
            call.frozen = self.flag(node.frozen, "frozen", self.scope)
            return call, feeds
        model = self.resolver.model
        entry = model.spec.shared.get(node.use.name)
        if entry is None:
            hint = suggest(node.use.name, model.spec.shared, "the shared entries are")
            message = f"there is no shared entry `{node.use.name}`"
            raise Fault("unknown-op", message, node.use.span, hint or "define it under `shared`")
        scope = Scope(model, Graph(BlockDef("shared", entry.span), {}, {}))
        call, feeds = self.apply(node, entry, scope, feeds)
        call.prose, call.frozen = scope.prose(entry.prose), self.flag(entry.frozen, "frozen", scope)
        if call.result is not UNKNOWN:
            first = self.resolver.shared.setdefault(entry.name, call)
            if why := difference(first, call, entry.name):
                message = f"this call of `{entry.name}` cannot share the first call's module: {why}"
                raise Fault("shared-mismatch", message, node.use.span)
        return call, feeds

    def feeds(self, references: Iterable[Reference]) -> list[Feed]:
        lost: tuple[Wire | None, Value] = None, UNKNOWN
        found: list[Feed] = []
        for reference in references:
            wire, value = self.attempt(lost, self.scope.follow, reference)
            self.spend_on([value], reference.span)
            found.append((wire, value, str(reference)))
        return found

    def flag(self, formula: Formula | None, key: str, scope: Scope) -> bool:
        if formula is None:
            return False
        value = scope.built_in(formula)
        if not isinstance(value, bool):
            message = f"`{key}` must be true or false, not {describe(value)}"
            if isinstance(formula.expr, Name) and not isinstance(value, str):
                test = "> 0" if isinstance(value, int | float) else "!= none"
                hint = f"give `{formula.text}` such a value, or write `{formula.text} {test}`"
                raise Fault("bad-value", message, formula.span, hint, [formula.text])
            raise self.refuse("bad-value", message, formula, misspelling(value))
        return value

    def spend_on(self, values: list[Value], span: Span) -> None:
        """Counts the work of passing tensors around, which long lists would otherwise hide."""
        steps = len(values)
        for value in values:
            if type(value) is Bundle:
                steps += 2 * list_size(value, span)
        self.resolver.model.spend(steps, span)

    def apply(
        self, node: NodeDef, entry: NodeDef, scope: Scope, feeds: list[Feed]
    ) -> tuple[Call, list[Feed]]:
        """Calls the op that `entry` names. It is `node` itself, unless that is a `use`."""
        target, faults = self.resolver.named.get(entry) or self.callee(entry, scope)
        if node.implied_source and node.each is None and takes_nothing(target):
            feeds = []
        if isinstance(target, BlockDef):
            return self.apply_block(node, entry, target, scope, feeds, faults)
        return self.apply_primitive(node, entry, target, scope, feeds, faults), spread(feeds)

    def callee(self, entry: NodeDef, scope: Scope) -> Callee:
        if entry.op is None:
            raise AlreadyReported
        name = scope.built_in(entry.op)
        try:
            target = self.resolver.target(name, entry.op)
        except Fault as fault:
            raise self.refuse(fault.code, fault.message, entry.op, fault.hint) from None
        if isinstance(target, BlockDef) and target.broken:
            raise AlreadyReported
        found = Callee(target, primitives.argument_faults(entry, target))
        if isinstance(entry.op.expr, Name) and entry.op.expr.id[0].isupper():  # so it is no param
            self.resolver.named[entry] = found
        return found

    def apply_block(
        self,
        node: NodeDef,
        entry: NodeDef,
        block: BlockDef,
        scope: Scope,
        feeds: list[Feed],
        faults: list[Fault],
    ) -> tuple[Call, list[Feed]]:
        self.resolver.check_depth(block, entry.op.span if entry.op else node.span)
        feeds = _gathered(block, feeds)
        faults = [*faults, *_input_faults(node, block, feeds)]
        for fault in faults:
            self.report(fault)
        arguments = {
            name: self.attempt(UNKNOWN, scope.built_in, entry.arguments[name].formula)
            for name in block.params
            if name in entry.arguments
        }
        feeds = (feeds + [(None, None, "none")] * len(block.inputs))[: len(block.inputs)]
        inputs = [UNKNOWN if faults else value for _, value, _ in feeds]
        walk = self.resolver.block(block, arguments, inputs)
        self.resolver.model.spend(len(block.params) + 20 * len(walk.problems), node.span)
        for problem in walk.problems.values():
            self.record(
                lifted(problem, walk.graph, entry, list(wires_of(feeds)), scope.graph, self.place)
            )
        result = UNKNOWN if faults or walk.failed else walk.graph.result
        self.spend_on([result, *inputs], node.span)
        if _any_unknown(tensors(result)):
            result = UNKNOWN
        return Call(walk.graph, arguments, tuple(inputs), result), feeds

    def apply_primitive(
        self,
        node: NodeDef,
        entry: NodeDef,
        kind: type[Op],
        scope: Scope,
        feeds: list[Feed],
        faults: list[Fault],
    ) -> Call:
        advice, feeds = _pick_one(feeds), spread(feeds)
        for fault in faults:
            self.report(fault)
        values = {
            name: self.attempt(UNKNOWN, primitives.argument_value, scope, kind, name, given.formula)
            for name, given in entry.arguments.items()
            if name in kind.op_fields
        }
        known = {name: value for name, value in values.items() if value is not UNKNOWN}
        op, refusals = primitives.make_op(kind, known)
        for refusal in refusals:
            self.report_op(refusal, node, entry, kind, feeds)
        inputs = [value for _, value, _ in feeds if isinstance(value, Tensor)]
        if _any_unknown(inputs):
            raise AlreadyReported
        try:
            primitives.check_arity(kind, len(feeds))
            for position, (_, value, label) in enumerate(feeds):
                if value is None:
                    hint = f"add `when: {label}.given`" if label != "none" else None
                    message = "`none` may only reach an optional input or an output"
                    raise OpFault(message, operands=[position], hint=hint, code="missing-input")
            if op is None or faults or len(known) < len(values):
                raise AlreadyReported
            result = primitives.infer(op, inputs)
        except OpFault as fault:
            if advice and (fault.hint is None or fault.code == "input-count"):
                fault.hint = advice
            self.report_op(fault, node, entry, kind, feeds)
            raise AlreadyReported from None
        if warning := op.warning(inputs):
            self.report_op(warning, node, entry, kind, feeds, "warning")
        self.spend_on([result], node.span)
        return Call(op, values, tuple(inputs), result)


def _pick_one(feeds: list[Feed]) -> str | None:
    """A hint for named results that are passed whole, where one of them was probably meant."""
    for _, value, label in feeds:
        if isinstance(value, Bundle) and value.names:
            results = listing(value.names)
            return f"`{label}` gives {results}; read one of them, as `{label}.{value.names[0]}`"
    return None


def _gathered(block: BlockDef, feeds: list[Feed]) -> list[Feed]:
    """The feeds, with all that a `many` input takes as one list. It leaves out any `none`."""
    last = len(block.inputs) - 1
    if not any(declared.many for declared in block.inputs.values()):
        return feeds
    rest = [feed for feed in spread(feeds[last:]) if feed[1] is not None]
    if not rest:
        return feeds[:last]
    wires, values, names = zip(*rest, strict=True)
    value = UNKNOWN if _any_unknown(list(values)) else Bundle(values)
    return [*feeds[:last], (Wire("", (), wires), value, f"[{', '.join(names)}]")]


def _any_unknown(values: list[Tensor]) -> bool:
    return id(UNKNOWN) in map(id, values)


def takes_nothing(target: primitives.Target) -> bool:
    return not target.inputs if isinstance(target, BlockDef) else target.arity[1] == 0


def items_of(feed: Feed) -> list[Feed]:
    """The items of a list, or a lone value as a list of one."""
    wire, value, label = feed
    if not isinstance(value, Bundle) or wire is None:
        return [feed]
    return [
        (wire.item(index), item, f"{label}.{value.names[index] if value.names else index}")
        for index, item in enumerate(value.items)
    ]


def spread(feeds: list[Feed]) -> list[Feed]:
    """A primitive's inputs: each list replaced by its items, however deeply they are nested."""
    found: list[Feed] = []
    for feed in feeds:
        found += spread(items_of(feed)) if feed[0] and isinstance(feed[1], Bundle) else [feed]
    return found


def list_size(value: Value, span: Span) -> int:
    """The items of a list of tensors, nested ones included, which must be within the limits."""
    level, total = [value], 0
    for _ in range(limits.LIST_DEPTH + 1):
        lists = [item for item in level if isinstance(item, Bundle)]
        if not lists:
            return total
        total += sum(len(inner.items) for inner in lists)
        if total > limits.LIST_ITEMS:
            raise over_limit(f"a list may hold {limits.LIST_ITEMS:,} tensors", span)
        level = [item for inner in lists for item in inner.items]
    raise over_limit(f"lists may be nested {limits.LIST_DEPTH} deep", span)


def _input_faults(node: NodeDef, block: BlockDef, feeds: list[Feed]) -> Iterator[Fault]:
    if len(feeds) == len(block.inputs) and all(value for _, value, _ in feeds):
        return
    span = wiring_span(node)
    if len(feeds) > len(block.inputs):
        names = f" ({listing(block.inputs)})" if block.inputs else ""
        message = (
            f"`{block.name}` takes {count(len(block.inputs), 'input')}{names}, not {len(feeds)}"
        )
        yield Fault("input-count", message, span)
    given = dict(zip(block.inputs, feeds, strict=False))
    needed = [name for name, declared in block.inputs.items() if not declared.optional]
    if missing := [name for name in needed if name not in given]:
        hint = "list its inputs in `from`"
        if any(isinstance(value, Bundle) for _, value, _ in feeds):
            hint = "a list is passed whole to a block; list its items in `from`"
        yield Fault("input-count", f"`{block.name}` is not given {listing(missing)}", span, hint)
    for name in (name for name in needed if name in given and given[name][1] is None):
        message = f"`{block.name}` needs its input `{name}`, but is given `none`"
        message += "" if given[name][2] == "none" else f" by `{given[name][2]}`"
        yield Fault("missing-input", message, span, f"declare it as `{name}: {{optional: true}}`")
