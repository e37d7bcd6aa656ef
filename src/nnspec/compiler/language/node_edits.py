"""What an edit does to one node: `set` changes it, and `insert` adds nodes after it."""

from __future__ import annotations

from dataclasses import dataclass

from nnspec.compiler.language.document import (
    Entry,
    Item,
    Mapping,
    Scalar,
    Sequence,
    as_mapping,
    section,
)
from nnspec.compiler.language.files import Names, Signature
from nnspec.compiler.language.inherit import chained, params_of, with_defaults
from nnspec.compiler.language.keys import WIRING_KEYS
from nnspec.compiler.language.mentions import in_expression, in_node, mapped, mentioned
from nnspec.core.diagnostics import Fault

MATCHED = "target"  # what inserted nodes call the node that a pattern has matched


@dataclass
class NodeEdit:
    target: Scalar
    changes: Mapping
    nodes: Mapping  # to insert
    is_pattern: bool
    keys: list[str]  # those of a node that are no arguments
    names: Names

    @property
    def op(self) -> Scalar | None:
        op = self.changes.get("op")
        return op if isinstance(op, Scalar) else None

    def changed(self, node: Mapping, graph: Mapping) -> Mapping:
        if "op" in self.changes or "use" in self.changes:
            arguments = {key for key in node.entries if key not in self.keys}
            node = node.without("op", "use", "with", *(arguments - self._kept(arguments, graph)))
        return node.updated(self.changes)

    def _kept(self, arguments: set[str], graph: Mapping) -> set[str]:
        """The old arguments that the new op takes too.

        An edit of one named node starts afresh, unless it would then lack a required argument.
        """
        signatures = self._signatures(graph)
        if not signatures:
            return set()
        complete = any(found.required <= self.changes.entries.keys() for found in signatures)
        if complete and not self.is_pattern:
            return set()
        return arguments.intersection(*(found.arguments for found in signatures))

    def _signatures(self, graph: Mapping) -> list[Signature]:
        """Of the new op, or of each op that a param of that name stands for."""
        if self.op is None:
            return []
        if found := self.names.signature(self.op):
            return [found]
        document = self.names.root.document
        variants = (as_mapping(row, "a variant") for _, row in section(document, "variants"))
        tables = [params_of(graph), params_of(document), *variants]
        names = mentioned(in_expression, self.op)
        values = [x for table in tables for name in names if (x := table.get(name.text))]
        names += [name for value in values for name in mentioned(in_expression, value)]
        return [found for name in names if (found := self.names.signature(name))]

    def inserted(self, after: str) -> Mapping:
        """A pattern may match several nodes of a graph, so each one's name starts the new names."""
        if not self.is_pattern:
            return self.nodes
        new = {MATCHED: after} | {name: f"{after}_{name}" for name in self.nodes.entries}

        def reference(name: Scalar) -> Scalar | None:
            first, dot, rest = name.text.partition(".")
            return Scalar(new[first] + dot + rest, name.span) if first in new else None

        def tensor(name: Scalar) -> Scalar | None:  # a bare name in an expression is a param
            return reference(name) if "." in name.text else None

        def rewired(key: str, value: Item) -> Item:
            is_wiring = key in WIRING_KEYS and key in self.keys
            return in_expression(value, reference) if is_wiring else value

        entries = {
            new[key.text]: Entry(
                Scalar(new[key.text], key.span), mapped(in_node(x, tensor), rewired)
            )
            for key, x in self.nodes
        }
        return Mapping(entries, self.nodes.span)


def with_node(graph: Mapping, name: str, node: Mapping) -> Mapping:
    return with_defaults(graph.setting("nodes", section(graph, "nodes").setting(name, node)))


def inserted_after(
    graph: Mapping, after: str, inserted: Mapping, owner: str, keys: list[str]
) -> Mapping:
    if not inserted.entries:
        return graph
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
            for wiring in WIRING_KEYS:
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
