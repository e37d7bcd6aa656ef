"""Says what a reshape or a pick is for, since its op only says how it is done."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from nnspec.compiler.graph.flat import Port
from nnspec.core.walks import reachable
from nnspec.importing.recover.spelling import VAGUE
from nnspec.importing.recover.steps import (
    RESHAPES,
    Program,
    ScopedPort,
    ScopedStep,
    items,
    mentions,
    written_axis,
)

PICKS = ("Gather", "Index", "IndexSelect", "TopK", "Argmax")
Uses = Mapping[ScopedPort, list[ScopedStep | None]]
SPREADING = (*RESHAPES, "Expand", "Repeat", "Add")


def add_remarks(program: Program) -> None:
    tokens = {step: name for step in program.steps if (name := _leading_token(step))}
    is_needed = tokens or any(step.doc or step.op_name == "Split" for step in program.steps)
    uses = program.uses() if is_needed else {}
    for step in (step for step in program.steps if step.op):
        if step.op_name in RESHAPES and step.doc:
            _hand_on(step, uses[Port(step)])
        if tokens and step.op_name in ("Select", "Slice"):
            step.doc = step.doc or _token_remark(step, tokens, uses)
        if step.op_name == "Split":
            _name_parts(step, uses)
        step.doc = step.doc or _order_remark(step)


def _order_remark(step: ScopedStep) -> str:
    """For a row of tokens that is put in another order, as for a scan in another direction."""
    if step.op_name not in ("Flip", "Flatten") or not (result := Port(step).tensor).batched:
        return ""
    if len(result.shape) != 2:
        return ""
    if step.op_name == "Flip":
        return "Reverses the sequence." * (list(items(step.arguments["dims"])) == [1])
    swap = step.operands[0].step
    if swap.op_name != "Transpose" or {*swap.arguments.values()} != {1, 2}:
        return ""
    grid = swap.operands[0].step
    is_a_grid = grid.op_name == "Unflatten" and grid.operands[0].tensor == result
    is_of_tokens = is_a_grid and Port(grid).tensor.shape[-1] == result.shape[-1]
    return "Swaps the rows and columns of the grid of tokens." * is_of_tokens


def _hand_on(step: ScopedStep, readers: list[ScopedStep | None]) -> None:
    """A row of reshapes is one box, which has the words of the last."""
    after, *others = readers
    is_next = after and not others and after.op_name in RESHAPES and after.scope == step.scope
    if after and is_next and after.doc in ("", step.doc):
        after.doc, step.doc = step.doc, ""


def _name_parts(split: ScopedStep, uses: Uses) -> None:
    """Unlike ones, such as a detector's boxes and classes, also where they were joined."""
    names = [next(_variables(port, uses), "") for port in split.ports]
    sizes = [_length(port, split) for port in split.ports]

    def earlier(step: ScopedStep) -> list[ScopedStep]:
        is_plain = step.op is not None and step.op.kind in ("layout", "join")
        return [port.step for port in step.operands] if is_plain else []

    is_telling = all(names) and len(set(names)) == len(names) and len(set(sizes)) > 1
    if is_telling and len(names) == 2:
        split.doc = split.doc or f"Into {' and '.join(name.rstrip('_') for name in names)}."
    for step in reachable([split], earlier) if is_telling else ():
        if step.op_name == "Concat" and [_length(x, step) for x in step.operands] == sizes:
            step.doc = step.doc or f"Joins {', '.join(names[:-1])} and {names[-1]}."


def _variables(port: ScopedPort, uses: Uses) -> Iterator[str]:
    """A part of the batch has its name only after the reshape that drops its axis."""
    readers, known = uses.get(port, []), mentions(port)
    if not known and len(readers) == 1 and readers[0] and readers[0].op_name in RESHAPES:
        known = mentions(Port(readers[0]))
    names = (x.name.partition(".")[0] for x in known if x.role == "variable")
    return (name for name in names if name.isidentifier() and not VAGUE.fullmatch(name))


def remark_on(steps: list[ScopedStep], comment: str) -> None:
    """The last of a comment's steps carries it, if all that they do is to move values about."""
    flowing = [step for step in steps if step.op and any(x.tensor.batched for x in step.ports)]
    if flowing and all(map(_only_moves, flowing)):
        flowing[-1].doc = flowing[-1].doc or comment


def _only_moves(step: ScopedStep) -> bool:
    return step.op_name in PICKS or (step.op is not None and step.op.kind in ("layout", "join"))


def _leading_token(step: ScopedStep) -> str:
    """The name of the one learned row that it puts before a sequence."""
    if step.op_name != "Concat" or len(step.operands) < 2:
        return ""
    first = step.operands[0]
    if first.tensor.batched or len(first.tensor.shape) < 2 or _length(first, step) != 1:
        return ""
    while first.step.op_name in SPREADING:
        first = first.step.operands[0]
    is_row = written_axis(step.arguments["dim"]) in (len(Port(step).tensor.shape) - 2, -2)
    return first.step.name if first.step.op_name == "Parameter" and is_row else ""


def _length(port: ScopedPort, step: ScopedStep) -> int:
    length: int = port.tensor.shape[written_axis(step.arguments.get("dim", 1))]
    return length


def _token_remark(step: ScopedStep, tokens: dict[ScopedStep, str], uses: Uses) -> str:
    [x], given = step.operands[:1], step.arguments
    is_row = written_axis(given.get("dim", 1)) in (len(x.tensor.shape) - 2, -2)
    span = given.get("start") or 0, given.get("stop"), given.get("step", 1)
    keeps = given.get("index") == 0 or span == (0, 1, 1)
    drops = step.op_name == "Slice" and span == (1, None, 1)
    if not (is_row and x.tensor.batched and (keeps or drops)):
        return ""

    def earlier(other: ScopedStep) -> list[ScopedStep]:
        return [] if other in tokens else [port.step for port in other.operands]

    joins = [other for other in reachable([x.step], earlier) if other in tokens]
    names = {tokens[y] for y in joins if _length(Port(y), y) == _length(x, step)}
    if len(names) != 1:
        return ""
    pieces = [other for other in uses[x] if other and other.op_name == "Slice"]
    readers = [other for piece in pieces for other in uses[Port(piece)] if other]
    if not any(other.op_name == "Concat" and Port(other).tensor == x.tensor for other in readers):
        return f"{'Takes the row of' if keeps else 'Leaves out'} {names.pop()}."
    # It is put back, so it only misses a few steps, such as a rotation.
    called = (scope for other in readers for scope in other.scope[len(step.scope) :])
    missed = next((scope.class_name for scope in called if scope.kind == "function"), "")
    return f"{names.pop()} skips {missed.lstrip('_')}." if keeps and missed else ""
