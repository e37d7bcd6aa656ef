"""Tags: the stubs that name a panel's outputs, and carry a tensor from one part to the next."""

from __future__ import annotations

from collections.abc import Callable

from nnspec.compiler.graph.checked import Graph, Node, Wire
from nnspec.compiler.graph.modes import SINGLE
from nnspec.renderers.poster.captions import is_tag
from nnspec.renderers.poster.sketch import Item, Port, Sketch

Tagger = Callable[[Item], str | None]  # the tag of an input or output, if it has one


def every_output(item: Item) -> str | None:
    return item.name if item.role == "output" else None


def output_tagger(items: Sketch) -> Tagger:
    """A block's outputs need no tag if there is one, and it is plainly the end."""
    outputs = [item for item in items.values() if item.role == "output"]
    steps = [item for item in items.values() if item.role == "node"]
    read = {port.key for item in steps for port in item.feeds}
    ends = [[Port(item.key)] for item in steps if item.key not in read]
    plain = len(outputs) == 1 and ends == [outputs[0].feeds]
    return (lambda item: None) if plain else every_output


def linking_tagger(root: Graph, part: Node, copy: int) -> Tagger:
    """For one copy of a main part: each tag is the name that the other parts use too."""
    feeds = (*part.items[copy : copy + 1], *part.wires)
    result = Wire(part.name, (copy,) if part.mode.gathers else ())

    def tagger(item: Item) -> str | None:
        if item.role == "output":
            outputs = list(item.graph.outputs)
            return _tag(root, result.item(outputs.index(item.name)) if outputs[1:] else result)
        wire = root.origin(feeds[list(item.graph.inputs).index(item.name)])
        return _tag(root, wire) if wire and wire.name in root.nodes else None

    return tagger


def _tag(root: Graph, wire: Wire) -> str:
    """The name of the model output that a tensor is, or else of the part's output."""
    for name, written in root.outputs.items():
        output = root.origin(written)
        if output and wire.name == output.name and wire.path[: len(output.path)] == output.path:
            return ".".join([name, *map(str, wire.path[len(output.path) :])])
    part = root.nodes[wire.name]
    block = part.calls[0].target
    named = part.mode is SINGLE and len(wire.path) == 1
    if not (named and isinstance(block, Graph) and len(block.outputs) > 1):
        return ".".join([wire.name, *map(str, wire.path)])
    name, inner = list(block.outputs.items())[wire.path[0]]
    if any(other is not block and name in other.outputs for other in root.children()):
        return f"{wire.name}.{name}"
    producer = block.nodes.get(inner.name) if inner else None
    label = producer.calls[0].prose.label if producer and producer.calls else None
    if label and is_tag(label):
        return label
    return name.upper() if len(name) <= 3 else name
