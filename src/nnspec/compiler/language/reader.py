"""Reads a finished document into a `Spec`, checking all that holds for every variant.

A node or block that cannot be read is reported and marked, and reading goes on.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from string import digits

from nnspec.compiler.language import keys
from nnspec.compiler.language.constructs import Claims
from nnspec.compiler.language.definitions import (
    UNREADABLE,
    Argument,
    BlockDef,
    Formula,
    Input,
    Library,
    NodeDef,
    Param,
)
from nnspec.compiler.language.document import (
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
from nnspec.compiler.language.expressions import Const
from nnspec.compiler.language.figures import Figure, points_in
from nnspec.compiler.language.inherit import params_of
from nnspec.compiler.language.keys import check_keys, unknown_keys
from nnspec.compiler.language.names import FILE_NAME, checked_name
from nnspec.compiler.language.nodes import (
    check_reference,
    formula_at,
    prose_of,
    read_argument,
    read_node,
    read_reference,
    read_shared,
    text_at,
)
from nnspec.compiler.language.spec import Expectations, Spec
from nnspec.compiler.language.values import choice, formula
from nnspec.compiler.language.weights import read_layouts
from nnspec.core import limits
from nnspec.core.diagnostics import Diagnostic, Fault, Source, Span, SpecError, listing, suggest
from nnspec.core.tensors import DTYPES

DEFAULT_VARIANT = "default"


@dataclass(eq=False)
class WrittenSpec(Spec):
    """A spec with its YAML, after `extends` and `edits`, for writing it out again."""

    document: Mapping = field(kw_only=True)
    block_documents: dict[BlockDef, Mapping] = field(kw_only=True)


class Reader:
    def __init__(self) -> None:
        self.claims = Claims()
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
                block.exported = _flag(body, "export")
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
                spec.shared[key.text] = read_shared(key, item, graph, self.claims)
        with self.reporting():
            spec.title, spec.source = text_at(document, "title"), text_at(document, "source")
        with self.reporting():
            spec.layouts = read_layouts(section(document, "weights"))
        with self.reporting():
            spec.proof = (
                as_scalar(proof, "`proof`").text if (proof := document.get("proof")) else ""
            )
        with self.reporting():
            spec.expect = _expectations(section(document, "expect"), graph)
        with self.reporting():
            spec.task = {
                key.text: read_argument(key, item) for key, item in section(document, "task")
            }
        with self.reporting():
            _read_table(spec, section(document, "poster"))
        with self.reporting():
            figures = section(section(document, "poster"), "figures")
            spec.figures = {name.text: _figure(name, figures) for name, _ in figures}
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
                node = read_node(key, item, self.claims)
                for reference in (*node.sources, *node.wiring()):
                    check_reference(reference, known, nodes)
                block.nodes[key.text] = node
            known[key.text] = None
        with self.reporting():
            block.prose = prose_of(body)
        with self.reporting():
            poster = check_keys(section(body, "poster"), poster_keys, "`poster`")
            block.hints = _hints(poster)
            block.shown_params = _param_names(poster, "params", block.params)
            block.stacks = tuple(_stem(item, block) for item in as_items(poster.get("stack")))
        outputs = section(body, "outputs")
        if not outputs.entries:
            raise Fault("missing-key", f"`{block.name}` needs an output", outputs.span)
        for key, item in outputs:
            with self.reporting():
                if isinstance(item, Mapping):
                    check_keys(item, keys.OUTPUT_KEYS, "an output")
                    block.output_conditions[key.text] = formula(_required(item, "when"))
                    item = _required(item, "from")
                reference = read_reference(item)
                check_reference(reference, known, nodes)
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
    return Input(
        key.span, text_at(item, "label"), False, shape, dtype, formula_at(item, "max_shape")
    )


def _block_inputs(body: Mapping, name: Scalar) -> dict[str, Input]:
    declared = body.get("inputs")
    if declared is None:
        return {"x": Input(name.span)}
    inputs: dict[str, Input] = {}
    for key, item in as_names(declared, "`inputs`"):
        what = f"block input `{key.text}`"
        options = check_keys(as_mapping(item, what), keys.BLOCK_INPUT_KEYS, what)
        label, optional = text_at(options, "label"), _flag(options, "optional")
        if any(earlier.many for earlier in inputs.values()):
            raise Fault("bad-value", "only a block's last input can be `many`", key.span)
        inputs[checked_name(key, "input")] = Input(
            key.span, label, optional, many=_flag(options, "many")
        )
    return inputs


def _flag(options: Mapping, key: str) -> bool:
    if (flag := options.get(key)) is None:
        return False
    expr = formula(flag).expr
    if not (isinstance(expr, Const) and type(expr.value) is bool):
        raise Fault("bad-value", f"`{key}` must be true or false, not {describe(flag)}", flag.span)
    return expr.value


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


def _figure(name: Scalar, figures: Mapping) -> Figure:
    if not FILE_NAME.fullmatch(name.text):
        message = "a figure's name is part of a file name; use ASCII letters, digits, `_` and `-`"
        raise Fault("bad-name", message, name.span)
    body = check_keys(section(figures, name.text), keys.FIGURE_KEYS, "a figure")
    width = as_scalar(item, "`width`") if (item := body.get("width")) else None
    if width:
        try:
            points_in(width.text)
        except ValueError as error:
            raise Fault("bad-value", str(error), width.span) from None
    theme = choice(item, "theme", keys.THEMES) if (item := body.get("theme")) else None
    opened, highlight, hide = (
        tuple(as_scalar(item, "a pattern").text for item in as_items(body.get(key)))
        for key in ("open", "highlight", "hide")
    )
    return Figure(name.span, width.text if width else None, theme, opened, highlight, hide)


def _stem(item: Item, block: BlockDef) -> str:
    name, stems = as_scalar(item, "a name"), {node.rstrip(digits) for node in block.nodes}
    if name.text not in stems:
        message = f"no node is called `{name.text}` and a number"
        raise Fault("bad-value", message, name.span, suggest(name.text, sorted(stems), ""))
    return name.text


def _param_names(poster: Mapping, key: str, params: Collection[str]) -> tuple[str, ...] | None:
    if (listed := poster.get(key)) is None:
        return None
    return tuple(_param_name(as_scalar(item, "a param"), params) for item in as_items(listed))


def _param_name(name: Scalar, params: Collection[str]) -> str:
    if name.text not in params:
        hint = suggest(name.text, params, "the params are")
        raise Fault("unknown-param", f"there is no param `{name.text}`", name.span, hint)
    return name.text


def _read_table(spec: Spec, poster: Mapping) -> None:
    params, symbols = next(iter(spec.variants.values())), section(poster, "symbols")
    spec.table = _param_names(poster, "table", params)
    spec.symbols = {
        _param_name(key, params): as_scalar(item, "a symbol").text for key, item in symbols
    }
