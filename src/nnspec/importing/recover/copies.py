"""Finds the siblings that are copies of one block: in a chain, or side by side."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise, starmap
from string import digits

from nnspec.compiler.graph.flat import Port
from nnspec.importing.recover.steps import ScopedPort, axis_sizes, identity
from nnspec.importing.recover.tree import Body, Part, in_order

BlockOf = Mapping[Body, object]
Readers = Mapping[ScopedPort, list[Part | None]]  # `None` for an output of the call
MOST_APART = 4
FEWEST_UNNUMBERED = 3  # calls of one layer or function, side by side


def kind_of(part: Part, block_of: BlockOf) -> object:
    return part.step.op_name if part.step else block_of[part.calls[0]]


def readers_in(body: Body) -> Readers:
    found: dict[ScopedPort, list[Part | None]] = defaultdict(list)
    for port in body.outputs:
        found[port].append(None)
    for part in body.parts:
        for port in part.needs:
            found[port].append(part)
    return found


def fold_repeats(body: Body, block_of: BlockOf, is_model: bool) -> None:
    """Replaces each chain of numbered siblings, of one block and one shape, with one part."""
    readers = readers_in(body)
    chains: dict[Part, list[Part]] = {}  # by the last of each
    makers = {part.outputs[0]: part for part in body.parts if _can_repeat(part)}
    for part in body.parts:
        before = makers.get(part.inputs[0]) if _can_repeat(part) else None
        follows = before in chains and before and _follows(before, part, block_of)
        chains[part] = [*(chains.pop(before) if before and follows else ()), part]
    parts = []
    for run in (run for chain in chains.values() for run in _unbroken(chain, readers)):
        first, calls = run[0], [call for part in run for call in part.calls]
        container = first.path.rpartition(".")[0]
        inside = [x for x in body.parts if not container or x.path.startswith(f"{container}.")]
        whole = _can_repeat(first) and inside == run and first.path[-1:].isdigit()
        whole &= len(run) > 1 or body.scope.kind != "function"
        # Two unlike layers inside a block have the same shape only by chance.
        pair = len(run) == 2 and (is_model or (_alike(*run) and not body.scope.is_container))
        if whole or ((pair or len(run) > 2) and not _are_joined(run, readers)):
            path, collected = container if whole else first.path, _is_collected(run, readers)
            parts.append((run[-1], Part(path, calls=calls, repeats=True, gives_copies=collected)))
        else:
            parts += [(part, part) for part in run]
    places = {part: place for place, part in enumerate(body.parts)}
    parts.sort(key=lambda pair: places[pair[0]])
    body.parts = in_order([part for _, part in parts]) or body.parts


def _are_joined(run: list[Part], readers: Readers) -> bool:
    """Whether a `Concat` takes each of a few results. A repeat's one wire would hide that."""
    takers = (x.step for x in readers[run[0].outputs[0]] if x)
    return len(run) <= MOST_APART and any(step and step.op_name == "Concat" for step in takers)


def _can_repeat(part: Part) -> bool:
    plain = not (part.step or part.repeats or part.shared or part.construct or part.each)
    return plain and 0 < len(part.outputs) <= len(part.inputs)


def _follows(first: Part, second: Part, block_of: BlockOf) -> bool:
    if block_of[first.calls[0]] is not block_of[second.calls[0]] or not are_in_turn(first, second):
        return False
    if second.inputs != [*first.outputs, *first.inputs[len(first.outputs) :]]:
        return False
    skipped = 1 if _alike(first, second) else 0  # then the channels may grow
    pairs = zip(first.outputs, second.outputs, strict=True)
    return all(axis_sizes(x)[skipped:] == axis_sizes(y)[skipped:] for x, y in pairs)


def _unbroken(chain: list[Part], readers: Readers) -> Iterator[list[Part]]:
    """A chain is cut where a result is read from the side, unless every copy's is."""
    if _is_collected(chain, readers):
        yield chain
        return
    start = 0
    for end, part in enumerate(chain, 1):
        if end == len(chain) or any(len(readers[port]) > 1 for port in part.outputs):
            yield chain[start:end]
            start = end


def _is_collected(chain: list[Part], readers: Readers) -> bool:
    """Whether its copies' results are read from the side, and only by what reads them all."""
    aside = {
        (slot, reader)
        for part, following in pairwise(chain)
        for slot, port in enumerate(part.outputs)
        for reader in readers[port]
        if reader is not following
    }
    whole = chain if len(chain) == 2 else chain[:-1]  # the last may also be read in another way
    reads_all = (x and x in readers[part.outputs[slot]] for slot, x in aside for part in whole)
    return bool(aside) and all(reads_all)


