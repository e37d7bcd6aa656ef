"""The checked graph as Graphviz DOT: a cluster for each block, with nothing folded away."""

from __future__ import annotations

import graphviz

from nnspec.compiler.graph.checked import Graph, Model, Wire
from nnspec.compiler.graph.modes import SINGLE
from nnspec.core.tensors import Value
from nnspec.renderers.poster.captions import kind_of
from nnspec.renderers.svg import theme_named
from nnspec.renderers.themes import Theme
from nnspec.renderers.typography import cleaned


def draw_dot(model: Model, theme: str = "light") -> str:
    colours = theme_named(theme)
    ink = {"fontname": "Helvetica", "fontcolor": colours.ink}
    dot = graphviz.Digraph(
        model.name,
        graph_attr={"label": _label(model.title), "labelloc": "t", "bgcolor": colours.paper, **ink},
        node_attr={"shape": "box", "style": "rounded,filled", "ordering": "in", **ink},
        edge_attr={"color": colours.wire, **ink},
    )
    graphs = list(reversed(model.graph.descendants()))
    names = {graph: f"{graph.name}#{number}" for number, graph in enumerate(graphs)}
    for graph, name in names.items():
        cluster = graphviz.Digraph(
            f"cluster {name}", graph_attr={"label": _label(name), "color": colours.rule}
        )
        _add_graph(cluster, graph, names, colours)
        dot.subgraph(cluster)
    return str(dot.source)


def _label(*lines: str) -> str:
    """Text that Graphviz reads neither as HTML, nor as an entity, nor as an escape."""
    escaped = (graphviz.escape(cleaned(line).replace("&", "&amp;")) for line in lines if line)
    label: str = graphviz.nohtml("\\n".join(escaped))
    return label


def _add_graph(dot: graphviz.Digraph, graph: Graph, names: dict[Graph, str], theme: Theme) -> None:
    def add(key: str, kind: str, value: Value, lines: list[str], wires: list[Wire | None]) -> None:
        own = f"{names[graph]}/{key}"
        dot.node(
            own, _label(*lines, str(value)), fillcolor=theme.fill(kind), color=theme.outline(kind)
        )
        for wire in map(graph.origin, wires):
            if wire is not None and graph.value(wire) is not None:
                port = ".".join(map(str, wire.path)) or None
                dot.edge(f"{names[graph]}/{wire.name.partition('.')[0]}", own, taillabel=port)

    for name, value in graph.inputs.items():
        if value is not None:
            add(name, "input", value, [name, graph.input_labels.get(name, "")], [])
    for name, node in graph.nodes.items():
        if node.calls:
            first = node.calls[0]
            kind = kind_of(first.target) if isinstance(first.target, Graph) else first.target.kind
            ops = dict.fromkeys(
                names[c.target] if isinstance(c.target, Graph) else c.name for c in node.calls
            )
            copies = "" if node.mode is SINGLE else f" ({node.mode.name} ×{len(node.calls)})"
            shared = " (shared)" if node.shared else ""
            lines = [f"{name}: {' / '.join(ops)}{copies}{shared}", first.prose.label or ""]
            add(name, kind, node.result, lines, [*node.reads()])
    for name, wire in graph.outputs.items():
        if (value := graph.value(wire)) is not None:
            add(f"out-{name}", "input", value, [name], [wire])
