"""Makes functions of arithmetic in `forward`: preprocessing, and long sums.

Decoding boxes takes a dozen slices and products, which say less than the variable they end in.
"""

from __future__ import annotations

from collections import defaultdict

from nnspec.compiler.graph.flat import Port
from nnspec.importing.recover.constructs import Entry, Exit
from nnspec.importing.recover.functions import Uses, enclose
from nnspec.importing.recover.spelling import VAGUE
from nnspec.importing.recover.steps import Program, Scope, ScopedPort, ScopedStep, mentions

CROWDED = 200  # steps and calls, with each class counted once
FEWEST_STEPS, FEWEST_WITH_ROOM, FEWEST_SUMS = 5, 9, 2
CHOICES = ("TopK", "Sort", "Argsort", "Argmax", "Gather")  # which a reader looks for
BOX_DELTAS = "apply_box_deltas", "Shifts the centres, and scales the sizes."


def fold_arithmetic(program: Program) -> None:
    parts: dict[Scope, set[object]] = defaultdict(set)
    for step in program.steps:
        for scope, part in zip(step.scope, (*step.scope[1:], step), strict=True):
            parts[scope].add(part)
    by_class = {scope.class_id: len(own) for scope, own in parts.items() if not scope.is_builtin}
    fewest = FEWEST_STEPS if sum(by_class.values()) > CROWDED else FEWEST_WITH_ROOM
    uses = program.uses()
    for number, last in enumerate(reversed(program.steps)):
        owner = last.scope[-1]
        if not _is_light(last) or not (owner.kind == "module" or owner.is_turn) or owner.is_builtin:
            continue
        steps = _only_for(last, uses)
        sums = sum(step.op is not None and step.op.kind == "math" for step in steps)
        beside = {step.scope[len(last.scope) :][:1] or step for step in steps}
        is_whole = all(parts[x[0]] <= {*steps} for x in beside if isinstance(x, tuple))
        is_a_part = len(beside) < len(parts[owner]) - 1
        if sums >= FEWEST_SUMS and fewest <= len(steps) and is_whole and is_a_part:
            name = last.variables.get(owner, "").strip("_")
            options = (name, *(x.name for x in mentions(last.ports[0]) if "." not in x.name))
            telling = (x for x in options if x[:1].isalpha() and not VAGUE.fullmatch(x))
            is_weighted = last.op_name == "Sum" and any(x.op_name == "Mul" for x in steps)
            name = next(telling, "weighted_sum" if is_weighted else "arithmetic")
            name, doc = BOX_DELTAS if _moves_boxes(steps) else (name, "")
            class_id = owner.class_id, name
            function = Scope(owner.path, number, class_id, name, kind="function", doc=doc)
            enclose(steps, last.scope, function)


def _moves_boxes(steps: list[ScopedStep]) -> bool:
    """Whether two of four numbers are shifted, and the others scaled by an exponential."""
    names = (step.op_name for step in steps if step.op and step.op.kind == "math")
    sums = sorted(name for name in names if name != "Detach")
    is_boxes = steps[0].ports[0].tensor.shape[-1:] == (4,)
    is_joined = any(step.op_name == "Concat" for step in steps)
    return sums == ["Add", "Exp", "Mul", "Mul"] and is_boxes and is_joined


def fold_preprocessing(program: Program) -> None:
    """What `forward` does to an image with constants alone, before any layer, is one function."""
    uses = {
        x: [y for y in set(own) if not y or x in y.operands] for x, own in program.uses().items()
    }

    def only_reader(port: ScopedPort) -> ScopedStep | None:
        return uses[port][0] if len(uses.get(port, ())) == 1 else None

    for number, source in enumerate(program.inputs):
        chain, port = list[ScopedStep](), Port(source)
        while (step := only_reader(port)) and step.op_name in ("Reshape", "Upsample"):
            port = Port(step)
        while (step := only_reader(port)) and _takes_constants(step, port):
            if step.scope[-1].kind != "module" or step.scope != (chain or [step])[0].scope:
                break
            chain, port = [*chain, step], Port(step)
        fixed = [x.step for step in chain for x in step.operands[1:]]
        is_own = all(len(uses[Port(x)]) == 1 and x.scope == chain[0].scope for x in fixed)
        if len(chain) > 1 and fixed and is_own:
            owner, name = chain[0].scope, "preprocess"
            function = Scope(owner[-1].path, -1 - number, name, name, kind="function")
            enclose([*fixed, *chain], owner, function)


def _takes_constants(step: ScopedStep, x: ScopedPort) -> bool:
    others = (port.step for port in step.operands[1:])
    is_fixed = all(y.op_name == "Constant" or y.arguments.get("buffer") for y in others)
    is_plain = step.op_name in ("Add", "Sub", "Mul", "Div", "IndexSelect") and not step.reads
    return is_plain and is_fixed and step.operands[0] == x and x.tensor.dtype == "float"


def _is_light(step: ScopedStep, fixed: bool = False) -> bool:
    if step.op is None or isinstance(step.op, Entry | Exit) or step.op_name in CHOICES:
        return False
    return step.op.kind in ("math", "layout", "join") or (fixed and step.op_name == "Constant")


def _is_beside(step: ScopedStep, last: ScopedStep) -> bool:
    """In the same call, or in a turn of a loop there that only does sums."""
    in_a_turn = step.scope[:-1] == last.scope and step.scope[-1].is_turn
    return step.scope == last.scope or (in_a_turn and last.op_name == "Sum")


def _only_for(last: ScopedStep, uses: Uses) -> list[ScopedStep]:
    """It, and the light steps beside it whose results serve nothing else."""
    found, waiting = {last: None}, [last]
    while waiting:
        for step in (port.step for port in waiting.pop().operands):
            if step in found or not _is_beside(step, last) or not _is_light(step, fixed=True):
                continue
            if all(user in found for port in step.ports for user in uses.get(port, ())):
                found[step] = None
                waiting.append(step)
    return list(found)
