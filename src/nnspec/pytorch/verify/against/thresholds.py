"""Compares the constants at which an op changes its behaviour, which values alone can miss.

A bend, as in ReLU or a clamp, is proved by equal values on both sides of it. One that no value
crosses must be on the other side too. So must a jump, as in `x > 0.5`, since no value need lie
between two thresholds. They are matched by where they stand among their operand's values, which
shifting and scaling leave alone: `relu6(x + 3)` has the bends of `hardswish(x)`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import inf, isclose, isfinite
from typing import Any, NamedTuple

import torch
from torch import fx

from nnspec.compiler.graph.expanded import SpecStep
from nnspec.compiler.language.evaluate import show
from nnspec.core.diagnostics import Diagnostic, Fault
from nnspec.pytorch.capture import arguments, facts, plain_name, value_sources
from nnspec.pytorch.verify.against.blame import fault_at
from nnspec.pytorch.verify.against.fingerprints import Fingerprint
from nnspec.pytorch.verify.against.theirs import describe
from nnspec.pytorch.verify.against.verdict import Verdict, not_compared
from nnspec.pytorch.verify.comparison import mismatch

# For each ATen op, its thresholds: numbers, or the names of the arguments that give them.
BENDS: dict[str, tuple[float | str, ...]] = {
    **dict.fromkeys(["relu", "leaky_relu", "elu", "celu", "selu", "abs", "absolute"], (0,)),
    **dict.fromkeys(["clamp", "clip", "clamp_min", "clamp_max"], ("min", "max")),
    **dict.fromkeys(["hardswish", "hardsigmoid"], (-3, 3)),
    **dict.fromkeys(["maximum", "minimum", "max", "min"], ("other",)),
    "relu6": (0, 6),
    "hardtanh": ("min_val", "max_val"),
}
JUMPS: dict[str, tuple[float | str, ...]] = {
    **dict.fromkeys(["gt", "ge", "lt", "le"], ("other",)),
    **dict.fromkeys(["greater", "greater_equal", "less", "less_equal"], ("other",)),
    "threshold": ("threshold",),
    "sign": (0,),
}
THRESHOLDS = BENDS | JUMPS
# The values that an op can give. A threshold outside them can never matter.
RANGES = {
    **dict.fromkeys(["sigmoid", "softmax", "hardsigmoid"], (0.0, 1.0)),
    **dict.fromkeys(["tanh", "sin", "cos"], (-1.0, 1.0)),
    **dict.fromkeys(["relu", "abs", "exp", "sqrt", "square", "softplus", "var"], (0.0, inf)),
    "relu6": (0.0, 6.0),
}
SAME_VALUES = {"alias", "detach", "clone", "contiguous", "view", "reshape", "squeeze", "unsqueeze"}
SAME_VALUES |= {"transpose", "permute", "select", "slice", "expand", "repeat", "to"}
AGREEMENT = 1e-5  # between two standings; a constant may have been rounded to float32


class Threshold(NamedTuple):
    call: fx.Node
    value: float
    operand: Fingerprint
    jumps: bool

    @property
    def crossed(self) -> bool:
        return self.operand.low <= self.value <= self.operand.high

    @property
    def standing(self) -> float:
        """Its distance from the operand's mean, over the operand's range."""
        return abs(self.value - self.operand.mean) / (self.operand.high - self.operand.low or 1)

    def matches(self, other: Threshold) -> bool:
        return isclose(self.standing, other.standing, rel_tol=AGREEMENT, abs_tol=AGREEMENT / 100)

    def same_operand(self, other: Threshold) -> bool:
        return self.operand.distance(other.operand) < AGREEMENT


def check_thresholds(verdicts: list[Verdict]) -> list[Diagnostic]:
    """Takes the runs of one pair of models on several inputs. Raises a fault at a difference."""
    first, *others = (_Sides(verdict) for verdict in verdicts)
    crossed = {key for sides in (first, *others) for key, x in sides.all.items() if x.crossed}
    warnings, in_parts = [], first.in_parts()
    for key, threshold in first.all.items():
        is_ours = threshold.call in first.steps
        rivals = first.theirs if is_ours else first.ours
        if (key in crossed and not threshold.jumps) or any(map(threshold.matches, rivals)):
            continue
        if (threshold.call, threshold.value) in in_parts:
            continue
        rival = next((x for x in rivals if x.jumps and threshold.same_operand(x)), None)
        if threshold.jumps and rival:
            raise first.differs(*((threshold, rival) if is_ours else (rival, threshold)))
        if key not in crossed:
            raise first.lacks(threshold)
        if is_ours:
            step = first.steps[threshold.call]
            what = f"the threshold of `{step.path}`, which the module spells in another way"
            warnings.append(not_compared(what, step.span))
    return warnings


class _Sides:
    """The thresholds that feed the compared outputs of one run."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict
        calls = verdict.ours.calls
        self.steps: dict[fx.Node, SpecStep] = {
            call: step for step in calls if step in verdict.needed for call in calls[step]
        }
        feeding = (call for call in verdict.theirs.prints if call in verdict.feeding)
        self.ours = list(_thresholds(self.steps, _varying(verdict.ours.call_prints)))
        self.theirs = list(_thresholds(feeding, _varying(verdict.theirs.prints)))
        # Each under a key that names it in any run.
        sides = {"theirs": self.theirs, "ours": self.ours}
        self.all = {(side, x.call.name, x.value): x for side in sides for x in sides[side]}

    def in_parts(self) -> set[tuple[fx.Node, float]]:
        """Those that one side applies at once, and the other expert by expert or in a loop."""
        groups: dict[object, list[Threshold]] = defaultdict(list)
        for x in self.ours:
            if self.steps[x.call].inner:
                groups[self.steps[x.call]].append(x)
        for x in self.theirs:
            groups[facts(x.call).line].append(x)
        found = set()
        for group in (x for x in groups.values() if len(x) > 1):
            for whole in self.theirs if group[0].call in self.steps else self.ours:
                if parts := _parts_of(whole, group):
                    found |= {(x.call, x.value) for x in (whole, *parts)}
        return found

    def differs(self, ours: Threshold, theirs: Threshold) -> Fault:
        sides = f"{show(theirs.value)} in the module, but {show(ours.value)} in the spec"
        why = f"the threshold is {sides}; see {describe(theirs.call)}"
        return fault_at(self.steps[ours.call], why)

    def lacks(self, threshold: Threshold) -> Fault:
        where = f"a threshold at {show(threshold.value)}"
        if threshold.call in self.steps:
            return fault_at(self.steps[threshold.call], f"it has {where}, which the module lacks")
        why = f"the module has {where}, which the spec lacks; see {describe(threshold.call)}"
        port = self.verdict.pairing.named.get(threshold.call)
        return fault_at(port.step, why) if port and port.step.op else mismatch(why)


