"""How a flat graph holds `experts`, `scan` and `times`: one copy of the body, between markers.

    Entry   for each tensor that the body sees otherwise: one token, one step, or a state
    body    its steps, in a scope of their own; a tensor that it takes whole needs no entry
    Exit    takes the entries, the body's results and any route, and gives the node's results

The markers are in the scope round the body, and the exit comes straight after the body. No spec
names them: `tree` joins them to the body's part, whose node then has the construct's keys.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from nnspec.compiler.ops.base import Op
from nnspec.importing.recover.steps import ScopedPort, ScopedStep


class Entry(Op, abstract=True):
    """Its operand is the tensor outside, and its result is what the body sees of that."""


class Exit(Op, abstract=True):
    hint: ClassVar[str]  # for the node's name
    route_size: ClassVar[int] = 0

    entries: int

    def numbers(self) -> dict[str, Any]:
        """The node's keys that are numbers, and so may become params."""
        raise NotImplementedError

    def wiring(self, sources: list[str]) -> dict[str, list[str]]:
        """The node's keys that are references, given one for each of its inputs."""
        return {"from": sources}

    def states(self) -> range:
        """The inputs after which the block's first outputs must be named."""
        return range(0)


class Routed(Exit, abstract=True):
    """Unless they are `stacked`, the experts are numbered siblings, and the body is number 0.

    Its step's `hidden_keys` are those of all the experts' weights.
    """

    hint = "experts"
    route_size = 2

    experts: int
    stacked: bool = False  # each of the source's keys holds that weight of every expert
    transposed: tuple[
        int, ...
    ] = ()  # the places, in `hidden_keys`, of those that hold it transposed

    def numbers(self) -> dict[str, Any]:
        return {"experts": self.experts}

    def wiring(self, sources: list[str]) -> dict[str, list[str]]:
        return {"from": sources[: -self.route_size], "route": sources[-self.route_size :]}


class Scanned(Exit, abstract=True):
    """The entries are the sequences, then the states. The results start with the new states."""

    hint = "steps"

    sequences: int
    along: int = 1

    def numbers(self) -> dict[str, Any]:
        return {"along": self.along}

    def wiring(self, sources: list[str]) -> dict[str, list[str]]:
        return {"scan": sources[: self.sequences], "from": sources[self.sequences :]}

    def states(self) -> range:
        return range(self.sequences, self.entries)


class Repeated(Exit, abstract=True):
    """Each result takes the place of an entry in the next turn."""

    hint = "loop"

    times: int

    def numbers(self) -> dict[str, Any]:
        return {"times": self.times}


@dataclass(frozen=True)
class Construct:
    """An exit step, read as the whole that it ends."""

    exit: ScopedStep
    op: Exit

    @property
    def entries(self) -> list[ScopedPort]:
        return list(self.exit.operands[: self.op.entries])

    @property
    def results(self) -> list[ScopedPort]:
        return list(self.exit.operands[self.op.entries : self._route_start])

    @property
    def _route_start(self) -> int:
        return len(self.exit.operands) - self.op.route_size

    @property
    def outline(self) -> object:
        """What the constructs that become one node have in common."""
        return type(self.op), self.op.entries, self.op.states()

    def outer_inputs(self, inner: list[ScopedPort]) -> list[ScopedPort]:
        """The node's inputs, given the body's."""
        entering = [port.step.operands[0] for port in self.entries]
        return [*entering, *inner[self.op.entries :], *self.exit.operands[self._route_start :]]


def expert_keys(steps: Iterable[ScopedStep]) -> dict[str, list[str]]:
    """The source's keys of all experts, under `all`, and those that need each kind of rule."""
    found: dict[str, list[str]] = {"all": [], "transposed": [], "stacked": []}
    for step in steps:
        if isinstance(step.op, Routed):
            found["all"] += step.hidden_keys
            found["transposed"] += (step.hidden_keys[place] for place in step.op.transposed)
            found["stacked"] += step.hidden_keys if step.op.stacked else ()
    return found
