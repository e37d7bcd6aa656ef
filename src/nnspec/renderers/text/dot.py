"""The checked graph as Graphviz DOT: a cluster for each block, with nothing folded away."""

from __future__ import annotations

import graphviz

from nnspec.compiler.graph.checked import Graph, Model, Wire
from nnspec.compiler.graph.modes import SINGLE
from nnspec.core.tensors import Value
from nnspec.renderers.poster.constructs import frozen_fact, tally
from nnspec.renderers.poster.kinds import kind_of
from nnspec.renderers.styles import theme_named
from nnspec.renderers.themes import Theme
from nnspec.renderers.typography import cleaned

DASHED = "rounded,filled,dashed"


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
    times = model.times_called()
    for graph, name in names.items():
        cluster = graphviz.Digraph(
            f"cluster {name}", graph_attr={"label": _label(name), "color": colours.rule}
        )
        if not times[graph]:
            cluster.graph_attr["style"] = cluster.edge_attr["style"] = "dashed"
            cluster.node_attr["style"] = DASHED
        _add_graph(cluster, graph, names, colours)
        dot.subgraph(cluster)
    return str(dot.source)


def _label(*lines: str) -> str:
    """Text that Graphviz reads neither as HTML, nor as an entity, nor as an escape."""
    escaped = (graphviz.escape(cleaned(line).replace("&", "&amp;")) for line in lines if line)
    label: str = graphviz.nohtml("\\n".join(escaped))
    return label


def _add_graph(dot: graphviz.Digraph, graph: Graph, names: dict[Graph, str], theme: Theme) -> None:
    def add(
        key: str,
        kind: str,
        value: Value,
        lines: list[str],
        wires: list[Wire | None],
        training_only: bool = False,
    ) -> None:
        own = f"{names[graph]}/{key}"
        dot.node(
            own,
            _label(*lines, str(value)),
            fillcolor=theme.fill(kind),
            color=theme.outline(kind),
            style=DASHED if training_only else None,
        )
        for wire in map(graph.origin, wires):
            if wire is not None and graph.value(wire) is not None:
                port = ".".join(map(str, wire.path)) or None
                source = f"{names[graph]}/{wire.name.partition('.')[0]}"
                dot.edge(source, own, taillabel=port, style="dashed" if training_only else None)

    for name, value in graph.inputs.items():
        if value is not None:
            add(name, "input", value, [name, graph.input_labels.get(name, "")], [])
    for name, node in graph.nodes.items():
        if node.calls:
            first = node.calls[0]
            kind = kind_of(first.target) if isinstance(first.target, Graph) else first.target.kind
            ops = dict.fromkeys(
                names[c.target] if isinstance(c.target, Graph) else c.name
                for c in dict.fromkeys(node.calls)
            )
            copies = "" if node.mode is SINGLE else f" ({node.mode.name} ×{len(node.calls)})"
            if node.control or node.mode.tied:
                copies = f" ({tally(node)})"
            shared = " (shared)" if node.shared else ""
            lines = [
                f"{name}: {' / '.join(ops)}{copies}{shared}",
                first.prose.label or "",
                frozen_fact([node]),
            ]
            add(name, kind, node.result, lines, [*node.reads()], node.training_only)
    for name, wire in graph.outputs.items():
        if (value := graph.value(wire)) is not None:
            add(f"out-{name}", "input", value, [name], [wire], name in graph.training_outputs)