def _alike(first: Part, second: Part) -> bool:
    one, other = (
        [(step.op_name, step.arguments) for step in part.steps()] for part in (first, second)
    )
    return one == other


def are_in_turn(first: Part, second: Part) -> bool:
    """Whether they are turns of a loop, or numbered one after the other."""
    if all(part.calls and part.calls[0].scope.is_turn for part in (first, second)):
        return True
    stem = first.path.rstrip(digits)
    if stem != second.path.rstrip(digits) or stem in (first.path, second.path):
        return False
    return int(second.path.removeprefix(stem)) == int(first.path.removeprefix(stem)) + 1


def fold_parallel(body: Body, block_of: BlockOf) -> None:
    """Replaces copies of one block, none of which feeds another, with one `each`."""
    found = list(_side_by_side(body, block_of))
    groups = {part: number for number, (_, copies) in enumerate(found) for part in copies}
    for path, copies in [x for x in found if not _only_meet_here(x[1], groups, body)]:
        first, calls = copies[0], [call for part in copies for call in part.calls]
        joined = Part(path, first.step, calls, shared=first.shared, each=copies)
        parts = [joined if x is copies[-1] else x for x in body.parts if x not in copies[:-1]]
        body.parts = in_order(parts) or body.parts


def _only_meet_here(copies: list[Part], groups: Mapping[Part, int], body: Body) -> bool:
    """Whether a few layers each go their own way, so that one box for them would knot the wires."""
    if len(copies) > MOST_APART or copies[0].shared or len(copies[0].outputs) > 1:
        return False
    readers = readers_in(body)
    ends = {frozenset(groups.get(x, x) if x else x for x in readers[y.outputs[0]]) for y in copies}
    made = {port for part in groups for port in part.outputs}
    return len(ends) > 1 and not frozenset.intersection(*ends) and made.isdisjoint(copies[0].inputs)


def _side_by_side(body: Body, block_of: BlockOf) -> Iterator[tuple[str, list[Part]]]:
    """Numbered siblings, the calls of one shared layer, or the turns of a loop."""
    siblings: dict[str, list[Part]] = defaultdict(list)
    others: dict[object, list[Part]] = defaultdict(list)
    for part in body.parts:
        container, _, number = part.path.rpartition(".")
        if part.calls and part.calls[0].scope.is_turn:
            others[part.calls[0].scope.class_id].append(part)
        elif part.shared:
            others[part.shared].append(part)
        elif container and number.isdigit() and container != body.path:
            siblings[container].append(part)
    for container, parts in siblings.items():
        numbered = [x.path for x in parts] == [f"{container}.{n}" for n in range(len(parts))]
        if numbered and len(parts) > 1 and _take_one_each(parts, block_of):
            yield container, parts
    for parts in others.values():
        is_many = len(parts) >= FEWEST_UNNUMBERED or _follow_copies(parts, body)
        if is_many and _take_one_each(parts, block_of):
            yield parts[0].path, parts


def _follow_copies(parts: list[Part], body: Body) -> bool:
    """Whether they take the results of layers that follow each other."""
    taken = [port for part in parts for port in part.inputs[:1]]
    makers = [x for x in body.parts if x.outputs[:1] and x.outputs[0] in taken]
    return len(makers) == len(parts) > 1 and all(starmap(are_in_turn, pairwise(makers)))


def _take_one_each(parts: list[Part], block_of: BlockOf) -> bool:
    plain = all(x.inputs and not (x.repeats or x.construct or x.reads or x.each) for x in parts)
    return (
        plain
        and len({(kind_of(x, block_of), x.shared, *x.inputs[1:], len(x.outputs)) for x in parts})
        == 1
    )


def pass_lists(body: Body) -> None:
    """What takes all the results of a node takes them as one list, however many there are."""
    for maker in body.parts:
        items = maker.listed_results
        takers = [x for x in body.parts if len(items) > 1 and _start_of(items, x) is not None]
        if not takers:
            continue
        maker.as_list = Port(identity(items[-1], (body.scope,)))
        for part in takers:
            start, taken = _start_of(items, part) or 0, part.inputs
            part.taken = [*taken[:start], maker.as_list, *taken[start + len(items) :]]
        readers = readers_in(body)
        aside = (
            x for port in items[: -1 if maker.repeats else None] for x in readers.get(port, ())
        )
        maker.gives_copies = any(reader is not maker for reader in aside)


def _start_of(items: list[ScopedPort], part: Part) -> int | None:
    """Where they are among its inputs, if it can take a list there."""
    if part.each:
        return 0 if part.inputs[: part.item_count] == items else None
    if not (part.step and part.step.op_name in ("Concat", "Stack") and items[0] in part.inputs):
        return None
    start = part.inputs.index(items[0])
    return start if part.inputs[start : start + len(items)] == items else None
