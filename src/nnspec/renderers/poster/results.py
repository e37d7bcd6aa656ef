"""What a box calls its results."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Graph
from nnspec.core.tensors import Bundle
from nnspec.renderers.poster.content import Box


def result_names(box: Box) -> list[str]:
    """Empty for a primitive, whose few results have a meaning each."""
    nodes = box.members[0][1] if box.members else []
    if not nodes or not isinstance(result := nodes[-1].result, Bundle):
        return []
    if box.kind != "opaque" and not isinstance(nodes[-1].calls[0].target, Graph):
        return []
    return list(result.names) or [""] * len(result.items)
