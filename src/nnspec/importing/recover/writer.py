"""Lays blocks out as a spec: the plain data that the language's printer writes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from nnspec.compiler.language.keys import FORMAT_VERSION
from nnspec.compiler.language.printing import Verbatim, flow
from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.constructs import expert_keys
from nnspec.importing.recover.naming import class_name, distinct, escaped
from nnspec.importing.recover.params import REQUIRED, Formula
from nnspec.importing.recover.renames import rename_rules, segment_rules, source_key, weight_keys
from nnspec.importing.recover.sizes import free_axes
from nnspec.importing.recover.steps import Origin, mapped

AXIS_NAMES = {1: ("length",), 2: ("height", "width"), 3: ("frames", "height", "width")}
Section = dict[str, Any]
SharedNames = dict[object, str]  # by `Part.shared`


def spec_data(blocks: list[Block], origin: Origin) -> Section:
    """The last of `blocks` is the model."""
    model, title = blocks[-1], origin.title or class_name(origin.root)
    entries = _shared_entries(blocks)
    shared = _shared_names(entries, model)
    called = list(dict.fromkeys(_top_down(model)))[1:]
    sections = {
        "nnspec": FORMAT_VERSION,
        "name": _slug(title),
        "title": escaped(title),
        "source": origin.source,
        **_inputs(model),
        "shared": {shared[key]: _definition(node) for key, node in entries.items()},
        **_graph(model, shared),
        "blocks": {block.name: _block(block, shared) for block in called},
        "weights": _weights(model, shared, origin.saved_keys),
    }
    return {key: section for key, section in sections.items() if section}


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


def _inputs(model: Block) -> Section:
    """The inputs, and a param for each of their sizes that is free."""
    params: dict[str, int] = {}
    inputs: Section = {}
    for name, port in zip(model.input_names, model.calls[0].inputs, strict=True):
        x, free = port.tensor, free_axes(port)
        shape: list[int | str] = list(x.shape)
        for axis, param in zip(free, AXIS_NAMES.get(len(free), ()), strict=False):
            if params.get(param, x.shape[axis]) != x.shape[axis]:
                param = f"{name}_{param}"
            params[param], shape[axis] = x.shape[axis], param
        inputs[name] = shape if x.dtype == "float" else {"shape": shape, "dtype": x.dtype}
    return {"params": params, "inputs": inputs}


def _block(block: Block, shared: SharedNames) -> Section:
    found: Section = {}
    if block.params:
        defaults = {name: _written(default) for name, default in block.params.items()}
        found["params"] = _one_line(defaults)
    if block.input_names != ["x"]:
        found["inputs"] = block.input_names
    return found | _graph(block, shared)


def _graph(block: Block, shared: SharedNames) -> Section:
    nodes, above = {}, block.input_names[:1]
    for node in block.nodes:
        nodes[node.name] = _node(node, block, above, shared)
        above = [node.name]
    found: Section = {"nodes": nodes} if nodes else {}
    ends = [block.reference(link) for link in block.outputs]
    if ends != above or block.output_names != above:
        named = dict(zip(block.output_names, ends, strict=True))
        found["outputs"] = ends if ends == block.output_names else _one_line(named)
    return found


def _node(node: Node, block: Block, above: list[str], shared: SharedNames) -> Section:
    settings = {"use": shared[node.example.shared]} if node.example.shared else _definition(node)
    first, *arguments = settings.items()
    fields: Section = dict([first])
    sources = [block.reference(link) for link in node.inputs]
    if construct := node.example.construct:
        wiring = construct.op.wiring(sources).items()
        fields |= {key: names[0] if len(names) == 1 else names for key, names in wiring}
    elif sources and sources != above:
        fields["from"] = sources[0] if len(sources) == 1 else sources
    fields.update(arguments)
    if "when" in node.settings:
        fields["when"] = _written(node.settings["when"])
        if construct or not node.inputs or node.otherwise not in (None, node.inputs[0]):
            fields["else"] = block.reference(node.otherwise) if node.otherwise else None
    return fields


def _definition(node: Node) -> Section:
    return {key: _written(value) for key, value in node.settings.items() if key != "when"}


def _weights(model: Block, shared: SharedNames, saved: Collection[str]) -> Section:
    keys = weight_keys(model, shared)
    found: Section = {}
    if rules := rename_rules(keys):
        found["rename"] = {rule.pattern: rule.replacement for rule in rules}
    experts = expert_keys(step for part in model.calls[0].parts for step in part.steps())
    used = {*map(source_key, keys), *experts.pop("all")}
    for rule, listed in experts.items():
        if listed:
            found[rule] = segment_rules(listed, used.difference(listed))
    if ignored := segment_rules(saved, used):
        found["ignore"] = ignored
    return found


def _written(value: Any) -> Any:
    if value is REQUIRED:
        return Verbatim()
    return mapped(value, lambda item: item.text if isinstance(item, Formula) else item)


def _one_line(fields: Section) -> Verbatim:
    """However long it is: a line for each field would bury the nodes."""
    return Verbatim(flow(fields))
