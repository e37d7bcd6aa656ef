"""Groups a program's steps by the module calls that made them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from string import digits
from typing import Any

from nnspec.compiler.graph.flat import Port
from nnspec.importing.recover.constructs import Construct, Entry, Exit, Routed
from nnspec.importing.recover.steps import (
    Program,
    Scope,
    ScopedPort,
    ScopedStep,
    axis_sizes,
    common_scope,
)


@dataclass(eq=False)
class Part:
    """What becomes a node: a step, a call of a module, or a run of such calls."""

    path: str  # of its module, or empty if it is a function
    step: ScopedStep | None = None
    calls: list[Body] = field(default_factory=list)
    repeats: bool = False
    shared: object = None  # equal for the parts that have the same weights

    @property
    def construct(self) -> Construct | None:
        return self.calls[0].construct if self.calls else None

    @property
    def inputs(self) -> list[ScopedPort]:
        if self.construct:
            return self.construct.outer_inputs(self.calls[0].inputs)
        return list(self.step.operands) if self.step else self.calls[0].inputs

    @property
    def reads(self) -> list[ScopedPort]:
        return self.step.reads if self.step else []

    @property
    def outputs(self) -> list[ScopedPort]:
        if self.construct:
            return self.construct.exit.ports
        return self.step.ports if self.step else self.calls[-1].outputs

    def steps(self) -> Iterator[ScopedStep]:
        if self.step:
            yield self.step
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
    arguments: dict[str, Any] = field(default_factory=dict)  # for the block's params
    construct: Construct | None = None  # if it stands for every expert, or every turn of a loop

    @property
    def path(self) -> str:
        return self.scope.path

    def descendants(self) -> Iterator[Body]:
        for part in self.parts:
            for call in part.calls:
                yield call
                yield from call.descendants()


def grow(program: Program, scope: Scope) -> Body:
    """The model's own call, whose scope is given, with all the others inside it."""
    _chain_joins(program)
    root = Body(scope, _parts(program.steps, 1))
    while len(root.parts) == 1 and root.parts[0].calls and not root.parts[0].construct:
        root = root.parts[0].calls[0]  # it was a wrapper round the whole model
    root.inputs = [Port(step) for step in program.inputs]
    root.outputs = list(program.outputs.values())
    uses = program.uses()
    for body in root.descendants():
        steps = dict.fromkeys(step for part in body.parts for step in part.steps())
        taken = (port for step in steps for port in step.needs)
        body.inputs = list(dict.fromkeys(port for port in taken if port.step not in steps))
        made = (port for step in steps for port in step.ports)
        body.outputs = [
            port for port in made if any(user not in steps for user in uses.get(port, ()))
        ]
        if body.construct:
            body.inputs = list(dict.fromkeys([*body.construct.entries, *body.inputs]))
            body.outputs = body.construct.results
    _mark_shared(root, program)
    return root


def _chain_joins(program: Program) -> None:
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
            step.scope = maker.scope[: depth + 1]


def _parts(steps: list[ScopedStep], depth: int) -> list[Part]:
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
        inner = _parts(group, depth + 1)
        if key.is_container:
            if len(inner) == 1 and inner[0].step and key.children == 1:
                inner[0].path = key.path
            parts += inner
        else:
            parts.append(Part(key.path, calls=[Body(key, inner)]))
    return parts


def _mark_shared(root: Body, program: Program) -> None:
    """Marks the outermost parts that do the same thing with the same weights, and no others do."""
    uses = Counter(key for step in program.steps for key in step.weights.values())
    level = root.parts
    alike: dict[object, list[Part]] = defaultdict(list)
    for part in (*level, *(part for body in root.descendants() for part in body.parts)):
        if any(uses[key] > 1 for step in part.steps() for key in step.weights.values()):
            alike[_signature(part)].append(part)
    groups = {part: group for group in alike.values() for part in group}
    while level:
        for part in level:
            group = groups.get(part, [])
            own = Counter(key for x in group for s in x.steps() for key in s.weights.values())
            if len(group) > 1 and not part.construct and all(uses[key] == own[key] for key in own):
                part.shared = group[0]
                for call in part.calls:
                    call.shared = True
        level = [x for part in level if not part.shared for c in part.calls for x in c.parts]


def _signature(part: Part) -> object:
    if part.step:
        return part.step.op_name, str(part.step.weights)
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


def fold_repeats(body: Body, block_of: Mapping[Body, object], is_model: bool) -> None:
    """Replaces each chain of numbered siblings, of one block and one shape, with one part."""
    uses = Counter([*body.outputs, *(port for x in body.parts for port in (*x.inputs, *x.reads))])
    runs: list[list[Part]] = []
    for part in body.parts:
        if runs and _follows(runs[-1][-1], part, block_of) and uses[part.inputs[0]] == 1:
            runs[-1].append(part)
        else:
            runs.append([part])
    parts = []
    for run in runs:
        first, calls = run[0], [call for part in run for call in part.calls]
        container = first.path.rpartition(".")[0]
        inside = [x for x in body.parts if not container or x.path.startswith(f"{container}.")]
        whole = _can_repeat(first) and inside == run and first.path[-1].isdigit()
        # Two unlike layers inside a block have the same shape only by chance.
        pair = len(run) == 2 and (is_model or _alike(*run))
        if whole or pair or len(run) > 2:
            parts.append(Part(container if whole else first.path, calls=calls, repeats=True))
        else:
            parts += run
    body.parts = parts


def _can_repeat(part: Part) -> bool:
    plain = not (part.step or part.repeats or part.shared or part.construct)
    return plain and len(part.outputs) == 1 and bool(part.inputs)


def _follows(first: Part, second: Part, block_of: Mapping[Body, object]) -> bool:
    if not (_can_repeat(first) and _can_repeat(second)):
        return False
    if block_of[first.calls[0]] is not block_of[second.calls[0]]:
        return False
    if not _is_next_sibling(first.path, second.path):
        return False
    if second.inputs != [*first.outputs, *first.inputs[1:]]:
        return False
    before, after = axis_sizes(first.outputs[0]), axis_sizes(second.outputs[0])
    if _alike(first, second):  # then the channels may grow
        return before[1:] == after[1:]
    return before == after


def _alike(first: Part, second: Part) -> bool:
    one, other = (
        [(step.op_name, step.arguments) for step in part.steps()] for part in (first, second)
    )
    return one == other


def _is_next_sibling(first: str, second: str) -> bool:
    stem = first.rstrip(digits)
    if stem != second.rstrip(digits) or stem in (first, second):
        return False
    return int(second.removeprefix(stem)) == int(first.removeprefix(stem)) + 1
