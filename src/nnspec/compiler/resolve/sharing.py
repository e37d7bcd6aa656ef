"""Whether two calls of a shared entry can be served by one module."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Call, Graph
from nnspec.compiler.language.evaluate import show
from nnspec.core.tensors import show_shape


def difference(first: Call, other: Call, path: str) -> str | None:
    """What would have to differ between the two modules, if anything."""
    a, b = first.target, other.target
    if a is b:
        return None
    if first.name != other.name:
        return f"`{path}` would be both {first.name} and {other.name}"
    if isinstance(a, Graph) and isinstance(b, Graph):
        return _graph_difference(a, b, path)
    wanted = dict(other.weights(path))
    for key, weight in first.weights(path):
        if key in wanted and weight != wanted[key]:
            shapes = f"{show_shape(weight.shape)} and {show_shape(wanted[key].shape)}"
            return f"`{key}` would be both {shapes}"
    for name, value in first.arguments.items():
        if not getattr(a, "rereads", False) and value != other.arguments[name]:
            return _both(name, path, value, other.arguments[name])
    return None


def _both(name: str, path: str, first: object, other: object) -> str:
    return f"`{name}` of `{path}` would be both {show(first)} and {show(other)}"


def _graph_difference(a: Graph, b: Graph, path: str) -> str | None:
    for name, value in a.params.items():
        if value != b.params[name]:
            return _both(name, path, value, b.params[name])
    for one, two in zip(a.nodes.values(), b.nodes.values(), strict=True):
        if one.shared:
            continue
        if len(one.calls) != len(two.calls) and (
            one.mode == two.mode or one.parameters or two.parameters
        ):
            return f"`{path}.{one.name}` would be built {len(one.calls)} and {len(two.calls)} times"
        for pair in dict.fromkeys(zip(one.calls, two.calls, strict=False)):
            if why := difference(*pair, f"{path}.{one.name}"):
                return why
    return None
