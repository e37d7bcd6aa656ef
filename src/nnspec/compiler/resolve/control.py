"""Checks the nodes that run one block many times: `experts`, `scan` and `times`."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from nnspec.compiler.graph.checked import Call, Graph, Node, Wire, called_by, replaced
from nnspec.compiler.graph.modes import EXPERTS, SCAN, SINGLE, TIMES
from nnspec.compiler.language.definitions import BlockDef, Formula, NodeDef
from nnspec.compiler.language.evaluate import describe, misspelling
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.control import Route, Scan
from nnspec.compiler.resolve.calls import Caller
from nnspec.compiler.resolve.reporter import Feed, wires_of, wiring_span
from nnspec.compiler.resolve.scope import UNKNOWN, AlreadyReported
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, count, listing
from nnspec.core.tensors import Bundle, Tensor, Value, common, fixed, item_at, show_shape, tensors


class ControlWalk(Caller):
    def copies(self, formula: Formula, key: str, fewest: int) -> int:
        copies = self.scope.built_in(formula)
        if type(copies) is not int or copies < fewest:
            message = f"`{key}` must be an integer from {fewest}, not {describe(copies)}"
            raise self.refuse("bad-value", message, formula, misspelling(copies))
        if copies > limits.COPIES:
            message = f"`{key}` may be {limits.COPIES:,} at most, not {copies:,}"
            raise self.refuse("limit", message, formula)
        return copies

    def only_call(self, node: NodeDef, feeds: list[Feed]) -> tuple[Call, list[Feed]]:
        """The one call that stands for every run, so that `i` means nothing in it."""
        call, feeds = self.call(node, None, feeds)
        if call.result is UNKNOWN or any(value is UNKNOWN for _, value, _ in feeds):
            raise AlreadyReported
        return call, feeds

    def looped(self, node: NodeDef, formula: Formula) -> Node:
        times = self.copies(formula, "times", 1)
        call, feeds = self.only_call(node, self.feeds(node.sources))
        result = call.result
        results = (
            list(result.items) if call.gives_several and isinstance(result, Bundle) else [result]
        )
        if replaced(call) > len(feeds):
            gives, takes = count(replaced(call), "result"), count(len(feeds), "input")
            message = f"`{call.name}` cannot run again: it gives {gives} but takes {takes}"
            raise Fault("input-count", message, formula.span)
        for after, (_, before, name) in zip(results, feeds, strict=False):
            _check_kept(f"`{name}`", before, after, "run", formula.span)
        return Node(node, TIMES, (call,) * times, wires_of(feeds), result)

    def routed(self, node: NodeDef, formula: Formula) -> Node:
        experts, route = self.copies(formula, "experts", 1), self.feeds(node.route)
        indices, weights = _tensors(route, node.route[0].span, "`route`")
        self.check_route(node, experts, route[0], indices, weights)
        feeds, tokens = self.feeds(node.sources), indices.shape[:-1]
        given = _tensors(feeds, wiring_span(node), "an expert")
        for tensor, (_, _, name) in zip(given, feeds, strict=True):
            if tensor.shape[: len(tokens)] != tokens or not tensor.batched:
                sizes = f"`{name}` is {tensor}, and `{route[0][2]}` is {indices}"
                message = f"each token of each sample needs a row of the route; {sizes}"
                raise Fault("shape-mismatch", message, wiring_span(node))
        control = Route.of(experts=experts)
        inner = control.inward([indices.shape], [tensor.shape for tensor in given])
        call, taken = self.only_call(node, _reshaped(feeds, inner))
        if isinstance(call.target, Op) and call.target.inline:
            message = f"an expert is a block or a layer, and `{call.name}` has no weights"
            raise Fault("bad-value", message, formula.span)
        result = call.result
        if not isinstance(result, Tensor) or result.dtype != "float" or not result.batched:
            message = f"an expert must give one float tensor for each token, not {result}"
            raise Fault("shape-mismatch", message, formula.span)
        [shape] = control.outward([indices.shape], [result.shape])
        built = Node(node, EXPERTS, (call,) * experts, wires_of(taken), Tensor(shape))
        chosen = fixed(indices.shape[-1])
        runs = int(prod(tokens)) * chosen
        return replace(built, items=wires_of(route), control=control, chosen=chosen, runs=runs)

    def check_route(
        self, node: NodeDef, experts: int, feed: Feed, indices: Tensor, weights: Tensor
    ) -> None:
        span = node.route[0].span
        hint = "write `route: [best.indices, best.values]`, where `best` is a `TopK`"
        if (indices.dtype, weights.dtype) != ("int", "float"):
            message = (
                f"`route` takes integer indices, then float weights, not {indices} and {weights}"
            )
            raise Fault("wrong-dtype", message, span, hint)
        if indices.shape != weights.shape or not indices.shape:
            message = (
                f"`route` needs a weight for each of a token's indices, not {indices} and {weights}"
            )
            raise Fault("shape-mismatch", message, span, hint)
        if not (indices.batched and weights.batched):
            raise Fault("shape-mismatch", "`route` must depend on the model's input", span, hint)
        if indices.shape[-1] > experts:
            message = f"each token would run {indices.shape[-1]} experts, but there are {experts}"
            raise Fault("shape-mismatch", message, span)
        if (choices := _index_range(self.graph, feed[0])) not in (None, experts):
            message = (
                f"`{feed[2]}` chooses among {choices}, but there are {count(experts, 'expert')}"
            )
            raise Fault(
                "shape-mismatch", message, span, "give the router one score for each expert"
            )

    def scanned(self, node: NodeDef) -> Node:
        span, block = node.scan[0].span, self.scanned_block(node)
        items, feeds = self.feeds(node.scan), self.feeds(node.sources)
        sequences = _tensors(items, span, "`scan`")
        _tensors([feed for feed in feeds if feed[1] is not None], wiring_span(node), "a scan")
        dim = self.scan_axis(node, items, sequences)
        further = list(block.inputs)[len(items) :][: len(feeds)]
        carried = [
            (n, further.index(name)) for n, name in enumerate(block.outputs) if name in further
        ]
        if not carried:
            message = f"`{block.name}` carries no state from one step to the next"
            hint = "give the first state in `from`, and name an output after that input"
            raise Fault("missing-input", message, span, hint)
        control = Scan.of(dim=dim, sequences=len(items), carried=tuple(carried))
        batched = any(x.batched for _, value, _ in (*items, *feeds) for x in tensors(value))
        states = {place for _, place in carried}
        for place, (wire, value, name) in enumerate(feeds):
            if place in states and isinstance(value, Tensor):  # each sample has a state of its own
                feeds[place] = wire, replace(value, batched=batched), name
        steps = control.inward([x.shape for x in sequences], [])
        call, taken = self.only_call(node, [*_reshaped(items, steps), *feeds])
        assert isinstance(call.target, Graph)
        results = [call.target.value(wire) for wire in call.target.outputs.values()]
        for output, place in carried:
            _check_kept(
                f"the state `{further[place]}`", feeds[place][1], results[output], "step", span
            )
        outputs = _tensors(
            [(None, *pair) for pair in zip(results, block.outputs, strict=True)], span, "a scan"
        )
        shapes = control.outward([sequences[0].shape], [x.shape for x in outputs])
        parts = tuple(map(Tensor.with_shape, outputs, shapes))
        result = parts[0] if len(parts) == 1 else Bundle(parts, tuple(block.outputs))
        built = Node(node, SCAN, (call,), wires_of(taken[len(items) :]), result, wires_of(items))
        return replace(built, control=control, runs=int(sequences[0].shape[dim - 1]))

    def scanned_block(self, node: NodeDef) -> BlockDef:
        target = self.callee(node, self.scope).target
        if not isinstance(target, BlockDef):
            hint = "put it in a block, whose output is named after the input that it replaces"
            raise Fault("bad-value", "`scan` runs a block, not an op", node.scan[0].span, hint)
        return target

    def scan_axis(self, node: NodeDef, items: list[Feed], sequences: list[Tensor]) -> int:
        dim = self.scope.built_in(node.along) if node.along else 1
        span = node.along.span if node.along else node.scan[0].span
        if type(dim) is not int or not all(0 < dim < x.rank for x in sequences):
            shapes = " and ".join(f"`{name}` is {value}" for _, value, name in items)
            message = f"a scan runs along an axis from 1, and not along {describe(dim)}; {shapes}"
            raise Fault("bad-value", message, span)
        for sequence in sequences[1:]:
            if sequence.shape[dim - 1] != sequences[0].shape[dim - 1]:
                lengths = show_shape(x.shape[dim - 1] for x in sequences).replace("×", "and")
                names = listing([name for _, _, name in items])
                raise Fault("shape-mismatch", f"{names} have {lengths} steps", node.scan[0].span)
            common(sequence.shape[dim - 1], sequences[0].shape[dim - 1])
        return dim


def check_gathering(node: Node, graph: Graph) -> None:
    """A `many` input is gathered once, from `from`. What takes its place must be a list already."""
    if node.mode is SINGLE:
        return
    if not any(x.many for block in called_by([node]) for x in block.definition.inputs.values()):
        return
    for index, call in enumerate(node.calls):
        block = call.target
        if not isinstance(block, Graph) or not call.inputs or call.inputs[-1] is None:
            continue
        name, declared = list(block.definition.inputs.items())[-1]
        if not declared.many:
            continue
        place = len(call.inputs) - 1
        if node.control:
            given = None
        elif node.mode.gathers and place == 0:
            given = graph.value(node.items[index])
        elif node.mode.chains and index and replaced(before := node.calls[index - 1]) > place:
            given = item_at(before.result, (place,) if before.gives_several else ())
        else:
            continue
        if not isinstance(given, Bundle) or given.items != tuple(tensors(call.inputs[-1])):
            message = f"`{node.mode.name}` cannot fill `{name}`, the `many` input of `{block.name}`"
            hint = "call it from a block that has plain inputs"
            raise Fault("bad-value", message, wiring_span(node.definition), hint)


def _tensors(feeds: list[Feed], span: Span, taker: str) -> list[Tensor]:
    found = []
    for _, value, name in feeds:
        if value is UNKNOWN:
            raise AlreadyReported
        if not isinstance(value, Tensor):
            what = "`none`" if value is None else "a list"
            raise Fault("bad-reference", f"{taker} works on tensors, and `{name}` is {what}", span)
        found.append(value)
    return found


def _reshaped(feeds: list[Feed], shapes: list[tuple[int, ...] | None]) -> list[Feed]:
    return [
        (wire, value.with_shape(shape or ()) if isinstance(value, Tensor) else value, name)
        for (wire, value, name), shape in zip(feeds, shapes, strict=True)
    ]


def _check_kept(what: str, before: Value, after: Value, turn: str, span: Span) -> None:
    """One module serves every turn, so what it gives must be like what it took."""
    if before != after:
        change = f"from {before or '`none`'} to {after or '`none`'}"
        if str(before) == str(after):
            change = "between one for all samples and one for each"
        message = f"{what} changes {change} in one {turn}, so it cannot feed the next"
        raise Fault("shape-mismatch", message, span)
    for old, new in zip(tensors(before), tensors(after), strict=True):
        for sizes in zip(old.shape, new.shape, strict=True):
            common(*sizes)


def _index_range(graph: Graph, wire: Wire | None) -> int | None:
    """How many places a tensor of indices chooses among, if the op that made it says."""
    wire = graph.origin(wire)
    node = graph.nodes.get(wire.name) if wire else None
    if wire is None or node is None or len(node.calls) != 1 or node.control:
        return None
    target = node.calls[0].target
    if isinstance(target, Op):
        return target.index_range(node.calls[0].operands)
    outputs = list(target.outputs.values())
    return _index_range(target, outputs[wire.path[0] if wire.path and len(outputs) > 1 else 0])
