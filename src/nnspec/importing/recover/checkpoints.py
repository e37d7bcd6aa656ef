"""The spec's `weights` section, under which the source's checkpoints load."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from nnspec.core.diagnostics import NnspecError
from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.constructs import expert_keys
from nnspec.importing.recover.family import Family, Member
from nnspec.importing.recover.renames import (
    NUMBER,
    Key,
    Rule,
    gets_right,
    in_order,
    our_key,
    rekeyed,
    rename_rules,
    segment_rules,
    source_key,
    weight_keys,
)
from nnspec.importing.recover.steps import Formula

Section = dict[str, Any]
MOST_ALIASES = 64  # beyond which further keys of one tensor are only ignored


def weights_section(model: Block, shared: dict[object, str], family: Family) -> Section:
    saved = dict.fromkeys(key for member in family.members for key in member.origin.saved_keys)
    keys = {call.member: weight_keys(model, call, shared) for call in model.calls}
    steps = [step for call in model.calls for part in call.parts for step in part.steps()]
    experts = expert_keys(steps)
    # All that a wrapper round the whole model adds to the keys is said once.
    start, everything = f"{model.calls[0].path}.", [key for own in keys.values() for key in own]
    found: Section = {}
    if everything and all(key.startswith(start) for key in (*saved, *map(source_key, everything))):
        found["prefix"] = model.calls[0].path
    else:
        start = ""

    def bare(names: Collection[str]) -> list[str]:
        return [name.removeprefix(start) for name in names]

    renamed = {
        member: [rekeyed(key, source_key(key).removeprefix(start)) if start else key for key in own]
        for member, own in keys.items()
    }
    if rules := _rules(renamed, family):
        found["rename"] = _written(rules)
    used = {*bare([*map(source_key, everything), *experts.pop("all")])}
    experts["fused"] = [key for step in steps if step.share for key in step.weights.values()]
    apart = {
        key for own in family.first.origin.published_experts.values() for x in own for key in x
    }
    for rule, listed in experts.items():
        if listed:
            found[rule] = segment_rules(bare(listed), used.difference(bare(listed)) | apart)
    ours, *rest = ({source_key(key): our_key(key) for key in own} for own in keys.values())
    tied = [member.origin.tied_keys for member in family.members]
    aliases = {
        alias.removeprefix(start): ours[key]
        for alias, key in tied[0].items()
        if key in ours and alias not in ours and all(alias in others for others in tied)
        if all(others.get(key) == ours[key] for others in rest)
    }
    if aliases and len(aliases) <= MOST_ALIASES:
        found["aliases"] = aliases
        used |= aliases.keys()
    if constants := {key.removeprefix(start): x for key, x in _constants(family)}:
        found["constants"] = constants
        used |= constants.keys()
    if ignored := segment_rules(bare(saved), used):
        found["ignore"] = ignored
    fields = family.first.origin.config_fields.items()
    if claims := {field: param for field, param in fields if param in family.names}:
        found["config"] = claims
    if not start and (layout := _published(keys[family.first], rules, family.first)):
        found["layouts"] = {"published": layout}
    return found


def _constants(family: Family) -> Iterator[tuple[str, Section]]:
    """A checkpoint with other values would make the source take another path, so it is refused."""
    known = {member: {x.key: x for x in member.origin.consulted} for member in family.members}
    for key, first in known[family.first].items():
        each = {member: own[key] for member, own in known.items() if key in own}
        values = {x.numbers for x in each.values() if x.numbers}
        if len(each) < len(known) or len(values) != 1:
            continue
        axes = zip(*(x.shape for x in each.values()), strict=False)
        lengths = (family.value(dict(zip(each, x, strict=True)), "buffer_length") for x in axes)
        shape = [x.text if isinstance(x, Formula) else x for x in lengths]
        numbers = [int(x) if x.is_integer() else x for x in values.pop()]
        value = numbers[0] if len(numbers) == 1 else numbers
        kind = {} if first.dtype == "float" else {"dtype": first.dtype}
        yield key, {"value": value, "shape": shape, **kind, "required": True}


def _written(rules: list[Rule]) -> Section:
    return {rule.pattern: rule.replacement for rule in rules}


def _rules(keys: dict[Member, list[Key]], family: Family) -> list[Rule]:
    joined = list(dict.fromkeys(key for own in keys.values() for key in own))
    pairs = {(our_key(key), source_key(key)) for key in joined}
    if len(dict(pairs)) == len(pairs):
        return rename_rules(joined)
    # The source numbers a layer by how many come before it, so the rules need the params.
    by_pattern: dict[str, dict[Member, Rule]] = {}
    for member, own in keys.items():
        for rule in rename_rules(own):
            by_pattern.setdefault(rule.pattern, {})[member] = rule
    for same in by_pattern.values():
        if len({NUMBER.sub("0", rule.replacement) for rule in same.values()}) > 1:
            raise NnspecError("the variants name their weights too differently to be one spec")
    return in_order([Rule(x, "".join(_pieces(same, family))) for x, same in by_pattern.items()])


def _pieces(rules: dict[Member, Rule], family: Family) -> Iterator[str]:
    split = {member: NUMBER.split(rule.replacement) for member, rule in rules.items()}
    before = ""
    for place, piece in enumerate(next(iter(split.values()))):
        numbers = {member: int(pieces[place]) for member, pieces in split.items() if place % 2}
        if numbers and isinstance(value := family.value(numbers, "first_number"), Formula):
            in_braces = before.count("{") > before.count("}")
            piece = f"({value.text})" if in_braces else f"{{{value.text}}}"
        before += piece
        yield piece


def _published(keys: list[Key], rules: list[Rule], member: Member) -> Section:
    """Rules to lay over the others, for a checkpoint whose keys are not the module's."""
    names, everything = member.origin.published_as, member.origin.published_keys
    experts = member.origin.published_experts
    if not names or not all(source_key(key) in names.keys() | experts.keys() for key in keys):
        return {}
    found: Section = {}
    published = [rekeyed(key, names[source_key(key)]) for key in keys if source_key(key) in names]
    for stacked, by_expert in experts.items():
        ours = [key for key in keys if source_key(key) == stacked]
        numbers = Counter[int]()  # of each expert's layers so far
        for key in ours:
            place = max(n for n, (piece, _) in enumerate(key) if piece.isdigit())
            own = by_expert[expert := int(key[place][0])]
            if len(ours) != min(len(by_expert), 2) * len(own):
                return {}
            published.append(_of_expert(key, place, own[numbers[expert]]))
            numbers[expert] += 1
    wider = rename_rules(published, rules)
    if new := [rule for rule in wider if rule not in rules]:
        # A layout's own rules are tried first, so the others must be said again if order matters.
        found["rename"] = _written(new if gets_right([*new, *rules], published) else wider)
    apart = (key for by_expert in experts.values() for own in by_expert for key in own)
    if ignored := segment_rules(everything, {*names.values(), *apart}):
        found["ignore"] = ignored
    return found


def _of_expert(key: Key, place: int, theirs: str) -> Key:
    """Under a key that has the expert's number, as ours does in the piece at `place`."""
    number = key[place][0]
    holder, _, rest = theirs.rpartition(f".{number}.")
    return *rekeyed(key[:place], holder), (number, number), (our_key(key[place + 1 :]), rest)
