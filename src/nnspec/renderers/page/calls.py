"""The description, shapes and arguments of a call, for the inspector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nnspec.compiler.graph.checked import Call, Graph, Node
from nnspec.compiler.language.evaluate import show
from nnspec.core.tensors import Bundle, Value
from nnspec.renderers.poster.listing import side_by_side
from nnspec.renderers.typography import cleaned

Json = dict[str, Any]
Row = list[str]  # a name and a value
LONGEST_VALUE = 200


def call_details(nodes: list[Node], call: Call) -> Json:
    """One call of the last of `nodes`. The others are the reshapes that are folded into its box."""
    inputs, arguments = list(call.inputs), _arguments(call)
    if len(nodes) > 1:
        arguments = [
            [f"{node.name}.{name}", value]
            for node in nodes
            for name, value in _arguments(node.calls[0])
        ]
        inputs[-1] = nodes[0].calls[0].inputs[0]
    if isinstance(call.target, Graph):
        named, results = list(call.target.inputs.items()), list(call.target.outputs)
    else:
        named = [(str(n) if len(inputs) > 1 else "", value) for n, value in enumerate(inputs, 1)]
        results = []
    return {
        "description": description([call]),
        "inputs": shape_rows(named),
        "outputs": shape_rows([(results[0] if len(results) == 1 else "", call.result)]),
        "arguments": arguments,
        "parameters": f"{call.parameters:,}",
        "flops": f"{call.flops:,}",
    }


def _arguments(call: Call) -> list[Row]:
    """Defaults and inferred widths included."""
    if isinstance(call.target, Graph):
        return value_rows(call.target.params)
    values = dict(call.target) | call.target.widths(call.operands)
    return value_rows({name: value for name, value in values.items() if value is not None})


def value_rows(values: dict[str, Any]) -> list[Row]:
    return [[name, _shortened(show(value))] for name, value in values.items()]


def _shortened(text: str) -> str:
    return f"{text[:LONGEST_VALUE]}…" if len(text) > LONGEST_VALUE else text


def shape_rows(values: Iterable[tuple[str, Value]]) -> list[Row]:
    """A row for each tensor, named as a reference would pick it."""
    rows = []
    for name, value in values:
        if isinstance(value, Bundle):
            picks = value.names or map(str, range(len(value.items)))
            names = (f"{name}.{pick}".lstrip(".") for pick in picks)
            rows += shape_rows(zip(names, value.items, strict=True))
        elif value is not None:
            rows.append([name, str(value)])
    return rows


def description(calls: list[Call]) -> list[str]:
    """What the spec says of the node, then what is said of the block or op that it calls."""
    texts: dict[object, list[str]] = {}
    for call in calls:
        if isinstance(call.target, Graph):
            about = [call.target.prose.doc, *call.target.prose.notes]
        else:
            about = [" ".join((type(call.target).__doc__ or "").partition("\n\n")[0].split())]
        for owner, said in (("", [call.prose.doc, *call.prose.notes]), (call.name, about)):
            for position, text in enumerate(said):
                if text:
                    texts.setdefault((owner, position), []).append(cleaned(text))
    return unique(map(side_by_side, texts.values()))


def unique(texts: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
