"""Finds the siblings that are copies of one block: in a chain, in turns, or side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from string import digits

from nnspec.importing.recover.steps import Scope, ScopedPort, axis_sizes
from nnspec.importing.recover.tree import Body, Part, in_order

BlockOf = Mapping[Body, object]
LONGEST_TURN = 6


def fold_repeats(body: Body, block_of: BlockOf, is_model: bool) -> None:
    """Replaces each chain of numbered siblings, of one block and one shape, with one part."""
    uses = _uses(body)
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
        whole = _can_repeat(first) and inside == run and first.path[-1:].isdigit()
        whole &= len(run) > 1 or body.scope.kind != "function"
        # Two unlike layers inside a block have the same shape only by chance.
        pair = len(run) == 2 and (is_model or (_alike(*run) and not body.scope.is_container))
        if whole or pair or len(run) > 2:
            parts.append(Part(container if whole else first.path, calls=calls, repeats=True))
        else:
            parts += run
    body.parts = parts


def _uses(body: Body) -> Counter[ScopedPort]:
    return Counter([*body.outputs, *(port for x in body.parts for port in x.needs)])


def _can_repeat(part: Part) -> bool:
    plain = not (part.step or part.repeats or part.shared or part.construct or part.each)
    return plain and len(part.outputs) == 1 and bool(part.inputs)


def _follows(first: Part, second: Part, block_of: BlockOf) -> bool:
    if not (_can_repeat(first) and _can_repeat(second)):
        return False
    if block_of[first.calls[0]] is not block_of[second.calls[0]]:
        return False
    if not (first.calls[0].scope.is_turn or _is_next_sibling(first.path, second.path)):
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


def _kind(part: Part, block_of: BlockOf) -> object:
    return part.step.op_name if part.step else block_of[part.calls[0]]


def group_turns(body: Body, block_of: BlockOf) -> list[Body]:
    """Where unlike siblings take turns, each round becomes a call of a new block."""
    groups, start = [], 0
    while start < len(body.parts):
        options = (_rounds(body, start, size, block_of) for size in range(2, LONGEST_TURN + 1))
        if rounds := next(filter(None, options), None):
            made = [_group(body, parts, number) for number, parts in enumerate(rounds)]
            stop = start + sum(map(len, rounds))
            body.parts[start:stop] = [Part(x.path, calls=[x]) for x in made]
            groups += made
        start += len(rounds) if rounds else 1
    return groups


def _rounds(body: Body, start: int, size: int, block_of: BlockOf) -> list[list[Part]]:
    chain, uses = body.parts[start : start + 1], None
    for part in body.parts[start + 1 :]:
        last = chain[-1]
        if not _is_next_sibling(last.path, part.path) or part.inputs[:1] != last.outputs:
            break
        uses = uses or _uses(body)
        again = len(chain) < size or _kind(part, block_of) == _kind(chain[-size], block_of)
        if not again or uses[part.inputs[0]] > 1 or len(part.outputs) > 1 or part.shared:
            break
        chain.append(part)
    rounds = [chain[n : n + size] for n in range(0, len(chain) - size + 1, size)]
    if len(rounds) < 2 or len({_kind(part, block_of) for part in rounds[0]}) < 2:
        return []
    shapes = {tuple(axis_sizes(parts[-1].outputs[0])) for parts in rounds}
    others = {tuple(_taken(parts)[1:]) for parts in rounds}
    has_block = any(part.calls for part in rounds[0])
    return rounds if len(shapes) == len(others) == 1 and (has_block or len(rounds) > 2) else []


def _taken(parts: Sequence[Part]) -> list[ScopedPort]:
    made = {port for part in parts for port in part.outputs}
    return list(dict.fromkeys(x for part in parts for x in part.needs if x not in made))


def _group(body: Body, parts: list[Part], number: int) -> Body:
    container = parts[0].path.rpartition(".")[0]
    kinds = tuple(x.step.op_name if x.step else x.calls[0].scope.class_id for x in parts)
    name = "LayerPair" if len(parts) == 2 else "LayerGroup"
    scope = Scope(f"{container}.{number}".lstrip("."), 0, kinds, name, kind="group")
    group = Body(scope, parts, _taken(parts), parts[-1].outputs)
    group.member = body.member
    return group


def fold_parallel(body: Body, block_of: BlockOf) -> None:
    """Replaces numbered siblings of one block, none of which feeds another, with one `each`."""
    for copies in list(_side_by_side(body, block_of)):
        first = copies[0]
        calls = [call for part in copies for call in part.calls]
        joined = Part(first.path.rpartition(".")[0], first.step, calls, each=copies)
        parts = [joined if x is copies[-1] else x for x in body.parts if x not in copies[:-1]]
        body.parts = in_order(parts) or body.parts


def _side_by_side(body: Body, block_of: BlockOf) -> Iterator[list[Part]]:
    siblings: dict[str, list[Part]] = {}
    for part in body.parts:
        container, _, number = part.path.rpartition(".")
        if container and number.isdigit() and container != body.path:
            siblings.setdefault(container, []).append(part)
    for container, parts in siblings.items():
        plain = all(
            x.inputs and not (x.repeats or x.shared or x.construct or x.reads) for x in parts
        )
        numbered = [x.path for x in parts] == [f"{container}.{n}" for n in range(len(parts))]
        outlines = {(_kind(x, block_of), *x.inputs[1:], len(x.outputs)) for x in parts}
        if plain and numbered and len(parts) > 1 and len(outlines) == 1:
            yield parts
