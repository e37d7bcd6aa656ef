"""Makes blocks of what the source never named: layers that take turns, and recurring stretches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nnspec.importing.recover.copies import BlockOf, Readers, are_in_turn, kind_of, readers_in
from nnspec.importing.recover.spelling import contents_name
from nnspec.importing.recover.steps import Scope, ScopedPort, axis_sizes
from nnspec.importing.recover.tree import Body, Part

LONGEST_TURN = 6
LONG_BODY = 22  # parts, beyond which it is worth looking for stretches that recur
LONGEST_MODEL, FEWEST_IN_A_PART = 32, 6  # parts
LONGEST_STRETCH = 14
LEAST_GAIN = 3  # boxes


def group_turns(body: Body, block_of: BlockOf) -> list[Body]:
    """Where unlike siblings take turns, each round becomes a call of a new block."""
    groups, start, readers = [], 0, readers_in(body)
    while start < len(body.parts):
        sizes = range(2, LONGEST_TURN + 1)
        options = (_rounds(body.parts[start:], size, block_of, readers) for size in sizes)
        if rounds := next(filter(None, options), None):
            made = [_group(body, parts, number) for number, parts in enumerate(rounds)]
            stop = start + sum(map(len, rounds))
            body.parts[start:stop] = [Part(x.path, calls=[x]) for x in made]
            groups += made
        start += len(rounds) if rounds else 1
    return groups


def _rounds(parts: list[Part], size: int, block_of: BlockOf, readers: Readers) -> list[list[Part]]:
    def kind(part: Part) -> object:
        """Copies of one block may take turns in what they read, such as the levels of a pyramid."""
        return kind_of(part, block_of), *part.inputs[1:]

    chain = parts[:1]
    for part in parts[1:]:
        last = chain[-1]
        if not are_in_turn(last, part) or part.inputs[:1] != last.outputs:
            break
        again = len(chain) < size or kind(part) == kind(chain[-size])
        if not again or len(readers[part.inputs[0]]) > 1 or len(part.outputs) > 1 or part.shared:
            break
        chain.append(part)
    rounds = [chain[n : n + size] for n in range(0, len(chain) - size + 1, size)]
    if len(rounds) < 2 or len(set(map(kind, rounds[0]))) < 2:
        return []
    shapes = {tuple(axis_sizes(parts[-1].outputs[0])) for parts in rounds}
    others = {tuple(_taken(parts)[1:]) for parts in rounds}
    has_block = any(part.calls for part in rounds[0])
    return rounds if len(shapes) == len(others) == 1 and (has_block or len(rounds) > 2) else []


def _taken(parts: Sequence[Part]) -> list[ScopedPort]:
    made = {port for part in parts for port in part.outputs}
    return list(dict.fromkeys(x for part in parts for x in part.needs if x not in made))


def _group(body: Body, parts: list[Part], number: int, name: str = "") -> Body:
    holders = (part.path.rpartition(".")[0] for part in parts if part.path)
    container = min(holders, key=len, default=body.path)
    kinds = tuple(x.step.op_name if x.step else x.calls[0].scope.class_id for x in parts)
    path = f"{container}.{number}".lstrip(".")
    scope = Scope(path, 0, kinds, name or contents_name(parts), kind="group")
    group = Body(scope, parts, _taken(parts), parts[-1].outputs)
    group.member = body.member
    return group


def group_stretches(body: Body, block_of: BlockOf) -> list[Body]:
    """In a long, flat list of layers, each stretch that recurs becomes a call of a new block."""
    groups: list[Body] = []
    while len(body.parts) > LONG_BODY:
        stretches = max(_recurring(body, block_of), key=_gain, default=[])
        if _gain(stretches) < LEAST_GAIN:
            break
        for parts in stretches:
            group = _group(body, parts, 0)
            start = body.parts.index(parts[0])
            body.parts[start : start + len(parts)] = [Part("", calls=[group])]
            groups.append(group)
    return groups


def group_pyramid(model: Body) -> list[Body]:
    """A long, flat list of layers that gives maps of several sizes has a backbone and a neck."""
    sizes = {tuple(axis_sizes(x)[1:]) for x in model.outputs if len(x.tensor.shape) == 3}
    turn = next((n for n, part in enumerate(model.parts) if _enlarges(part)), 0)
    if len(model.parts) <= LONGEST_MODEL or len(sizes) < 2 or turn < FEWEST_IN_A_PART:
        return []
    readers = readers_in(model)
    while turn and [len(readers[x]) for x in model.parts[turn].inputs] == [1]:  # it leads up to it
        turn -= 1
    ends = [x for x in model.parts[turn:] if not any(any(readers[y]) for y in x.outputs)]
    neck = [part for part in model.parts[turn:] if part not in ends]
    if min(turn, len(neck)) < FEWEST_IN_A_PART or any(x.shared for x in model.parts):
        return []
    groups = []
    for name, parts in (("Backbone", model.parts[:turn]), ("Neck", neck)):
        groups.append(group := _group(model, parts, 0, name))
        made = (port for part in parts for port in part.outputs)
        group.outputs = [x for x in made if any(reader not in parts for reader in readers[x])]
    model.parts = [*(Part("", calls=[group]) for group in groups), *ends]
    return groups


def _enlarges(part: Part) -> bool:
    if not (part.inputs and part.outputs):
        return False
    old, new = part.inputs[0].tensor.shape, part.outputs[0].tensor.shape
    return len(old) == len(new) == 3 and new[1] > old[1]


def _gain(stretches: list[list[Part]]) -> int:
    """The boxes that are saved, less those of the new block's panel."""
    return sum(len(parts) - 1 for parts in stretches[1:]) - 2


def _recurring(body: Body, block_of: BlockOf) -> Iterator[list[list[Part]]]:
    """Stretches that are wired alike and do not overlap. Each has one input, and one result."""
    readers, found = readers_in(body), defaultdict[object, list[range]](list)
    for start, first in enumerate(body.parts):
        places = dict.fromkeys(first.needs, 0)
        inside: set[Part | None] = set()
        outline: list[object] = []
        has_narrowed = False  # to one tensor
        for part in body.parts[start : start + LONGEST_STRETCH] if len(places) == 1 else ():
            is_new = part.calls and part.calls[0] not in block_of
            if is_new or part.shared or part.construct or not places.keys() >= {*part.needs}:
                break
            outline.append((kind_of(part, block_of), len(part.calls), *map(places.get, part.needs)))
            inside.add(part)
            places |= {port: len(places) + n for n, port in enumerate(part.outputs)}
            ends = [port for port, n in places.items() if n and not inside >= {*readers[port]}]
            if len(part.needs) > 1 and has_narrowed:  # it would span two forks, or start too soon
                break
            later = body.parts[start + len(outline) : start + LONGEST_STRETCH]
            has_narrowed |= len(ends) == 1 and not any(first.needs[0] in x.needs for x in later)
            spans, span = found[tuple(outline)], range(start, start + len(outline))
            is_free = not spans or spans[-1].stop <= start
            if is_free and len(span) > 1 and len(ends) == 1 and ends == part.outputs:
                spans.append(span)
    for spans in found.values():
        stretches = [body.parts[span.start : span.stop] for span in spans]
        if len(spans) > 1 and any(x.weights for part in stretches[0] for x in part.steps()):
            yield stretches
