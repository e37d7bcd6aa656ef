"""Names blocks, their inputs and their nodes, once it is known which there are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate
from string import digits

from nnspec.compiler.ops import PRIMITIVES
from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.naming import (
    LONGEST_NAME,
    MOST_NAMED,
    VAGUE,
    camel,
    class_name,
    contents_name,
    distinct,
    ending,
    is_named,
    legal,
    snake,
    words,
)
from nnspec.importing.recover.ports import PortNames
from nnspec.importing.recover.steps import Scope
from nnspec.importing.recover.tree import Body

FAMILY, LONG_PREFIX = 3, 16  # classes, and letters
Callers = dict[Block, tuple[Block, Node]]  # the first of each block


def name_all(blocks: list[Block], inputs: list[str], outputs: list[str]) -> None:
    """Each block comes after those that it calls. The last is the model."""
    callers: Callers = {}
    for block in blocks:
        for node in block.nodes:
            if node.key.callee:
                callers.setdefault(node.key.callee, (block, node))
    called = [block for block in blocks if block in callers]
    for block, name in zip(called, _block_names(called, blocks[-1], callers), strict=True):
        block.name = name
    ports = PortNames(blocks, outputs)
    for block in reversed(blocks):  # an input may be named after what its caller gives it
        block.input_names = ports.inputs(block, *callers[block]) if block in callers else inputs
        for node, name in zip(block.nodes, _node_names(block), strict=True):
            node.name = name
    for block in called:
        block.output_names = ports.outputs(block)
    blocks[-1].output_names = outputs


def _block_names(blocks: list[Block], model: Block, callers: Callers) -> list[str]:
    names = [_own_name(block) for block in blocks]
    classes = {x for x, block in zip(names, blocks, strict=True) if _is_own_class(block)}
    tops = [model, *(node.key.callee for node in model.nodes if node.key.callee)]
    prefixes = (_shared_prefix(class_name(top.calls[0].scope), classes) for top in tops)
    prefix = next(filter(None, prefixes), "")
    starts = sorted({prefix, *_long_prefixes(classes)}, key=len, reverse=True)
    bare = [_without(starts, name) if name in classes else name for name in names]
    # Two classes keep their whole names, if those are all that tells them apart.
    sources = Counter(short for short, _ in set(zip(bare, names, strict=True)))
    names = [
        x if sources[x] == 1 and x != "Model" else whole
        for x, whole in zip(bare, names, strict=True)
    ]
    for block, name in zip(blocks, names, strict=True):
        block.plain_name = name
    for name, count in Counter(names).items():
        namesakes = {n: blocks[n] for n, other in enumerate(names) if other == name and count > 1}
        teams = _by_variants(namesakes)
        for variant, team in teams.items():
            roles = _roles(list(team.values()), name, callers) if len(team) > 1 else [""]
            for number, (place, role) in enumerate(zip(team, roles, strict=True), 1):
                names[place] = role + name
                blocks[place].role = role or str(number) * (roles.count(role) > 1)
                if len(teams) > 1:  # a poster has only one variant's, so it needs no suffix
                    names[place] += str(number) * (roles.count(role) > 1)
                    names[place] += "_" + re.sub(r"\W", "", variant or "", flags=re.ASCII)
    return distinct([f"{name}Block" if name in PRIMITIVES else name for name in names])


def labels(blocks: list[Block], panels: Collection[Block]) -> dict[Block, str]:
    """A block goes by its class's name on a poster, unless two of that name have panels there."""
    drawn = [block for block in blocks if block in panels]
    found = {}
    for block in blocks:
        label, members = block.plain_name, {call.member for call in block.calls}
        twins = [
            x for x in drawn if x.plain_name == label and members & {y.member for y in x.calls}
        ]
        if block in twins and len(twins) > 1:
            number = twins.index(block) + 1
            label = f"{label} ({number})" if block.role.isdigit() else block.role + label
        if label and label != block.name:
            found[block] = label
    return found


def _by_variants(blocks: dict[int, Block]) -> dict[str | None, dict[int, Block]]:
    """Under the first variant that calls each, unless some variant calls blocks of two groups."""
    teams: dict[str | None, dict[int, Block]] = {}
    for place, block in blocks.items():
        teams.setdefault(block.calls[0].member.variant, {})[place] = block
    for variant, team in teams.items():
        users = {call.member.variant for block in team.values() for call in block.calls}
        if users & (teams.keys() - {variant}):
            return {None: blocks}
    return teams


