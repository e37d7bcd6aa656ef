"""Settles which of the source's functions are blocks, and folds plumbing into blocks of its own.

Plumbing is what depends on no weight and on no float that the model is given: masks, anchors and
tables of positions. It says little of the architecture, so a poster shows it as one box.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import filterfalse, pairwise

import networkx

from nnspec.compiler.graph.flat import Port
from nnspec.compiler.ops import PRIMITIVES
from nnspec.importing.recover.constructs import Entry, Exit
from nnspec.importing.recover.loops import run_side_by_side
from nnspec.importing.recover.spelling import VAGUE
from nnspec.importing.recover.steps import Program, Scope, ScopedPort, ScopedStep, mentions

Uses = dict[ScopedPort, list[ScopedStep | None]]
FEWEST_FOLDED, FEWEST_REPEATED = 3, 5  # steps
FEWEST_SHORT_TURNS = 5  # of a loop over only a few modules
MOST_INLINED = 12  # steps of a function that has a real layer; a larger one gets a panel


def settle_functions(program: Program) -> None:
    """Takes away the scopes of the functions, and turns of loops, that would make poor blocks."""
    for step in program.steps:
        while step.op_name == "Parameter" and step.scope[-1].kind == "function":
            step.scope = step.scope[:-1]  # the function takes it as an input
    members = _members(program)
    # What only takes weights or constants may have been done at any time.
    flowing = (x for x in program.steps if not all(_is_source(y.step) for y in x.operands))
    position = {step: place for place, step in enumerate(flowing)}
    functions = {scope: steps for scope, steps in members.items() if scope.kind == "function"}
    parts = {scope: _parts(scope, steps) for scope, steps in functions.items()}
    outer = {scope: _module_round(scope, steps[0]) for scope, steps in functions.items()}
    # How many calls of each function, in each call of a module, are long enough for a block.
    calls = Counter((x.class_id, outer[x]) for x in functions if _is_long(x, parts[x]))
    loops = _loops(members)
    side_by_side = {x for turns in loops if run_side_by_side(turns) for x in turns}
    uses = Counter(key for step in program.steps for key in step.weights.values())
    stacked = {x for turns in loops for x in _plain_stack(turns, uses)}
    dissolved = set()
    for scope, steps in functions.items():
        places = [position[step] for step in steps if step in position]
        scattered = bool(places) and places[-1] - places[0] >= len(places)
        has_marker = any(
            isinstance(part, ScopedStep) and isinstance(part.op, Entry | Exit)
            for part in parts[scope]
        )
        has_layers = any(step.weights or step.scope[-1].kind == "module" for step in steps)
        if scope.is_turn and _only_calls_a_function(scope, steps):
            is_block = False
        elif scope in side_by_side or scope in stacked:
            is_block = len(parts[scope]) > 1
        elif scope.is_turn or has_layers:  # only what is done again and again
            fewest = 2 if len(parts[scope]) >= FEWEST_REPEATED else FEWEST_SHORT_TURNS
            others = calls[scope.class_id, outer[scope]]
            is_like_others = (
                scope.is_turn and others > 1 and others + len(parts[scope]) > FEWEST_REPEATED
            )
            is_block = is_like_others or (_is_long(scope, parts[scope]) and others >= fewest)
        else:
            own = [part for part in parts[scope] if isinstance(part, ScopedStep)]
            wraps_a_layer = len(own) <= MOST_INLINED and any(map(has_flops, own))
            is_block = 1 < len(steps) < len(members[outer[scope]]) and not wraps_a_layer
        if scattered or has_marker or not is_block:
            dissolved.add(scope)
    for step in program.steps:
        _leave(step, dissolved)
    _trim_turns(program)
    for scope, steps in _members(program).items():
        if _is_spelt_out_layer(scope, steps):
            for step in steps[:-1]:  # the last keeps the layer's name
                _leave(step, {scope})


def _plain_stack(turns: dict[Scope, list[ScopedStep]], uses: Counter[str]) -> set[Scope]:
    """Like turns with weights of their own, each on the last one's result, as in an MLP.

    However short they are, only a `repeat` lets their number be a param. The ends may differ.
    """
    keys = [key for steps in turns.values() for step in steps for key in step.weights.values()]
    if not keys or any(uses[key] > 1 for key in keys):
        return set()
    found = {x for pair in pairwise(turns) if _goes_on(*map(turns.__getitem__, pair)) for x in pair}
    return found if len(found) >= max(FEWEST_FOLDED, len(turns) - 2) else set()


def _goes_on(before: list[ScopedStep], steps: list[ScopedStep]) -> bool:
    """A last turn that takes another branch is seen as the end of the one before."""
    old, new = ([(x.op_name, x.arguments) for x in turn] for turn in (before, steps))
    taken = {port.step for step in steps for port in step.operands} - {*steps}
    return old == new[: len(old)] and taken == {before[-1]}


def _is_source(step: ScopedStep) -> bool:
    return step.op is not None and not step.operands


def _is_long(scope: Scope, parts: list[Scope | ScopedStep]) -> bool:
    modules = sum(isinstance(part, Scope) and not part.is_builtin for part in parts)
    return len(parts) >= FEWEST_REPEATED or (scope.is_turn and modules >= FEWEST_FOLDED)


def _only_calls_a_function(turn: Scope, steps: list[ScopedStep]) -> bool:
    inner, *others = {step.scope[step.scope.index(turn) + 1 :][:1] for step in steps}
    return not others and any(scope.kind == "function" and not scope.is_turn for scope in inner)


def _loops(members: dict[Scope, list[ScopedStep]]) -> list[dict[Scope, list[ScopedStep]]]:
    """The turns of each."""
    loops: dict[object, dict[Scope, list[ScopedStep]]] = defaultdict(dict)
    for scope, steps in members.items():
        if scope.is_turn:
            loops[scope.class_id, _module_round(scope, steps[0])][scope] = steps
    return list(loops.values())


def _trim_turns(program: Program) -> None:
    """What one turn of a loop does before or after the usual steps is done outside it."""
    for turns in filterfalse(run_side_by_side, _loops(_members(program))):
        outlines = {scope: [step.op_name for step in steps] for scope, steps in turns.items()}
        usual = min(outlines.values(), key=len)
        for scope, steps in turns.items():
            extra = len(steps) - len(usual)
            if outlines[scope][extra:] == usual:
                spare = steps[:extra]
            else:
                spare = steps[len(usual) :] if outlines[scope][: len(usual)] == usual else []
            # It is only worth it for a few steps, and a module's call is never cut in two.
            kept = set(_parts(scope, [step for step in steps if step not in spare]))
            if len(spare) < FEWEST_REPEATED and kept.isdisjoint(_parts(scope, spare)):
                for step in spare:
                    _leave(
                        step,
                        {x for x in step.scope[step.scope.index(scope) :] if x.kind == "function"},
                    )


def _parts(scope: Scope, steps: list[ScopedStep]) -> list[Scope | ScopedStep]:
    """The calls of modules in it, and the steps beside those."""
    found: dict[Scope | ScopedStep, None] = {}
    for step in steps:
        inner = step.scope[step.scope.index(scope) :]
        found[next((x for x in inner if x.kind == "module"), step)] = None
    return list(found)


def _module_round(scope: Scope, step: ScopedStep) -> Scope:
    return [x for x in step.scope[: step.scope.index(scope)] if x.kind == "module"][-1]


def _is_spelt_out_layer(scope: Scope, steps: list[ScopedStep]) -> bool:
    """One of the framework's that took a few steps, as it does if its weight is another's too."""
    few = len(steps) <= FEWEST_FOLDED and all(step.scope[-1] == scope for step in steps)
    is_layer = scope.is_builtin and scope.class_name in PRIMITIVES and len(steps[0].scope) > 1
    return is_layer and few and not any(step.weights for step in steps[:-1])


def has_flops(step: ScopedStep) -> bool:
    assert step.op is not None
    return step.op.kind in ("attention", "conv", "linear", "opaque") or step.op_name in (
        "MatMul",
        "Einsum",
    )


def _members(program: Program) -> dict[Scope, list[ScopedStep]]:
    found = defaultdict(list)
    for step in program.steps:
        for scope in step.scope:
            found[scope].append(step)
    return found


def _leave(step: ScopedStep, scopes: set[Scope]) -> None:
    """Its variable in a scope that is no more is now one of the scope round that."""
    if scopes.isdisjoint(step.scope):
        return
    variables, kept = {}, list[Scope]()
    for scope in step.scope:
        if scope not in scopes:
            kept.append(scope)
        if scope in step.variables:
            variables[kept[-1]] = step.variables[scope]
    step.scope, step.variables = tuple(kept), variables


def fold_plumbing(program: Program) -> None:
    """Each connected stretch of plumbing, in a call that also does real work, is one block."""
    plumbing = {x for x in program.inputs if Port(x).tensor.dtype != "float"}
    for step in program.steps:
        assert step.op is not None
        plain = not (step.weights or step.op.is_random or isinstance(step.op, Entry | Exit))
        if (
            plain
            and step.op_name != "Parameter"
            and plumbing.issuperset(x.step for x in step.operands)
        ):
            plumbing.add(step)
            step.is_plumbing = True
    working = {scope for step in program.steps if not step.is_plumbing for scope in step.scope}
    owners = {
        step: tuple(scope for scope in step.scope if scope in working)
        for step in program.steps
        if step.is_plumbing and working
    }
    links: networkx.Graph[ScopedStep] = networkx.Graph()
    links.add_nodes_from(owners)
    uses = program.uses()
    first_of: dict[Scope, ScopedStep] = {}
    for step in owners:
        for call in step.scope[len(owners[step]) :][:1]:  # a call is never taken apart
            links.add_edge(first_of.setdefault(call, step), step)
        for port in step.operands:
            # What several calls take, such as positions for a mask and for angles, joins none.
            readers = {user and user.scope[: len(owners[step]) + 1] for user in uses[port]}
            if owners.get(port.step) == owners[step] and (
                len(readers) == 1 or port.step.scope == step.scope
            ):
                links.add_edge(port.step, step)
    position = {step: place for place, step in enumerate(program.steps)}
    for number, found in enumerate(networkx.connected_components(links)):
        steps = sorted(found, key=position.__getitem__)
        if len(steps) >= FEWEST_FOLDED and _can_be_one(steps, position, uses):
            enclose(steps, owners[steps[0]], _plumbing_scope(steps, owners[steps[0]], number, uses))


def _can_be_one(steps: list[ScopedStep], position: dict[ScopedStep, int], uses: Uses) -> bool:
    """Whether all that they need comes before their first reader."""
    inside = set(steps)
    users = (user for step in steps for port in step.ports for user in uses.get(port, ()))
    first = min((position[x] for x in users if x and x not in inside), default=len(position))
    needed = (port.step for step in steps for port in step.needs if port.step not in inside)
    return all(position.get(step, -1) < first for step in needed)


def _plumbing_scope(
    steps: list[ScopedStep], owner: tuple[Scope, ...], number: int, uses: Uses
) -> Scope:
    """Named after the call that has most of them, or else the variable that they end in."""
    calls = [step.scope[len(owner)] for step in steps if len(step.scope) > len(owner)]
    named = [step.variables.get(owner[-1]) or step.name for step in steps]
    name = next(filter(None, reversed(named)), None) or _use_of(steps[-1].ports[0], uses)
    main = max(calls, key=calls.count, default=None)
    if main and len(set(calls)) == 1 and 2 * len(calls) >= len(steps):
        return main
    return Scope(owner[-1].path, number, (owner[-1].class_id, name), name, kind="plumbing")


def _use_of(port: ScopedPort, uses: Uses) -> str:
    readers = (step for step in uses.get(port, ()) if step)
    if any(x.op_name == "ScaledDotProductAttention" and port in x.operands[3:] for x in readers):
        return "attention_mask"
    passed = (x.name for x in mentions(port) if x.role == "argument" and x.name.isidentifier())
    plain = "indices" if port.tensor.dtype == "int" else "constants"
    return next((name for name in passed if not VAGUE.fullmatch(name)), plain)


def enclose(steps: list[ScopedStep], owner: tuple[Scope, ...], scope: Scope) -> None:
    for step in steps:
        _leave(step, {x for x in step.scope[len(owner) :] if x != scope and not x.is_turn})
        inner = tuple(x for x in step.scope[len(owner) :] if x != scope)
        if scope not in step.scope and owner[-1] in step.variables:
            step.variables = {**step.variables, scope: step.variables[owner[-1]]}
        step.scope = (*owner, scope, *inner)
