"""Groups a program's steps by the module calls that made them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any

import networkx

from nnspec.compiler.graph.flat import Port
from nnspec.importing.recover.constructs import Construct, Entry, Exit, Routed
from nnspec.importing.recover.containers import branch_containers, kept_containers
from nnspec.importing.recover.family import Member
from nnspec.importing.recover.loops import line_up
from nnspec.importing.recover.steps import (
    Mention,
    Program,
    Scope,
    ScopedPort,
    ScopedStep,
    common_scope,
    mentions,
)


@dataclass(eq=False)
class Part:
    """What becomes a node: a step, a call of a module, or a run of such calls."""

    path: str  # of its module, or empty if it is a function
    step: ScopedStep | None = None
    calls: list[Body] = field(default_factory=list)
    repeats: bool = False
    shared: object = None  # equal for the parts that have the same weights
    each: list[Part] = field(default_factory=list)  # the copies, if they run side by side
    frozen: list[bool] = field(default_factory=list)  # for each copy, unless its caller is
    gives_copies: bool = True  # whether any of its copies' results is read by itself
    as_list: ScopedPort | None = None  # stands for all its results, where they are taken whole
    taken: list[ScopedPort] | None = None  # its inputs, if such a list is among them

    @property
    def copies(self) -> list[Part]:
        if len(self.calls) > 1 and not self.each:
            return [Part(call.path, calls=[call]) for call in self.calls]
        return self.each or [self]

    @property
    def construct(self) -> Construct | None:
        return self.calls[0].construct if self.calls else None

    @property
    def inputs(self) -> list[ScopedPort]:
        if self.taken is not None:
            return self.taken
        if self.each:
            return [*(copy.inputs[0] for copy in self.each), *self.each[0].inputs[1:]]
        if self.construct:
            return self.construct.outer_inputs(self.calls[0].inputs)
        return list(self.step.operands) if self.step else self.calls[0].inputs

    @property
    def item_count(self) -> int:
        """How many of its inputs are what `each` runs on."""
        return len(self.inputs) - len(self.each[0].inputs) + 1 if self.each else 0

    @property
    def reads(self) -> list[ScopedPort]:
        return self.step.reads if self.step else []

    @property
    def needs(self) -> list[ScopedPort]:
        return [*self.inputs, *self.reads]

    def variable(self, scope: Scope) -> str:
        """What the code of that call assigns its result to."""
        ends = (port.step.variables.get(scope, "") for port in reversed(self.outputs))
        return next(filter(None, ends), "")

    @property
    def outputs(self) -> list[ScopedPort]:
        if self.construct:
            return self.construct.exit.ports
        if self.gives_copies:
            found = self.all_results
        else:
            found = self.calls[-1].outputs if self.repeats else []
        return [*found, self.as_list] if self.as_list else found

    @property
    def all_results(self) -> list[ScopedPort]:
        if self.each:
            return [port for copy in self.each for port in copy.outputs]
        return self.step.ports if self.step else [x for call in self.calls for x in call.outputs]

    @property
    def listed_results(self) -> list[ScopedPort]:
        """Its copies' results, or a split's, if they are a plain list of tensors."""
        if self.each or self.repeats:
            return self.all_results if len(self.all_results) == len(self.copies) else []
        is_split = self.step and self.step.op_name in ("Chunk", "Split", "Unbind")
        return self.all_results if is_split else []

    def steps(self) -> Iterator[ScopedStep]:
        yield from (copy.step for copy in self.each or [self] if copy.step)
        if self.construct:
            yield from (port.step for port in self.construct.entries)
        for call in self.calls:
            for part in call.parts:
                yield from part.steps()
        if self.construct:
            yield self.construct.exit


@dataclass(eq=False)
class Body:
    """One call of a module."""

    scope: Scope
    parts: list[Part]
    inputs: list[ScopedPort] = field(default_factory=list)
    outputs: list[ScopedPort] = field(default_factory=list)
    shared: bool = False  # it is one of several calls with the same weights
    is_branch: bool = False  # it is one of many containers, or turns of a loop, side by side
    arguments: dict[str, Any] = field(default_factory=dict)  # for the block's params
    construct: Construct | None = None  # if it stands for every expert, or every turn of a loop
    member: Member = field(init=False)  # the setting of the model that it is from

    def mention(self, port: ScopedPort, role: str) -> Mention | None:
        """A result that is returned twice, alone and in a list, has the list's place."""
        own = [x for x in mentions(port) if x.role == role and x.scope == self.scope]
        return own[-1 if role == "result" else 0] if own else None

    def passed(self, port: ScopedPort) -> Mention | None:
        return self.mention(port, "argument")

    @property
    def path(self) -> str:
        return self.scope.path

    def descendants(self) -> Iterator[Body]:
        for part in self.parts:
            for call in part.calls:
                yield call
                yield from call.descendants()


