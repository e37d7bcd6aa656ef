"""What runs a block on pieces of its inputs: `experts` on tokens, and `scan` on steps.

No spec names these, but they are ops, so that a flat graph can hold each as one step. Their rules
take any sizes, be they numbers or expressions.
"""

from collections.abc import Sequence
from typing import Any

from nnspec.compiler.ops.base import Op

Sizes = tuple[Any, ...]


class Control(Op, abstract=True):
    """Its inputs are the node's `items`, and then its `wires`."""

    def inward(self, items: Sequence[Sizes], wires: Sequence[Sizes | None]) -> list[Sizes | None]:
        """The shapes that the block is given."""
        raise NotImplementedError

    def outward(self, items: Sequence[Sizes], results: Sequence[Sizes]) -> list[Sizes]:
        """The shapes of the node's results, from those of the block's."""
        raise NotImplementedError


class Route(Control, abstract=True):
    """The items are each token's experts and their weights, along a last axis of size k."""

    helper = "route"

    experts: int

    def inward(self, items: Sequence[Sizes], wires: Sequence[Sizes | None]) -> list[Sizes | None]:
        return [None if shape is None else shape[len(items[0]) - 1 :] for shape in wires]

    def outward(self, items: Sequence[Sizes], results: Sequence[Sizes]) -> list[Sizes]:
        return [(*items[0][:-1], *shape) for shape in results]


class Scan(Control, abstract=True):
    """The items are the sequences."""

    helper = "scan"

    dim: int  # counting the batch
    sequences: int
    carried: tuple[tuple[int, int], ...]  # each state's place in the outputs, and in `wires`

    def inward(self, items: Sequence[Sizes], wires: Sequence[Sizes | None]) -> list[Sizes | None]:
        return [*((*shape[: self.dim - 1], *shape[self.dim :]) for shape in items), *wires]

    def outward(self, items: Sequence[Sizes], results: Sequence[Sizes]) -> list[Sizes]:
        axis, states = self.dim - 1, dict(self.carried)
        return [
            shape if place in states else (*shape[:axis], items[0][axis], *shape[axis:])
            for place, shape in enumerate(results)
        ]
