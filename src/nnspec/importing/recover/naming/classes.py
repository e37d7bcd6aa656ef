"""Names blocks: after their classes and functions, or else after what they hold."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from itertools import accumulate
from string import digits

from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.diagnostics import count
from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.naming.nodes import variable_of
from nnspec.importing.recover.naming.ports import level_of
from nnspec.importing.recover.naming.roles import Callers, roles_of
from nnspec.importing.recover.spelling import (
    LONGEST_NAME,
    MOST_NAMED,
    VAGUE,
    camel,
    class_name,
    contents_name,
    distinct,
    ending,
    legal,
    words,
)
from nnspec.importing.recover.steps import Scope, mentions
from nnspec.importing.recover.tree import Body

FAMILY, LONG_PREFIX = 3, 16  # classes, and letters


def block_names(blocks: list[Block], model: Block, callers: Callers) -> list[str]:
    names = [_own_name(block) for block in blocks]
    classes = {x for x, block in zip(names, blocks, strict=True) if _is_own_class(block)}
    tops = [model, *(node.key.callee for node in model.nodes if node.key.callee)]
    prefixes = ((_shared_prefix(class_name(top.calls[0].scope), classes), top) for top in tops)
    # `Conv` says what a block is. So may a part's few letters, such as `CSP`.
    telling = (x for x, top in prefixes if x and x != "Conv" and (top is model or len(x) > 3))
    prefix = next(telling, "")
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
    for name, times in Counter(names).items():
        namesakes = {n: blocks[n] for n, other in enumerate(names) if other == name and times > 1}
        teams = _by_variants(namesakes)
        for variant, team in teams.items():
            roles = roles_of(list(team.values()), name, callers) if len(team) > 1 else [""]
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
        if not block.role.isalpha() and (ports := _telling_ports(block, blocks, twins)):
            label = f"{block.plain_name} ({ports})"
        elif block in twins and block.role.isdigit() and len(twins) > 1:
            levels = [{level_of(call.outputs[0], call) for call in x.calls} for x in twins]
            if all(len(x) == 1 and None not in x for x in levels) and levels[0] != levels[1]:
                label = f"{block.plain_name} (at P{levels[twins.index(block)].pop()})"
        if label and label != block.name:
            found[block] = label
    return found


def _telling_ports(block: Block, blocks: list[Block], twins: list[Block]) -> str:
    """How many inputs it has, or streams if its class runs on ever more levels of a pyramid."""
    members = {call.member for call in block.calls}
    kin = [x for x in blocks if x.class_key == block.class_key and x.calls[0].member in members]
    ports = {(len(x.input_names), len(x.outputs)) for x in kin}
    body = block.calls[0]
    are_maps = len({level_of(port, body) for port in body.inputs} - {None}) > 1
    inputs, outputs = len(block.input_names), len(block.outputs)
    if are_maps and 2 < len(ports) == len(kin) and not body.scope.is_turn:
        return f"{inputs} streams" if inputs == outputs else f"{inputs} streams to {outputs}"
    is_told = 1 < len({len(x.input_names) for x in twins}) == len(twins)
    return count(inputs, "input") if is_told else ""


def node_labels(block: Block) -> dict[Node, str]:
    """Where many calls of one class work on the levels of a pyramid, each says on which."""
    if not all(re.fullmatch(r"[pc]\d", name) for name in block.input_names[:FAMILY] or [""]):
        return {}
    callees = {x: x.key.callee for x in block.nodes if x.key.callee and len(x.inputs) > 1}
    counts, found = Counter(callee.class_key for callee in callees.values()), {}
    for node, callee in callees.items():
        levels = {level_of(part.outputs[0], body) for body, part in node.parts.items()}
        if counts[callee.class_key] >= FAMILY and len(levels) == 1 and None not in levels:
            found[node] = f"{callee.plain_name} (at P{levels.pop()})"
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
    if name := _kept_result(block):
        return camel(name)
    if not body.scope.is_container:
        return _role_name(block) or class_name(body.scope)
    if is_named_by_contents(block):
        return contents_name(body.parts)
    holders = {re.sub(r"(\.\d+)+$", "", call.path).rpartition(".")[2] for call in block.calls}
    if len(holders) == 1 and len(holder := camel(legal(holders.pop()))) > 4:
        return re.sub(r"(?<=ch|sh)es$|(?<!s)s$", "", holder)
    first = block.nodes[0]
    return f"{_own_name(first.key.callee) if first.key.callee else camel(first.key.hint)}Stack"


def _role_name(block: Block) -> str:
    """For a class whose name only says that it fetches results from other layers."""
    paths = {call.path for call in block.calls}
    if len(paths) > 1 or not block.calls[0].scope.class_name.endswith("Getter"):
        return ""
    segments = dict.fromkeys(x for x in paths.pop().split(".") if x and not x.isdigit())
    return camel(legal("_".join([*segments][-2:]))) if segments else ""


def _kept_result(block: Block) -> str:
    """For plumbing whose one result is not what its function is named after."""
    body = block.calls[0]
    if len(body.outputs) > 1 or body.scope.kind != "function":
        return ""
    step = body.outputs[0].step
    while not step.variables and len(step.operands) == 1:  # past a cast or a reshape
        step = step.operands[0].step
    names = step.variables.values()
    telling = [
        x for x in names if x.isidentifier() and "_" in x.strip("_") and not VAGUE.fullmatch(x)
    ]
    is_other = not any(
        word in body.scope.class_name for x in telling for word in x.split("_") if word
    )
    return telling[0] if telling and is_other and all(x.is_plumbing for x in block.steps) else ""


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
    if not any(step.weights for part in body.parts for step in part.steps()):
        return _name_without_layers(block)
    lists = {re.sub(r"(_\d+)+$", "", x.key.hint) for x in block.nodes if x.example.path}
    if is_branch and len(lists) == 1 and len(body.inputs) > 2 and "_" in min(lists):
        return camel(min(lists)).removesuffix("s")  # such as `fuse_layers`
    own_ops = {part.step.op_name for part in body.parts if part.step}
    levels = {level_of(port, body) for port in body.inputs} - {None}
    if is_branch and "Add" in own_ops and len(levels) > 1:
        return "FuseScales"
    owners = {class_name(scope) for scope in map(_owner, block.calls) if scope}
    if is_branch and owners:
        return (ending(*owners) if len(owners) == 1 else words(min(owners))[-1]) + "Branch"
    modules = [x for x in body.parts if x.calls and x.path and not x.calls[0].scope.is_builtin]
    if not is_branch and "Upsample" in own_ops and own_ops & {"Add", "Concat"} and body.inputs[1:]:
        return "TopDownStep"
    if modules and not is_branch:
        main = max(modules, key=lambda part: sum(1 for _ in part.steps()))
        return ending(class_name(main.calls[0].scope)) + "Step"
    if body.scope.class_name != "step":
        return class_name(body.scope)
    named = (node.key.hint for node in block.nodes if node.example.path)
    return camel(next(named, "")).rstrip(digits) + ("Branch" if is_branch else "Step")


def _name_without_layers(turn: Block) -> str:
    """After its few steps, or else after its result."""
    body = turn.calls[0]
    hints = dict.fromkeys(node.key.hint for node in turn.nodes)
    last = next(filter(None, map(variable_of, turn.nodes[::-1])), "")
    own = "_".join(hints) if len(hints) < MOST_NAMED else last
    resizes = (x.op_name for x in turn.steps if x.op and x.op.kind == "resample")
    resize = re.sub(r"[123]d$", "", next(resizes, ""))
    if body.is_branch and len(body.outputs) > 1 and ("flatten" in hints or body.outputs[2:]):
        # Its last variable is only one of its results.
        return f"{resize or 'Flatten'}Level" if "flatten" in hints else "Rearrange"
    lists = (x.name.partition(".")[0] for port in body.outputs for x in mentions(port))
    kept = next((x.removesuffix("s") for x in lists if not VAGUE.fullmatch(x)), "")
    return camel(own) or resize or camel(kept and legal(kept)) or class_name(body.scope)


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
        # A short one, such as `CSP`, may say what kind of block it is.
        if having > 1 and (3 if having > 2 and len(prefix) > 4 else 2) * having >= len(classes):
            return prefix
    return ""


def _long_prefixes(classes: set[str]) -> set[str]:
    """Those of a family of classes that the model has taken from elsewhere, such as a backbone."""
    starts = Counter(x for name in classes for x in list(accumulate(words(name)))[:-1])
    return {x for x, times in starts.items() if times >= FAMILY and len(x) >= LONG_PREFIX}


def _starts_with(name: str, prefix: str) -> bool:
    """A short word may be only a syllable, as the `Ne` of `NeXt` is."""
    is_whole = not re.search(r"[A-Z][a-z]$", prefix)
    return is_whole and name.startswith(prefix) and name.removeprefix(prefix)[:1].isupper()


def _without(prefixes: list[str], name: str) -> str:
    rest = next((name.removeprefix(x) for x in prefixes if _starts_with(name, x)), name)
    return name if rest in ("Block", "Layer") and len(name) <= LONGEST_NAME else rest
