"""Names a block's nodes, after their modules or the variables that hold their results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.spelling import (
    LONGEST_NAME,
    VAGUE,
    class_name,
    distinct,
    is_named,
    legal,
    snake,
    undetached,
)


def node_names(block: Block) -> list[str]:
    """A module keeps its name. Any other node takes its variable's, if that says something."""
    nodes, hints = block.nodes, [node.key.hint for node in block.nodes]
    variables = [variable_of(node) for node in nodes]
    for place, (pick, after) in enumerate(pairwise(nodes)):
        if not variables[place] and _only_restores_an_axis(pick, after):  # and so has no box
            variables[place : place + 2] = variables[place + 1], ""
    uses, taken = Counter(hints), {*hints, *block.input_names}
    last = dict(zip(variables, nodes, strict=True))
    names = []
    for node, hint, variable in zip(nodes, hints, variables, strict=True):
        body, part = next(iter(node.parts.items()))
        if (callee := node.key.callee) and _is_renamed(callee) and not part.path[-1:].isalpha():
            names.append(snake(callee.plain_name))
        elif is_named(part, body):
            kinds = {
                _kind(x) for x in nodes if x.key.hint == hint and len(x.parts) < len(block.calls)
            }
            apart = len(kinds) > 1 and all(len(_joined(hint, x)) <= LONGEST_NAME for x in kinds)
            names.append(_joined(hint, _kind(node)) if apart else hint)
        elif node.key.callee and part.calls[0].scope.is_turn:
            names.append(snake(node.key.callee.plain_name))
        elif variable and last[variable] is node and variable not in taken:
            names.append(variable)
        elif uses[hint] > 1 and (stem := _stem(node, nodes, variables)):
            names.append(_joined(stem, hint))
        else:
            names.append(hint)
    return distinct(names, block.input_names)


def _only_restores_an_axis(pick: Node, after: Node) -> bool:
    first, second = pick.example.step, after.example.step
    if not (first and second and first.op_name == "Select" and second.operands == first.ports):
        return False
    is_restored = len(second.ports[0].tensor.shape) == len(first.operands[0].tensor.shape)
    return second.op_name == "Unflatten" and is_restored


def _is_renamed(block: Block) -> bool:
    """Whether it goes by its role, as its class's name says nothing."""
    scope = block.calls[0].scope
    is_a_class = scope.kind == "module" and not scope.is_builtin and bool(block.plain_name)
    return is_a_class and block.plain_name.lower() not in class_name(scope).lower()


def _kind(node: Node) -> str:
    step = node.example.step
    return snake(node.key.callee.plain_name if node.key.callee else step.op_name if step else "")


def _joined(first: str, second: str) -> str:
    return second if first in second.split("_") else legal(f"{first}_{second}")


def variable_of(node: Node) -> str:
    body, part = next(iter(node.parts.items()))
    name = part.variable(body.scope)
    return "" if not name.strip("_") or VAGUE.fullmatch(name.lower()) else legal(undetached(name))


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
