"""Lays blocks out as a spec: the plain data that the language's printer writes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from string import digits
from typing import Any

from nnspec.compiler.language.keys import FORMAT_VERSION
from nnspec.compiler.language.printing import Verbatim, flow
from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.checkpoints import weights_section
from nnspec.importing.recover.drawing.choice import choose_drawing
from nnspec.importing.recover.drawing.closing import kind_of_box
from nnspec.importing.recover.drawing.stacking import stacks
from nnspec.importing.recover.family import Family
from nnspec.importing.recover.naming.classes import labels, node_labels
from nnspec.importing.recover.naming.docs import block_docs
from nnspec.importing.recover.params import REQUIRED
from nnspec.importing.recover.sizes import free_axes
from nnspec.importing.recover.spelling import class_name, distinct, escaped
from nnspec.importing.recover.steps import Formula, Origin, mapped

AXIS_NAMES = {1: ("length",), 2: ("height", "width"), 3: ("frames", "height", "width")}
Section = dict[str, Any]
SharedNames = dict[object, str]  # by `Part.shared`


def spec_data(
    blocks: list[Block], family: Family, shown: Mapping[str, Any] | None, with_weights: bool
) -> Section:
    """The last of `blocks` is the model. `shown` are arguments in place of its first member's."""
    model, origin = blocks[-1], family.first.origin
    own, given = class_name(origin.root), origin.title
    title = escaped(given if given and given != _slug(own) else own)  # a file's name has no case
    doc, entries = (
        origin.doc or model.calls[0].scope.doc or origin.root.doc,
        _shared_entries(blocks),
    )
    shared = _shared_names(entries, model)
    called = list(dict.fromkeys(_top_down(model)))[1:]
    drawn, panels = choose_drawing(blocks, family)
    titles, docs = labels(called, panels), block_docs(called, model)
    prose = {x: {"label": titles.get(x), "doc": escaped(docs.get(x, ""))} for x in called}
    sizes, inputs = _inputs(model, family)
    sections = {
        "nnspec": FORMAT_VERSION,
        "name": _slug(given or own),
        "title": f"{title}-{{variant}}" if family.has_variants else title,
        "source": escaped(origin.source),
        "doc": escaped(doc.removesuffix(".") + ".") if doc else "",
        "notes": _path_notes(origin),
        "inputs": inputs,
        "shared": {shared[key]: _definition(node) for key, node in entries.items()},
        **_graph(model, shared),
        "blocks": {x.name: _block(x, shared, prose[x], drawn.get(x)) for x in called},
        "weights": weights_section(model, shared, family) if with_weights else {},
    }
    sections |= _params(family, shown, sizes)
    columns = [name for name in _varied(family, shown) if name not in family.details]
    sections["poster"] = {"stack": _stems(model)} if stacks(model) else {}
    if len(columns) < len(_varied(family, shown)):
        sections["poster"]["table"] = columns
    return {key: section for key, section in sections.items() if section}


def _path_notes(origin: Origin) -> list[str]:
    """Lest a path that a checkpoint can switch off be taken for a fixed part."""
    uniform = (x for x in origin.consulted if len(x.numbers) == 1)
    values = dict.fromkeys(f"{x.key.rpartition('.')[2]} = {x.numbers[0]:g}" for x in uniform)
    note = f"Drawn for the stored {', '.join(values)}. Other values may take another path."
    return [escaped(note)] if values else []


def _params(family: Family, shown: Mapping[str, Any] | None, sizes: Section) -> Section:
    rows = {x.variant: _written_all(family.values(x, shown)) for x in family.variants}
    varied, first = _varied(family, shown), next(iter(rows.values()))
    common = {name: value for name, value in first.items() if name not in varied}
    table = {
        variant: _one_line({name: value for name, value in row.items() if name not in common})
        for variant, row in rows.items()
    }
    return {"params": common | sizes, "variants": table if family.has_variants else {}}


def _varied(family: Family, shown: Mapping[str, Any] | None) -> list[str]:
    first, *others = (family.values(member, shown) for member in family.variants)
    return [name for name, value in first.items() if any(row[name] != value for row in others)]


def _written_all(values: Section) -> Section:
    return {name: _written(value) for name, value in values.items()}


def _slug(title: str) -> str:
    return re.sub(r"[^\w.-]+", "-", title, flags=re.ASCII).strip("_.-").lower()[:80] or "model"


def _shared_entries(blocks: list[Block]) -> dict[object, Node]:
    """The first node that uses each set of shared weights."""
    nodes = [node for block in blocks for node in block.nodes]
    return {node.example.shared: node for node in reversed(nodes) if node.example.shared}


