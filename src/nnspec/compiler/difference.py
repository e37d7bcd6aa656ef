"""What changed between two models, node by node.

A change is reported where it was made. Inside a block whose arguments or inputs have
changed, the new widths are mere consequences, so only changes to the block itself count.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from nnspec.compiler.graph import Call, Graph, Model, Node, Wire, names_of
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import names_in
from nnspec.compiler.language.spec import Formula, NodeDef

Kind = Literal["added", "removed", "changed", "reshaped"]
SHAPE_DEPTH = 2  # shapes that merely follow are listed for the model's parts and their nodes


@dataclass(frozen=True)
class Change:
    kind: Kind
    path: str  # of the first place where it shows
    block: str
    node: str
    details: tuple[str, ...]
    parameters: int = 0  # the change in each, over all places
    flops: int = 0
    places: int = 1
    # The part of `parameters` that lies in each shared entry, which counts only once.
    shared: tuple[tuple[str, int], ...] = ()

    def plus(self, other: Change) -> Change:
        """The same change at two places."""
        twice = sum(amount for name, amount in other.shared if name in dict(self.shared))
        return replace(
            self,
            parameters=self.parameters + other.parameters - twice,
            flops=self.flops + other.flops,
            places=self.places + other.places,
            shared=tuple((dict(other.shared) | dict(self.shared)).items()),
        )

    def inside(self, node: Node, path: str) -> Change:
        """As seen from the graph that holds `node`."""
        own = self.parameters - sum(amount for _, amount in self.shared)
        shared = (*self.shared, (node.shared, own)) if node.shared else self.shared
        return replace(self, path=f"{path}.{self.path}", shared=shared)


@dataclass
class Difference:
    old: Model
    new: Model
    params: dict[str, tuple[str, str]] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    # For a marked-up poster, by graph of the new model.
    marks: dict[tuple[Graph, str], Kind] = field(default_factory=dict)
    changed_within: set[tuple[Graph, str]] = field(default_factory=set)
    removed: dict[Graph, dict[str, tuple[Graph, Node]]] = field(default_factory=dict)


def compare(old: Model, new: Model) -> Difference:
    return _Comparison(old, new).found


class _Comparison:
    def __init__(self, old: Model, new: Model) -> None:
        self.found = found = Difference(old, new)
        for name in old.params | new.params:
            before, after = (
                show(m.params[name]) if name in m.params else "absent" for m in (old, new)
            )
            if before != after:
                found.params[name] = before, after
        self.known: dict[tuple[Graph, Graph, int], list[Change]] = {}
        found.changes = [*_ends(old, new), *self.graphs(old.graph, new.graph, 1)]

    def graphs(self, old: Graph, new: Graph, depth: int) -> list[Change]:
        key = old, new, min(depth, SHAPE_DEPTH + 1)
        if key not in self.known:
            merged: dict[object, Change] = {}
            for change in self.nodes(old, new, depth):
                # The same node, added at another width, is still the same change.
                details = change.details[: 1 if change.kind in ("added", "removed") else None]
                identity = change.kind, change.block, change.node, details
                merged[identity] = merged[identity].plus(change) if identity in merged else change
            self.known[key] = list(merged.values())
        return self.known[key]

    def nodes(self, old: Graph, new: Graph, depth: int) -> Iterator[Change]:
        before, after = ({name: n for name, n in g.nodes.items() if n.calls} for g in (old, new))
        block = "" if depth == 1 else new.name
        for name, node in before.items():
            if name not in after:
                self.found.removed.setdefault(new, {})[name] = old, node
                details = names_of(node.calls), str(node.result)
                yield Change("removed", name, block, name, details, -node.parameters, -node.flops)
        for name, wire in new.outputs.items():
            sources = _reference(old, old.outputs.get(name)), _reference(new, wire)
            if name in old.outputs and sources[0] != sources[1]:
                yield Change(
                    "changed",
                    f"outputs.{name}",
                    block,
                    f"outputs.{name}",
                    (f"from: {' → '.join(sources)}",),
                )
        follows = depth > 1 and (old.params, old.inputs) != (new.params, new.inputs)
        for name, node in after.items():
            if (earlier := before.get(name)) is None:
                self.found.marks[new, name] = "added"
                details = names_of(node.calls), str(node.result)
                yield Change("added", name, block, name, details, node.parameters, node.flops)
                continue
            edits = tuple(self.edits(old, earlier, new, node, follows))
            shape = (f"{earlier.result} → {node.result}",) * (
                str(earlier.result) != str(node.result)
            )
            costs = node.parameters - earlier.parameters, node.flops - earlier.flops
            if edits:
                self.found.marks[new, name] = "changed"
                yield Change("changed", name, block, name, edits + shape * (not follows), *costs)
            elif shape and depth <= SHAPE_DEPTH and not (depth > 1 and old.params != new.params):
                yield Change("reshaped", name, block, name, shape, *costs)
            for index, (a, b) in enumerate(zip(earlier.calls, node.calls, strict=False)):
                if isinstance(a.target, Graph) and isinstance(b.target, Graph) and a.name == b.name:
                    prefix = name if node.mode == "single" else f"{name}.{index}"
                    deeper = depth + 1 if node.mode == "single" else SHAPE_DEPTH + 1
                    for change in self.graphs(a.target, b.target, deeper):
                        if change.kind != "reshaped":
                            self.found.changed_within.add((new, name))
                        yield change.inside(node, prefix)

    def edits(self, old: Graph, before: Node, new: Graph, after: Node, follows: bool) -> list[str]:
        """`follows` says that values may differ merely because the block's arguments do."""
        was = self.found.old.spec.shared.get(before.shared or "", before.definition)
        now = self.found.new.spec.shared.get(after.shared or "", after.definition)
        facts = {
            "op": (names_of(before.calls), names_of(after.calls)),
            "from": (_sources(old, before), _sources(new, after)),
            "use": (before.shared or "none", after.shared or "none"),
        }
        if not follows or self.rewritten(was.repeat, now.repeat, new):
            facts["copies"] = str(len(before.calls)), str(len(after.calls))
        if names_of(before.calls) == names_of(after.calls):
            for name in was.arguments | now.arguments:
                if not follows or self.rewritten(_formula(was, name), _formula(now, name), new):
                    copies = min(len(before.calls), len(after.calls))
                    facts[name] = _values(before, name, copies), _values(after, name, copies)
            facts = facts | dict(self.new_defaults(before.calls[0], after.calls[0]))
        return [f"{name}: {a} → {b}" for name, (a, b) in facts.items() if a != b]

    def new_defaults(self, before: Call, after: Call) -> Iterator[tuple[str, tuple[str, str]]]:
        """The params that neither call gives, and whose defaults have been edited."""
        old, new = before.target, after.target
        if isinstance(old, Graph) and isinstance(new, Graph):
            for name in (name for name in new.params if name in old.params):
                defaults = old.definition.params[name].value, new.definition.params[name].value
                given = name in before.arguments or name in after.arguments
                if not given and self.rewritten(*defaults, new):
                    yield name, (show(old.params[name]), show(new.params[name]))

    def rewritten(self, before: Formula | None, after: Formula | None, graph: Graph) -> bool:
        """Whether a formula is new, or reads a model param that has changed."""
        if before is None or after is None:
            return before is not after
        model_params = (name for name in names_in(after.expr) if name not in graph.params)
        return before.expr != after.expr or any(name in self.found.params for name in model_params)


