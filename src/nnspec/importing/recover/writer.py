"""Writes blocks as aligned YAML, with one line for each node."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from nnspec.compiler.language.keys import FORMAT_VERSION
from nnspec.core.tensors import Dtype, Shape
from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.naming import distinct
from nnspec.importing.recover.params import REQUIRED
from nnspec.importing.recover.renames import ignore_rules, rename_rules, weight_keys
from nnspec.importing.recover.text import Formula, flow, quoted

AXIS_NAMES = {1: ("length",), 2: ("height", "width"), 3: ("frames", "height", "width")}


@dataclass
class Input:
    name: str
    shape: Shape
    dtype: Dtype
    free: list[int] = field(default_factory=list)  # the axes that may take other sizes


@dataclass
class Header:
    name: str
    title: str
    source: str
    inputs: list[Input]
    comments: list[str] = field(default_factory=list)


def spec_text(header: Header, blocks: list[Block], saved: Collection[str]) -> str:
    *inner, model = blocks
    entries = {n.example.shared: n for b in blocks[::-1] for n in b.nodes[::-1] if n.example.shared}
    taken = [*model.input_names, *(node.name for node in model.nodes)]
    names = [f"{n.key[0]}_layer" if n.key[0] in taken else n.key[0] for n in entries.values()]
    shared = dict(zip(entries, distinct(names, taken), strict=True))
    lines = [f"# {comment}" for comment in header.comments]
    lines += [f"nnspec: {FORMAT_VERSION}", f"name: {header.name}", f"title: {quoted(header.title)}"]
    lines += [f"source: {quoted(header.source)}", *_inputs(header.inputs), ""]
    if shared:
        rows = {shared[key]: _fields(_definition(node)) for key, node in entries.items()}
        lines += ["shared:", *_aligned(rows, 2), ""]
    lines += _graph(model, shared, 0)
    if inner:
        lines += ["", "blocks:"]
    for block in list(dict.fromkeys(_top_down(model)))[1:]:
        lines += [f"  {block.name}:", *_block_header(block), *_graph(block, shared, 4)]
    return "\n".join([*lines, *_weights(model, shared, saved), ""])


def _top_down(block: Block) -> Iterator[Block]:
    yield block
    callees = (call.block for node in block.nodes for call in node.example.calls)
    for callee in dict.fromkeys(filter(None, callees)):
        yield from _top_down(callee)


def _inputs(inputs: list[Input]) -> Iterator[str]:
    params: dict[str, int] = {}
    rows = {}
    for x in inputs:
        sizes: list[Any] = list(x.shape)
        for axis, name in zip(x.free, AXIS_NAMES.get(len(x.free), ()), strict=False):
            name = name if params.get(name, x.shape[axis]) == x.shape[axis] else f"{x.name}_{name}"
            params[name], sizes[axis] = x.shape[axis], Formula(name)
        typed = _fields({"shape": sizes, "dtype": x.dtype})
        rows[x.name] = flow(sizes) if x.dtype == "float" else typed
    if params:
        yield f"params: {_fields(params)}"
    yield from ("inputs:", *_aligned(rows, 2))


def _block_header(block: Block) -> Iterator[str]:
    if block.params:
        written = (k if v is REQUIRED else f"{k}: {flow(v)}" for k, v in block.params.items())
        yield f"    params: {{{', '.join(written)}}}"
    if block.input_names != ["x"]:
        yield f"    inputs: {flow(block.input_names)}"


def _graph(block: Block, shared: dict[object, str], indent: int) -> list[str]:
    rows, above = {}, block.input_names[:1]
    for node in block.nodes:
        rows[node.name] = _fields(_node(node, block, above, shared))
        above = [node.name]
    lines = [f"{' ' * indent}nodes:", *_aligned(rows, indent + 2)] if rows else []
    ends = [block.reference(link) for link in block.outputs]
    if ends != above or (not indent and block.output_names != above):
        named = dict(zip(block.output_names, ends, strict=True))
        lines.append(f"{' ' * indent}outputs: {flow(ends) if ends == [*named] else _fields(named)}")
    return lines


def _definition(node: Node) -> dict[str, Any]:
    return {key: value for key, value in node.settings.items() if key != "when"}


def _node(node: Node, block: Block, above: list[str], shared: dict[object, str]) -> dict[str, Any]:
    settings = {"use": shared[node.example.shared]} if node.example.shared else _definition(node)
    first, *rest = settings.items()
    sources = [block.reference(link) for link in node.inputs]
    wiring = {"from": sources[0] if len(sources) == 1 else sources}
    fields = dict([first, *(wiring.items() if sources not in (above, []) else ()), *rest])
    if "when" in node.settings:
        fields["when"] = node.settings["when"]
        otherwise: Link | None = node.otherwise
        if not node.inputs or otherwise not in (None, node.inputs[0]):
            fields["else"] = otherwise and block.reference(otherwise)
    return fields


def _weights(model: Block, shared: dict[object, str], saved: Collection[str]) -> list[str]:
    keys = weight_keys(model, shared)
    rules = {rule.pattern: quoted(rule.replacement) for rule in rename_rules(keys)}
    ignored = ignore_rules(saved, {".".join(theirs for _, theirs in key if theirs) for key in keys})
    lines = ["  rename:", *_aligned(rules, 4)] if rules else []
    lines += [f"  ignore: {flow(ignored)}"] if ignored else []
    return ["", "weights:", *lines] if lines else []


def _fields(fields: dict[str, Any]) -> str:
    return f"{{{', '.join(f'{key}: {flow(value)}' for key, value in fields.items())}}}"


def _aligned(rows: dict[str, str], indent: int) -> list[str]:
    width = max(map(len, rows), default=0) + 1
    return [f"{' ' * indent}{f'{name}:':<{width}} {text}" for name, text in rows.items()]
