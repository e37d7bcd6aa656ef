"""What changed between two models, node by node.

A change is reported where it was made. Inside a block whose arguments or inputs have
changed, the new widths are mere consequences, so only changes to the block itself count.
Whether anything changed is for the fingerprint to say, and not for the listing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from nnspec.compiler.graph.checked import Call, Graph, Model, Node, Wire, names_of
from nnspec.compiler.graph.fingerprint import accepted_sizes, fingerprint, full_digest, rereading
from nnspec.compiler.language.definitions import Formula, NodeDef
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import literal, names_in, reads_in, unparse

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
    # For an `each` that has only gained copies: those.
    new_copies: dict[tuple[Graph, str], set[Call]] = field(default_factory=dict)
    removed: dict[Graph, dict[str, tuple[Graph, Node]]] = field(default_factory=dict)

    @cached_property
    def old_blocks(self) -> set[str]:
        return {graph.name for graph in self.old.graph.descendants()}


def compare(old: Model, new: Model) -> Difference:
    """It has no `changes` if and only if the two have the same fingerprint."""
    if full_digest(old) == full_digest(new):
        return Difference(old, new, _changed_params(old, new))
    for with_consequences in (False, True):
        found = _Comparison(old, new, with_consequences).found
        if found.changes:
            return found
    details = (f"fingerprint: {fingerprint([old])} → {fingerprint([new])}",)
    found.changes = [Change("changed", "model", "", "model", details)]
    return found


def _changed_params(old: Model, new: Model) -> dict[str, tuple[str, str]]:
    changed = {}
    for name in old.params | new.params:
        if name not in old.params:
            changed[name] = "absent", show(new.params[name])
        elif name not in new.params:
            changed[name] = show(old.params[name]), "absent"
        elif literal(old.params[name]) != literal(new.params[name]):
            changed[name] = _told_apart([old.params[name]], [new.params[name]])
    return changed


class _Comparison:
    def __init__(self, old: Model, new: Model, with_consequences: bool) -> None:
        self.found = found = Difference(old, new, _changed_params(old, new))
        self.with_consequences = with_consequences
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
        yield from _reordered("inputs", block, old.inputs, new.inputs)
        yield from _reordered("outputs", block, old.outputs, new.outputs)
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
        follows = follows and not self.with_consequences
        for name, node in after.items():
            if (earlier := before.get(name)) is None:
                self.found.marks[new, name] = "added"
                details = names_of(node.calls), str(node.result)
                yield Change("added", name, block, name, details, node.parameters, node.flops)
                continue
            pairs = _paired(earlier, node)
            facts = self.edits(old, earlier, new, node, follows)
            edits = tuple(f"{fact}: {a} → {b}" for fact, (a, b) in facts.items())
            shape: tuple[str, ...] = ()
            if str(earlier.result) != str(node.result):
                shape = (f"{earlier.result} → {node.result}",)
            costs = node.parameters - earlier.parameters, node.flops - earlier.flops
            if edits:
                self.mark(old, earlier, new, node, set(facts))
                yield Change(
                    "changed", name, block, name, edits if follows else edits + shape, *costs
                )
            elif shape and depth <= SHAPE_DEPTH and not (depth > 1 and old.params != new.params):
                yield Change("reshaped", name, block, name, shape, *costs)
            for a, index in pairs:
                b = node.calls[index]
                if isinstance(a.target, Graph) and isinstance(b.target, Graph) and a.name == b.name:
                    deeper = SHAPE_DEPTH + 1 if node.mode.numbered else depth + 1
                    inner = self.graphs(a.target, b.target, deeper)
                    if any(change.kind != "reshaped" for change in inner):
                        self.found.changed_within.add((new, name))
                    elif not any(change.parameters for change in inner):
                        continue  # the block's own row says all that there is to say
                    yield from (change.inside(node, node.copy_name(index)) for change in inner)

    def mark(self, old: Graph, before: Node, new: Graph, after: Node, facts: set[str]) -> None:
        """A node has not changed if it only reads what was put before it, or reads past a gap."""
        was, now = _inputs_kept(old, before, new), _inputs_kept(new, after, old)
        if facts == {"from"} and was == now:
            return
        self.found.marks[new, after.name] = "changed"
        if after.mode.gathers and facts <= {"copies", "from"}:
            kept = {after.calls[index] for _, index in _paired(before, after)}
            if len(kept) == len(before.calls) < len(after.calls):
                self.found.new_copies[new, after.name] = set(after.calls) - kept

    def edits(
        self, old: Graph, before: Node, new: Graph, after: Node, follows: bool
    ) -> dict[str, tuple[str, str]]:
        """`follows` says that values may differ merely because the block's arguments do."""
        was = self.found.old.spec.shared.get(before.shared or "", before.definition)
        now = self.found.new.spec.shared.get(after.shared or "", after.definition)
        facts = {
            "op": _targets(before, after),
        }
        if _references(old, before) != _references(new, after):
            facts["from"] = _sources(old, before), _sources(new, after)
        facts["use"] = before.shared or "none", after.shared or "none"
        if not follows or self.rewritten(was.copies, now.copies, old, new):
            facts["copies"] = str(len(before.calls)), str(len(after.calls))
        facts |= _constructs(before, after)
        if len(before.calls) == len(after.calls):
            facts["mode"] = before.mode.name, after.mode.name
        if facts["op"][0] == facts["op"][1]:
            for name in was.arguments | now.arguments:
                formulas = _formula(was, name), _formula(now, name)
                if not follows or self.rewritten(*formulas, old, new):
                    facts[name] = self.argument(before, after, name)
            facts = facts | dict(self.new_defaults(before.calls[0], after.calls[0]))
        return {name: (a, b) for name, (a, b) in facts.items() if a != b}

    def argument(self, before: Node, after: Node, name: str) -> tuple[str, str]:
        """Its values, or if they agree only at the declared size, its formulas."""
        pairs = _paired(before, after)
        old, new = _told_apart(
            _values([call for call, _ in pairs], name),
            _values([after.calls[index] for _, index in pairs], name),
        )
        if old != new:
            return old, new
        was = rereading(self.found.old, before, before.calls[0]).get(name)
        now = rereading(self.found.new, after, after.calls[0]).get(name)
        return unparse(was.expr) if was else old, unparse(now.expr) if now else new

    def new_defaults(self, before: Call, after: Call) -> Iterator[tuple[str, tuple[str, str]]]:
        """The params that neither call gives, and whose defaults have been edited."""
        old, new = before.target, after.target
        if isinstance(old, Graph) and isinstance(new, Graph):
            for name in (name for name in new.params if name in old.params):
                defaults = old.definition.params[name].value, new.definition.params[name].value
                given = name in before.arguments or name in after.arguments
                if not given and self.rewritten(*defaults, old, new):
                    yield name, _told_apart([old.params[name]], [new.params[name]])

    def rewritten(self, was: Formula | None, now: Formula | None, old: Graph, new: Graph) -> bool:
        """Whether a formula is new, or a name in it has another meaning or a new model param's."""
        if was is None or now is None:
            return was is not now
        if was.expr != now.expr:
            return True
        for read in reads_in(now.expr):
            if old.origin(old.read_wires.get(read)) != new.origin(new.read_wires.get(read)):
                return True
        names = names_in(now.expr)
        if any((name in old.params) != (name in new.params) for name in names):
            return True
        return any(name in self.found.params for name in names if name not in new.params)


