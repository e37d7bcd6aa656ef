"""Lays a document over the one that it `extends`, and spells out defaults and variants."""

from __future__ import annotations

from nnspec.compiler.language.document import (
    Entry,
    Item,
    Mapping,
    Scalar,
    as_items,
    as_mapping,
    as_names,
    as_scalar,
    section,
)
from nnspec.compiler.language.weights import inherit_weights
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, listing, suggest


def inherit(parent: Mapping, child: Mapping) -> Mapping:
    """The child's whole document. Its variants no longer extend one another."""
    merged = parent.without("proof").updated(child.without("extends", "imports", "edits"))
    params = params_of(child)
    if "params" in merged:
        merged = merged.setting("params", params_of(parent).updated(params))
    for key in ("blocks", "shared"):
        if key in merged:
            merged = merged.setting(key, section(parent, key).updated(section(child, key)))
    if "weights" in parent and "weights" in child:
        merged = merged.setting(
            "weights", inherit_weights(*(section(d, "weights") for d in (parent, child)))
        )
    if "variants" in merged:
        variants = _variants(parent, child, params)
        merged = merged.setting("variants", variants)
        merged = merged if variants.entries else merged.without("variants")
    if "inputs" in child and "nodes" not in child:
        merged = _without_defaults_that_read(merged, {*input_names(parent)} - {*input_names(child)})
    return without_stale_outputs(merged, child)


def without_stale_outputs(graph: Mapping, changes: Mapping) -> Mapping:
    """If `changes` replaced the nodes, the old last node is no longer the default output.

    An inherited output with a `when` goes with its node too: it is an extra that few children want.
    """
    outputs = graph.get("outputs")
    if not isinstance(outputs, Mapping) or "nodes" not in changes:
        return graph
    if any(key.implied for key, _ in outputs):
        return graph.without("outputs")
    if "outputs" in changes:
        return graph
    known = {*input_names(graph), *section(graph, "nodes").entries}
    stale = [
        key.text
        for key, item in outputs
        if isinstance(item, Mapping)
        and isinstance(source := item.get("from"), Scalar)
        and source.text.partition(".")[0] not in known
    ]
    return graph.setting("outputs", outputs.without(*stale))


def _without_defaults_that_read(graph: Mapping, gone: set[str]) -> Mapping:
    """A node that read the first input by default still does once that has another name."""
    nodes = section(graph, "nodes")
    for key, node in list(nodes)[:1]:
        source = node.get("from") if isinstance(node, Mapping) else None
        if isinstance(source, Scalar) and source.implied and source.text in gone:
            freed = as_mapping(node, "a node").without("from")
            return graph.setting("nodes", nodes.setting(key.text, freed))
    return graph


def params_of(graph: Mapping) -> Mapping:
    params = graph.get("params")
    return Mapping({}, graph.span) if params is None else as_names(params, "`params`")


def _variants(parent: Mapping, child: Mapping, params: Mapping) -> Mapping:
    inherited = {
        key.text: Entry(key, as_mapping(values, "a variant").without(*params.entries))
        for key, values in section(parent, "variants")
    }
    declared = child.get("variants")
    if declared is None:
        return Mapping(inherited, parent.span)
    complete: dict[str, Entry] = {}
    written: dict[str, Mapping] = {}
    variants = as_names(declared, "`variants`")
    if len(variants.entries) > limits.VARIANTS:
        raise Fault("limit", f"a spec may have {limits.VARIANTS} variants", declared.span)
    for key, item in variants:
        own = as_mapping(item, f"variant `{key.text}`")
        start = inherited.get(key.text)
        if (base := own.get("extends")) is not None:
            name = as_scalar(base, "`extends`").text
            if name not in written and name not in inherited:
                hint = suggest(name, [*inherited, *written], "the earlier variants are")
                message = f"there is no earlier variant `{name}` to extend"
                raise Fault("unknown-variant", message, base.span, hint)
            start = start or complete.get(name) or inherited[name]
            extended = written[name] if name in written else inherited[name].value
            own = as_mapping(extended, "a variant").updated(own)
        written[key.text] = own = own.without("extends")
        values = as_mapping(start.value, "a variant").updated(own) if start else own
        if start is None and inherited and not child.entries.keys() & {"nodes", "blocks"}:
            _check_complete(key, values.updated(params), inherited, params_of(parent))
        complete[key.text] = Entry(key, values)
    return Mapping(complete, declared.span)


def _check_complete(
    name: Scalar, own: Mapping, inherited: dict[str, Entry], params: Mapping
) -> None:
    """A new variant must set what only its parent's variants do, or every use would fail."""
    first, values = next(iter(inherited.values()))
    needed = as_mapping(values, "a variant").without(*own.entries, *params.entries).entries
    if needed:
        message = f"the new variant `{name.text}` lacks {listing(needed)}"
        hint = f"start it from one of the parent's, with `extends: {first.text}`"
        raise Fault("variant-mismatch", message, name.span, hint)


def input_names(graph: Mapping) -> list[str]:
    inputs = graph.get("inputs")
    return ["x"] if inputs is None else list(as_names(inputs, "`inputs`").entries)


def with_defaults(graph: Mapping) -> Mapping:
    """`graph` with every `from` and its `outputs` written out, so that edits can move them."""
    nodes = section(graph, "nodes")
    if not nodes.entries:
        return graph
    nodes = chained(nodes, next(iter(input_names(graph)), None))
    outputs = graph.get("outputs")
    if outputs is None:
        last = nodes.entries[next(reversed(nodes.entries))].key
        outputs = Scalar(last.text, last.span, implied=True)
    return graph.setting("nodes", nodes).setting("outputs", _named_outputs(outputs))


def chained(nodes: Mapping, above: str | None) -> Mapping:
    """Each node without `from` reads the one above it."""
    entries = {}
    for key, node in nodes:
        if isinstance(node, Mapping) and node.get("from") is None and above is not None:
            node = node.setting("from", Scalar(above, key.span, quoted=True, implied=True))
        entries[key.text] = Entry(key, node)
        above = key.text
    return Mapping(entries, nodes.span)


def _named_outputs(outputs: Item) -> Mapping:
    if isinstance(outputs, Mapping):
        pairs = [(k, k if isinstance(v, Scalar) and v.empty else v) for k, v in outputs]
        return Mapping({key.text: Entry(key, value) for key, value in pairs}, outputs.span)
    entries: dict[str, Entry] = {}
    for item in as_items(outputs):
        reference = as_scalar(item, "an output")
        name = reference.text.rpartition(".")[2] or reference.text
        if name in entries:
            hint = "name them: `outputs: {first: a.out, second: b.out}`"
            raise Fault("duplicate-key", f"two outputs are named `{name}`", reference.span, hint)
        entries[name] = Entry(Scalar(name, reference.span, implied=reference.implied), reference)
    return Mapping(entries, outputs.span)