def _shared_names(entries: dict[object, Node], model: Block) -> SharedNames:
    taken = [*model.input_names, *(node.name for node in model.nodes)]
    hints = (node.key.hint for node in entries.values())
    names = [f"{hint}_layer" if hint in taken else hint for hint in hints]
    return dict(zip(entries, distinct(names, taken), strict=True))


def _top_down(block: Block) -> Iterator[Block]:
    yield block
    for callee in dict.fromkeys(node.key.callee for node in block.nodes):
        if callee:
            yield from _top_down(callee)


def _inputs(model: Block, family: Family) -> tuple[Section, Section]:
    """A param for each size of an input that is free, and the inputs."""
    params: Section = {}
    inputs: Section = {}
    for index, name in enumerate(model.input_names):
        ports = {call.member: call.inputs[index] for call in model.calls}
        x, free = ports[family.first].tensor, free_axes(ports[family.first])
        shape = []
        for axis in range(len(x.shape)):
            sizes = {member: port.tensor.shape[axis] for member, port in ports.items()}
            shape.append(_written(family.value(sizes, f"{name}_size")))
        for axis, param in zip(free, AXIS_NAMES.get(len(free), ()), strict=False):
            if params.get(param, shape[axis]) != shape[axis] or param in family.names:
                param = f"{name}_{param}"
            params[param], shape[axis] = shape[axis], param
        inputs[name] = shape if x.dtype == "float" else {"shape": shape, "dtype": x.dtype}
    return params, inputs


def _block(block: Block, shared: SharedNames, prose: Section, draw: str | None) -> Section:
    found = {key: text for key, text in prose.items() if text}
    hints: Section = {"draw": draw, "kind": kind_of_box(block), "stack": _stems(block) or None}
    if block.details and draw != "inline":
        hints["params"] = [name for name in block.params if name not in block.details]
    if hints := {key: hint for key, hint in hints.items() if hint is not None}:
        found["poster"] = _one_line(hints)
    if block.params:
        defaults = {name: _written(default) for name, default in block.params.items()}
        found["params"] = _one_line(defaults)
    if block.input_names != ["x"]:
        found["inputs"] = block.input_names
    return found | _graph(block, shared)


def _stems(block: Block) -> list[str]:
    return [turns[0].name.rstrip(digits) for turns in stacks(block)]


def _graph(block: Block, shared: SharedNames) -> Section:
    nodes, above, named = {}, block.input_names[:1], node_labels(block)
    for node in block.nodes:
        nodes[node.name] = _node(node, block, above, shared)
        if node in named:
            nodes[node.name]["label"] = named[node]
        if (step := node.example.step) and step.doc:
            nodes[node.name]["doc"] = escaped(step.doc)
        above = [node.name]
    found: Section = {"nodes": nodes} if nodes else {}
    ends = [block.reference(link) for link in block.outputs]
    if ends != above or block.output_names != above:
        pairs = dict(zip(block.output_names, ends, strict=True))
        found["outputs"] = ends if ends == block.output_names else _one_line(pairs)
    return found


def _node(node: Node, block: Block, above: list[str], shared: SharedNames) -> Section:
    settings = {"use": shared[node.example.shared]} if node.example.shared else _definition(node)
    first, *arguments = settings.items()
    fields: Section = dict([first])
    sources = [block.reference(link) for link in node.inputs]
    if construct := node.example.construct:
        wiring = construct.op.wiring(sources).items()
        fields |= {key: _listed(names) for key, names in wiring}
    elif count := node.example.item_count:
        fields["each"] = _listed(sources[:count])
        if sources[count:]:
            fields["from"] = _listed(sources[count:])
    elif sources and sources != above:
        fields["from"] = _listed(sources)
    fields.update(arguments)
    if "when" in node.settings:
        fields["when"] = _written(node.settings["when"])
        is_default = node.inputs and node.otherwise in (None, node.inputs[0])
        if construct or not is_default or _may_be_missing(node.inputs[0], block):
            fields["else"] = block.reference(node.otherwise) if node.otherwise else None
    return fields


def _may_be_missing(link: Link, block: Block) -> bool:
    """Whether it is a part of the result of a node that is not always built."""
    return link.node is not None and "when" in link.node.settings and "." in block.reference(link)


def _listed(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _definition(node: Node) -> Section:
    return {key: _written(value) for key, value in node.settings.items() if key != "when"}


def _written(value: Any) -> Any:
    if value is REQUIRED:
        return Verbatim()
    return mapped(value, lambda item: item.text if isinstance(item, Formula) else item)


def _one_line(fields: Section) -> Verbatim:
    """However long it is: a line for each field would bury the nodes."""
    return Verbatim(flow(fields))
