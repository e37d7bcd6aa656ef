"""Reads one node, or one entry of `shared`."""

from __future__ import annotations

import re
from collections.abc import Collection

from nnspec.compiler.language import keys
from nnspec.compiler.language.constructs import Claims
from nnspec.compiler.language.definitions import (
    Argument,
    BlockDef,
    Formula,
    NodeDef,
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
    as_scalar,
    describe,
    section,
)
from nnspec.compiler.language.expressions import Const, Reference, names_in
from nnspec.compiler.language.names import checked_name
from nnspec.compiler.language.values import as_text, formula
from nnspec.core.diagnostics import Fault, suggest

NONE = "none"
_REFERENCE = re.compile(r"[A-Za-z]\w*(\.\w+)*", re.ASCII)
_EXAMPLES = {
    "route": "write `route: [best.indices, best.values]`, where `best` is a `TopK`",
    "experts": "give their number, as in `experts: 8`",
    "scan": "list the sequences, as in `scan: [x]`",
}


def formula_at(mapping: Mapping, key: str) -> Formula | None:
    item = mapping.get(key)
    return None if item is None else formula(item)


def text_at(mapping: Mapping, key: str) -> Text | None:
    item = mapping.get(key)
    return None if item is None else as_text(item, f"`{key}`")


def prose_of(mapping: Mapping) -> Prose:
    notes = as_items(mapping.get("notes"))
    for note in notes:
        if isinstance(note, Mapping):
            hint = "quote a note that holds `: ` or starts with `{`"
            raise Fault("needs-quotes", "a note must be text, not a mapping", note.span, hint)
    texts = tuple(as_text(note, "a note") for note in notes)
    return Prose(text_at(mapping, "label"), text_at(mapping, "doc"), texts)


def read_reference(item: Item) -> Reference:
    if isinstance(item, Scalar) and (item.value is None or item.text in (NONE, "None")):
        return Reference(NONE, (), item.span)
    if not isinstance(item, Scalar):
        raise Fault("unknown-reference", f"{describe(item)} is not a reference", item.span)
    if item.implied or not _REFERENCE.fullmatch(item.text):
        return Reference(item.text, (), item.span)
    name, *picks = item.text.split(".")
    return Reference(name, tuple(picks), item.span)


def check_reference(reference: Reference, known: Collection[str], nodes: Mapping) -> None:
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


def read_argument(key: Scalar, item: Item, texts: Collection[str] = ()) -> Argument:
    if isinstance(item, Scalar) and item.empty:
        if " " in key.text:
            message = f"an unquoted comma ends the value before `{key.text}`"
            raise Fault("needs-quotes", message, key.span, QUOTE_HINT)
        hint = "put a space after the colon" if ":" in key.text else QUOTE_HINT
        raise Fault("needs-quotes", f"`{key.text}` has no value", key.span, hint)
    if key.text in texts:
        text = as_scalar(item, f"`{key.text}`").text
        return Argument(key.span, Formula(Const(text), item.span, text))
    return Argument(key.span, formula(item))


