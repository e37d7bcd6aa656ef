"""Lines up the two runs: which call stands for which step, and which results they have in common.

A weighted step combines a tensor that depends on the inputs with a weight. Such steps are paired
by the module's key and the order of use. Every other step is known by its values alone.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import prod

from torch import fx

from nnspec.compiler.graph.expanded import SpecPort, SpecStep
from nnspec.core.walks import reachable
from nnspec.pytorch.capture import facts, plain_name
from nnspec.pytorch.verify.against.fingerprints import Index
from nnspec.pytorch.verify.against.ours import SpecRun
from nnspec.pytorch.verify.against.theirs import ModuleRun


def own_keys(step: SpecStep) -> list[str]:
    """The state-dict keys of the step's layer or parameter."""
    names = step.op.weights(step.inputs) if step.op else {}
    keys = (f"{step.owner}.{name}".removesuffix(".") for name in names)
    inner = (key for part in step.inner for key, _ in part.call.weights(part.stored))
    return [key for key in (*keys, *inner) if not key.endswith(".num_batches_tracked")]


def upstream(steps: Iterable[SpecStep]) -> set[SpecStep]:
    """The steps and everything that feeds them."""
    return set(reachable(steps, lambda step: (port.step for port in step.operands)))


class Pairing:
    def __init__(self, ours: SpecRun, theirs: ModuleRun, keys: Mapping[str, str]) -> None:
        """`keys` gives the module's key for each of ours."""
        self.ours, self.theirs = ours, theirs
        self.index = Index(theirs.prints, theirs.tolerances)
        self.varying = set(ours.expected.inputs)  # the steps that depend on the inputs
        self.keys = self._weighted_steps(keys)
        self.call_keys = self._weighted_calls()
        self.partners = self._partners()
        # The module's tensors that have the values of each of the spec's, in any order.
        self.matches = {
            port: self.index.find(values)
            for port, values in ours.prints.items()
            if port.step in self.varying
        }
        self.named = {node: port for port in reversed(self.matches) for node in self.matches[port]}

    def found(self, step: SpecStep) -> bool:
        return all(self.matches.get(port) for port in step.ports)

    def operands(self, step: SpecStep) -> list[SpecPort]:
        return [port for port in step.operands if port.step in self.varying]

    def evidence(self) -> list[SpecStep]:
        """The steps whose results the module has, and not by chance."""
        return [
            x.step for x, nodes in self.matches.items() if nodes and self.ours.prints[x].distinctive
        ]

    def in_order(self, port: SpecPort) -> bool:
        values = self.ours.prints[port]
        return any(
            values.ordered_distance(self.theirs.prints[node]) <= self.index.tolerance(node) * 100
            for node in self.matches[port]
        )

    def counterpart(self, step: SpecStep, call: fx.Node) -> fx.Node | None:
        """The step's own call of the same ATen op, if it makes one."""
        calls = self.ours.calls.get(step, [])
        return next((x for x in reversed(calls) if plain_name(x) == plain_name(call)), None)

    def spelt_alike(self, step: SpecStep) -> bool:
        """Whether the step is a layer that the module calls with the same op, weights and size."""
        call = self.partners.get(step)
        if call is None or not own_keys(step) or not (ours := self.counterpart(step, call)):
            return False
        same_size = prod(facts(ours).shape or ()) == prod(facts(call).shape or ())
        return same_size and self.call_keys[call] == set(self.keys[step])

    def _weighted_steps(self, keys: Mapping[str, str]) -> dict[SpecStep, list[str]]:
        held: dict[SpecStep, list[str]] = {}
        for step in self.ours.expected.steps:
            fixed = [port.step for port in step.operands if port.step not in self.varying]
            own = [keys[key] for key in own_keys(step)]
            held[step] = list(dict.fromkeys(own + [key for x in fixed for key in held[x]]))
            if len(fixed) < len(step.operands):
                self.varying.add(step)
        return {step: used for step, used in held.items() if used and step in self.varying}

    def _weighted_calls(self) -> dict[fx.Node, set[str]]:
        held: dict[fx.Node, set[str]] = {}
        for node in self.theirs.captured.graph.nodes:
            fixed = [held[x] for x in node.all_input_nodes if not facts(x).from_inputs]
            is_weight = node.op == "get_attr" and facts(node).from_weights
            held[node] = {node.target} if is_weight else set[str]().union(*fixed)
        return {x: used for x, used in held.items() if used and x in self.theirs.prints}

    def _partners(self) -> dict[SpecStep, fx.Node]:
        uses = defaultdict(list)
        for node, keys in self.call_keys.items():
            for key in keys:
                uses[key].append(node)
        counts: Counter[tuple[str, str | None]] = Counter()
        partners = {}
        for step, (key, *_) in self.keys.items():
            if (number := counts[key, step.owner]) < len(uses[key]):
                partners[step] = uses[key][number]
            counts[key, step.owner] += 1
        return partners