def grow(program: Program, member: Member) -> Body:
    """The model's own call, with all the others inside it."""
    branches = branch_containers(program)
    kept = branches | kept_containers(program)
    unused = [step for step in program.steps if step.op_name == "Unused"]
    root = Body(member.origin.root, _parts([x for x in program.steps if x not in unused], 1, kept))
    while len(root.parts) == 1 and root.parts[0].calls and not root.parts[0].construct:
        [inner] = root.parts[0].calls
        if inner.scope.is_layer and len(inner.parts) == 1:
            break
        root = inner  # it was a wrapper round the whole model
    root.member = member
    root.parts += [Part("", step) for step in unused]
    root.inputs = [Port(step) for step in program.inputs]
    root.outputs = list(program.outputs.values())
    uses = program.uses()
    for body in root.descendants():
        steps = dict.fromkeys(step for part in body.parts for step in part.steps())
        taken = (port for step in steps for port in step.needs)
        body.inputs = list(dict.fromkeys(port for port in taken if port.step not in steps))
        body.member, body.is_branch = member, body.scope in branches
        made = (port for step in steps for port in step.ports)
        body.outputs = [
            port for port in made if any(user not in steps for user in uses.get(port, ()))
        ]
        _as_in_signature(body)
        if body.construct:
            body.inputs = list(dict.fromkeys([*body.construct.entries, *body.inputs]))
            body.outputs = body.construct.results
    for body in (root, *root.descendants()):
        body.parts = in_order(body.parts) or body.parts
        _line_up_turns(body)
    _mark_shared(root, program)
    return root


def _as_in_signature(body: Body) -> None:
    """A tensor that is not an argument comes after those that are, and likewise for results."""
    for ports, role in ((body.inputs, "argument"), (body.outputs, "result")):
        known = {port: body.mention(port, role) for port in ports}
        ports.sort(key={port: x.position if x else inf for port, x in known.items()}.__getitem__)


def _line_up_turns(body: Body) -> None:
    loops: dict[object, list[Body]] = defaultdict(list)
    for call in (call for part in body.parts for call in part.calls):
        if call.scope.is_turn and not call.construct:
            loops[call.scope.class_id].append(call)
    for turns in (turns for turns in loops.values() if len(turns) > 1):
        line_up([turn.inputs for turn in turns], [turn.outputs for turn in turns])
        made = {port for turn in turns for port in turn.outputs}
        for turn in turns if all(made.isdisjoint(x.inputs) for x in turns) else ():
            turn.is_branch = True


def chain_joins(program: Program) -> None:
    """Where each layer takes all earlier results joined, each joins its own to its input instead.

    The layers are then alike, and can be one `repeat`.
    """
    joins: dict[object, ScopedStep] = {}
    chained: set[ScopedStep] = set()
    for step in program.steps:
        if step.op_name == "Concat":
            joins[step.arguments["dim"], *step.operands] = step
            if shorter := joins.get((step.arguments["dim"], *step.operands[:-1])):
                step.operands = [Port(shorter), step.operands[-1]]
                chained |= {shorter, step}
    uses = program.uses()
    for step in chained:
        maker = step.operands[-1].step
        if uses[step.operands[-1]] == [step] and maker.op_name != "Concat":
            depth = len(common_scope(step.scope, maker.scope))
            step.scope = tuple(x for x in maker.scope[: depth + 1] if not x.is_layer)