def _formula(node: NodeDef, name: str) -> Formula | None:
    return node.arguments[name].formula if name in node.arguments else None


def _paired(before: Node, after: Node) -> list[tuple[Call, int]]:
    """Each old copy, and the number of the new one that it has become.

    An `each` may gain a copy anywhere, so there they go by the shape of their own input.
    """
    shapes = [str(call.inputs[:1]) for call in after.calls] if after.mode.gathers else []
    if len(before.calls) < len(shapes) == len(set(shapes)):
        own = [str(call.inputs[:1]) for call in before.calls]
        if len(set(own) & set(shapes)) == len(own):
            return list(zip(before.calls, map(shapes.index, own), strict=True))
    return list(zip(before.calls, range(len(after.calls)), strict=False))


def _values(calls: list[Call], name: str) -> list[object]:
    """An argument's value in each copy."""
    targets = (call.target for call in calls)
    return [t.params.get(name) if isinstance(t, Graph) else dict(t).get(name) for t in targets]


def _told_apart(old: list[object], new: list[object]) -> tuple[str, str]:
    """The values of each copy, before and after, rounded unless that would hide a change."""
    rounded = _by_copy(list(map(show, old))), _by_copy(list(map(show, new)))
    if rounded[0] != rounded[1]:
        return rounded
    return _by_copy(list(map(literal, old))), _by_copy(list(map(literal, new)))


