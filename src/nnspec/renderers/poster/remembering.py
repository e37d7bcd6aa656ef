"""A cache for what depends on one graph alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from nnspec.compiler.graph.checked import Graph

Answer = TypeVar("Answer")


def per_graph(function: Callable[[Graph], Answer]) -> Callable[[Graph], Answer]:
    """Remembers each answer for as long as its graph lives."""
    known: WeakKeyDictionary[Graph, Answer] = WeakKeyDictionary()

    def remembered(graph: Graph) -> Answer:
        if graph not in known:
            known[graph] = function(graph)
        return known[graph]

    return remembered
