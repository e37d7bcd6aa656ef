"""Applies `edits` to a document whose defaults have been written out."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from nnspec.compiler.language.document import (
    Entry,
    Item,
    Mapping,
    Scalar,
    Sequence,
    as_mapping,
    section,
)
from nnspec.compiler.language.inherit import (
    chained,
    input_names,
    params_of,
    with_defaults,
    without_stale_outputs,
)
from nnspec.compiler.language.keys import CONSTRUCT_KEYS, EDIT_KEYS, NODE_KEYS, unknown_keys
from nnspec.core.diagnostics import Fault, suggest


def apply_edit(document: Mapping, target: Scalar, item: Item, params: Collection[str]) -> Mapping:
    """`params` are the names of all blocks' params, which are no keys of a node."""
    keys = [*NODE_KEYS, *(key for key in CONSTRUCT_KEYS if key not in params)]
    edit = as_mapping(item, "an edit")
    for fault in unknown_keys(edit, EDIT_KEYS, "an edit"):
        if not fault.misspelt:
            fault.hint = "change keys under `set`, and add nodes under `insert`"
        raise fault
    name, _, node = target.text.partition(".")
    if not name[:1].isupper():
        return _edit_node(document, target.text, "the model", target, edit, keys)
    blocks = section(document, "blocks")
    if name not in blocks:
        hint = suggest(name, blocks.entries, "the blocks are")
        hint = hint or "an imported block cannot be edited; define one of the same name"
        raise Fault("unknown-target", f"there is no block `{name}` to edit", target.span, hint)
    block = as_mapping(blocks.entries[name].value, f"block `{name}`")
    if node:
        block = _edit_node(block, node, f"`{name}`", target, edit, keys)
    elif "insert" in edit:
        message = f"`insert` needs a node to follow, and `{name}` is a block"
        raise Fault("unknown-target", message, target.span, f"write `{name}.NODE`")
    else:
        changes = section(edit, "set")
        if "params" in changes:
            changes = changes.setting("params", _merged_params(block, changes))
        block = with_defaults(without_stale_outputs(block.updated(changes), changes))
    return document.setting("blocks", blocks.setting(name, block))


def _merged_params(block: Mapping, changes: Mapping) -> Mapping:
    """Params are set one by one: a dropped one would silently read the model's of its name."""
    old, new = params_of(block), params_of(changes)
    if "nodes" in changes:  # the block is written afresh, and keeps only the params that it names
        mentioned = _words(block.updated(changes))
        for name in reversed(old.entries):
            if name in mentioned and name not in new:
                mentioned |= _words(old.entries[name].value)
        old = old.without(*(name for name in old.entries if name not in mentioned | {*new.entries}))
    # A default sees only the params before it, so both orders are kept.
    merged: dict[str, Entry] = {}
    waiting = iter(new)
    for name, entry in old.entries.items():
        if name not in new:
            merged[name] = entry
        while name not in merged:
            following = next(waiting)
            merged[following.key.text] = following
    return Mapping(merged | new.entries, new.span)


def _words(item: Item) -> set[str]:
    """Every word in the values of `item`, any of which may name a param."""
    if isinstance(item, Scalar):
        return set(re.findall(r"\w+", item.text))
    values = item.items if isinstance(item, Sequence) else [value for _, value in item]
    return set().union(*map(_words, values))


def edited_nodes(document: Mapping, target: Scalar) -> int:
    """The size of the graph that an edit rewrites."""
    block = section(document, "blocks").get(target.text.partition(".")[0])
    return len(section(block if isinstance(block, Mapping) else document, "nodes").entries)


def _edit_node(
    graph: Mapping, name: str, owner: str, target: Scalar, edit: Mapping, keys: list[str]
) -> Mapping:
    nodes = section(graph, "nodes")
    inputs = [] if "set" in edit else input_names(graph)
    if name not in nodes and name not in inputs:
        hint = _target_hint(graph, name, [*inputs, *nodes.entries])
        raise Fault("unknown-target", f"{owner} has no node `{name}` to edit", target.span, hint)
    if "set" in edit:
        node, changes = as_mapping(nodes.entries[name].value, "a node"), section(edit, "set")
        if "op" in changes or "use" in changes:
            node = node.without("op", "use", *(k for k in node.entries if k not in keys))
        graph = with_defaults(graph.setting("nodes", nodes.setting(name, node.updated(changes))))
    inserted = section(edit, "insert")
    return _insert(graph, name, inserted, owner, keys) if inserted.entries else graph


def _target_hint(graph: Mapping, name: str, choices: Iterable[str]) -> str | None:
    caller, _, inner = name.partition(".")
    node = section(graph, "nodes").get(caller)
    if inner and isinstance(node, Mapping) and isinstance(op := node.get("op"), Scalar):
        return f"name the block, not the node that calls it: `{op.text}.{inner}`"
    for key, block in section(graph, "blocks"):
        if isinstance(block, Mapping) and name in section(block, "nodes"):
            return f"did you mean `{key.text}.{name}`?"
    return suggest(name, choices, "its nodes are")


def _insert(graph: Mapping, after: str, inserted: Mapping, owner: str, keys: list[str]) -> Mapping:
    nodes = section(graph, "nodes")
    for key, _ in inserted:
        if key.text in nodes:
            message = f"{owner} already has a node `{key.text}`"
            raise Fault("duplicate-key", message, key.span, "give the new node another name")
    last = next(reversed(inserted.entries))
    new = chained(inserted, after).entries
    entries = {} if after in nodes else dict(new)
    for key, node in nodes:
        if isinstance(node, Mapping):
            for wiring in ("from", "each", "else", "route", "scan"):
                if wiring in keys and (references := node.get(wiring)) is not None:
                    node = node.setting(wiring, _redirect(references, after, last))
        entries[key.text] = Entry(key, node)
        if key.text == after:
            entries |= new
    outputs = section(graph, "outputs")
    for key, output in list(outputs):
        if not isinstance(output, Mapping):
            output = _redirect(output, after, last)
        elif (source := output.get("from")) is not None:
            output = output.setting("from", _redirect(source, after, last))
        outputs = Mapping(outputs.entries | {key.text: Entry(key, output)}, outputs.span)
    return graph.setting("nodes", Mapping(entries, nodes.span)).setting("outputs", outputs)


def _redirect(item: Item, old: str, new: str) -> Item:
    if isinstance(item, Sequence):
        return Sequence([_redirect(part, old, new) for part in item.items], item.span)
    if isinstance(item, Mapping):
        entries = {key.text: Entry(key, _redirect(value, old, new)) for key, value in item}
        return Mapping(entries, item.span)
    name, dot, picks = item.text.partition(".")
    return Scalar(new + dot + picks, item.span, item.quoted, item.implied) if name == old else item
