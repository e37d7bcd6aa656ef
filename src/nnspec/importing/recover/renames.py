"""A short list of rules under which the module's own state dict loads.

A key is cut into pieces, one for each node on its path, and each piece has a counterpart in the
module's key. For a key that comes out wrong, rules of growing context are tried, and of those
that repair it and harm no other key, the one that helps the most keys is kept.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from nnspec.compiler.language.document import Scalar
from nnspec.compiler.language.layouts import Rename
from nnspec.compiler.language.values import as_text
from nnspec.compiler.resolve.renaming import Renamer
from nnspec.core.diagnostics import Source, Span
from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.constructs import Routed
from nnspec.importing.recover.groups import LONGEST_TURN
from nnspec.importing.recover.spelling import escaped
from nnspec.importing.recover.tree import Body, Part

Key = tuple[tuple[str, str], ...]  # our piece and the module's, from the top down
NUMBER = re.compile(r"(?<!\d)(0|[1-9]\d*)(?!\d)")
LETTERS = "nijkmpqr"


@dataclass(frozen=True)
class Rule:
    """A `rename` rule, as it is written."""

    pattern: str
    replacement: str

    @cached_property
    def parsed(self) -> Rename:
        span = Span(Source("<rename>", self.replacement.encode()))
        written = Scalar(self.replacement, span, quoted=True)
        return Rename(self.pattern, as_text(written, "a replacement"))

    def keys_met(self, keys: list[Key]) -> list[Key]:
        """Those in which its pattern occurs. It can change no others."""
        at_a_segment = re.compile(rf"(?<![^.]){self.parsed.regex.pattern}")
        return [key for key in keys if at_a_segment.search(our_key(key))]


def weight_keys(model: Block, call: Body, shared: dict[object, str]) -> list[Key]:
    return list(dict.fromkeys(_keys(model, call, (), shared)))


def rekeyed(key: Key, new: str) -> Key:
    """The same weight under another key of the source's. As many pieces stay as can."""
    pieces, rest = list(key), new.split(".")
    for place in reversed(range(len(key))):
        ours, theirs = key[place]
        own = theirs.split(".") if theirs else []
        renamed = place == len(key) - 1 > 0 and len(own) == 1  # such as `gamma` for `weight`
        if own and rest[-len(own) :] != own and not renamed:
            return (
                *((x, "") for x, _ in key[:place]),
                (ours, ".".join(rest)),
                *pieces[place + 1 :],
            )
        kept = len(rest) - len(own) if place else 0
        pieces[place], rest = (ours, ".".join(rest[kept:])), rest[:kept]
    return tuple(pieces)


def _keys(block: Block, body: Body, above: Key, shared: dict[object, str]) -> Iterator[Key]:
    for node in block.nodes:
        part = node.parts.get(body)
        if part is None:
            continue
        start, name = ((), shared[part.shared]) if part.shared else (above, node.name)
        numbered = (node.is_repeat or part.each) and not part.shared
        if node.key.callee is None:
            for index, copy in enumerate(part.copies):
                outer = _down(start, name, part.path) if numbered else start
                yield from _step_keys(copy, outer, str(index) if numbered else name)
            continue
        if part.construct and isinstance(part.construct.op, Routed):
            yield from _expert_keys(node.key.callee, part, part.construct.op, start, name, shared)
            continue
        for index, call in enumerate(part.calls):
            holder = call.path.rpartition(".")[0]
            path = (
                holder if call.scope.kind == "group" else call.path
            )  # the source has no such call
            if call.scope.kind == "function":
                holder = path
            if numbered:
                here = _down(_down(start, name, holder), str(index), path)
            else:
                here = _down(start, name, path)
            yield from _keys(node.key.callee, call, here, shared)


def _expert_keys(
    block: Block, part: Part, op: Routed, above: Key, name: str, shared: dict[object, str]
) -> Iterator[Key]:
    """Those of two experts, which are enough to make a rule for all of them the best one."""
    [call] = part.calls
    holder = _down(above, name, call.path if op.stacked else call.path.rpartition(".")[0])
    first = _down(holder, "0", call.path)
    theirs = first[-1][1]
    second = (*holder, ("1", theirs and f"{theirs.removesuffix('0')}1"))
    for key in _keys(block, call, first, shared):
        yield key
        if op.experts > 1:
            yield *second, *key[len(first) :]


