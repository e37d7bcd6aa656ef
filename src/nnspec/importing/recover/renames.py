"""A short list of rules under which the module's own state dict loads.

A key is cut into pieces, one for each node on its path, and each piece has a counterpart in the
module's key. For a key that comes out wrong, rules of growing context are tried, and of those
that repair it and harm no other key, the one that helps the most keys is kept.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from nnspec.compiler.language.layouts import segments_regex
from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.params import is_repeat
from nnspec.importing.recover.tree import Body, Part

Key = tuple[tuple[str, str], ...]  # our piece and the module's, from the top down
NUMBER = re.compile(r"(?<!\d)(0|[1-9]\d*)(?!\d)")
LETTERS = "nijkmpqr"


@dataclass(frozen=True)
class Rule:
    pattern: str
    replacement: str

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![^.]){segments_regex(self.pattern)}")

    def apply(self, match: re.Match[str]) -> str:
        def filled(field: re.Match[str]) -> str:
            return str(int(match[field[1]]) + int(field[2].replace(" ", "") or 0))

        return re.sub(r"\{(\w)(.*?)\}", filled, self.replacement)


def weight_keys(model: Block, shared: dict[object, str]) -> list[Key]:
    return list(dict.fromkeys(_keys(model.calls[0], (), shared)))


def _keys(body: Body, above: Key, shared: dict[object, str]) -> Iterator[Key]:
    assert body.block
    for node in body.block.nodes:
        if part := node.parts.get(body):
            start, name = ((), shared[part.shared]) if part.shared else (above, node.name)
            yield from _step_keys(part, start, name)
            for index, call in enumerate(part.calls):
                if is_repeat(node):
                    here = _down(
                        _down(start, name, call.path.rpartition(".")[0]), f"{index}", call.path
                    )
                else:
                    here = _down(start, name, call.path)
                yield from _keys(call, here, shared)


def _step_keys(part: Part, above: Key, name: str) -> Iterator[Key]:
    for ours, theirs in part.step.weights.items() if part.step else ():
        # A module may use weights that belong to another.
        kept = max(n for n in range(len(above) + 1) if _starts(theirs, _joined(above[:n], 1)))
        start = (*above[:kept], *((piece, "") for piece, _ in above[kept:]))
        owner, _, last = theirs.rpartition(".")
        if last == ours:
            yield *_down(start, name, owner), (ours, ours)
        else:
            yield _down(start, f"{name}.{ours}".rstrip("."), theirs)


def _down(above: Key, ours: str, path: str) -> Key:
    done = _joined(above, 1)
    return *above, (ours, path[len(done) :].lstrip(".") if _starts(path, done) else "")


def _starts(key: str, prefix: str) -> bool:
    return not prefix or f"{key}.".startswith(f"{prefix}.")


def _joined(key: Key, side: int) -> str:
    return ".".join(piece[side] for piece in key if piece[side])


def rename_rules(keys: list[Key]) -> list[Rule]:
    # Layers come before their tensors, most of which then need nothing more.
    layers = [key[:-1] if len(key) > 1 and key[-1][0] == key[-1][1] else key for key in keys]
    rules: list[Rule] = []
    for group in (list(dict.fromkeys(layers)), keys):
        while faulty := [key for key in group if _first_wrong(key, rules) is not None]:
            for key in faulty:
                while (wrong := _first_wrong(key, rules)) is not None:
                    rules = _repaired(key, wrong, rules, group)
    for rule in rules:  # a later rule may have made an earlier one needless
        others = [other for other in rules if other != rule]
        met = (key for key in keys if rule.regex.search(_joined(key, 0)))
        if all(_first_wrong(key, others) is None for key in met):
            rules = others
    return rules


def _repaired(key: Key, wrong: int, rules: list[Rule], keys: list[Key]) -> list[Rule]:
    options = []
    for rule in _candidates(key, wrong):
        trial = _with(rule, rules)
        if _progress(key, trial) > wrong:
            met = (other for other in keys if rule.regex.search(_joined(other, 0)))
            gains = [_progress(other, trial) - _progress(other, rules) for other in met]
            if min(gains) >= 0:
                options.append((sum(gain > 0 for gain in gains), trial))
    # The whole key may also be the end of a longer one, which is then repaired in its turn.
    whole = _with(Rule(_joined(key, 0), _joined(key, 1)), rules)
    return max(options, key=lambda option: option[0], default=(0, whole))[1]


def _with(new: Rule, rules: list[Rule]) -> list[Rule]:
    """The first rule that matches wins, so longer and more exact ones go first."""
    rules = [new, *(old for old in rules if old.pattern != new.pattern)]
    return sorted(
        rules, key=lambda rule: (-rule.pattern.count("."), rule.pattern.count("{"), rule.pattern)
    )


def _candidates(key: Key, wrong: int) -> Iterator[Rule]:
    windows = [key[start : wrong + 1] for start in range(wrong, -1, -1)]
    for window in (*windows, *(key[wrong:end] for end in range(wrong + 2, len(key))), key):
        ours, theirs = _joined(window, 0), _joined(window, 1)
        if not ours[0].isdigit():
            yield Rule(ours, theirs)
            yield from _general(ours, theirs)


def _general(ours: str, theirs: str) -> Iterator[Rule]:
    """The rule with its last few numbers as fields."""
    left, right = NUMBER.split(ours), NUMBER.split(theirs)
    places = zip(range(len(left) - 2, 0, -2), range(len(right) - 2, 0, -2), LETTERS, strict=False)
    for a, b, letter in places:
        offset = int(right[b]) - int(left[a])
        shift = f" {'+' if offset > 0 else '-'} {abs(offset)}" if offset else ""
        left[a], right[b] = f"{{{letter}}}", f"{{{letter}{shift}}}"
        yield Rule("".join(left), "".join(right))


def _first_wrong(key: Key, rules: list[Rule]) -> int | None:
    progress = _progress(key, rules)
    return None if progress == len(key) else progress


def _progress(key: Key, rules: list[Rule]) -> int:
    """How many of its leading pieces the rules get right."""
    ours, start, made = _joined(key, 0), 0, list[str]()
    ends, end = {}, 0
    for count, (piece, _) in enumerate(key, 1):
        end += len(piece) + 1
        ends[end] = count
    right = 0
    while start < len(ours):
        for rule in rules:
            if match := rule.regex.match(ours, start):
                piece, start = rule.apply(match), match.end() + 1
                break
        else:
            piece = ours[start:].partition(".")[0]
            start += len(piece) + 1
        made += [piece] if piece else []
        if start in ends:
            if ".".join(made) != _joined(key[: ends[start]], 1):
                break
            right = ends[start]
    return right


def ignore_rules(saved: Collection[str], used: Collection[str]) -> list[str]:
    """For each unused key, its shortest run of segments that is in no used key."""
    text, found = "\n".join(f".{key}." for key in used), dict[str, None]()
    for key in saved:
        if key not in used and not any(f".{rule}." in f".{key}." for rule in found):
            parts = key.split(".")
            lengths = range(1, len(parts) + 1)
            runs = (parts[a : a + n] for n in lengths for a in range(len(parts) - n + 1))
            options = (".".join(run) for run in runs if not run[0].isdigit())
            found[next((run for run in options if f".{run}." not in text), key)] = None
    return list(found)
