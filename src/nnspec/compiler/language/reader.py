"""Reads a finished document into a `Spec`, checking all that holds for every variant.

A node or block that cannot be read is reported and marked, and reading goes on.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nnspec.compiler.language import keys
from nnspec.compiler.language.definitions import (
    UNREADABLE,
    Argument,
    BlockDef,
    Formula,
    Input,
    Library,
    NodeDef,
    Param,
    Prose,
    Text,
)
from nnspec.compiler.language.document import (
    QUOTE_HINT,
    Item,
    Mapping,
    Scalar,
    as_items,
    as_mapping,
    as_names,
    as_scalar,
    describe,
    section,
)
from nnspec.compiler.language.expressions import Const, Reference
from nnspec.compiler.language.inherit import params_of
from nnspec.compiler.language.keys import check_keys, unknown_keys
from nnspec.compiler.language.names import checked_name
from nnspec.compiler.language.spec import Expectations, Spec
from nnspec.compiler.language.values import as_text, choice, formula
from nnspec.compiler.language.weights import read_layouts
from nnspec.core import limits
from nnspec.core.diagnostics import Diagnostic, Fault, Source, Span, SpecError, listing, suggest
from nnspec.core.tensors import DTYPES

DEFAULT_VARIANT = "default"
NONE = "none"
_REFERENCE = re.compile(r"[A-Za-z]\w*(\.\w+)*", re.ASCII)


@dataclass(eq=False)
class WrittenSpec(Spec):
    """A spec with its YAML, after `extends` and `edits`, for writing it out again."""

    document: Mapping = field(kw_only=True)
    block_documents: dict[BlockDef, Mapping] = field(kw_only=True)


class Reader:
    def __init__(self) -> None:
        self.block_documents: dict[BlockDef, Mapping] = {}
        self.diagnostics: list[Diagnostic] = []

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.report(fault)

    def report(self, fault: Fault) -> None:
        if (diagnostic := fault.diagnostic()) not in self.diagnostics:  # aliases repeat mistakes
            self.diagnostics.append(diagnostic)
        if len(self.diagnostics) >= limits.REPORTS:
            raise SpecError([*self.diagnostics, gave_up(self.diagnostics[-1].span)])

    def blocks(self, document: Mapping) -> dict[str, BlockDef]:
        blocks = {}
        for key, item in section(document, "blocks"):
            block = blocks[key.text] = BlockDef(key.text, key.span, broken=True)
            with self.reporting():
                checked_name(key, "block")
                body = check_keys(as_mapping(item, "a block"), keys.BLOCK_KEYS, f"`{key.text}`")
                self.block_documents[block], block.params = body, self._params(params_of(body))
                block.inputs = _block_inputs(body, key)
                self._graph(block, body, keys.BLOCK_POSTER_KEYS)
        return blocks

    def spec(
        self, document: Mapping, file: Source, library: Library, libraries: dict[Source, Library]
    ) -> Spec:
        name = checked_name(as_scalar(_required(document, "name"), "`name`"), "spec")
        spec = WrittenSpec(
            name,
            file,
            document.span,
            library,
            libraries,
            document=document,
            block_documents=self.block_documents,
        )
        spec.diagnostics = self.diagnostics
        if library.blocks and "inputs" not in document and "nodes" not in document:
            return spec
        spec.graph = graph = BlockDef(name, document.entries["name"].value.span, broken=True)
        for key, item in as_mapping(_required(document, "inputs"), "the model's `inputs`"):
            graph.inputs[key.text] = Input(key.span, shape=Formula(UNREADABLE, key.span))
            with self.reporting():
                graph.inputs[checked_name(key, "input")] = _model_input(key, item)
        if not graph.inputs:
            raise Fault(
                "missing-key", "the model needs an input", document.entries["inputs"].key.span
            )
        spec.variants = self._variants(document)
        if declared := document.entries.get("variants"):
            rows = (as_mapping(row, "a variant") for _, row in section(document, "variants"))
            spec.varied = tuple(dict.fromkeys(name for row in rows for name in row.entries))
            spec.variants_key = declared.key.span
        self._graph(graph, document, keys.MODEL_POSTER_KEYS)
        for key, item in section(document, "shared"):
            spec.shared[key.text] = NodeDef(key.text, key.span)
            with self.reporting():
                spec.shared[key.text] = _shared(key, item, graph)
        with self.reporting():
            spec.title, spec.source = _text(document, "title"), _text(document, "source")
        with self.reporting():
            spec.layouts = read_layouts(section(document, "weights"))
        with self.reporting():
            spec.proof = (
                as_scalar(proof, "`proof`").text if (proof := document.get("proof")) else ""
            )
        with self.reporting():
            spec.expect = _expectations(section(document, "expect"), graph)
        with self.reporting():
            spec.task = {key.text: _argument(key, item) for key, item in section(document, "task")}
        with self.reporting():
            _read_table(spec, section(document, "poster"))
        return spec

    def _params(self, mapping: Mapping) -> dict[str, Param]:
        params = {}
        for key, item in mapping:
            params[key.text] = Param(key.span, Formula(UNREADABLE, key.span))
            with self.reporting():
                value = None if isinstance(item, Scalar) and item.empty else formula(item)
                params[checked_name(key, "param")] = Param(key.span, value)
        return params

    def _variants(self, document: Mapping) -> dict[str, dict[str, Param]]:
        base = self._params(params_of(document))
        declared = section(document, "variants")
        variants = {
            checked_name(key, "variant"): base | self._params(as_mapping(item, "a variant"))
            for key, item in declared
        }
        _check_same_names(variants, declared)
        return variants or {DEFAULT_VARIANT: base}

    def _graph(self, block: BlockDef, body: Mapping, poster_keys: dict[str, str]) -> None:
        nodes = section(body, "nodes")
        if not nodes.entries:
            raise Fault("missing-key", f"`{block.name}` has no `nodes`", block.span)
        known = dict.fromkeys(block.inputs)
        for key, item in nodes:
            block.nodes[key.text] = NodeDef(key.text, key.span)
            with self.reporting():
                if key.text in block.inputs:
                    raise Fault("duplicate-key", f"`{key.text}` already names an input", key.span)
                node = _node(key, item)
                for reference in (*node.sources, *(node.each or ()), node.otherwise):
                    if reference is not None:
                        _check_reference(reference, known, nodes)
                block.nodes[key.text] = node
            known[key.text] = None
        with self.reporting():
            block.prose = _prose(body)
        with self.reporting():
            block.hints = _hints(check_keys(section(body, "poster"), poster_keys, "`poster`"))
        outputs = section(body, "outputs")
        if not outputs.entries:
            raise Fault("missing-key", f"`{block.name}` needs an output", outputs.span)
        for key, item in outputs:
            with self.reporting():
                reference = _reference(item)
                _check_reference(reference, known, nodes)
                if not (key.text in known or (key.text.isascii() and key.text.isdigit())):
                    checked_name(key, "output")
                block.outputs[key.text] = reference
        block.broken = len(block.outputs) < len(outputs.entries)


def gave_up(span: Span) -> Diagnostic:
    return Diagnostic(span, "limit", f"checking stopped after {limits.REPORTS} errors")


def _required(mapping: Mapping, key: str) -> Item:
    item = mapping.get(key)
    if item is None:
        if key in mapping:
            raise Fault("missing-key", f"`{key}` has no value", mapping.entries[key].key.span)
        raise Fault("missing-key", f"`{key}` is missing", mapping.span)
    return item


def _formula(mapping: Mapping, key: str) -> Formula | None:
    item = mapping.get(key)
    return None if item is None else formula(item)


def _text(mapping: Mapping, key: str) -> Text | None:
    item = mapping.get(key)
    return None if item is None else as_text(item, f"`{key}`")


def _prose(mapping: Mapping) -> Prose:
    notes = as_items(mapping.get("notes"))
    for note in notes:
        if isinstance(note, Mapping):
            hint = "quote a note that holds `: ` or starts with `{`"
            raise Fault("needs-quotes", "a note must be text, not a mapping", note.span, hint)
    texts = tuple(as_text(note, "a note") for note in notes)
    return Prose(_text(mapping, "label"), _text(mapping, "doc"), texts)


def _hints(poster: Mapping) -> dict[str, str]:
    return {
        key.text: choice(item, key.text, keys.POSTER_CHOICES[key.text])
        for key, item in poster
        if key.text in keys.POSTER_CHOICES
    }


def _check_same_names(variants: dict[str, dict[str, Param]], declared: Mapping) -> None:
    names = dict.fromkeys(name for params in variants.values() for name in params)
    setters = {name: [v for v, params in variants.items() if name in params] for name in names}
    partial = [name for name in names if len(setters[name]) < len(variants)]
    if not partial:
        return
    # The rarest name, and then the latest, is the likeliest to be a misspelling of another.
    name = min(reversed(partial), key=lambda name: len(setters[name]))
    setter, lacking = setters[name][0], [v for v in variants if v not in setters[name]]
    span, key = variants[setter][name].span, declared.entries[lacking[0]].key
    hint = "give it a default under `params`, or set it in every variant"
    if inherited := key.span.source.distance < span.source.distance:
        hint = "a variant inherits from the parent's of the same name, or the one that it `extends`"
    if inherited or len(lacking) < len(setters[name]):
        message = f"variant `{key.text}` lacks `{name}`, which `{setter}` sets"
        raise Fault("variant-mismatch", message, key.span, hint)
    message = f"variant `{setter}` sets `{name}`, which {listing(lacking)} would lack"
    raise Fault("variant-mismatch", message, span, suggest(name, names, "") or hint)


def _model_input(key: Scalar, item: Item) -> Input:
    if isinstance(item, Scalar) and item.empty:
        hint = f"write `{key.text}: [3, 224, 224]`, without the batch axis"
        raise Fault("missing-key", f"input `{key.text}` needs a shape", key.span, hint)
    if not isinstance(item, Mapping):
        return Input(key.span, shape=formula(item))
    check_keys(item, keys.MODEL_INPUT_KEYS, f"input `{key.text}`")
    written = item.get("dtype")
    dtype = "float" if written is None else choice(written, "dtype", DTYPES[::-1])
    shape = formula(_required(item, "shape"))
    return Input(key.span, _text(item, "label"), False, shape, dtype, _formula(item, "max_shape"))


def _block_inputs(body: Mapping, name: Scalar) -> dict[str, Input]:
    declared = body.get("inputs")
    if declared is None:
        return {"x": Input(name.span)}
    inputs = {}
    for key, item in as_names(declared, "`inputs`"):
        what = f"block input `{key.text}`"
        options = check_keys(as_mapping(item, what), keys.BLOCK_INPUT_KEYS, what)
        flag = options.get("optional")
        optional = False if flag is None else formula(flag).expr
        if flag is not None and not (isinstance(optional, Const) and type(optional.value) is bool):
            message = f"`optional` must be true or false, not {describe(flag)}"
            raise Fault("bad-value", message, flag.span)
        label = _text(options, "label")
        inputs[checked_name(key, "input")] = Input(key.span, label, optional == Const(True))
    return inputs


def _reference(item: Item) -> Reference:
    if isinstance(item, Scalar) and (item.value is None or item.text in (NONE, "None")):
        return Reference(NONE, (), item.span)
    if not isinstance(item, Scalar):
        raise Fault("unknown-reference", f"{describe(item)} is not a reference", item.span)
    if item.implied or not _REFERENCE.fullmatch(item.text):
        return Reference(item.text, (), item.span)
    name, *picks = item.text.split(".")
    return Reference(name, tuple(picks), item.span)


def _check_reference(reference: Reference, known: Collection[str], nodes: Mapping) -> None:
    name, span = reference.name, reference.span
    if name in known or name == NONE:
        return
    if name in nodes:
        message = f"`{name}` is not defined yet: it is on line {nodes.entries[name].key.span.line}"
        raise Fault("unknown-reference", message, span, "a node reads only those above it")
    if _REFERENCE.fullmatch(name):
        message = f"there is no input or node `{name}`"
        raise Fault(
            "unknown-reference", message, span, suggest(name, known, "the names so far are")
        )
    hint = "name an input or an earlier node, and pick from a list with `split.0`"
    if "," in name:
        hint = f"write a list in square brackets: `[{name}]`"
    raise Fault("unknown-reference", f"`{name[:60]}` is not a reference", span, hint)


def _argument(key: Scalar, item: Item) -> Argument:
    if isinstance(item, Scalar) and item.empty:
        if " " in key.text:
            message = f"an unquoted comma ends the value before `{key.text}`"
            raise Fault("needs-quotes", message, key.span, QUOTE_HINT)
        hint = "put a space after the colon" if ":" in key.text else QUOTE_HINT
        raise Fault("needs-quotes", f"`{key.text}` has no value", key.span, hint)
    if key.text == "equation":
        text = as_scalar(item, "`equation`").text
        return Argument(key.span, Formula(Const(text), item.span, text))
    return Argument(key.span, formula(item))


def _node(key: Scalar, item: Item) -> NodeDef:
    name = checked_name(key, "node")
    if not isinstance(item, Mapping):
        hint = f"write `{name}: {{op: {getattr(item, 'text', '') or 'ReLU'}}}`"
        message = f"node `{name}` must be a mapping, not {describe(item)}"
        raise Fault("wrong-structure", message, key.span, hint)
    node = NodeDef(name, key.span, _formula(item, "op"), prose=_prose(item))
    node.arguments = {k.text: _argument(k, v) for k, v in item if k.text not in keys.NODE_KEYS}
    if (use := item.get("use")) is not None:
        node.use = Reference(as_scalar(use, "`use`").text, (), use.span)
        for extra in ("op", *node.arguments):
            if item.get(extra) is not None:
                message = f"a node with `use` takes no `{extra}`"
                hint = f"set it on `{node.use.name}` under `shared`"
                raise Fault("conflicting-keys", message, item.entries[extra].key.span, hint)
    elif node.op is None:
        meant = [k for k in node.arguments if k.lower() in ("op", "ops", "type", "module", "block")]
        fix = f"write `op` in place of `{meant[0]}`" if meant else None
        raise Fault("missing-key", f"node `{name}` needs `op` or `use`", key.span, fix)
    node.repeat, node.when = _formula(item, "repeat"), _formula(item, "when")
    node.expect = _formula(item, "expect")
    sources = item.get("from")
    node.implied_source = sources is None or (isinstance(sources, Scalar) and sources.implied)
    if (each := item.get("each")) is not None:
        if node.repeat:
            raise Fault(
                "conflicting-keys", "a node cannot have both `each` and `repeat`", each.span
            )
        node.each = tuple(map(_reference, as_items(each)))
        if not node.each:
            raise Fault("wrong-structure", "`each` needs a list or some references", each.span)
        sources = None if node.implied_source else sources
    node.sources = tuple(map(_reference, as_items(sources)))
    if "else" in item:
        otherwise = item.entries["else"]
        if node.when is None:
            raise Fault("conflicting-keys", "`else` needs a `when`", otherwise.key.span)
        node.otherwise = _reference(otherwise.value)
    return node


def _shared(key: Scalar, item: Item, graph: BlockDef) -> NodeDef:
    node = _node(key, item)
    for extra, _ in as_mapping(item, "a shared entry"):
        if extra.text in keys.NODE_KEYS and extra.text not in ("op", *keys.TEXT_KEYS):
            message = f"a shared entry takes no `{extra.text}`"
            raise Fault("conflicting-keys", message, extra.span, "put it on the nodes that use it")
    namesake = graph.nodes.get(node.name)
    if namesake is not None and namesake.op is not None:
        message = (
            f"`{node.name}` names both a shared entry and a node, so their weights would clash"
        )
        raise Fault("duplicate-key", message, key.span)
    return node


def _expectations(expect: Mapping, graph: BlockDef) -> Expectations:
    check_keys(expect, keys.EXPECT_KEYS, "`expect`")
    outputs = section(expect, "outputs")
    if not graph.broken:
        for fault in unknown_keys(outputs, dict.fromkeys(graph.outputs, ""), "the model's outputs"):
            raise fault
    return Expectations(
        {key.text: Argument(key.span, formula(item)) for key, item in outputs},
        {key.text: formula(item) for key, item in expect.without("outputs")},
    )


def _read_table(spec: Spec, poster: Mapping) -> None:
    columns = [as_scalar(item, "a column") for item in as_items(poster.get("table"))]
    symbols = section(poster, "symbols")
    params = next(iter(spec.variants.values()))
    for name in (*columns, *(key for key, _ in symbols)):
        if name.text not in params:
            hint = suggest(name.text, params, "the params are")
            raise Fault("unknown-param", f"there is no param `{name.text}`", name.span, hint)
    spec.table = tuple(column.text for column in columns)
    spec.symbols = {key.text: as_scalar(item, "a symbol").text for key, item in symbols}
