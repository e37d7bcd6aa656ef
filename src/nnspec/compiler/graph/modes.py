"""The ways in which a node runs its op or block. `flows.py` threads results by these facts."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    name: str  # the spec's key for it
    numbered: bool = False  # each copy has weights of its own, under its number
    chains: bool = False  # each copy's results become the next copy's leading inputs
    gathers: bool = False  # each copy takes one item first, and the result lists all of theirs
    tied: bool = False  # its copies are one module
    tally: str = ""  # how a poster says the number of copies


SINGLE = Mode("single")
SKIPPED = Mode("skipped")  # a `when` has left it out
REPEAT = Mode("repeat", numbered=True, chains=True, tally="repeats={}")
EACH = Mode("each", numbered=True, gathers=True, tally="each of {}")
TIMES = Mode("times", chains=True, tied=True, tally="{} times, same weights")
# These two give their block pieces of the inputs, as the node's `control` says.
EXPERTS = Mode("experts", numbered=True)
SCAN = Mode("scan")
