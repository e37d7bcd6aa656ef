"""Finds the Parameters that reach a module, or leave one, as views.

Under `no_grad` such a view still says that it requires gradients, but has no function to compute
them. Hooks that PyTorch's own tools put on modules, such as `FlopCounterMode`'s, then fail.
"""

from __future__ import annotations

from collections.abc import Iterable

from nnspec.compiler.graph.checked import Graph, Wire
from nnspec.compiler.ops.sources import Parameter


def passed_as_views(graph: Graph) -> set[str]:
    """The names of those nodes. Any change of layout is taken to give a view."""
    viewed: dict[str, set[str]] = {}
    passed: set[str] = set()

    def behind(wires: Iterable[Wire | None]) -> set[str]:
        names = (wire.name.partition(".")[0] for wire in map(graph.origin, wires) if wire)
        return {parameter for name in names for parameter in viewed.get(name, ())}

    for name, node in graph.nodes.items():
        targets = [call.target for call in node.calls]
        if any(isinstance(target, Parameter) for target in targets):
            viewed[name] = {name}
        elif any(isinstance(target, Graph) or not target.inline for target in targets):
            passed |= behind(node.reads())
        elif any(getattr(target, "kind", "") == "layout" for target in targets):
            viewed[name] = behind(node.reads())
    return passed | behind(graph.outputs.values())