def read_node(key: Scalar, item: Item, claims: Claims) -> NodeDef:
    name = checked_name(key, "node")
    if not isinstance(item, Mapping):
        hint = f"write `{name}: {{op: {getattr(item, 'text', '') or 'ReLU'}}}`"
        message = f"node `{name}` must be a mapping, not {describe(item)}"
        raise Fault("wrong-structure", message, key.span, hint)
    node = NodeDef(name, key.span, formula_at(item, "op"), prose=prose_of(item))
    own_keys = [*keys.NODE_KEYS, *claims.constructs(item)]
    node.texts = claims.texts(item)
    node.arguments = {
        k.text: read_argument(k, v, node.texts) for k, v in item if k.text not in own_keys
    }
    if not item.entries.keys().isdisjoint(keys.CONSTRUCT_KEYS):
        _read_constructs(node, item.without(*node.arguments))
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
    node.repeat, node.when = formula_at(item, "repeat"), formula_at(item, "when")
    node.expect = formula_at(item, "expect")
    sources = item.get("from")
    node.implied_source = sources is None or (isinstance(sources, Scalar) and sources.implied)
    if (each := item.get("each")) is not None:
        if node.repeat:
            raise Fault(
                "conflicting-keys", "a node cannot have both `each` and `repeat`", each.span
            )
        node.each = tuple(map(read_reference, as_items(each)))
        if not node.each:
            raise Fault("wrong-structure", "`each` needs a list or some references", each.span)
        sources = None if node.implied_source else sources
    if node.scan and node.implied_source:
        sources = None
    node.sources = tuple(map(read_reference, as_items(sources)))
    if "else" in item:
        otherwise = item.entries["else"]
        if node.when is None:
            raise Fault("conflicting-keys", "`else` needs a `when`", otherwise.key.span)
        node.otherwise = read_reference(otherwise.value)
    for op, changes in section(item, "with"):
        if node.op is None or "i" in names_in(node.op.expr):
            message = "`with` needs an `op` that is the same for every copy"
            raise Fault("conflicting-keys", message, op.span)
        node.cases[op.text] = read_node(key, _case(item, changes, own_keys), claims)
    return node


def _case(node: Mapping, item: Item, own_keys: list[str]) -> Mapping:
    """`node` as it is under one op of its `with`, where a null takes an argument away."""
    changes = as_mapping(item, "an entry of `with`")
    for key, _ in changes:
        if key.text in own_keys and key.text in ("op", "use", "with", *keys.WIRING_KEYS):
            message = f"`{key.text}` cannot depend on the op that a param picks"
            raise Fault("conflicting-keys", message, key.span)
    dropped = [key.text for key, _ in changes if changes.get(key.text) is None]
    return node.updated(changes).without("with", *dropped)


def _read_constructs(node: NodeDef, item: Mapping) -> None:
    given = {key.text: key for key, _ in item if item.get(key.text) is not None}
    modes = [key for key in ("repeat", "each", "experts", "scan", "times") if key in given]
    if len(modes) > 1:
        message = f"a node cannot have both `{modes[0]}` and `{modes[1]}`"
        raise Fault("conflicting-keys", message, given[modes[1]].span, "put one inside a block")
    for key, needed in (("experts", "route"), ("route", "experts"), ("along", "scan")):
        if key in given and needed not in given:
            message = f"`{key}` needs `{needed}`"
            raise Fault("conflicting-keys", message, given[key].span, _EXAMPLES[needed])
    for key in ("experts", "scan", "frozen") if "use" in given else ():
        if key in given:
            hint = "set it under `shared`" if key == "frozen" else "call it from a block"
            message = f"a node with `use` takes no `{key}`"
            raise Fault("conflicting-keys", message, given[key].span, hint)
    node.experts, node.along = formula_at(item, "experts"), formula_at(item, "along")
    node.times, node.frozen = formula_at(item, "times"), formula_at(item, "frozen")
    node.training_only = formula_at(item, "training_only")
    node.route = tuple(map(read_reference, as_items(item.get("route"))))
    node.scan = tuple(map(read_reference, as_items(item.get("scan"))))
    if "route" in given and len(node.route) != 2:
        message = "`route` takes two references: the indices, then their weights"
        raise Fault("wrong-structure", message, given["route"].span, _EXAMPLES["route"])
    if "scan" in given and not node.scan:
        raise Fault("wrong-structure", "`scan` needs a sequence", given["scan"].span)


def read_shared(key: Scalar, item: Item, graph: BlockDef, claims: Claims) -> NodeDef:
    node = read_node(key, item, claims)
    for extra, _ in as_mapping(item, "a shared entry"):
        if extra.text not in ("op", "frozen", *keys.TEXT_KEYS, *node.arguments):
            message = f"a shared entry takes no `{extra.text}`"
            raise Fault("conflicting-keys", message, extra.span, "put it on the nodes that use it")
    namesake = graph.nodes.get(node.name)
    if namesake is not None and namesake.op is not None:
        message = (
            f"`{node.name}` names both a shared entry and a node, so their weights would clash"
        )
        raise Fault("duplicate-key", message, key.span)
    return node