def _formula(node: NodeDef, name: str) -> Formula | None:
    return node.arguments[name].formula if name in node.arguments else None


def _values(node: Node, name: str, copies: int) -> str:
    """An argument's value, or each copy's if they differ."""
    values = [_argument(call, name) for call in node.calls[:copies]]
    return values[0] if len(set(values)) == 1 else f"({', '.join(values)})"


def _argument(call: Call, name: str) -> str:
    values = call.target.params if isinstance(call.target, Graph) else dict(call.target)
    return show(values.get(name))


def _reference(graph: Graph, wire: Wire | None) -> str:
    wire = graph.origin(wire)
    if wire is None:
        return "none"
    steps = [wire.name]
    for depth, index in enumerate(wire.path):
        names = getattr(graph.value(Wire(wire.name, wire.path[:depth])), "names", ())
        steps.append(names[index] if names else str(index))
    return ".".join(steps)


def _sources(graph: Graph, node: Node) -> str:
    wires = node.reads()
    if wires and wires[0].path:  # a whole list goes by its own name, whatever its length
        whole = Wire(wires[0].name, wires[0].path[:-1])
        if wires == [whole.item(n) for n in range(len(getattr(graph.value(whole), "items", ())))]:
            wires = [whole]
    names = [_reference(graph, wire) for wire in wires]
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _ends(old: Model, new: Model) -> Iterator[Change]:
    for end, before, after in (
        ("input", old.graph.inputs, new.graph.inputs),
        ("output", old.outputs, new.outputs),
    ):
        for name in before | after:
            path, shapes = (
                f"{end} {name}",
                [str(side[name]) for side in (before, after) if name in side],
            )
            if len(shapes) == 1:
                yield Change("added" if name in after else "removed", path, "", path, tuple(shapes))
            elif shapes[0] != shapes[1]:
                yield Change("reshaped", path, "", path, (" → ".join(shapes),))