def _by_copy(texts: list[str]) -> str:
    return texts[0] if len(set(texts)) == 1 else f"({', '.join(texts)})"


def _targets(before: Node, after: Node) -> tuple[str, str]:
    """What two nodes call, in as few words as tell them apart."""
    if names_of(before.calls) != names_of(after.calls):
        return names_of(before.calls), names_of(after.calls)
    pairs = list(zip(before.calls, after.calls, strict=False))
    return _by_copy([_target(a) for a, _ in pairs]), _by_copy([_target(b) for _, b in pairs])


def _constructs(before: Node, after: Node) -> dict[str, tuple[str, str]]:
    def facts(node: Node) -> dict[str, str]:
        return {
            "frozen": _by_copy([show(call.frozen) for call in node.calls]),
            "training_only": show(node.training_only),
            "experts for each token": str(node.chosen),
            "along": str(getattr(node.control, "dim", "none")),
        }

    old, new = facts(before), facts(after)
    return {name: (old[name], new[name]) for name in old}


def _target(call: Call) -> str:
    return f"the block {call.name}" if isinstance(call.target, Graph) else f"the op {call.name}"


def _reordered(what: str, block: str, old: Iterable[str], new: Iterable[str]) -> Iterator[Change]:
    """Callers pass inputs and take outputs by position."""
    before, after = list(old), list(new)
    if [name for name in before if name in after] != [name for name in after if name in before]:
        details = (f"order: [{', '.join(before)}] → [{', '.join(after)}]",)
        yield Change("changed", what, block, what, details)


def _reference(graph: Graph, wire: Wire | None) -> str:
    wire = graph.origin(wire)
    if wire is None:
        return "none"
    steps = [wire.name]
    for depth, index in enumerate(wire.path):
        names = getattr(graph.value(Wire(wire.name, wire.path[:depth])), "names", ())
        steps.append(names[index] if names else str(index))
    return ".".join(steps)


def _references(graph: Graph, node: Node) -> list[str]:
    return [_reference(graph, wire) for wire in node.reads()]


def _inputs_kept(graph: Graph, node: Node, other: Graph) -> list[str]:
    """What a node reads, followed back through first inputs to what `other` has too."""

    def kept(wire: Wire | None) -> str:
        while (wire := graph.origin(wire)) and (step := graph.nodes.get(wire.name)):
            if (wire.name in other.nodes and other.nodes[wire.name].calls) or not step.reads():
                break
            wire = step.reads()[0]
        return _reference(graph, wire)

    return [kept(wire) for wire in node.reads()]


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
        ("output", old.all_outputs, new.all_outputs),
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
    for name in (name for name in new.axes if name in old.axes):
        was, now = accepted_sizes(old, name), accepted_sizes(new, name)
        if was != now and len(was) == len(now):
            path, details = f"input {name}", f"sizes: {show(tuple(was))} → {show(tuple(now))}"
            yield Change("changed", path, "", path, (details,))
