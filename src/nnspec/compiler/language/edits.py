"""Finds the targets of `edits`, in a document whose defaults have been written out."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase

from nnspec.compiler.language.definitions import KNOWN_OPS
from nnspec.compiler.language.document import (
    Entry,
    Item,
    Mapping,
    Scalar,
    Sequence,
    as_mapping,
    section,
)
from nnspec.compiler.language.files import Definition, File, Names
from nnspec.compiler.language.inherit import (
    input_names,
    params_of,
    with_defaults,
    without_stale_outputs,
)
from nnspec.compiler.language.keys import CONSTRUCT_KEYS, EDIT_KEYS, NODE_KEYS, unknown_keys
from nnspec.compiler.language.mentions import in_node, mentioned
from nnspec.compiler.language.node_edits import NodeEdit, inserted_after, with_node
from nnspec.compiler.language.op_edits import OP_TARGET, edit_ops
from nnspec.core.diagnostics import Fault, suggest

Spend = Callable[[int], None]  # counts the nodes that an edit rewrites


def apply_edit(
    file: File, target: Scalar, item: Item, params: Collection[str], spend: Spend
) -> None:
    """`params` are the names of all blocks' params, which are no keys of a node."""
    keys = [*NODE_KEYS, *(key for key in CONSTRUCT_KEYS if key not in params)]
    written = as_mapping(item, "an edit")
    for fault in unknown_keys(written, EDIT_KEYS, "an edit"):
        if not fault.misspelt:
            fault.hint = "change keys under `set`, and add nodes under `insert`"
        raise fault
    by_op = target.text.startswith(OP_TARGET)
    changes, nodes = section(written, "set"), section(written, "insert")
    edit = NodeEdit(target, changes, nodes, by_op or _is_pattern(target.text), keys, Names(file))
    spared = set()
    if edit.is_pattern:
        spend(sum(map(_size, edit.names.files)))
        spared = _spared(edit)
    name, dot, node = target.text.partition(".")
    if by_op:
        edit_ops(edit, spared)
    elif name[:1].isupper() or (dot and name[:1] in "*?["):
        _edit_blocks(file, name, node, edit, written, spared, spend)
    else:
        matched = _matches(file.document, target.text, written)
        if not matched:
            raise _no_node(file.document, target.text, "the model", target, written)
        file.document = _edit_nodes(file.document, matched, "the model", edit, spend)


def _is_pattern(target: str) -> bool:
    return any(sign in target for sign in "*?[")


def _size(file: File) -> int:
    graphs = [file.document, *(block for _, block in file.blocks.values())]
    return sum(len(section(x, "nodes").entries) for x in graphs if isinstance(x, Mapping))


def _spared(edit: NodeEdit) -> set[Definition]:
    """The blocks that the edit brings in, which would otherwise come to call themselves."""
    names, nodes = edit.names, [edit.changes, *(node for _, node in edit.nodes)]
    words = [name for node in nodes for name in mentioned(in_node, node)]
    new = set(names.reached(words)) - set(names.reached(names.in_model()))
    return new | {found for word in words if (found := names.meaning(word))}


def _edit_blocks(
    file: File,
    pattern: str,
    node: str,
    edit: NodeEdit,
    written: Mapping,
    spared: set[Definition],
    spend: Spend,
) -> None:
    blocks, span = section(file.document, "blocks"), edit.target.span
    named = {
        key.text: as_mapping(block, f"block `{key.text}`")
        for key, block in blocks
        if key.text == pattern
        or (fnmatchcase(key.text, pattern) and Definition(file, key.text) not in spared)
    }
    if not named:
        hint = suggest(pattern, blocks.entries, "the blocks are")
        if pattern in KNOWN_OPS:
            hint = f"for every node that calls that op, write `{OP_TARGET}{pattern}`"
        hint = hint or "an imported block cannot be edited; define one of the same name"
        raise Fault("unknown-target", f"there is no block `{pattern}` to edit", span, hint)
    if not node and "insert" in written:
        message = f"`insert` needs a node to follow, and `{pattern}` is a block"
        raise Fault("unknown-target", message, span, f"write `{pattern}.NODE`")
    matched = {name: _matches(block, node, written) for name, block in named.items()}
    if node and not any(matched.values()):
        if pattern in named:
            raise _no_node(named[pattern], node, f"`{pattern}`", edit.target, written)
        raise Fault("unknown-target", f"no node matches `{edit.target.text}`", span)
    for name, block in named.items():
        if node:
            block = _edit_nodes(block, matched[name], f"`{name}`", edit, spend)
        else:
            spend(len(section(block, "nodes").entries))
            block = _edit_block(block, edit.changes)
        blocks = blocks.setting(name, block)
    file.document = file.document.setting("blocks", blocks)


def _edit_block(block: Mapping, changes: Mapping) -> Mapping:
    if "params" in changes:
        changes = changes.setting("params", _merged_params(block, changes))
    return with_defaults(without_stale_outputs(block.updated(changes), changes))


def _merged_params(block: Mapping, changes: Mapping) -> Mapping:
    """Params are set one by one: a dropped one would silently read the model's of its name."""
    old, new = params_of(block), params_of(changes)
    if "nodes" in changes:  # the block is written afresh, and keeps only the params that it names
        named = _words(block.updated(changes))
        for name in reversed(old.entries):
            if name in named and name not in new:
                named |= _words(old.entries[name].value)
        old = old.without(*(name for name in old.entries if name not in named | {*new.entries}))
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


def _candidates(graph: Mapping, written: Mapping) -> list[str]:
    """Nodes can be inserted after an input, but it has no keys to set."""
    return [*([] if "set" in written else input_names(graph)), *section(graph, "nodes").entries]


def _matches(graph: Mapping, pattern: str, written: Mapping) -> list[str]:
    if _is_pattern(pattern):
        return [name for name in section(graph, "nodes").entries if fnmatchcase(name, pattern)]
    return [pattern] if pattern in _candidates(graph, written) else []


def _edit_nodes(
    graph: Mapping, matched: list[str], owner: str, edit: NodeEdit, spend: Spend
) -> Mapping:
    for name in matched:
        nodes = section(graph, "nodes")
        spend(len(nodes.entries))
        if edit.changes.entries:
            node = as_mapping(nodes.entries[name].value, "a node")
            graph = with_node(graph, name, edit.changed(node, graph))
        graph = inserted_after(graph, name, edit.inserted(name), owner, edit.keys)
    return graph


def _no_node(graph: Mapping, name: str, owner: str, target: Scalar, written: Mapping) -> Fault:
    hint = _target_hint(graph, name, _candidates(graph, written))
    return Fault("unknown-target", f"{owner} has no node `{name}` to edit", target.span, hint)


def _target_hint(graph: Mapping, name: str, choices: Iterable[str]) -> str | None:
    caller, _, inner = name.partition(".")
    node = section(graph, "nodes").get(caller)
    if inner and isinstance(node, Mapping) and isinstance(op := node.get("op"), Scalar):
        return f"name the block, not the node that calls it: `{op.text}.{inner}`"
    for key, block in section(graph, "blocks"):
        if isinstance(block, Mapping) and name in section(block, "nodes"):
            return f"did you mean `{key.text}.{name}`?"
    return suggest(name, choices, "its nodes are")
