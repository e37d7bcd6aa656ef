"""One variant as a spec of its own: inherited, edited, with its imports and params written in.

Moving text between files can change what a name means, so names are rewritten where it would.
The result is then read back, and handed over only if it is the same network.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import count
from typing import Any

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.fingerprint import full_digest
from nnspec.compiler.language.definitions import BlockDef, NodeDef
from nnspec.compiler.language.document import Item, Mapping, Scalar, Sequence, as_mapping
from nnspec.compiler.language.evaluate import Word, show
from nnspec.compiler.language.expressions import (
    Apply,
    Const,
    Expr,
    Name,
    literal,
    names_in,
    rewrite,
    unparse,
)
from nnspec.compiler.language.keys import TEXT_KEYS
from nnspec.compiler.language.loader import read_spec
from nnspec.compiler.language.parser import LITERALS, parse_expression, parse_text
from nnspec.compiler.language.printing import Commented, Verbatim, spec_text
from nnspec.compiler.language.reader import WrittenSpec
from nnspec.compiler.language.task import Task
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.resolve.model import resolve
from nnspec.core.diagnostics import NnspecError, Source, SpecError

_NOT_EXPRESSIONS = ("use", "from", "each", "else")


def resolved_text(model: Model) -> str:
    text = spec_text(_Writer(model).whole())
    try:
        again = resolve(read_spec(text))
    except SpecError as error:
        why = error.diagnostics[0].message
    else:
        if full_digest(again) == full_digest(model):
            return text
        why = "it would be another network, as two of its files use one name differently"
    raise NnspecError(f"{model.name} cannot be written as one file: {why}")


class _Writer:
    def __init__(self, model: Model) -> None:
        assert isinstance(model.spec, WrittenSpec)
        self.model, self.spec = model, model.spec
        self.has_imports = bool(self.spec.library.imports)
        # Local blocks keep their names, unless an imported block may mean the op of that name.
        self.names = {
            block: name
            for name, block in self.spec.library.blocks.items()
            if not (self.has_imports and name in PRIMITIVES)
        }
        self.mentioned: list[BlockDef] = []
        self.graphs = model.graph.descendants()
        nodes = (node for graph in self.graphs for node in graph.nodes.values())
        self.sourceless = {node.definition for node in nodes if not any(node.wires)}

    def whole(self) -> dict[str, Any]:
        model, document = self.model, self.spec.document.without("params", "variants", "blocks")
        if not isinstance(model.task, Task):  # one that was inherited and no longer fits
            document = document.without("task")
        parts = self.graph(model.graph.definition, document)
        if model.params:
            parts["params"] = {name: self.param(name) for name in model.formulas}
        if self.spec.has_variants:
            parts["variants"] = [model.variant]
        blocks = self.blocks()
        return parts | {"blocks": blocks} if blocks else parts

    def blocks(self) -> dict[str, Any]:
        written: dict[str, Any] = {}
        # A block whose name is worked out by an expression is called, but never mentioned.
        called = [graph.definition for graph in reversed(self.graphs[:-1])]
        while called or len(written) < len(self.mentioned):
            if len(written) == len(self.mentioned):
                self.name(called.pop())
                continue
            block = self.mentioned[len(written)]
            written[self.names[block]] = self.graph(block, self.spec.block_documents[block])
        return written

    def graph(self, block: BlockDef, document: Mapping) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        for key, item in document:
            if key.text == "nodes":
                parts["nodes"] = self.nodes(block, as_mapping(item, "`nodes`"))
            elif key.text == "outputs":
                parts |= _outputs(as_mapping(item, "`outputs`"), list(block.nodes)[-1])
            elif key.text == "shared" and isinstance(item, Mapping):
                parts["shared"] = {
                    name.text: self.fields(entry, (), self.spec.shared[name.text])
                    for name, entry in item
                }
            elif key.text == "params" and isinstance(item, Mapping):
                parts["params"] = self.defaults(item)
            elif key.text == "inputs" and block is self.model.graph.definition:
                parts["inputs"] = self.expressions(item, ())
            else:
                if key.text in TEXT_KEYS:
                    self.mention_in_text(item)
                parts[key.text] = _as_written(item)
        return parts

    def defaults(self, params: Mapping) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for name, item in params:
            written[name.text] = self.expressions(item, written)  # it sees those before it
        return written

    def nodes(self, block: BlockDef, nodes: Mapping) -> dict[str, Any]:
        written = {}
        above = next(iter(block.inputs), None)
        for name, item in nodes:
            written[name.text] = fields = self.fields(item, block.params, block.nodes[name.text])
            if self.reads_by_default(block.nodes[name.text], above):
                fields.pop("from", None)
            above = name.text
        return written

    def reads_by_default(self, node: NodeDef, above: str | None) -> bool:
        """An edit or a new first input can leave a default `from` that is the default no more."""
        if not node.implied_source:
            return False
        if node.each or node.scan or node in self.sourceless:
            return True
        return [str(source) for source in node.sources] in ([], [above])

    def fields(
        self, node: Item, params: Collection[str], read: NodeDef | None = None
    ) -> dict[str, Any]:
        wiring = [key for key in ("route", "scan") if read and key not in read.arguments]
        written = {}
        for key, item in as_mapping(node, "a node"):
            if key.text in TEXT_KEYS:
                self.mention_in_text(item)
            if key.text == "with" and isinstance(item, Mapping):
                written["with"] = {
                    self.word(op.text, op.span.source): self.fields(case, params)
                    for op, case in item
                }
            elif key.text in (
                *TEXT_KEYS,
                *_NOT_EXPRESSIONS,
                *wiring,
                *(read.texts if read else ()),
            ):
                written[key.text] = _as_written(item)
            else:
                written[key.text] = self.expressions(item, params)
        return written

    def expressions(self, item: Item, params: Collection[str]) -> Any:
        """`item`, with each name meaning here what it meant in its own file."""
        if isinstance(item, Sequence):
            return [self.expressions(part, params) for part in item.items]
        if isinstance(item, Mapping):
            return self.fields(item, params)
        if not isinstance(item.value, str):
            return _as_written(item)
        expr = parse_expression(item)
        moved = self.moved(expr, item.span.source, params)
        return item.text if moved == expr else unparse(moved)

    def moved(self, expr: Expr, source: Source, params: Collection[str]) -> Expr:
        def rename(part: Expr) -> Expr:
            if isinstance(part, Const) and isinstance(part.value, str):
                return Const(self.word(part.value, source))
            if not isinstance(part, Name) or part.id in params:
                return part
            is_param = part.id in self.model.params or part.id == "variant"
            if is_param and not self.spec.sees_params(part):
                return Const(part.id)  # a word, which the param would capture here
            return Name(self.word(part.id, source))

        return rewrite(expr, rename)

    def mention_in_text(self, item: Item) -> None:
        for text in item.items if isinstance(item, Sequence) else [item]:
            if isinstance(text, Scalar):
                for expr in (part for part in parse_text(text) if not isinstance(part, str)):
                    self.moved(expr, text.span.source, ())

    def param(self, name: str) -> Any:
        """Its value, or its formula if it is made from other params."""
        formula, value = self.model.formulas[name], self.model.params[name]
        if not any(other in self.model.params for other in names_in(formula.expr)):
            return self.value(value)
        moved = self.moved(formula.expr, formula.span.source, ())
        if formula.text and moved == formula.expr:
            return Commented(formula.text, show(value))
        return Commented(_listed(moved), show(value))

    def value(self, value: object) -> Any:
        if isinstance(value, tuple):
            return [self.value(item) for item in value]
        if not isinstance(value, str):
            return value
        word = self.word(value, value.span.source if isinstance(value, Word) else self.spec.file)
        if word.isascii() and word.isidentifier() and word[0].isupper() and word not in LITERALS:
            return word
        return literal(word)

    def word(self, word: str, source: Source) -> str:
        block = self.spec.libraries.get(source, self.spec.library).find(word)
        return self.name(block) if block else word

    def name(self, block: BlockDef) -> str:
        if block not in self.names:
            taken = {*self.names.values(), *PRIMITIVES}
            numbered = (f"{block.name}{number}" for number in count(2))
            free = next(name for name in numbered if name not in taken)
            self.names[block] = free if block.name in taken else block.name
        if block not in self.mentioned:
            self.mentioned.append(block)
        return self.names[block]


def _outputs(outputs: Mapping, last_node: str) -> dict[str, Any]:
    references = {name.text: _as_written(item) for name, item in outputs}
    if references == {last_node: last_node}:
        return {}
    if all(name == str(text).rpartition(".")[2] for name, text in references.items()):
        return {"outputs": list(references.values())}
    return {"outputs": references}


def _listed(expr: Expr) -> Any:
    """A list in YAML's brackets, or any other expression as text."""
    if isinstance(expr, Apply) and expr.operator == "list":
        return [_listed(item) for item in expr.operands]
    return unparse(expr)


def _as_written(item: Item) -> Any:
    if isinstance(item, Sequence):
        return [_as_written(part) for part in item.items]
    if isinstance(item, Mapping):
        return {key.text: _as_written(value) for key, value in item}
    return item.text if isinstance(item.value, str) else Verbatim(item.text)