def _own_name(block: Block) -> str:
    body = block.calls[0]
    if body.scope.is_turn:
        return _turn_name(block)
    if not body.scope.is_container:
        return class_name(body.scope)
    if is_named_by_contents(block):
        return contents_name(body.parts)
    holders = {re.sub(r"(\.\d+)+$", "", call.path).rpartition(".")[2] for call in block.calls}
    if len(holders) == 1 and len(holder := camel(legal(holders.pop()))) > 4:
        return re.sub(r"(?<=ch|sh)es$|(?<!s)s$", "", holder)
    first = block.nodes[0]
    return f"{_own_name(first.key.callee) if first.key.callee else camel(first.key.hint)}Stack"


def is_named_by_contents(block: Block) -> bool:
    """Whether it is a few layers of different kinds in a row, with no class of their own."""
    body = block.calls[0]
    parts = [x for x in body.parts if not (x.step and x.step.op and x.step.op.kind == "layout")]
    are_layers = all(x.step or x.calls[0].scope.is_layer for x in parts)
    is_chain = all(len(x.inputs) == 1 for x in body.parts) and len(parts) <= MOST_NAMED
    has_class = not body.scope.is_container and body.scope.kind != "group"
    is_named = not contents_name(parts).endswith(("Group", "Pair"))
    return are_layers and is_chain and is_named and not has_class


def _turn_name(block: Block) -> str:
    """After the class whose loop it is, or what does most in it."""
    body, is_branch = block.calls[0], block.calls[0].is_branch
    steps = [step for part in body.parts for step in part.steps()]
    if not any(step.weights for step in steps):
        hints = dict.fromkeys(node.key.hint for node in block.nodes)
        own = (
            "_".join(hints)
            if len(hints) < MOST_NAMED
            else next(filter(None, map(_variable, block.nodes[::-1])), "")
        )
        return camel(own) or class_name(body.scope)
    owners = {class_name(scope) for scope in map(_owner, block.calls) if scope}
    if is_branch and owners:
        return (ending(*owners) if len(owners) == 1 else words(min(owners))[-1]) + "Branch"
    modules = [x for x in body.parts if x.calls and x.path and not x.calls[0].scope.is_builtin]
    if modules and not is_branch:
        main = max(modules, key=lambda part: sum(1 for _ in part.steps()))
        return ending(class_name(main.calls[0].scope)) + "Step"
    if body.scope.class_name != "step":
        return class_name(body.scope)
    named = (node.key.hint for node in block.nodes if node.example.path)
    return camel(next(named, "")).rstrip(digits) + ("Branch" if is_branch else "Step")


def _owner(turn: Body) -> Scope | None:
    """The module whose loop it is, unless that is the model."""
    *_, last = (step for part in turn.parts for step in part.steps())
    modules = [x for x in last.scope[: last.scope.index(turn.scope)] if x.kind == "module"]
    return modules[-1] if len(modules) > 1 else None


def _is_own_class(block: Block) -> bool:
    scope = block.calls[0].scope
    return scope.kind == "module" and not scope.is_builtin


def _shared_prefix(model: str, classes: set[str]) -> str:
    """The longest start of the model's name that many of its classes have."""
    for prefix in reversed(list(accumulate(words(model)))):
        having = sum(_starts_with(name, prefix) for name in classes)
        if having > 1 and (2 if having == 2 else 3) * having >= len(classes):
            return prefix
    return ""


def _long_prefixes(classes: set[str]) -> set[str]:
    """Those of a family of classes that the model has taken from elsewhere, such as a backbone."""
    starts = Counter(x for name in classes for x in list(accumulate(words(name)))[:-1])
    return {x for x, count in starts.items() if count >= FAMILY and len(x) >= LONG_PREFIX}


def _starts_with(name: str, prefix: str) -> bool:
    return name.startswith(prefix) and bool(
        re.match(r"[A-Z]([A-Z\d]|[a-z]{2})", name[len(prefix) :])
    )


def _without(prefixes: list[str], name: str) -> str:
    rest = next((name.removeprefix(x) for x in prefixes if _starts_with(name, x)), name)
    return name if rest in ("Block", "Layer") and len(name) <= LONGEST_NAME else rest


