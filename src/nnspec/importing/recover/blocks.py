"""Finds one block for the calls of a module class, where their wiring allows.

Calls are lined up part by part. A part that only some have gets `when`, provided that every
call's wiring comes out right when it stands for one other tensor. Calls that differ more than
that get a block of their own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.activations import Activation
from nnspec.core.tensors import Bundle, Value
from nnspec.importing.recover.naming import class_name, distinct, hints, legal
from nnspec.importing.recover.steps import (
    Reading,
    ScopedPort,
    items,
    mapped,
)
from nnspec.importing.recover.tree import Body, Part, fold_repeats

ANY_ACTIVATION = "activation"
LONG = 16  # a list of more numbers than this stays in its block, and is never a param
# Beyond this many nodes with `when`, or conditions for them, two blocks read better than one.
MOST_OPTIONAL, MOST_SWITCHES = 8, 4


class Link(NamedTuple):
    """A result of a node, or with no node, an input of the block."""

    node: Node | None
    part: int


class NodeKey(NamedTuple):
    """What the parts that become one node have in common."""

    hint: str  # for its name
    callee: Block | None  # unless it is a primitive
    details: tuple[Any, ...]


@dataclass(eq=False)
class Node:
    key: NodeKey
    parts: dict[Body, Part]  # in each call that has it
    links: list[Link] = field(default_factory=list)  # its inputs, and then what it only reads
    otherwise: Link | None = None  # what it stands for in the other calls
    name: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # `op`, `repeat`, `when` and arguments

    @property
    def example(self) -> Part:
        return next(iter(self.parts.values()))

    @property
    def inputs(self) -> list[Link]:
        return self.links[: len(self.example.inputs)]


@dataclass(eq=False)
class Block:
    calls: list[Body]
    nodes: list[Node]
    outputs: list[Link] = field(default_factory=list)
    name: str = ""
    input_names: list[str] = field(default_factory=list)
    output_names: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)  # with their defaults

    def reference(self, link: Link) -> str:
        if link.node is None:
            return self.input_names[link.part]
        node, callee = link.node, link.node.key.callee
        if callee is None:
            return ".".join([node.name, *_selectors(node.example.outputs[link.part])])
        names = callee.output_names
        return f"{node.name}.{names[link.part]}" if len(names) > 1 else node.name


def _selectors(port: ScopedPort) -> Iterator[str]:
    """The way to one tensor of a result: by name where the op gives names, and else by place."""
    value: Value = port.step.result
    for index in port.path:
        assert isinstance(value, Bundle)
        yield value.names[index] if value.names else str(index)
        value = value.items[index]


def find_blocks(root: Body, inputs: list[str], outputs: list[str]) -> list[Block]:
    """Every block, each after those that it calls. The last is the model."""
    blocks: list[Block] = []
    block_of: dict[Body, Block] = {}
    pending, wrappers = list(root.descendants()), set[Body]()
    while pending:
        bodies = _next_class(pending)
        pending = [body for body in pending if body not in bodies]
        for body in bodies:
            _prepare(body, wrappers, block_of)
        if all(map(_is_wrapper, bodies)):
            wrappers.update(bodies)
            continue
        # One of the framework's own layers is a block only where it took several steps.
        wrappers.update(
            x for x in bodies if _is_wrapper(x) and x.parts[0].step and x.scope.is_builtin
        )
        found = _unified([body for body in bodies if body not in wrappers], block_of)
        block_of |= {body: block for block in found for body in block.calls}
        blocks += found
    _prepare(root, wrappers, block_of, is_model=True)
    blocks += _unified([root], block_of)
    classes = [class_name(block.calls[0].scope) for block in blocks[:-1]]
    classes = [f"{name}Block" if name in PRIMITIVES else name for name in classes]
    for block, name in zip(blocks, distinct(classes), strict=False):
        block.name = name
    for block in blocks[:-1]:
        _name(block, _input_names(block, blocks), None)
    _name(blocks[-1], inputs, outputs)
    return blocks


def _next_class(pending: list[Body]) -> list[Body]:
    """Calls of one class that wait for nothing; all of its calls, unless it holds itself."""
    classes: dict[object, list[Body]] = defaultdict(list)
    for body in pending:
        classes[body.scope.class_id].append(body)
    waiting = set(pending)
    partly: list[Body] = []
    for bodies in classes.values():
        ready = [x for x in bodies if waiting.isdisjoint(c for p in x.parts for c in p.calls)]
        if ready == bodies:
            return ready
        partly = partly or ready
    return partly


def _prepare(
    body: Body, wrappers: set[Body], block_of: dict[Body, Block], is_model: bool = False
) -> None:
    for index, part in enumerate(body.parts):
        if part.calls and part.calls[0] in wrappers:
            inner = body.parts[index] = part.calls[0].parts[0]
            inner.path, inner.shared = part.path, part.shared or inner.shared
    fold_repeats(body, block_of, is_model)


def _is_wrapper(body: Body) -> bool:
    if len(body.parts) != 1 or body.construct:
        return False
    return not (body.shared and (body.parts[0].repeats or body.parts[0].construct))


def _unified(bodies: list[Body], block_of: dict[Body, Block]) -> list[Block]:
    blocks: list[Block] = []
    for body in bodies:
        keys = [
            _key(name, part, block_of) for name, part in zip(hints(body), body.parts, strict=True)
        ]
        for index, block in enumerate(blocks):
            if wider := _widened(block, body, keys):
                blocks[index] = wider
                break
        else:
            nodes = [Node(key, {body: part}) for key, part in zip(keys, body.parts, strict=True)]
            blocks.append(Block([body], nodes))
            _wire(blocks[-1])
    return blocks


def _key(name: str, part: Part, block_of: dict[Body, Block]) -> NodeKey:
    common = len(part.inputs), len(part.outputs), part.shared
    if part.step is None:
        outline = part.construct and part.construct.outline
        return NodeKey(name, block_of[part.calls[0]], (part.repeats, outline, *common))
    step = part.step
    if isinstance(step.op, Activation) and step.arguments in ({}, {"approximate": "none"}):
        return NodeKey(name, None, (ANY_ACTIVATION, *common))
    # A size that a param brought in would be built in, so formulas must be the same.
    formulas = [
        (argument, mapped(value, lambda x: x if isinstance(x, Reading) else None))
        for argument, value in step.arguments.items()
        if any(isinstance(x, Reading) for x in items(value))
    ]
    tables = [value for value in step.arguments.values() if len(list(items(value))) > LONG]
    if step.op_name == "Opaque":  # its text can be no param
        tables += [step.arguments["source"], step.arguments["reason"]]
    return NodeKey(name, None, (step.op_name, *common, *formulas, *tables))


def _widened(block: Block, body: Body, keys: list[NodeKey]) -> Block | None:
    first = block.calls[0]
    if (len(body.inputs), len(body.outputs)) != (len(first.inputs), len(first.outputs)):
        return None
    matcher = SequenceMatcher(None, [node.key for node in block.nodes], keys, autojunk=False)
    nodes: list[Node] = []
    for kind, a, b, c, d in matcher.get_opcodes():
        old, new = block.nodes[a:b], list(zip(keys[c:d], body.parts[c:d], strict=True))
        if kind == "replace":
            return None
        if kind == "equal":
            pairs = zip(old, new, strict=True)
            nodes += [Node(key, node.parts | {body: part}) for node, (key, part) in pairs]
        else:
            nodes += [Node(node.key, node.parts) for node in old]
            nodes += [Node(key, {body: part}) for key, part in new]
    wider = Block([*block.calls, body], nodes)
    optional = [node for node in nodes if len(node.parts) < len(wider.calls)]
    switches = {frozenset(node.parts) for node in optional}
    mostly_optional = 3 * len(optional) > 2 * len(nodes)
    if mostly_optional or len(optional) > MOST_OPTIONAL or len(switches) > MOST_SWITCHES:
        return None
    return wider if _wire(wider) else None


def _wire(block: Block) -> bool:
    """Finds links that give every call its own wiring, or says that there are none."""
    places: dict[Body, dict[ScopedPort, Link]] = {
        body: {port: Link(None, index) for index, port in enumerate(body.inputs)}
        for body in block.calls
    }
    for node in block.nodes:
        for body, part in node.parts.items():
            places[body] |= {port: Link(node, index) for index, port in enumerate(part.outputs)}
    order = {node: index for index, node in enumerate([None, *block.nodes])}

    def join(ports: dict[Body, ScopedPort]) -> Link | None:
        wanted = {body: places[body][port] for body, port in ports.items()}
        link = max(wanted.values(), key=lambda x: order[x.node])
        return link if _reaches(link, wanted, order) else None

    for node in block.nodes:
        for slot in range(len(node.example.inputs) + len(node.example.reads)):
            if not (link := join({b: [*p.inputs, *p.reads][slot] for b, p in node.parts.items()})):
                return False
            node.links.append(link)
    for slot in range(len(block.calls[0].outputs)):
        if not (link := join({body: body.outputs[slot] for body in block.calls})):
            return False
        block.outputs.append(link)
    return True


def _reaches(link: Link, wanted: dict[Body, Link], order: dict[Node | None, int]) -> bool:
    """Whether `link` means what each call wants. It settles what absent nodes stand for."""
    node = link.node
    present = {body for body in wanted if node is None or body in node.parts}
    rest = {body: target for body, target in wanted.items() if body not in present}
    if any(wanted[body] != link for body in present):
        return False
    if node is None or not rest:
        return True
    latest = max(rest.values(), key=lambda x: order[x.node])
    part = node.example
    if order[latest.node] >= order[node] or len(part.outputs) > 1:
        return False
    if node.otherwise is None:
        first = node.inputs[:1]
        node.otherwise = first[0] if first and _leads_to(first[0], rest) else latest
    return _reaches(node.otherwise, rest, order)


def _leads_to(link: Link, wanted: dict[Body, Link]) -> bool:
    """Whether the absent nodes from `link` back could each stand for their first input."""
    for body, target in wanted.items():
        here = link
        while here.node and body not in here.node.parts and here.node.inputs:
            here = here.node.otherwise or here.node.inputs[0]
        if here != target:
            return False
    return True


def _input_names(block: Block, blocks: list[Block]) -> list[str]:
    """What the first caller calls them, apart from a first that several callers give."""
    caller = next(node for other in blocks for node in other.nodes if node.key.callee is block)
    names, own = [_origin(link) for link in caller.inputs], {node.key.hint for node in block.nodes}
    names = names[: len(block.calls[0].inputs)]  # a route is no input of the block
    for place in _states(block):
        names[place] = "state"
    if len(names) == 1 or (names and (len(block.calls) > 1 or block.calls[0].construct)):
        names[0] = "x"
    return distinct([f"{name}_in" if name in own else name for name in names])


def _states(block: Block) -> range:
    construct = block.calls[0].construct
    return construct.op.states() if construct else range(0)


def _origin(link: Link) -> str:
    if link.node is None:
        return "y"
    callee = link.node.key.callee
    if callee and len(callee.outputs) > 1:
        return _origin(callee.outputs[link.part])
    return link.node.key.hint


def _name(block: Block, inputs: list[str], outputs: list[str] | None) -> None:
    block.input_names = inputs
    for node, name in zip(
        block.nodes, distinct([n.key.hint for n in block.nodes], inputs), strict=True
    ):
        node.name = name
    ends = [block.reference(link) for link in block.outputs]
    states = [inputs[place] for place in _states(block)]
    others = distinct([legal(end) for end in ends[len(states) :]], states)
    block.output_names = outputs or [*states, *others]
