"""Checks that need no shapes, chiefly for parts of a spec that nothing uses.

Inherited blocks and params are left alone, since a child cannot remove them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from nnspec.compiler.language.definitions import BlockDef, Formula, Library, NodeDef, Prose, Text
from nnspec.compiler.language.expressions import Const, Expr, Name, Read, walk
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.resolve.calls import takes_nothing
from nnspec.compiler.resolve.primitives import argument_faults
from nnspec.core import limits
from nnspec.core.diagnostics import Diagnostic, Fault, Span, suggest


def lint(spec: Spec) -> Iterator[Diagnostic]:
    return islice(_unused(spec), limits.REPORTS)


def _unused(spec: Spec) -> Iterator[Diagnostic]:
    blocks = list(spec.library.blocks.values())
    mentioned = {block: _names(_block_parts(block)) for block in blocks}
    used = _names(_model_parts(spec)) | {*(spec.table or ()), *spec.symbols, *spec.imported_params}
    for block in blocks:
        used |= {name for name in mentioned[block] if name not in block.params}
        # A default such as `act: act` reads the model's param of the same name.
        used |= _names(param.value for param in block.params.values())
        for name, param in block.params.items():
            if name not in mentioned[block] and param.span.source is spec.file:
                yield warning(param.span, "unused-param", f"`{block.name}` never uses `{name}`")
    graphs = blocks if spec.graph is None else [spec.graph, *blocks]
    for graph in graphs:
        yield from _dead_nodes(graph, spec)
    if spec.graph is None:
        return
    for block in blocks:
        if block.name not in used and not block.exported and block.span.source is spec.file:
            yield warning(block.span, "unused-block", f"nothing calls `{block.name}`")
    called = {node.use.name for graph in graphs for node in graph.nodes.values() if node.use}
    for entry in spec.shared.values():
        if entry.name not in called and entry.span.source is spec.file:
            yield warning(entry.span, "unused-block", f"nothing has `use: {entry.name}`")
    params = next(iter(spec.variants.values()))
    for name, param in params.items():
        if name not in used and param.span.source is spec.file:
            hint = suggest(name, [other for other in params if other in used], "")
            yield warning(param.span, "unused-param", f"nothing uses the param `{name}`", hint)


def misspelt_calls(spec: Spec) -> Iterator[Diagnostic]:
    """Wrong ops and arguments in a file of blocks, where no model's walk would find them."""
    nodes = (node for block in spec.library.blocks.values() for node in block.nodes.values())
    faults = (fault for node in nodes for fault in _call_faults(node, spec.library))
    return (fault.diagnostic() for fault in islice(faults, limits.REPORTS))


def _call_faults(node: NodeDef, library: Library) -> list[Fault]:
    name = node.op.expr.id if node.op and isinstance(node.op.expr, Name) else ""
    if node.op is None or not name[:1].isupper():
        return []
    if target := library.find(name) or PRIMITIVES.get(name):
        return [] if getattr(target, "broken", False) else argument_faults(node, target)
    hint = suggest(name, [*library.visible(), *PRIMITIVES], "")
    return [Fault("unknown-op", f"there is no op or block `{name[:60]}`", node.op.span, hint)]


def warning(span: Span, code: str, message: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic(span, code, message, hint, "warning")


def _dead_nodes(block: BlockDef, spec: Spec) -> Iterator[Diagnostic]:
    read = {reference.name for reference in block.outputs.values()}
    for node in block.nodes.values():
        references = node.wiring()
        if not (node.implied_source and _takes_nothing(node, spec)):
            references += node.sources
        references += [part.reference for part in _walk(node.formulas()) if isinstance(part, Read)]
        read.update(reference.name for reference in references)
    for node in block.nodes.values():
        removed = node.when is not None and node.when.expr == Const(False)
        only_holds = node.op and isinstance(node.op.expr, Name) and node.op.expr.id == "Unused"
        if node.name not in read and not (removed or only_holds):
            hint = "read it with `from`, list it in `outputs`, or remove it"
            yield warning(node.span, "unused-node", f"`{node.name}` feeds nothing", hint)


def _takes_nothing(node: NodeDef, spec: Spec) -> bool:
    op = (spec.shared.get(node.use.name, node) if node.use else node).op
    name = op.expr.id if op and isinstance(op.expr, Name) else ""
    target = spec.library.find(name) or PRIMITIVES.get(name)
    return target is not None and takes_nothing(target)


Part = Formula | Text | None


def _walk(parts: Iterable[Part]) -> Iterator[Expr]:
    for part in filter(None, parts):
        for expr in [part.expr] if isinstance(part, Formula) else part.parts:
            yield from () if isinstance(expr, str) else walk(expr)


def _names(parts: Iterable[Part]) -> set[str]:
    found = (part for part in _walk(parts) if isinstance(part, Name | Const))
    return {part.id if isinstance(part, Name) else str(part.value) for part in found}


def _prose_parts(prose: Prose) -> list[Part]:
    return [prose.label, prose.doc, *prose.notes]


def _node_parts(node: NodeDef) -> list[Part]:
    return [*node.formulas(), node.expect, *_prose_parts(node.prose)]


def _block_parts(block: BlockDef) -> Iterator[Part]:
    yield from (param.value for param in block.params.values())
    for given in block.inputs.values():
        yield from (given.label, given.shape, given.max_shape)
    yield from (part for node in block.nodes.values() for part in _node_parts(node))
    yield from block.output_conditions.values()
    yield from _prose_parts(block.prose)


def _model_parts(spec: Spec) -> Iterator[Part]:
    yield from _block_parts(spec.graph) if spec.graph else ()
    values = (param.value for params in spec.variants.values() for param in params.values())
    yield from {id(value): value for value in values}.values()  # variants share most of them
    yield from (part for entry in spec.shared.values() for part in _node_parts(entry))
    yield from (spec.title, spec.source)
    yield from (part for layout in spec.layouts.values() for part in layout.expressions())
    yield from (given.formula for given in spec.expect.outputs.values())
    yield from spec.expect.budgets.values()
    yield from (given.formula for given in spec.task.values())
