"""Chooses the blocks that get no panel on the poster. The page can still open a closed box."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from nnspec.core.walks import reachable
from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.family import Family, Member
from nnspec.importing.recover.functions import has_flops
from nnspec.importing.recover.steps import ScopedStep

LARGEST_BOX = 24  # steps
LARGEST_HEAD = 10  # nodes
TRUNK_SHARE = 0.8  # of all steps
MOST_BOXES = 150  # on a sheet that can still be read; tags and pills add some more


def ways_of_drawing(blocks: list[Block], family: Family) -> dict[Block, str]:
    """For each block that is not plainly a panel. The last of `blocks` is the model."""
    ways = {block: "box" for block in blocks[:-1] if _is_one_box(block)}
    for variant in family.variants:
        ways = _Sheet(blocks, ways, variant).fitted()
    return dict.fromkeys(_inlined(blocks, family), "inline") | ways


class _Sheet:
    """On a crowded sheet, panels go until it fits, starting with those that say least."""

    def __init__(self, blocks: list[Block], ways: dict[Block, str], member: Member) -> None:
        self.model, self.order, self.ways = blocks[-1], blocks[:-1], ways
        self.layers = {block: _layers(block) for block in blocks}
        self.forms = {block: _forms(block, member) for block in blocks}
        main = {x for node in self.model.nodes if (x := node.key.callee) and self.layers[x]}
        ranked = sorted(blocks[:-1], key=lambda x: (_attends(x), self.layers[x] / self.boxes(x)))
        self.several = [block for block in ranked if len(self.forms[block]) > 1]
        self.details = [block for block in ranked if block not in main]

    def fitted(self) -> dict[Block, str]:
        self.drop_twins()
        while sum(map(self.boxes, self.panels(self.model))) > MOST_BOXES:
            if not (cut := next(self.cuts(), None)):
                break
            self.ways |= cut
        return self.ways

    def drop_twins(self) -> None:
        """However much room there is, a class needs no second panel that looks like the first."""
        seen: set[object] = set()
        for block in self.order:
            outlines = {(block.calls[0].scope.class_id, _outline(x)) for x in self.forms[block]}
            if block in self.ways or block not in self.panels(self.model):
                continue
            if outlines <= seen:
                self.ways[block] = "box"
            elif len(outlines) == 1 < len(self.forms[block]):
                self.ways[block] = "once"
            seen |= outlines

    def cuts(self) -> Iterator[dict[Block, str]]:
        panels = self.panels(self.model)
        details = [block for block in self.details if block in panels]
        leaves = [block for block in details if len(self.panels(block)) == 1]
        yield from ({x: "box"} for x in details if not self.layers[x])
        yield from ({x: "box"} for x in leaves if x.calls[0].scope.is_layer)
        yield from ({x: "once"} for x in self.several if x in panels and x not in self.ways)
        # Panels of other wirings would be left for its class, and for all within it.
        for block in details:
            if _classes(self.panels(self.model, without=block)) == _classes(panels):
                yield {block: "box"}
        yield from ({x: "box"} for x in leaves)

    def shown(self, block: Block) -> list[tuple[Node, ...]]:
        return self.forms[block][: 1 if self.ways.get(block) == "once" else None]

    def boxes(self, block: Block) -> int:
        ends = len(block.input_names) + (len(block.outputs) if len(block.outputs) > 1 else 0)
        return sum(len(form) + ends + _repeated_tags(form) for form in self.shown(block)) or 1

    def panels(self, top: Block, without: Block | None = None) -> set[Block]:
        def opened(block: Block) -> list[Block]:
            callees = (node.key.callee for form in self.shown(block) for node in form)
            return [x for x in callees if x and x is not without and self.ways.get(x) != "box"]

        return set(reachable([top], opened))


def _forms(block: Block, member: Member) -> list[tuple[Node, ...]]:
    """Each set of nodes that a call has in that variant gets a panel. The fullest is first."""
    calls = [call for call in block.calls if call.member is member]
    forms = dict.fromkeys(tuple(x for x in block.nodes if call in x.parts) for call in calls)
    return sorted(forms, key=len, reverse=True)


def _repeated_tags(form: tuple[Node, ...]) -> int:
    """A side input that many boxes read is a tag beside each."""
    reads = Counter(link for node in form for link in node.inputs[1:])
    return sum(count for count in reads.values() if count > 2)


def _attends(block: Block) -> bool:
    """Attention has few layers for its size, yet readers look for it."""
    return any(step.op and step.op.kind == "attention" for step in _steps(block))


def _outline(form: tuple[Node, ...]) -> object:
    """Equal for panels that would look alike, whichever weights they share."""
    places = {node: place for place, node in enumerate(form)}

    def kind(node: Node) -> object:
        step = node.example.step
        return step.op_name if step else node.example.calls[0].scope.class_id

    def source(node: Node | None) -> int | None:
        while node and node not in places:  # it is switched off
            link = node.otherwise or next(iter(node.inputs), None)
            node = link.node if link else None
        return places[node] if node else None

    return tuple((kind(node), *(source(link.node) for link in node.inputs)) for node in form)


def _classes(blocks: set[Block]) -> set[object]:
    """Containers and groups have no class of their own, so each stands for itself."""
    scopes = {block: block.calls[0].scope for block in blocks}
    return {b if x.is_container or x.kind == "group" else x.class_id for b, x in scopes.items()}


def _layers(block: Block) -> int:
    """The steps with weights, in all its calls."""
    parts = (part for call in block.calls for part in call.parts)
    return sum(bool(x.weights or x.hidden_keys) for part in parts for x in part.steps())


def _is_one_box(block: Block) -> bool:
    """Plumbing is, and so is a small function without a real layer."""
    body, steps = block.calls[0], _steps(block)
    if all(step.is_plumbing for step in steps):
        return True
    small = len(steps) <= LARGEST_BOX and not any(has_flops(x) or x.weights for x in steps)
    return small and body.scope.kind == "function"


def _inlined(blocks: list[Block], family: Family) -> set[Block]:
    """The blocks that run once and add nothing but a level: they get no panel of their own.

    Those are the trunk of a model that only adds a head to it, and the wrappers below that.
    """
    model, found = blocks[-1], set()
    total = len(_steps(model))
    for block in blocks:
        for node in block.nodes:
            callee = node.key.callee
            if not callee or len(callee.calls) > len(family.members) or node.example.construct:
                continue
            if block is model:
                is_trunk = len(_steps(callee)) >= TRUNK_SHARE * total
                inline = is_trunk and len(model.nodes) <= LARGEST_HEAD
            else:
                inline = len(callee.nodes) <= 2 and any(x.key.callee for x in callee.nodes)
            if inline:
                found.add(callee)
    return found


def _steps(block: Block) -> list[ScopedStep]:
    return [step for part in block.calls[0].parts for step in part.steps()]