def _roles(blocks: list[Block], name: str, callers: Callers) -> list[str]:
    """What tells the wirings of one class apart: their nodes, an input, a caller or a part."""

    def said(text: str, most: int = 2) -> str:
        new = (x for x in words(text) if not any(_abbreviates(x, own) for own in words(name)))
        return camel("_".join([x for x in new if not x.isdigit()][-most:]))

    hints = [{_feature(node) for node in block.nodes} for block in blocks]
    always = [{_feature(x) for x in y.nodes if len(x.parts) == len(y.calls)} for y in blocks]
    extras = [
        sure - set().union(*(x for x in hints if x is not own))
        for own, sure in zip(hints, always, strict=True)
    ]
    passed = [
        {x.name for x in map(b.calls[0].passed, b.calls[0].inputs) if x and "." not in x.name}
        for b in blocks
    ]
    taken = [own - set().union(*(x for x in passed if x is not own)) for own in passed]
    for roles in (
        [said(callers[x][1].key.hint) if _has_one_place(x) else "?" for x in blocks],
        [said(min(own, default=""), most=1) for own in taken],
        [said(_own_name(callers[block][0]), most=1) for block in blocks],
    ):
        if "?" not in roles and _all_differ(roles):
            return roles
    usual = max(blocks, key=lambda block: len(block.calls))
    parts = [said(_telling(own)) for own in extras]
    if len(blocks) == 2 and len(usual.calls) > 2 and parts.count("") == 1:
        # The usual wiring keeps the class's name, even if it is the one with more parts.
        return [
            "" if x is usual else part or "Plain" for x, part in zip(blocks, parts, strict=True)
        ]
    return parts if len(blocks) == 2 and _all_differ(parts) else [""] * len(blocks)


def _has_one_place(block: Block) -> bool:
    """Whether all its calls are of attributes with one name."""
    return len({re.sub(r"[.\d]+$", "", call.path).rpartition(".")[2] for call in block.calls}) == 1


def _telling(features: set[str]) -> str:
    """The word that they start with, or else the longest."""
    starts = {feature.partition("_")[0] for feature in features}
    if len(starts) == 1 < len(features):
        return starts.pop()
    return min(features, key=lambda x: (-len(x), x), default="")


def _feature(node: Node) -> str:
    """A pool or a resize says more by its op than by its name."""
    step = node.example.step
    return snake(step.op_name) if step and step.op and step.op.kind == "resample" else node.key.hint


def _all_differ(roles: list[str]) -> bool:
    return len({re.sub(r"\d", "", role) for role in roles}) == len(roles)


def _abbreviates(short: str, word: str) -> bool:
    """`attn` for `Attention`, and `layers` for `Layer`."""
    return re.match(".*".join(short.lower().removesuffix("s")), word.lower()) is not None


def _node_names(block: Block) -> list[str]:
    """A module keeps its name. Any other node takes its variable's, if that says something."""
    nodes, hints = block.nodes, [node.key.hint for node in block.nodes]
    variables = [_variable(node) for node in nodes]
    uses, taken = Counter(hints), {*hints, *block.input_names}
    last = dict(zip(variables, nodes, strict=True))
    names = []
    for node, hint, variable in zip(nodes, hints, variables, strict=True):
        body, part = next(iter(node.parts.items()))
        if is_named(part, body):
            kinds = {
                _kind(x) for x in nodes if x.key.hint == hint and len(x.parts) < len(block.calls)
            }
            apart = len(kinds) > 1 and all(len(_joined(hint, x)) <= LONGEST_NAME for x in kinds)
            names.append(_joined(hint, _kind(node)) if apart else hint)
        elif part.calls and part.calls[0].scope.is_turn:
            names.append(snake(node.key.callee.plain_name) if node.key.callee else hint)
        elif variable and last[variable] is node and variable not in taken:
            names.append(variable)
        elif uses[hint] > 1 and (stem := _stem(node, nodes, variables)):
            names.append(_joined(stem, hint))
        else:
            names.append(hint)
    return distinct(names, block.input_names)


def _kind(node: Node) -> str:
    step = node.example.step
    return snake(node.key.callee.plain_name if node.key.callee else step.op_name if step else "")


def _joined(first: str, second: str) -> str:
    return second if first in second.split("_") else legal(f"{first}_{second}")


def _variable(node: Node) -> str:
    body, part = next(iter(node.parts.items()))
    name = part.variable(body.scope)
    return "" if not name.strip("_") or VAGUE.fullmatch(name.lower()) else legal(name)


def _stem(node: Node, nodes: Sequence[Node], variables: Sequence[str]) -> str:
    """The first telling word of the variable that its result soon ends up in."""
    for _ in range(4):
        if variable := variables[nodes.index(node)]:
            return next((word for word in variable.split("_") if not VAGUE.fullmatch(word)), "")
        readers = [other for other in nodes if any(link.node is node for link in other.inputs)]
        if len(readers) != 1 or len(readers[0].inputs) > 1:
            break
        node = readers[0]
    return ""
