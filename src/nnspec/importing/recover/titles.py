"""Names blocks, their inputs and their nodes, once it is known which there are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from nnspec.compiler.ops import PRIMITIVES
from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.naming import (
    VAGUE,
    camel,
    class_name,
    distinct,
    is_named,
    legal,
    snake,
    words,
)

LONGEST_NAME = 20


def name_all(blocks: list[Block], inputs: list[str], outputs: list[str]) -> None:
    """Each block comes after those that it calls. The last is the model."""
    callers: dict[Block, tuple[Block, Node]] = {}
    for block in blocks:
        for node in block.nodes:
            if node.key.callee:
                callers.setdefault(node.key.callee, (block, node))
    called = [block for block in blocks if block in callers]
    for block, name in zip(called, _block_names(called, blocks[-1], callers), strict=True):
        block.name = name
    for block in reversed(blocks):  # an input may be named after what its caller gives it
        block.input_names = _input_names(block, *callers[block]) if block in callers else inputs
        for node, name in zip(block.nodes, _node_names(block), strict=True):
            node.name = name
    for block in called:
        block.output_names = _output_names(block)
    blocks[-1].output_names = outputs


def _block_names(
    blocks: list[Block], model: Block, callers: dict[Block, tuple[Block, Node]]
) -> list[str]:
    names = [_own_name(block) for block in blocks]
    classes = {x for x, block in zip(names, blocks, strict=True) if _is_own_class(block)}
    tops = [model, *(node.key.callee for node in model.nodes if node.key.callee)]
    prefixes = (_shared_prefix(class_name(top.calls[0].scope), classes) for top in tops)
    prefix = next(filter(None, prefixes), "")
    bare = [_without(prefix, name) if name in classes else name for name in names]
    # Two classes keep their whole names, if those are all that tells them apart.
    sources = Counter(short for short, _ in set(zip(bare, names, strict=True)))
    names = [
        x if sources[x] == 1 and x != "Model" else whole
        for x, whole in zip(bare, names, strict=True)
    ]
    for name, count in Counter(names).items():
        namesakes = {n: blocks[n] for n, other in enumerate(names) if other == name and count > 1}
        teams = _by_variants(namesakes)
        for variant, team in teams.items():
            roles = _roles(list(team.values()), name, callers) if len(team) > 1 else [""]
            for number, (place, role) in enumerate(zip(team, roles, strict=True), 1):
                names[place] = role + name
                if len(teams) > 1:  # a poster has only one variant's, so it needs no suffix
                    names[place] += str(number) * (roles.count(role) > 1)
                    blocks[place].label = names[place]
                    names[place] += "_" + re.sub(r"\W", "", variant or "", flags=re.ASCII)
    return distinct([f"{name}Block" if name in PRIMITIVES else name for name in names])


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
    modules = [x.key.callee for x in block.nodes if x.key.callee and _is_own_class(x.key.callee)]
    if body.scope.class_name == "step" and modules:  # a turn of a loop in `forward`
        return _own_name(max(modules, key=lambda x: len(x.nodes))) + "Step"
    if not body.scope.is_container:
        return class_name(body.scope)
    holders = {call.path.rpartition(".")[0].rpartition(".")[2] for call in block.calls}
    if (
        body.path[-1:].isdigit()
        and len(holders) == 1
        and len(holder := camel(legal(holders.pop()))) > 3
    ):
        return re.sub(r"(?<!s)s$", "", holder)
    first = block.nodes[0]
    return f"{_own_name(first.key.callee) if first.key.callee else camel(first.key.hint)}Stack"


def _is_own_class(block: Block) -> bool:
    scope = block.calls[0].scope
    return scope.is_turn or (scope.kind == "module" and not scope.is_builtin)


def _shared_prefix(model: str, classes: set[str]) -> str:
    """The longest start of the model's name that most of its classes have."""
    parts = words(model)
    for length in range(len(parts), 0, -1):
        prefix = "".join(parts[:length])
        having = [name for name in classes if _without(prefix, name) != name]
        if len(having) > 1 and 2 * len(having) >= len(classes):
            return prefix
    return ""


def _without(prefix: str, name: str) -> str:
    rest = name.removeprefix(prefix)
    return rest if rest[:1].isupper() else name


