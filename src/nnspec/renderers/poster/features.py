"""What sets two forms of a block apart, in a few words: `with downsample`, `no residual`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from string import digits
from typing import NamedTuple

from nnspec.compiler.graph.checked import Graph, Node
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.base import Op
from nnspec.renderers.poster.contents import is_residual
from nnspec.renderers.poster.heads import reach
from nnspec.renderers.poster.kinds import kind_of
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.roles import shown_name
from nnspec.renderers.poster.sketch import RESHAPES, drawn_as
from nnspec.renderers.poster.switches import activation_name

LONGEST_FEATURE = 16  # letters
MOST_FEATURES = 3
UNTOLD = ("Dropout", "Dropout2d", "StochasticDepth", "Identity", "Detach", "Unused")


class Difference(NamedTuple):
    """Of one form from another."""

    extra: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()

    @property
    def phrases(self) -> list[str]:
        return [*(f"with {x}" for x in self.extra), *(f"no {x}" for x in self.lacking)]

    def text(self, most: int = MOST_FEATURES) -> str:
        parts = ("with", self.extra[:most]), ("no", self.lacking[:most])
        return "; ".join(f"{word} {', '.join(names)}" for word, names in parts if names)


class Step(NamedTuple):
    node: Node
    name: str  # without its number
    op: str
    kind: str

    @property
    def is_telling(self) -> bool:
        """Arithmetic and reshapes are only named if nothing else differs."""
        is_plain = self.kind in ("math", "join", "weights") and not _has_weights(self.node)
        is_reshape = isinstance(self.node.calls[0].target, RESHAPES)
        return self.name == "residual" or not (is_plain or is_reshape)


def difference(base: Graph, other: Graph) -> Difference:
    if _primitives(base) == _primitives(other):
        return other_span(base, other)
    lacking, extra = ([x for x in steps if x.is_telling] for steps in unmatched(base, other))
    inputs = [[x for x, y in graph.inputs.items() if y is not None] for graph in (base, other)]
    found = _named(lacking, extra, base, other)
    if not any(found) and len(inputs[0]) != len(inputs[1]):
        own, theirs = ({x.rstrip("_" + digits): None for x in names} for names in inputs)
        if own.keys() < theirs.keys() or theirs.keys() < own.keys():
            more, fewer = (
                tuple(x for x in a if x not in b) for a, b in ((theirs, own), (own, theirs))
            )
            found = Difference(more, fewer)
    return found if any(found) else other_span(base, other)


def is_plain(base: Graph, other: Graph) -> bool:
    """Whether a few words say all that sets them apart, and leave no doubt of the nodes meant."""
    if base.definition is other.definition or _primitives(base) == _primitives(other):
        return True
    lacking, extra = unmatched(base, other)
    left = [step for step in (*lacking, *extra) if step.is_telling or step.kind == "math"]
    kept = {(step.name, step.op) for step in _steps(base) if step not in lacking}
    is_clear = not any((step.name, step.op) in kept for step in left if _has_weights(step.node))
    is_small = 0 < len(difference(base, other).phrases) <= MOST_FEATURES - 1
    return is_clear and is_small and not (lacking and extra) and len(left) <= MOST_FEATURES + 1


def only_in(others: list[Graph], base: Graph) -> list[str]:
    """The layers and resizings that `base` has no kind of."""
    names = dict.fromkeys(x for other in others for x in _primitives(other))
    kinds = ("conv", "linear", "resample")
    new = (name for name in names if name in PRIMITIVES and name not in _primitives(base))
    return [name for name in new if PRIMITIVES[name].kind in kinds]


def resizings(graph: Graph) -> tuple[str, ...]:
    """Its pools and resizes, at any depth."""
    ops = (name for name in _primitives(graph) if name in PRIMITIVES)
    return tuple(name for name in ops if PRIMITIVES[name].kind == "resample")


def unmatched(base: Graph, other: Graph) -> tuple[list[Step], list[Step]]:
    """The steps of each that have no counterpart in the other."""
    own, theirs = list(_steps(base)), list(_steps(other))
    keys: list[Callable[[Step], object]] = [
        lambda x: (x.node.name, x.op),
        lambda x: (x.name, x.op),
        lambda x: x.op,
        lambda x: x.kind if x.kind in ("activation", "conv", "norm") else x,
    ]
    for key in keys:
        waiting: dict[object, list[Step]] = {}
        for step in theirs:
            waiting.setdefault(key(step), []).append(step)
        own = [x for x in own if not (waiting.get(key(x)) and waiting[key(x)].pop(0))]
        left = {step for steps in waiting.values() for step in steps}
        theirs = [step for step in theirs if step in left]
    return own, theirs


def _named(lacking: list[Step], extra: list[Step], base: Graph, other: Graph) -> Difference:
    """Those with weights come first. A layer's norm and activation go without saying."""
    own, theirs = _steps(base), _steps(other)
    repeated = {step.op for step in (*own, *theirs) if len(step.node.calls) > 1}
    swaps = {f"{x.op} in place of {y.op}": (x, y) for x in extra for y in lacking if _is_swap(x, y)}
    if len(extra) == len(lacking) == 1 and all(_has_weights(x.node) for x in (*extra, *lacking)):
        swaps = {f"{extra[0].op} in place of {lacking[0].op}": (extra[0], lacking[0])}
    told = {step for pair in swaps.values() for step in pair}
    found = Difference(tuple(swaps))
    for steps, rest in ((extra, own), (lacking, theirs)):
        steps = [step for step in steps if step not in told]
        if any(step.kind in ("conv", "linear") for step in steps):
            steps = [step for step in steps if step.kind not in ("norm", "activation")]
        steps.sort(key=lambda step: not _has_weights(step.node))
        if rest is theirs:  # it matters little which one is missing
            steps = [x._replace(name="activation") if activation_name(x.node) else x for x in steps]
        taken = {step.name for step in rest}
        new = tuple(dict.fromkeys(step.name for step in steps if step.name not in taken))
        counted = dict.fromkeys(x.op for x in steps if x.name in taken and x.op not in repeated)
        left = Counter(step.op for step in theirs)
        new += tuple(op for op in counted if not left[op])
        counts = tuple(f"{left[op]} × {op}" for op in counted if left[op])
        if len(steps) == 1 and counts and steps[0] in (own[-1], theirs[-1]):
            new, counts = (f"last {steps[0].op}",), ()
        if rest is own:
            found = Difference((*found.extra, *new, *counts))
        else:
            found = Difference(tuple(dict.fromkeys((*found.extra, *counts))), new)
    return found