def _parts_of(whole: Threshold, group: list[Threshold]) -> list[Threshold]:
    """Those of the same value, if their operands together span just what its own does."""
    low, high = whole.operand.low, whole.operand.high
    slack = AGREEMENT * (high - low)
    same = (x for x in group if x.value == whole.value)
    parts = [x for x in same if low - slack <= x.operand.low and x.operand.high <= high + slack]
    reach_low = any(x.operand.low <= low + slack for x in parts)
    return parts if reach_low and any(x.operand.high >= high - slack for x in parts) else []


def _varying(prints: Mapping[fx.Node, Fingerprint]) -> dict[fx.Node, Fingerprint]:
    """Without what takes only its shape from the inputs, and so has been compared in full."""
    found: dict[fx.Node, Fingerprint] = {}
    fixed = set()
    for node, values in prints.items():
        sources = (x for x in value_sources(node) if facts(x).from_inputs or facts(x).from_weights)
        random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if node.op == "placeholder" or random or any(x not in fixed for x in sources):
            found[node] = values
        else:
            fixed.add(node)
    return found


def _thresholds(
    calls: Iterable[fx.Node], prints: Mapping[fx.Node, Fingerprint]
) -> Iterator[Threshold]:
    for call in calls:
        name = plain_name(call)
        if call.op != "call_function" or name not in THRESHOLDS:
            continue
        operand = call.all_input_nodes[0]
        if operand not in prints or not prints[operand].continuous:
            continue
        low, high = _range(operand)
        for value in limits(call):
            if low < value < high:
                yield Threshold(call, value, prints[operand], name in JUMPS)


def limits(call: fx.Node) -> list[float]:
    """The finite values at which a call bends or jumps."""
    entries = THRESHOLDS.get(plain_name(call), ())
    values = (_number(arguments(call).get(x) if isinstance(x, str) else x) for x in entries)
    return [value for value in values if value is not None and isfinite(value)]


def _range(node: fx.Node) -> tuple[float, float]:
    while plain_name(node) in SAME_VALUES:
        node = node.all_input_nodes[0]
    factor = node.args[1] if plain_name(node) == "mul" else None
    if isinstance(factor, int | float) and factor > 0:
        low, high = _range(node.all_input_nodes[0])
        return factor * low, factor * high
    return RANGES.get(plain_name(node), (-inf, inf))


def _number(value: Any) -> float | None:
    if isinstance(value, fx.Node):
        constant = facts(value).value
        return float(constant) if constant is not None and constant.numel() == 1 else None
    return None if value is None else float(value)
