"""Edits whose target is `op=NAME`: every node that calls that op, in imported blocks too.

Where a param picks the op, the word itself is replaced, so that `act: SiLU` becomes `act: ReLU`
and an `act: Identity` stays. The rest of the edit goes under the picking node's `with`.
"""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from nnspec.compiler.language.definitions import KNOWN_OPS
from nnspec.compiler.language.document import Item, Mapping, Scalar, as_mapping, section
from nnspec.compiler.language.files import Definition, Names
from nnspec.compiler.language.inherit import params_of
from nnspec.compiler.language.mentions import (
    in_expression,
    in_model,
    mapped,
    mentioned,
    unquoted,
)
from nnspec.compiler.language.node_edits import NodeEdit, inserted_after, with_node
from nnspec.core.diagnostics import Fault, suggest

OP_TARGET = "op="


def edit_ops(edit: NodeEdit, spared: set[Definition]) -> None:
    """Rewrites the documents of all the files, but for the `spared` blocks."""
    names, pattern = edit.names, edit.target.text.removeprefix(OP_TARGET).strip()
    used = names.in_model()
    used += [x for found in names.reached(used) if found not in spared for x in names.inside(found)]
    ops = dict.fromkeys(x.text for x in used if names.signature(x))
    matched = [op for op in ops if fnmatchcase(op.rpartition(".")[2], pattern)]
    if not matched:
        hint = None if pattern in KNOWN_OPS else suggest(pattern, ops, "")
        message = f"no node calls `{pattern[:60]}`, so there is nothing to edit"
        raise Fault("unknown-target", message, edit.target.span, hint)
    for op in matched:
        change = _OpEdit(edit, op, _carriers(names, op))
        for file in names.files:
            blocks = section(file.document, "blocks")
            for key, block in blocks:
                if Definition(file, key.text) not in spared:
                    edited = change.graph(as_mapping(block, "a block"), f"`{key.text}`")
                    blocks = blocks.setting(key.text, edited)
            document = change.graph(file.document, "the model")
            file.document = document.setting("blocks", blocks) if blocks.entries else document


def _carriers(names: Names, op: str) -> set[str]:
    """The op, and the names of all params and arguments through which it may be passed."""
    given: dict[str, set[str]] = {}
    for file in names.files:
        for graph in (file.document, *(block for _, block in file.blocks.values())):
            for values in _named_values(as_mapping(graph, "a block")):
                for key, value in values.without("op", "from"):
                    words = {name.text for name in mentioned(in_expression, value)}
                    given.setdefault(key.text, set()).update(words)
    found = {op}
    while more := {name for name, words in given.items() if words & found} - found:
        found |= more
    return found


def _named_values(graph: Mapping) -> Iterator[Mapping]:
    yield params_of(graph)
    for key in ("variants", "nodes", "shared"):
        yield from (values for _, values in section(graph, key) if isinstance(values, Mapping))


class _OpEdit:
    def __init__(self, edit: NodeEdit, op: str, carriers: set[str]) -> None:
        self.edit, self.op, self.carriers = edit, op, carriers
        self.new = edit.op or Scalar(op, edit.target.span)

    def graph(self, graph: Mapping, owner: str) -> Mapping:
        written = graph
        if self.edit.op:
            graph = as_mapping(in_model(graph, self.renamed), owner)
        for key, node in section(written, "nodes"):
            op = node.get("op") if isinstance(node, Mapping) else None
            if not isinstance(node, Mapping) or not isinstance(op, Scalar):
                continue
            now = section(section(graph, "nodes"), key.text)
            if op.text == self.op:
                graph = with_node(graph, key.text, self.edit.changed(now, graph))
                inserted = self.edit.inserted(key.text)
            elif self.may_pick(op):
                graph = with_node(graph, key.text, self.with_case(now, graph))
                inserted = self.only_if_picked(self.edit.inserted(key.text), now)
            else:
                continue
            graph = inserted_after(graph, key.text, inserted, owner, self.edit.keys)
        for key, entry in section(written, "shared"):
            op = entry.get("op") if isinstance(entry, Mapping) else None
            if isinstance(op, Scalar) and op.text == self.op:
                shared = section(graph, "shared")
                entry = self.edit.changed(section(shared, key.text), graph)
                graph = graph.setting("shared", shared.setting(key.text, entry))
        return graph

    def renamed(self, name: Scalar) -> Scalar | None:
        return self.new if unquoted(name) == self.op else None

    def may_pick(self, op: Scalar) -> bool:
        return any(name.text in self.carriers for name in mentioned(in_expression, op))

    def with_case(self, node: Mapping, graph: Mapping) -> Mapping:
        """`node`, with what the edit changes for the times when it picks the op."""
        cases, base = section(node, "with"), node.without("with")
        before = section(cases, self.op)
        case = before.updated(self.edit.changes.without("op"))
        for name in base.entries.keys() - self.edit.changed(base, graph).entries.keys():
            case = case.setting(name, Scalar("null", self.new.span))
        for name in before.entries.keys() - self.edit.changed(before, graph).entries.keys():
            if name not in base:
                case = case.without(name)
        if not case.entries and not before.entries:
            return node
        if not self.edit.names.signature(self.new):
            message = f"a param picks `{self.op}`, so a new op with other arguments must be named"
            raise Fault("unknown-op", message, self.new.span)
        return node.setting("with", cases.without(self.op).setting(self.new.text, case))

    def only_if_picked(self, inserted: Mapping, node: Mapping) -> Mapping:
        op = node.entries["op"].value
        assert isinstance(op, Scalar)

        def conditional(_: str, item: Item) -> Item:
            new = as_mapping(item, "a node")
            test = f"({op.text}) == '{self.new.text}'"
            if isinstance(when := new.get("when"), Scalar):
                test += f" and ({when.text})"
            return new.setting("when", Scalar(test, op.span))

        return as_mapping(mapped(inserted, conditional), "`insert`")
