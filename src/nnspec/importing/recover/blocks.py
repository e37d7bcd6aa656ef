"""Finds one block for the calls of a module class, where their wiring allows.

Calls are lined up part by part. A part that only some have gets `when`, provided that every
call's wiring comes out right when it stands for one other tensor. Calls that differ more than
that get a block of their own, unless they are one call in several settings of the model.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import networkx

from nnspec.compiler.ops.activations import Activation
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import Bundle, Value
from nnspec.importing.recover.copies import fold_parallel, fold_repeats, pass_lists
from nnspec.importing.recover.groups import group_pyramid, group_stretches, group_turns
from nnspec.importing.recover.spelling import hints
from nnspec.importing.recover.steps import (
    Reading,
    ScopedPort,
    ScopedStep,
    identity,
    items,
    mapped,
)
from nnspec.importing.recover.tree import Body, Part

ANY_ACTIVATION = "activation"
LONGEST_CHOSEN = 256  # calls whose lists of numbers differ, and are longer, get blocks of their own
# Beyond this many nodes with `when`, or conditions for them, two blocks read better than one.
MOST_OPTIONAL, MOST_SWITCHES = 8, 4
MOST_REPLACED = 2  # nodes in a row that one call has in place of another's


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

    @property
    def is_repeat(self) -> bool:
        return any(len(part.calls) > 1 and not part.each for part in self.parts.values())


@dataclass(eq=False)
class Block:
    calls: list[Body]
    nodes: list[Node]
    outputs: list[Link] = field(default_factory=list)
    name: str = ""
    plain_name: str = ""  # which other blocks of its class have too
    role: str = ""  # the word or number that tells it from those
    details: set[str] = field(default_factory=set)  # the params that a reader can do without
    input_names: list[str] = field(default_factory=list)
    output_names: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)  # with their defaults

    @property
    def steps(self) -> list[ScopedStep]:
        """Of its first call, at any depth."""
        return [step for part in self.calls[0].parts for step in part.steps()]

    @property
    def class_key(self) -> object:
        """Containers and groups have no class of their own, so each stands for itself."""
        scope = self.calls[0].scope
        return self if scope.is_container or scope.kind == "group" else scope.class_id

    def reference(self, link: Link) -> str:
        if link.node is None:
            return self.input_names[link.part]
        node, callee = link.node, link.node.key.callee
        part, port = node.example, node.example.outputs[link.part]
        if port == part.as_list:
            return f"{node.name}.copies" if part.repeats else node.name
        path, place = [node.name], link.part
        if part.each or (part.repeats and part.gives_copies):
            copy, place = divmod(place, len(part.all_results) // len(part.copies))
            if part.each or copy < len(part.calls) - 1:
                path += [str(copy)] if part.each else ["copies", str(copy)]
        if callee is None:
            path += _selectors(port)
        elif len(callee.output_names) > 1:
            path.append(callee.output_names[place])
        return ".".join(path)


def _selectors(port: ScopedPort) -> Iterator[str]:
    """The way to one tensor of a result: by name where the op gives names, and else by place."""
    value: Value = port.step.result
    for index in port.path:
        assert isinstance(value, Bundle)
        yield value.names[index] if value.names else str(index)
        value = value.items[index]


def find_blocks(roots: list[Body]) -> list[Block]:
    """Every block, each after those that it calls. The last is the model, whose calls are given."""
    finder, pending = _Finder(), [body for root in roots for body in root.descendants()]
    while pending:
        bodies = _next_class(pending)
        chosen = set(bodies)
        pending = [body for body in pending if body not in chosen]
        finder.fold(bodies, is_model=False)
        if all(map(_is_wrapper, bodies)):
            finder.wrappers.update(bodies)
            continue
        # One of the framework's own layers is a block only where it took several steps.
        finder.wrappers.update(
            x for x in bodies if _is_wrapper(x) and x.parts[0].step and x.scope.is_builtin
        )
        finder.unify([body for body in bodies if body not in finder.wrappers])
    finder.fold(roots, is_model=True)
    models = _unified(roots, finder.block_of)
    blocks = [*finder.blocks, models[0] if len(models) == 1 else _one_after_another(models)]
    _keep_shared_apart([node for block in blocks for node in block.nodes if node.example.shared])
    return blocks


def _keep_shared_apart(nodes: list[Node]) -> None:
    """Variants that have no user of some shared weights in common each define their own."""
    users: networkx.Graph[object] = networkx.Graph()
    users.add_edges_from((x, (x.example.shared, body.member)) for x in nodes for body in x.parts)
    for number, group in enumerate(networkx.connected_components(users)):
        for node in (x for x in group if isinstance(x, Node)):
            for part in node.parts.values():
                part.shared = "shared", number


def _one_after_another(models: list[Block]) -> Block:
    """Variants whose parts cannot be lined up each have nodes of their own.

    `else` cannot stand for one of a node's several results, so each output passes an Identity.
    """
    calls = [body for model in models for body in model.calls]
    nodes = [Node(node.key, node.parts) for model in models for node in model.nodes]
    for model in models:
        for slot in range(len(model.outputs)):
            parts = {body: _passed_on(body, slot) for body in model.calls}
            nodes.append(Node(NodeKey("result", None, ()), parts))
    joined = Block(calls, nodes)
    if len({(len(x.inputs), len(x.outputs)) for x in calls}) > 1 or not _wire(joined):
        raise NnspecError("the variants have other inputs or outputs, so each needs its own spec")
    return joined


def _passed_on(body: Body, slot: int) -> Part:
    step = identity(body.outputs[slot], (body.scope,))
    body.parts.append(Part("", step))
    body.outputs[slot] = body.parts[-1].outputs[0]
    return body.parts[-1]


class _Finder:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.block_of: dict[Body, Block] = {}
        self.wrappers: set[Body] = set()

    def fold(self, bodies: list[Body], is_model: bool) -> None:
        """Takes wrappers away, and then puts copies together."""
        for body in bodies:
            for index, part in enumerate(body.parts):
                if part.calls and part.calls[0] in self.wrappers:
                    inner = body.parts[index] = part.calls[0].parts[0]
                    inner.path, inner.shared = part.path, part.shared or inner.shared
        self.unify([group for body in bodies for group in group_turns(body, self.block_of)])
        for body in bodies:
            fold_parallel(body, self.block_of)
            fold_repeats(body, self.block_of, is_model)
        groups = [group for body in bodies for group in group_stretches(body, self.block_of)]
        for body in (*groups, *bodies):
            pass_lists(body)
        for kind in dict.fromkeys(group.scope.class_id for group in groups):
            self.unify([group for group in groups if group.scope.class_id == kind])
        halves = [group for body in bodies if is_model for group in group_pyramid(body)]
        for name in dict.fromkeys(group.scope.class_name for group in halves):
            self.unify([group for group in halves if group.scope.class_name == name])

    def unify(self, bodies: list[Body]) -> list[Block]:
        found = _unified(bodies, self.block_of)
        self.block_of |= {body: block for block in found for body in block.calls}
        self.blocks += found
        return found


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


def _is_wrapper(body: Body) -> bool:
    if len(body.parts) != 1 or body.construct:
        return False
    return not (
        (body.shared or (body.is_branch and body.scope.is_container))
        and (body.parts[0].repeats or body.parts[0].construct)
    )


def _unified(bodies: list[Body], block_of: dict[Body, Block]) -> list[Block]:
    """Calls that are wired exactly alike are lined up once, through the first of them."""
    alike: dict[object, list[Body]] = {}
    keys: dict[Body, list[NodeKey]] = {}
    for body in bodies:
        pairs = zip(hints(body), body.parts, strict=True)
        keys[body] = [_key(name, part, block_of) for name, part in pairs]
        alike.setdefault((*keys[body], *_wiring(body)), []).append(body)
    copies = {group[0]: group for group in alike.values()}
    blocks: list[Block] = []
    for body, group in copies.items():
        for index, block in enumerate(blocks):
            theirs = (x for call in block.calls for x in copies[call])
            if wider := _widened(block, body, keys[body], _are_one_call(theirs, group)):
                blocks[index] = wider
                break
        else:
            pairs_ = zip(keys[body], body.parts, strict=True)
            blocks.append(Block([body], [Node(key, {body: part}) for key, part in pairs_]))
            _wire(blocks[-1])
    for block in blocks:
        for node in block.nodes:
            node.parts = {
                copy: copy.parts[body.parts.index(part)]
                for body, part in node.parts.items()
                for copy in copies[body]
            }
        block.calls = [copy for body in block.calls for copy in copies[body]]
    return blocks


def _wiring(body: Body) -> list[object]:
    made = (port for part in body.parts for port in part.outputs)
    places = {port: place for place, port in enumerate([*body.inputs, *made])}
    taken = (port for part in body.parts for port in part.needs)
    return [len(body.inputs), *(places[port] for port in (*taken, *body.outputs))]


def _are_one_call(some: Iterable[Body], others: list[Body]) -> bool:
    """Whether two have one path, in different settings of the model."""
    places = {(body.path, body.scope.number): body.member for body in others}
    return any(places.get((x.path, x.scope.number), x.member) is not x.member for x in some)


def _key(name: str, part: Part, block_of: dict[Body, Block]) -> NodeKey:
    lists = part.item_count, part.taken is None, part.as_list is None
    common = len(part.inputs), len(part.outputs), *lists, part.shared
    if part.step is None:
        outline = part.construct and part.construct.outline
        return NodeKey(name, block_of[part.calls[0]], (outline, *common))
    step = part.step
    if isinstance(step.op, Activation) and step.arguments in ({}, {"approximate": "none"}):
        return NodeKey(name, None, (ANY_ACTIVATION, *common))
    # A size that a param brought in would be built in, so formulas must be the same.
    formulas = [
        (argument, mapped(value, lambda x: x if isinstance(x, Reading) else None))
        for argument, value in step.arguments.items()
        if any(isinstance(x, Reading) for x in items(value))
    ]
    tables = [
        value for value in step.arguments.values() if len(list(items(value))) > LONGEST_CHOSEN
    ]
    if step.op_name == "Unused":
        tables = [step.arguments["names"]]
    if step.op_name == "Opaque":  # its text can be no param
        tables += [step.arguments["source"], step.arguments["reason"]]
    return NodeKey(name, None, (step.op_name, *common, *formulas, *tables))


def _widened(block: Block, body: Body, keys: list[NodeKey], must: bool) -> Block | None:
    first = block.calls[0]
    if (len(body.inputs), len(body.outputs)) != (len(first.inputs), len(first.outputs)):
        return None
    matcher = SequenceMatcher(None, [node.key for node in block.nodes], keys, autojunk=False)
    nodes: list[Node] = []
    for kind, a, b, c, d in matcher.get_opcodes():
        old, new = block.nodes[a:b], list(zip(keys[c:d], body.parts[c:d], strict=True))
        if kind == "replace" and not (must or _are_alternatives(old, new)):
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
    unwieldy = mostly_optional or len(optional) > MOST_OPTIONAL or len(switches) > MOST_SWITCHES
    # The branches of a fusion each treat another input in another way, which no switch explains.
    is_either_or = any(body not in x.parts for x in optional) and any(
        first not in x.parts for x in optional
    )
    unwieldy |= body.is_branch and len(body.inputs) > 2 and is_either_or
    return wider if (must or not unwieldy) and _wire(wider) else None


def _are_alternatives(old: list[Node], new: list[tuple[NodeKey, Part]]) -> bool:
    """Whether they fill the same places, as a dense or a sparse MLP does in a layer."""
    if all(node.example.shared for node in old) and all(part.shared for _, part in new):
        return False  # a switch between two sets of weights would say nothing
    return len(new) <= MOST_REPLACED and {x.key.hint for x in old} == {key.hint for key, _ in new}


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