def _step_keys(part: Part, above: Key, name: str) -> Iterator[Key]:
    for ours, theirs in part.step.weights.items() if part.step else ():
        if part.step and part.step.op_name == "Unused":  # its keys are the source's own
            yield *above, (name, ""), *((piece, piece) for piece in ours.split("."))
            continue
        # A module may use weights that belong to another.
        kept = max(n for n in range(len(above) + 1) if _starts(theirs, source_key(above[:n])))
        start = (*above[:kept], *((piece, "") for piece, _ in above[kept:]))
        owner, _, last = theirs.rpartition(".")
        own = name
        if source_key(above[kept:]):  # one piece, since a rule that dropped them would harm others
            start, own = above[:kept], f"{our_key(above[kept:])}.{name}"
        if last == ours:
            yield *_down(start, own, owner), (ours, ours)
        else:
            yield _down(start, f"{own}.{ours}".rstrip("."), theirs)


def _down(above: Key, ours: str, path: str) -> Key:
    done = source_key(above)
    return *above, (ours, path[len(done) :].lstrip(".") if _starts(path, done) else "")


def _starts(key: str, prefix: str) -> bool:
    return not prefix or f"{key}.".startswith(f"{prefix}.")


def our_key(key: Key) -> str:
    return ".".join(ours for ours, _ in key if ours)


def source_key(key: Key) -> str:
    return ".".join(theirs for _, theirs in key if theirs)


def rename_rules(keys: list[Key], given: Sequence[Rule] = ()) -> list[Rule]:
    """They start from those that are `given`."""
    # Layers come before their tensors, most of which then need nothing more.
    layers = [key[:-1] if len(key) > 1 and key[-1][0] == key[-1][1] else key for key in keys]
    rules = _Rules(list(given))
    for group in (list(dict.fromkeys(layers)), keys):
        while faulty := [key for key in group if not rules.get_right(key)]:
            for key in faulty:
                while not rules.get_right(key):
                    rules = _repaired(key, rules, group)
    for rule in rules.ordered:  # a later rule may have made an earlier one needless
        others = _Rules([other for other in rules.ordered if other != rule])
        is_new = all(rule.pattern != old.pattern for old in given)  # or it must undo that one
        if is_new and all(map(others.get_right, rule.keys_met(keys))):
            rules = others
    return rules.ordered


def gets_right(rules: list[Rule], keys: list[Key]) -> bool:
    """If they are tried in this order."""
    renamer = Renamer([rule.parsed for rule in rules], params={})
    made = (".".join(new for _, new in renamer.scan(our_key(key)) if new) for key in keys)
    return list(made) == list(map(source_key, keys))


def in_order(rules: list[Rule]) -> list[Rule]:
    """The first rule that matches wins, so longer and more exact ones go first."""
    return sorted(rules, key=lambda x: (-x.pattern.count("."), x.pattern.count("{"), x.pattern))


class _Rules:
    """Some rules, tried on keys by the code that applies them when weights are loaded."""

    def __init__(self, rules: list[Rule]) -> None:
        self.ordered = in_order(rules)
        self.renamer = Renamer([rule.parsed for rule in self.ordered], params={})

    def adding(self, new: Rule) -> _Rules:
        return _Rules([new, *(old for old in self.ordered if old.pattern != new.pattern)])

    def get_right(self, key: Key) -> bool:
        return self.progress(key) == len(key)

    def progress(self, key: Key) -> int:
        """How many of its leading pieces they get right."""
        ends = accumulate(len(ours) + 1 for ours, _ in key)
        pieces_up_to = {end: count for count, end in enumerate(ends, 1)}
        position, right, made = 0, 0, list[str]()
        for old, new in self.renamer.scan(our_key(key)):
            position += len(old) + 1
            if new:
                made.append(new)
            if count := pieces_up_to.get(position):
                if ".".join(made) != source_key(key[:count]):
                    break
                right = count
        return right


