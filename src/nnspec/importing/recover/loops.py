"""What the turns of a loop in the source have in common, so that they can be calls of one block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from nnspec.importing.recover.steps import Scope, ScopedPort, ScopedStep

Turns = Mapping[Scope, Sequence[ScopedStep]]
FEWEST_SIDE_BY_SIDE = 3


def run_side_by_side(turns: Turns) -> bool:
    """Whether each does the same to tensors of its own, as over the levels of a pyramid."""
    if len(turns) < FEWEST_SIDE_BY_SIDE:
        return False
    owners = {step: scope for scope, steps in turns.items() for step in steps}
    outlines = {
        tuple(step.op_name for step in steps if step.op and step.op.kind != "layout")
        for steps in turns.values()
    }
    taken = ((port.step, scope) for step, scope in owners.items() for port in step.operands)
    return len(outlines) == 1 and all(owners.get(source, scope) == scope for source, scope in taken)


def line_up(inputs: Sequence[list[ScopedPort]], outputs: Sequence[list[ScopedPort]]) -> None:
    """Sorts each turn's inputs: the results of the turn before, its own tensors, and the rest.

    That is the order in which `repeat` and `each` give them.
    """
    common = set(inputs[0]).intersection(*inputs)
    orders = []
    for (_, taken), made in zip(pairwise(inputs), outputs, strict=False):
        ranks = [made.index(x) if x in made else len(made) + (x in common) for x in taken]
        orders.append(sorted(range(len(taken)), key=ranks.__getitem__))
    for taken, order in zip(inputs, orders[:1] + orders, strict=True):
        if len(taken) == len(order):
            taken[:] = [taken[place] for place in order]
