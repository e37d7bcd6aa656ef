"""Warnings about work that a checked model does for nothing.

These depend on what is built, so unlike those of lints.py they can differ between variants.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from nnspec.compiler.graph.checked import COPIES, Call, Graph, Model, Node, Wire
from nnspec.compiler.graph.modes import SINGLE, SKIPPED
from nnspec.compiler.language.definitions import BlockDef, NodeDef
from nnspec.compiler.ops.base import Op
from nnspec.compiler.resolve.lints import warning
from nnspec.core.diagnostics import Diagnostic, Span

Path = tuple[int, ...]  # into a result
WHOLE: Path = ()


def wasted_work(model: Model) -> list[Diagnostic]:
    graphs = model.graph.descendants()
    return [*_abandoned_branches(graphs), *_unread_results(model, graphs), *_idle_joins(graphs)]


def _abandoned_branches(graphs: list[Graph]) -> Iterator[Diagnostic]:
    """Layers that are built, but whose only readers a `when` has left out."""
    reported = set()
    for graph in graphs:
        skipped = [node for node in graph.nodes.values() if node.mode is SKIPPED]
        if not skipped:
            continue
        built = (wire for node in graph.nodes.values() if node.calls for wire in node.reads())
        wires = map(graph.origin, (*built, *graph.outputs.values(), *graph.read_wires.values()))
        read = {wire.name.partition(".")[0] for wire in wires if wire}
        for node in skipped:
            for source in node.definition.sources:
                lost = graph.nodes.get(source.name)
                if not lost or not lost.calls or lost.name in read or lost.definition in reported:
                    continue
                reported.add(lost.definition)
                message = f"`{lost.name}` feeds nothing when `{node.name}` is not built"
                hint = f"add `else: {source}`, or give `{lost.name}` the same `when`"
                yield warning(node.definition.span, "unused-node", message, hint)


def _unread_results(model: Model, graphs: list[Graph]) -> Iterator[Diagnostic]:
    """Outputs of blocks, and items of an `each`, that cost something and that no caller reads."""
    wanted: defaultdict[Graph, set[Path]] = defaultdict(set, {model.graph: {WHOLE}})
    callers: dict[Graph, Span] = {}
    read: set[tuple[BlockDef | NodeDef, int]] = set()
    unread: dict[tuple[BlockDef | NodeDef, int], Diagnostic] = {}
    for graph in reversed(_with_optional_parts(graphs)):
        if not wanted[graph]:  # its caller feeds nothing, which has a warning of its own
            continue
        several = len(graph.outputs) > 1
        parts = _by_item(wanted[graph], len(graph.outputs)) if several else [wanted[graph]]
        outputs = list(zip(graph.outputs.values(), parts, strict=False))
        needed = _needed(
            graph, [*outputs, *((wire, {WHOLE}) for wire in graph.read_wires.values())]
        )
        for index, (name, (wire, paths)) in enumerate(zip(graph.outputs, outputs, strict=True)):
            if paths:
                read.add((graph.definition, index))
                continue
            branch = _needed(graph, [(wire, {WHOLE})]).keys() - needed.keys()
            if cost := _cost([call for node in branch for call in node.calls]):
                span = graph.definition.outputs[name].span
                span = span if span.source is model.spec.file else callers[graph]
                message = f"nothing reads the output `{name}` of `{graph.name}`, which costs {cost}"
                hint = "read it, or remove it with the nodes that only it needs"
                unread[graph.definition, index] = warning(span, "unused-node", message, hint)
        for node, paths in needed.items():
            for index, call, taken in _taken(node, paths):
                if isinstance(call.target, Graph):
                    wanted[call.target] |= taken
                    callers.setdefault(call.target, node.definition.span)
                if taken:
                    read.add((node.definition, index))
                elif cost := _cost([call]):
                    message = f"nothing reads `{node.name}.{index}`, which costs {cost}"
                    hint = "read it, or leave its input out of `each`"
                    found = warning(node.definition.span, "unused-node", message, hint)
                    unread[node.definition, index] = found
    return (found for key, found in unread.items() if key not in read)


def _with_optional_parts(graphs: list[Graph]) -> list[Graph]:
    """Those with several outputs or an `each`, and their callers. Most blocks have neither."""
    found: dict[Graph, None] = {}
    for graph in graphs:  # each comes after those that it calls
        if len(graph.outputs) > 1 or any(
            node.mode.gathers or (isinstance(call.target, Graph) and call.target in found)
            for node in graph.nodes.values()
            for call in node.calls
        ):
            found[graph] = None
    return list(found)


def _needed(graph: Graph, ends: Iterable[tuple[Wire | None, set[Path]]]) -> dict[Node, set[Path]]:
    """The parts of each node's result that go into the given parts of some wires."""
    paths: defaultdict[str, set[Path]] = defaultdict(set)

    def need(wire: Wire | None, parts: set[Path]) -> None:
        if wire := graph.origin(wire):
            name, _, copies = wire.name.partition(".")
            paths[name] |= {() if copies == COPIES else wire.path + part for part in parts}

    for wire, parts in ends:
        need(wire, parts)
    needed = {}
    for node in reversed(graph.nodes.values()):
        if node.calls and paths[node.name]:
            needed[node] = paths[node.name]
            for wire in node.reads():
                need(wire, {WHOLE})
    return needed


def _taken(node: Node, paths: set[Path]) -> Iterator[tuple[int, Call, set[Path]]]:
    """Each copy, with the parts of its result that are read."""
    if node.mode.gathers:
        parts = _by_item(paths, len(node.calls))
        for index, call in enumerate(node.calls):
            yield index, call, parts[index]
    elif len(node.calls) == 1 and not node.control:
        yield 0, node.calls[0], paths
    else:  # each copy's results feed the next
        yield from ((0, call, {WHOLE}) for call in dict.fromkeys(node.calls))


def _by_item(paths: set[Path], items: int) -> list[set[Path]]:
    """The paths into a list, as those into each of its items."""
    if WHOLE in paths:
        return [{WHOLE} for _ in range(items)]
    inside: defaultdict[int, set[Path]] = defaultdict(set)
    for path in paths:
        inside[path[0]].add(path[1:])
    return [inside[index] for index in range(items)]


def _cost(calls: list[Call]) -> str:
    if flops := sum(call.flops for call in calls):
        return f"{flops:,} FLOPs"
    parameters = sum(call.parameters for call in calls)
    return f"{parameters:,} parameters" if parameters else ""


def _idle_joins(graphs: list[Graph]) -> Iterator[Diagnostic]:
    """Joins of one tensor. A list that happens to hold only one is no mistake."""
    idle: dict[NodeDef, str] = {}
    joining = set()
    for graph in graphs:
        for node in graph.nodes.values():
            op = node.calls[0].target if node.calls else None
            if not isinstance(op, Op) or not op.needs_company:
                continue
            sources, wire = node.definition.sources, node.wires[0] if node.wires else None
            alone = node.mode is SINGLE and len(node.wires) == len(sources) == 1
            if alone and wire and len(wire.path) == len(sources[0].picks):
                idle[node.definition] = op.op_name
            else:
                joining.add(node.definition)
    for written, name in idle.items():
        if written not in joining:
            message = f"`{name}` is given only `{written.sources[0]}`, so it does nothing"
            hint = "list all that it joins in `from`"
            yield warning(written.span, "unused-node", message, hint)