def _roles(blocks: list[Block], name: str, callers: dict[Block, tuple[Block, Node]]) -> list[str]:
    """What tells the wirings of one class apart: their nodes, an input, a caller or a part."""

    def said(text: str, most: int = 2) -> str:
        new = (x for x in words(text) if not any(_abbreviates(x, own) for own in words(name)))
        return camel("_".join([x for x in new if not x.isdigit()][-most:]))

    hints = [{node.key.hint for node in block.nodes} for block in blocks]
    extras = [own - set().union(*(x for x in hints if x is not own)) for own in hints]
    passed = [{x.name for x in map(b.calls[0].passed, b.calls[0].inputs) if x} for b in blocks]
    taken = [own - set().union(*(x for x in passed if x is not own)) for own in passed]
    for roles in (
        [said(callers[block][1].key.hint) for block in blocks],
        [said(min(own, default=""), most=1) for own in taken],
        [said(_own_name(callers[block][0]), most=1) for block in blocks],
    ):
        if _all_differ(roles):
            return roles
    usual = max(blocks, key=lambda block: len(block.calls))
    parts = [said(min(own, key=lambda x: (-len(x), x), default="")) for own in extras]
    if len(blocks) == 2 and len(usual.calls) > 2 and parts.count("") == 1:
        # The usual wiring keeps the class's name, even if it is the one with more parts.
        return [
            "" if x is usual else part or "Plain" for x, part in zip(blocks, parts, strict=True)
        ]
    return parts if _all_differ(parts) else [""] * len(blocks)


def _all_differ(roles: list[str]) -> bool:
    return len({re.sub(r"\d", "", role) for role in roles}) == len(roles)


def _abbreviates(short: str, word: str) -> bool:
    """`attn` for `Attention`, and `layers` for `Layer`."""
    return re.match(".*".join(short.lower().removesuffix("s")), word.lower()) is not None


def _input_names(block: Block, outer: Block, caller: Node) -> list[str]:
    """The arguments' names. Without one, what the first caller gives."""
    body = block.calls[0]
    names = [_origin(outer, link) for link in caller.inputs[: len(body.inputs)]]
    if caller.example.each:
        rest = caller.inputs[len(caller.example.each) :]
        names = ["x", *(_origin(outer, link) for link in rest)]
    elif len(names) == 1 or (names and len(block.calls) > 1):
        names[0] = "x"
    for place, port in enumerate(body.inputs):
        passed = body.passed(port)
        if passed and passed.name and not (place == 0 and VAGUE.fullmatch(passed.name)):
            names[place] = legal(passed.name)
        elif passed and passed.name:
            names[place] = "x"
    for place in _states(block):
        names[place] = "state"
    own = {node.key.hint for node in block.nodes}
    return distinct([f"{name}_in" if name in own else name for name in names])


def _origin(block: Block, link: Link) -> str:
    if link.node is None:
        return block.input_names[link.part]
    callee = link.node.key.callee
    if callee and len(callee.outputs) > 1 and not link.node.example.each:
        inner = callee.outputs[link.part].node
        if inner:
            return legal(inner.example.variable(next(iter(inner.parts)).scope) or inner.key.hint)
    return link.node.name


def _states(block: Block) -> range:
    construct = block.calls[0].construct
    return construct.op.states() if construct else range(0)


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
        elif variable and last[variable] is node and variable not in taken:
            names.append(variable)
        elif uses[hint] > 1 and (stem := _stem(node, nodes, variables)):
            names.append(_joined(stem, hint))
        else:
            names.append(hint)
    return distinct(names, block.input_names)


def _kind(node: Node) -> str:
    step = node.example.step
    return snake(node.key.callee.name if node.key.callee else step.op_name if step else "")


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


def _output_names(block: Block) -> list[str]:
    ends = [block.reference(link) for link in block.outputs]
    states = [block.input_names[place] for place in _states(block)]
    names = [end.rpartition(".")[2] if _is_wordy(end) else end for end in ends[len(states) :]]
    return [*states, *distinct(list(map(legal, names)), states)]


def _is_wordy(reference: str) -> bool:
    """Whether the name of the result would do without that of its node."""
    return len(reference) > LONGEST_NAME and reference.rpartition(".")[2][0].isalpha()