def _parts(steps: list[ScopedStep], depth: int, kept: set[Scope]) -> list[Part]:
    groups: dict[Scope | ScopedStep, list[ScopedStep]] = {}
    for step in steps:
        key = step.scope[depth] if len(step.scope) > depth else step
        groups[key] = groups.pop(key, [])  # a call goes where it ends, after all that it takes
        groups[key].append(step)
    parts: list[Part] = []
    for key, group in groups.items():
        if isinstance(key, ScopedStep):
            if isinstance(key.op, Exit):
                parts[-1].calls[0].construct = Construct(key, key.op)
                if isinstance(key.op, Routed) and not key.op.stacked:
                    parts[-1].path = parts[-1].path.rpartition(".")[0]
            elif not isinstance(key.op, Entry):
                parts.append(Part("", key))
            continue
        inner = _parts(group, depth + 1, kept)
        if key.is_container and key not in kept:
            if len(inner) == 1 and inner[0].step and key.children == 1:
                inner[0].path = key.path
            parts += inner
        else:
            parts.append(Part(key.path if key.kind == "module" else "", calls=[Body(key, inner)]))
    return parts


def _mark_shared(root: Body, program: Program) -> None:
    """Marks the outermost parts that do the same thing with weights that no others use."""
    uses = Counter(key for step in program.steps for key in _weights(step))
    alike: dict[object, list[Part]] = defaultdict(list)
    for part in (*root.parts, *(part for body in root.descendants() for part in body.parts)):
        if any(uses[key] > 1 for step in part.steps() for key in _weights(step)):
            alike[_signature(part)].append(part)
    groups = {part: group for group in alike.values() for part in group}

    def mark(parts: list[Part], times: int) -> None:
        """`times` is how often the shared block round them is called."""
        for part in parts:
            group = groups.get(part, [])
            own = Counter(key for x in group for s in x.steps() for key in _weights(s))
            is_alone = all(uses[key] == own[key] for key in own)
            if len(group) > times and not part.construct and is_alone:
                part.shared = min(own), group[0].path
            for call in part.calls:
                call.shared = bool(part.shared)
                mark(call.parts, len(group) if part.shared else times)

    mark(root.parts, 1)


def _weights(step: ScopedStep) -> list[tuple[str, int]]:
    return [(key, step.share or 0) for key in step.weights.values()]


def _signature(part: Part) -> object:
    if part.step:
        return part.step.op_name, str(part.step.weights), part.step.share
    places: dict[ScopedPort, int] = {}
    return (
        part.path,
        len(part.outputs),
        *(
            (
                step.op_name,
                str((step.arguments, step.weights)),
                *(places.setdefault(port, len(places)) for port in (*step.operands, *step.ports)),
            )
            for step in part.steps()
        ),
    )


def in_order(parts: list[Part]) -> list[Part] | None:
    """As near to their order as their wires allow. `None` if some now feed themselves."""
    maker = {port: place for place, part in enumerate(parts) for port in part.outputs}
    if all(maker.get(port, -1) < place for place, x in enumerate(parts) for port in x.needs):
        return parts
    wires: networkx.DiGraph[int] = networkx.DiGraph()
    wires.add_nodes_from(range(len(parts)))
    for place, part in enumerate(parts):
        wires.add_edges_from((maker[port], place) for port in part.needs if port in maker)
    if not networkx.is_directed_acyclic_graph(wires):
        return None
    return [parts[place] for place in networkx.lexicographical_topological_sort(wires)]