def _repaired(key: Key, rules: _Rules, keys: list[Key]) -> _Rules:
    """With one more rule, which gets further through `key`."""
    wrong, options = rules.progress(key), []
    for rule in _candidates(key, wrong):
        trial = rules.adding(rule)
        if trial.progress(key) > wrong:
            gains = [trial.progress(other) - rules.progress(other) for other in rule.keys_met(keys)]
            if min(gains) >= 0:
                helped = [gain for gain in gains if gain > 0]
                options.append((len(helped), trial))
    if options:
        return max(options, key=lambda option: option[0])[1]
    # The whole key may also be the end of a longer one, which is then repaired in its turn.
    return rules.adding(Rule(our_key(key), escaped(source_key(key))))


def _candidates(key: Key, wrong: int) -> Iterator[Rule]:
    windows = [key[start : wrong + 1] for start in range(wrong, -1, -1)]
    for window in (*windows, *(key[wrong:end] for end in range(wrong + 2, len(key))), key):
        ours, theirs = our_key(window), escaped(source_key(window))
        if not ours[0].isdigit():
            yield Rule(ours, theirs)
            yield from _general(ours, theirs)
            yield from _by_copy(ours, theirs)
            if any(piece.isdigit() and not other for piece, other in window):
                yield from _in_turns(ours, theirs)
            dropped = [
                n for n, (piece, other) in enumerate(window) if piece.isdigit() and not other
            ]
            for place in dropped[-1:]:  # such as the number of an expert, in a stacked checkpoint
                any_number = our_key((*window[:place], ("{e}", ""), *window[place + 1 :]))
                yield Rule(any_number, theirs)
                yield from _general(any_number, theirs)


def _general(ours: str, theirs: str) -> Iterator[Rule]:
    """The rule with its last few numbers as fields."""
    left, right = NUMBER.split(ours), NUMBER.split(theirs)
    places = zip(range(len(left) - 2, 0, -2), range(len(right) - 2, 0, -2), LETTERS, strict=False)
    for a, b, letter in places:
        offset = int(right[b]) - int(left[a])
        shift = f" {'+' if offset > 0 else '-'} {abs(offset)}" if offset else ""
        left[a], right[b] = f"{{{letter}}}", f"{{{letter}{shift}}}"
        yield Rule("".join(left), "".join(right))


def _by_copy(ours: str, theirs: str) -> Iterator[Rule]:
    """The rule with a copy's number as a field, wherever the source has that number."""
    left, right = ours.split("."), NUMBER.split(theirs)
    for a in (place for place, piece in enumerate(left) if piece.isdigit()):
        for b in (place for place in range(1, len(right), 2) if right[place] == left[a]):
            pattern = ".".join([*left[:a], "{n}", *left[a + 1 :]])
            yield Rule(pattern, "".join([*right[:b], "{n}", *right[b + 1 :]]))


def _in_turns(ours: str, theirs: str) -> Iterator[Rule]:
    """For a layer that is one of several in each copy, where the source numbers them all."""
    left, right = NUMBER.split(ours), NUMBER.split(theirs)
    copies = [place for place in range(1, len(left), 2) if left[place - 1].endswith(".")]
    for size in range(2, LONGEST_TURN + 1) if copies and len(right) > 1 else ():
        if (offset := int(right[-2]) - size * int(left[copies[-1]])) >= 0:
            pattern = "".join([*left[: copies[-1]], "{n}", *left[copies[-1] + 1 :]])
            number = f"{{{size} * n + {offset}}}" if offset else f"{{{size} * n}}"
            yield Rule(pattern, "".join([*right[:-2], number, right[-1]]))


def segment_rules(saved: Collection[str], used: Collection[str]) -> list[str]:
    """For each saved key that is not used, its shortest run of segments that is in no used key."""
    text, found = "\n".join(f".{key}." for key in used), dict[str, None]()
    for key in saved:
        if key not in used and not any(f".{rule}." in f".{key}." for rule in found):
            parts = key.split(".")
            lengths = range(1, len(parts) + 1)
            runs = (parts[a : a + n] for n in lengths for a in range(len(parts) - n + 1))
            options = (".".join(run) for run in runs if not run[0].isdigit())
            found[next((run for run in options if f".{run}." not in text), key)] = None
    return list(found)
