"""Reads a finished document into a `Spec`, checking all that holds for every variant.

A node or block that cannot be read is reported and marked, and reading goes on.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from nnspec.compiler.diagnostics import Diagnostic, Fault, Source, listing, suggest
from nnspec.compiler.language import keys
from nnspec.compiler.language.document import (
    QUOTE_HINT,
    Item,
    Mapping,
    Scalar,
    Sequence,
    as_items,
    as_mapping,
    as_names,
    as_scalar,
    describe,
    section,
)
from nnspec.compiler.language.expressions import Apply, Const, Reference
from nnspec.compiler.language.inherit import params_of
from nnspec.compiler.language.keys import check_keys, unknown_keys
from nnspec.compiler.language.names import checked_name
from nnspec.compiler.language.parser import number, parse_expression, parse_text
from nnspec.compiler.language.spec import (
    Argument,
    BlockDef,
    Expectations,
    Formula,
    Input,
    Library,
    NodeDef,
    Param,
    Prose,
    Rename,
    Spec,
    Text,
)
from nnspec.compiler.tensors import DTYPES

DEFAULT_VARIANT = "default"
NONE = "none"
_REFERENCE = re.compile(r"[A-Za-z]\w*(\.\w+)*", re.ASCII)
_RENAME_PATTERN = re.compile(r"(?:[\w.]|\{[a-z]\w*\}(?![\d{]))+", re.ASCII)


class Reader:
    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.diagnostics.append(fault.diagnostic())

    def blocks(self, document: Mapping) -> dict[str, BlockDef]:
        blocks = {}
        for key, item in section(document, "blocks"):
            block = blocks[key.text] = BlockDef(key.text, key.span, broken=True)
            with self.reporting():
                checked_name(key, "block")
                body = check_keys(as_mapping(item, "a block"), keys.BLOCK_KEYS, f"`{key.text}`")
                block.params = _params(params_of(body))
                block.inputs = _block_inputs(body, key)
                self._graph(block, body, keys.BLOCK_POSTER_KEYS)
        return blocks

    def spec(
        self, document: Mapping, file: Source, library: Library, libraries: dict[Source, Library]
    ) -> Spec:
        name = checked_name(as_scalar(_required(document, "name"), "`name`"), "spec")
        spec = Spec(name, file, document, library, libraries, diagnostics=self.diagnostics)
        if library.blocks and "inputs" not in document and "nodes" not in document:
            return spec
        spec.graph = graph = BlockDef(name, document.entries["name"].value.span, broken=True)
        for key, item in as_mapping(_required(document, "inputs"), "the model's `inputs`"):
            graph.inputs[checked_name(key, "input")] = _model_input(key, item)
        if not graph.inputs:
            raise Fault(
                "missing-key", "the model needs an input", document.entries["inputs"].key.span
            )
        spec.variants = _variants(document)
        self._graph(graph, document, keys.MODEL_POSTER_KEYS)
        for key, item in section(document, "shared"):
            spec.shared[key.text] = NodeDef(key.text, key.span)
            with self.reporting():
                spec.shared[key.text] = _shared(key, item, graph)
        with self.reporting():
            spec.title, spec.source = _text(document, "title"), _text(document, "source")
        with self.reporting():
            _read_weights(spec, section(document, "weights"))
        with self.reporting():
            spec.expect = _expectations(section(document, "expect"), graph)
        with self.reporting():
            _read_table(spec, section(document, "poster"))
        return spec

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
        with self.reporting():
            for key, item in section(body, "outputs"):
                name = key.text if key.text.isdigit() else checked_name(key, "output")
                block.outputs[name] = _reference(item)
                _check_reference(block.outputs[name], known, nodes)
            if not block.outputs:
                raise Fault("missing-key", f"`{block.name}` needs an output", block.span)
            block.broken = False


def formula(item: Item) -> Formula:
    if isinstance(item, Sequence):
        return Formula(Apply("list", tuple(formula(part).expr for part in item.items)), item.span)
    if isinstance(item, Mapping):
        hint = "braces belong in text; here, write the expression alone"
        raise Fault("wrong-structure", "expected an expression, not a mapping", item.span, hint)
    value = item.value
    if isinstance(value, str):
        return Formula(parse_expression(item), item.span, item.text)
    return Formula(Const(None) if value is None else number(value, item.span), item.span, item.text)


def _required(mapping: Mapping, key: str) -> Item:
    item = mapping.get(key)
    if item is None:
        raise Fault("missing-key", f"`{key}` is missing", mapping.span)
    return item


def _formula(mapping: Mapping, key: str) -> Formula | None:
    item = mapping.get(key)
    return None if item is None else formula(item)


def _as_text(item: Item, what: str) -> Text:
    return Text(parse_text(as_scalar(item, what)), item.span)


def _text(mapping: Mapping, key: str) -> Text | None:
    item = mapping.get(key)
    return None if item is None else _as_text(item, f"`{key}`")


def _prose(mapping: Mapping) -> Prose:
    notes = as_items(mapping.get("notes"))
    for note in notes:
        if isinstance(note, Mapping):
            hint = "quote a note that holds `: ` or starts with `{`"
            raise Fault("needs-quotes", "a note must be text, not a mapping", note.span, hint)
    texts = tuple(_as_text(note, "a note") for note in notes)
    return Prose(_text(mapping, "label"), _text(mapping, "doc"), texts)


def _choice(item: Item, key: str, choices: Collection[str]) -> str:
    word = as_scalar(item, f"`{key}`").text
    if word not in choices:
        message = f"`{key}` must be {listing(choices, 'or')}, not `{word}`"
        raise Fault("bad-value", message, item.span, suggest(word, choices, ""))
    return word


def _hints(poster: Mapping) -> dict[str, str]:
    return {
        key.text: _choice(item, key.text, keys.POSTER_CHOICES[key.text])
        for key, item in poster
        if key.text in keys.POSTER_CHOICES
    }


def _params(mapping: Mapping) -> dict[str, Param]:
    return {
        checked_name(key, "param"): Param(
            key.span, None if isinstance(item, Scalar) and item.empty else formula(item)
        )
        for key, item in mapping
    }


def _variants(document: Mapping) -> dict[str, dict[str, Param]]:
    base = _params(params_of(document))
    declared = section(document, "variants")
    variants = {
        checked_name(key, "variant"): base | _params(as_mapping(item, "a variant"))
        for key, item in declared
    }
    everywhere = [
        n for n in next(iter(variants.values()), {}) if all(n in v for v in variants.values())
    ]
    for name, params in variants.items():
        for param in (p for p in params if p not in everywhere):
            lacking = [other for other in variants if param not in variants[other]]
            near = suggest(param, {n for v in variants.values() for n in v} - set(params), "")
            near = near or suggest(param, everywhere, "")
            message = f"variant `{name}` sets `{param}`, which {listing(lacking)} would lack"
            hint = near or "give it a default under `params`, or set it in every variant"
            raise Fault("variant-mismatch", message, params[param].span, hint)
    return variants or {DEFAULT_VARIANT: base}


def _model_input(key: Scalar, item: Item) -> Input:
    if isinstance(item, Scalar) and item.empty:
        hint = f"write `{key.text}: [3, 224, 224]`, without the batch axis"
        raise Fault("missing-key", f"input `{key.text}` needs a shape", key.span, hint)
    if not isinstance(item, Mapping):
        return Input(key.span, shape=formula(item))
    check_keys(item, keys.MODEL_INPUT_KEYS, f"input `{key.text}`")
    written = item.get("dtype")
    word = "float" if written is None else _choice(written, "dtype", DTYPES[::-1])
    dtype = next(dtype for dtype in DTYPES if dtype == word)
    return Input(key.span, _text(item, "label"), False, formula(_required(item, "shape")), dtype)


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
    if not isinstance(item, Scalar) or not (item.implied or _REFERENCE.fullmatch(item.text)):
        hint = "name an input or an earlier node, and pick from a list with `split.0`"
        raise Fault("unknown-reference", f"{describe(item)} is not a reference", item.span, hint)
    name, *picks = item.text.split(".")
    return Reference(name, tuple(picks), item.span)


def _check_reference(reference: Reference, known: Collection[str], nodes: Mapping) -> None:
    name = reference.name
    if name in known or name == NONE:
        return
    if name in nodes:
        message = f"`{name}` is not defined yet: it is on line {nodes.entries[name].key.span.line}"
        raise Fault(
            "unknown-reference", message, reference.span, "a node reads only those above it"
        )
    hint = suggest(name, known, "the names so far are")
    raise Fault("unknown-reference", f"there is no input or node `{name}`", reference.span, hint)


def _argument(key: Scalar, item: Item) -> Argument:
    if isinstance(item, Scalar) and item.empty:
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
        raise Fault("missing-key", f"node `{name}` needs `op` or `use`", key.span)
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


def _read_weights(spec: Spec, weights: Mapping) -> None:
    check_keys(weights, keys.WEIGHTS_KEYS, "`weights`")
    for key, _ in section(weights, "rename"):
        captures = re.findall(r"\{(\w+)\}", key.text)
        if not _RENAME_PATTERN.fullmatch(key.text) or len(set(captures)) < len(captures):
            hint = "write key segments, with a differently named `{n}` for each run of digits"
            raise Fault("bad-name", f"`{key.text}` is not a rename pattern", key.span, hint)
    spec.renames = tuple(
        Rename(key.text, _as_text(item, "a new name")) for key, item in section(weights, "rename")
    )
    ignored = as_items(weights.get("ignore"))
    spec.ignored_keys = tuple(as_scalar(item, "an ignored key").text for item in ignored)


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
