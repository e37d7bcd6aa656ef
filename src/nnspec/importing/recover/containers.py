"""Chooses the containers that stay blocks. The others give way to their layers."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise
from string import digits

from nnspec.importing.recover.steps import (
    Program,
    Scope,
)

LONGEST_UNIT, MANY_LAYERS = 4, 12
MANY_BRANCHES = 6


def kept_containers(program: Program) -> set[Scope]:
    """Those that are called again are blocks, as are those with a mixture that recurs."""
    containers = {scope for step in program.steps for scope in step.scope if scope.is_container}
    siblings: dict[object, set[Scope]] = defaultdict(set)
    for scope in containers:
        holder, _, number = scope.path.rpartition(".")
        kinds = scope.class_id if isinstance(scope.class_id, tuple) else ()
        if number.isdigit() and holder[-1:].isalnum() and not holder.rpartition(".")[2].isdigit():
            siblings[holder, kinds if len(set(kinds)) > 1 else scope].add(scope)
    alike = {x for group in siblings.values() if len({x.path for x in group}) > 1 for x in group}
    again = {scope.path for scope in containers if scope.number and scope.children > 2}
    alike |= {scope for scope in containers if scope.path in again}
    return alike | _units_of_long_calls(program)


def branch_containers(program: Program) -> set[Scope]:
    """Many numbered containers with like contents, none of which feeds another."""
    siblings: dict[object, set[Scope]] = defaultdict(set)
    fed = set()
    for step in program.steps:
        for scope in (x for x in step.scope if x.is_container and x.path[-1:].isdigit()):
            kind = scope.path.rstrip(digits), scope.class_id
            siblings[kind].add(scope)
            before = (x for port in step.operands for x in port.step.scope if x != scope)
            if not siblings[kind].isdisjoint(before):
                fed.add(kind)
    many = (own for kind, own in siblings.items() if len(own) >= MANY_BRANCHES and kind not in fed)
    return {scope for own in many for scope in own}


def _units_of_long_calls(program: Program) -> set[Scope]:
    """A few layers in a container, such as a convolution and its norm, if a call has many such."""
    contents: dict[Scope, set[Scope]] = defaultdict(set)
    units: dict[Scope, set[Scope]] = defaultdict(set)
    for step in program.steps:
        for outer, inner in pairwise(x for x in step.scope if x.kind == "module"):
            contents[outer].add(inner)
        if containers := [x for x in step.scope if x.is_container]:
            owners = (x for x in reversed(step.scope) if x.kind == "module" and not x.is_builtin)
            units[next(owners, step.scope[0])].add(containers[-1])
    found: set[Scope] = set()
    for own in units.values():
        short = {x for x in own if 1 < len(contents[x]) <= LONGEST_UNIT}
        layers = {x for x in short if all(inner.is_layer for inner in contents[x])}
        if sum(len(contents[x]) for x in layers) >= MANY_LAYERS:
            found |= layers
    kinds = {scope.class_id for scope in found}
    same = [x for x in contents if x.is_container and x.class_id in kinds]
    counts = Counter(scope.class_id for scope in same)
    return {scope for scope in same if counts[scope.class_id] > 1}
