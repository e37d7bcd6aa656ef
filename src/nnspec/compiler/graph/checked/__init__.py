"""The checked graph: one variant of a spec, with every value and shape known.

It keeps the spec's hierarchy. A `Graph` is one way of calling a block; identical calls
share one `Graph`, so a model of any depth is only as large as its distinct parts.
"""

from nnspec.compiler.graph.checked.graphs import (
    COPIES,
    Call,
    Counts,
    Graph,
    Node,
    Prose,
    Wire,
    called_by,
    copies_of,
    names_of,
    replaced,
)
from nnspec.compiler.graph.checked.model import Model

__all__ = [
    "COPIES",
    "Call",
    "Counts",
    "Graph",
    "Model",
    "Node",
    "Prose",
    "Wire",
    "called_by",
    "copies_of",
    "names_of",
    "replaced",
]