def _is_swap(first: Step, second: Step) -> bool:
    stems = {_stem(step.node) for step in (first, second)}
    return len(stems) == 1 and _has_weights(first.node) and _has_weights(second.node)


@per_graph
def _steps(graph: Graph) -> list[Step]:
    found: list[Step] = []
    for node in (x for x in graph.nodes.values() if x.calls and x.calls[0].name not in UNTOLD):
        call = node.calls[0]
        if isinstance(target := call.target, Graph) and drawn_as(target) == "inline":
            found += _steps(target)
            continue
        kind = target.kind if isinstance(target, Op) else kind_of(target)
        found.append(Step(node, feature(node, graph), shown_name(call).partition(" (")[0], kind))
    return found


@per_graph
def _primitives(graph: Graph) -> Counter[str]:
    """However they are grouped into blocks."""
    found = Counter[str]()
    for call, times in Counter(x for node in graph.nodes.values() for x in node.calls).items():
        inner = _primitives(call.target) if isinstance(call.target, Graph) else {call.name: 1}
        found.update({name: times * number for name, number in inner.items()})
    return found


def _has_weights(node: Node) -> bool:
    return bool(node.shared or node.calls[0].parameters)


def _stem(node: Node) -> str:
    return re.sub(r"(_\d+)+$", "", node.name)


def feature(node: Node, graph: Graph) -> str:
    """What a node adds to a block: its name, or where that says little, its op."""
    call, stem = node.calls[0], _stem(node)
    if is_residual(node, graph):
        return "residual"
    if isinstance(call.target, Op) and call.target.kind == "layout":
        return call.name.lower()
    if name := activation_name(node):
        return name
    if node.definition.when and node.definition.when.text == f"with_{stem}":
        return stem
    others = {x.calls[0].name for x in graph.nodes.values() if x.calls and _stem(x) == stem}
    is_a_list = len(others) > 1 and isinstance(call.target, Graph)
    is_clumsy = stem[-1].isdigit() or len(stem) > LONGEST_FEATURE or is_a_list
    return shown_name(call).partition(" (")[0] if is_clumsy else stem


def other_span(base: Graph, other: Graph) -> Difference:
    """One layer attends within windows, and its twin across the whole of a like input."""
    is_like = [*base.inputs.values()][:1] == [*other.inputs.values()][:1]
    is_other = is_like and reach(other) not in ("", reach(base))
    return Difference((reach(other),)) if is_other else Difference()
