"""Chooses the blocks that get no panel on the poster. The page can still open a closed box."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from string import digits
from typing import NamedTuple

from nnspec.core.walks import reachable
from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.family import Family, Member
from nnspec.importing.recover.functions import has_flops
from nnspec.importing.recover.steps import ScopedStep
from nnspec.importing.recover.titles import is_named_by_contents

SMALLEST_STAGE = 13  # steps
LARGEST_HEAD = 10  # nodes
LARGEST_STAGE, LARGEST_HOLDER, LONGEST_ROW = 3, 32, 12  # nodes
LONGEST_CHAIN = 4  # layers, which a closed box can name
TRUNK_SHARE = 0.8  # of all steps
MOST_BOXES = 155  # on a sheet that can still be read
LONG = 8  # nodes, for which one more is not worth another panel
FEWEST_STACKED = 3
MOST_PANELS = 2  # for one class
DEPTH_COST = 0.5  # a panel's worth, against one of the same kind in the block round it

Form = tuple[Node, ...]


class Drawing(NamedTuple):
    ways: dict[Block, str]  # for each block that is not plainly a panel
    panels: set[Block]  # on any variant's sheet


def choose_drawing(blocks: list[Block], family: Family) -> Drawing:
    """The last of `blocks` is the model."""
    ways = {block: "box" for block in blocks[:-1] if _is_one_box(block)}
    ways = dict.fromkeys(_inlined(blocks, family), "inline") | ways
    sheets = [_Sheet(blocks, ways, variant) for variant in family.variants]
    for sheet in sheets:
        sheet.fit()
    reached = (block for sheet in sheets for block in sheet.panels(sheet.model))
    return Drawing(ways, {block for block in reached if ways.get(block) != "inline"})


def stacks(block: Block) -> list[list[Node]]:
    """The turns of each loop that is neither a `repeat` nor an `each`, if they are many."""
    loops: dict[object, list[Node]] = defaultdict(list)
    for node in block.nodes:
        if node.key.callee and (scope := node.key.callee.calls[0].scope).is_turn:
            loops[scope.class_id].append(node)
    return [x for x in loops.values() if _are_alike(x, block)]


def _are_alike(turns: list[Node], block: Block) -> bool:
    """Whether one box can stand for them: it would hide how they join or scale their inputs."""
    stem = turns[0].name.rstrip(digits)
    if [node for node in block.nodes if node.name.rstrip(digits) == stem] != turns:
        return False
    parts = [node.parts[block.calls[0]] for node in turns if block.calls[0] in node.parts]
    carried = [{x.tensor.shape for x in a.outputs if x in b.inputs} for a, b in pairwise(parts)]
    if sum(len(part.calls) for part in parts) < FEWEST_STACKED or not carried:
        return False
    if any(carried):
        return bool(set.intersection(*carried))
    return len({tuple(x.op_name for x in part.steps() if x.weights) for part in parts}) == 1


def kind_of_box(block: Block) -> str | None:
    """A class that spells out a norm in a way of its own is still one."""
    own = block.calls[0].scope
    is_norm = own.kind == "module" and "Norm" in own.class_name and "Normaliz" not in own.class_name
    return "norm" if is_norm and _is_arithmetic(block) else None


class _Sheet:
    """On a crowded sheet, panels go until it fits, starting with those that say least."""

    def __init__(self, blocks: list[Block], ways: dict[Block, str], member: Member) -> None:
        self.model, self.ways = blocks[-1], ways
        self.forms = {block: _forms(block, member) for block in blocks}
        self.layers = Counter[object]()  # by class, since one panel stands for its twins too
        for block in blocks:
            self.layers[_class(block)] += _layers(block, member)
        self.depths = {self.model: 0}
        for block in reversed(blocks):
            for callee in _callees(self.forms[block]) if block in self.depths else ():
                is_level = ways.get(callee) != "inline" and not block.calls[0].scope.is_turn
                depth = self.depths[block] + is_level
                self.depths[callee] = min(depth, self.depths.get(callee, depth))
        self.order = [block for block in blocks[:-1] if block in self.depths]
        self.ranked = sorted(self.order, key=self.worth)

    def worth(self, block: Block) -> float:
        """The layers that its panel explains, for its room. Readers look for attention."""
        layers = self.layers[_class(block)] * (3 if _attends(block) else 1)
        return float(layers * DEPTH_COST ** self.depths[block] / self.boxes(block) ** 0.5)

    def fit(self) -> None:
        self.drop_twins()
        closed = []
        while self.total() > MOST_BOXES and (cut := next(self.cuts(), None)):
            closed.append((cut[0], self.ways.get(cut[0])))
            self.ways[cut[0]] = cut[1]
        for block, before in reversed(closed):  # a late, large cut may have left room
            after = self.ways.pop(block)
            self.ways |= {block: before} if before else {}
            is_worth_it = self.layers[_class(block)] and block in self.panels(self.model)
            if self.total() > MOST_BOXES or not is_worth_it:
                self.ways[block] = after

    def total(self) -> int:
        return sum(map(self.boxes, self.panels(self.model)))

    def drop_twins(self) -> None:
        """However much room there is, a class needs no panel that says what another does."""
        classes: dict[object, list[Block]] = defaultdict(list)
        for block in reversed(self.order):
            if block not in self.ways:
                classes[_class(block)].append(block)
        for blocks in classes.values():
            panels, seen, drawn = self.panels(self.model), set[object](), list[Form]()
            blocks.sort(key=lambda x: (len(self.forms[x][0]), len(x.calls)), reverse=True)
            for block in (block for block in blocks if block in panels):
                outlines = set(map(_outline, self.forms[block]))
                is_spare = len(seen) >= MOST_PANELS or any(
                    _is_nearly(self.forms[block][0], x) for x in drawn
                )
                if outlines <= seen or (is_spare and not self.shows_more(block)):
                    self.ways[block] = "box"
                    continue
                fullest, *others = self.forms[block]
                is_long = len(fullest) > LONGEST_CHAIN
                alike = is_long and (
                    _is_chain(block) or all(len(x) + 1 >= len(fullest) >= LONG for x in others)
                )
                if alike or len(outlines) <= len(others) or len(seen | outlines) > MOST_PANELS:
                    outlines = {_outline(self.forms[block][0])}
                    self.ways |= {block: "once"} if len(self.forms[block]) > 1 else {}
                seen |= outlines
                drawn.append(self.forms[block][0])

    def shows_more(self, block: Block) -> bool:
        """Whether some class is only drawn by way of it."""
        others = self.panels(self.model, without=block)
        return set(map(_class, others)) != set(map(_class, self.panels(self.model)))

    def cuts(self) -> Iterator[tuple[Block, str]]:
        panels = self.panels(self.model)
        drawn = [x for x in self.ranked if x in panels and self.ways.get(x) != "inline"]
        details = [x for x in drawn if self.depths[x] > 1 or not self.layers[_class(x)]]
        leaves = [x for x in details if len(self.panels(x)) == 1]
        yield from ((x, "box") for x in details if not self.layers[_class(x)])
        yield from ((x, "box") for x in leaves if x.calls[0].scope.is_layer)
        yield from ((x, "box") for x in leaves if _is_chain(x))
        yield from ((x, "once") for x in drawn if len(self.shown(x)) > 1)
        yield from ((x, "box") for x in details if not self.shows_more(x))
        yield from ((x, "box") for x in leaves)

    def shown(self, block: Block) -> list[Form]:
        return self.forms[block][: 1 if self.ways.get(block) == "once" else None]

    def boxes(self, block: Block) -> int:
        outputs = block.output_names if len(block.outputs) > 1 else []
        runs = Counter(re.sub(r"\d+", "0", name) for name in (*block.input_names, *outputs))
        ends = sum(1 if count > FEWEST_STACKED else count for count in runs.values())
        ends = -1 if self.ways.get(block) == "inline" else ends
        hidden = {node for turns in stacks(block) for node in turns[:-1]}
        forms = (tuple(node for node in form if node not in hidden) for form in self.shown(block))
        return sum(_boxes_in(form) + ends for form in forms) or 1

    def panels(self, top: Block, without: Block | None = None) -> set[Block]:
        def opened(block: Block) -> list[Block]:
            callees = _callees(self.shown(block))
            return [x for x in callees if x is not without and self.ways.get(x) != "box"]

        return set(reachable([top], opened))


def _callees(forms: list[Form]) -> list[Block]:
    return [node.key.callee for form in forms for node in form if node.key.callee]


def _forms(block: Block, member: Member) -> list[Form]:
    """Each set of nodes that a call has in that variant gets a panel. The fullest is first."""
    calls = [call for call in block.calls if call.member is member]
    forms = dict.fromkeys(tuple(x for x in block.nodes if call in x.parts) for call in calls)
    return sorted(forms, key=len, reverse=True)


def _boxes_in(form: Form) -> int:
    """A run of reshapes is one box, and side inputs that many boxes read are a tag beside each."""
    reads = Counter(link for node in form for link in node.inputs[1:])
    tags = sum(any(reads[link] > 2 for link in node.inputs[1:]) for node in form)
    after = (node.inputs[0].node for node in form if _only_rearranges(node))
    return len(form) + tags - sum(node is not None and _only_rearranges(node) for node in after)


def _only_rearranges(node: Node) -> bool:
    step = node.example.step
    return bool(
        step and step.op_name in ("Reshape", "Flatten", "Unflatten", "Permute", "Transpose")
    )


def _attends(block: Block) -> bool:
    return any(step.op and step.op.kind == "attention" for step in _steps(block))


def _is_chain(block: Block) -> bool:
    """A few layers in a row, whose names say all."""
    is_short = len(block.nodes) <= LONGEST_CHAIN + 1
    return is_short and all(node.example.step and len(node.inputs) == 1 for node in block.nodes)


def _is_nearly(form: Form, other: Form) -> bool:
    """Whether the other has all its layers, and hardly any more."""
    own, theirs = (Counter(_kind(x) for x in y if not _only_rearranges(x)) for y in (form, other))
    return own <= theirs and (theirs - own).total() <= 1 < own.total() // 2


def _kind(node: Node) -> object:
    step = node.example.step
    return step.op_name if step else node.example.calls[0].scope.class_id


def _outline(form: Form) -> object:
    """Equal for panels that would say the same, whichever weights they share and axes they move."""
    form = tuple(node for node in form if not _only_rearranges(node))
    places = {node: place for place, node in enumerate(form)}

    def source(node: Node | None) -> int | None:
        while node and node not in places:  # it is switched off
            link = node.otherwise or next(iter(node.inputs), None)
            node = link.node if link else None
        return places[node] if node else None

    return tuple((_kind(node), *{source(link.node): 0 for link in node.inputs}) for node in form)


def _class(block: Block) -> object:
    """Containers and groups have no class of their own, so each stands for itself."""
    scope = block.calls[0].scope
    return block if scope.is_container or scope.kind == "group" else scope.class_id


def _layers(block: Block, member: Member) -> int:
    """The steps with weights, in all its calls."""
    parts = (part for call in block.calls if call.member is member for part in call.parts)
    return sum(bool(x.weights or x.hidden_keys) for part in parts for x in part.steps())


def _is_one_box(block: Block) -> bool:
    """Plumbing is, and so is a function without a real layer, or one layer spelt out."""
    scope, steps = block.calls[0].scope, _steps(block)
    own = [node.example.step for node in block.nodes if node.example.step]
    if all(step.is_plumbing for step in steps) or kind_of_box(block):
        return True
    if scope.is_layer and any(node.example.step and not node.links for node in block.nodes):
        return True  # one of the framework's layers, which takes its weights apart
    if any(x.op_name == "Chunk" and x.operands[0].step.op_name == "Parameter" for x in own) and any(
        x.op_name == "ScaledDotProductAttention" for x in own
    ):
        return True  # or attention, written in the same way
    if is_named_by_contents(block) or _is_padded_layer(block):
        return True
    is_light = _is_arithmetic(block) and all(x.arguments.get("buffer") for x in steps if x.weights)
    return is_light and scope.kind == "function"


def _is_padded_layer(block: Block) -> bool:
    """One layer, with some padding or reshaping round it."""
    steps = [node.example.step for node in block.nodes]
    kinds = [step.op.kind for step in steps if step and step.op and len(step.operands) == 1]
    return 1 < len(kinds) == len(steps) == kinds.count("layout") + 1 and len(block.outputs) == 1


def _is_arithmetic(block: Block) -> bool:
    steps = _steps(block)
    return not any(map(has_flops, steps))


def _inlined(blocks: list[Block], family: Family) -> set[Block]:
    """The blocks that add nothing but a level: they get no panel of their own.

    Those are the trunk of a model that only adds a head to it, wrappers, and stages.
    """
    model, found = blocks[-1], set()
    callers: dict[Block, list[tuple[Block, Node]]] = defaultdict(list)
    for block in blocks:
        for node in block.nodes:
            if node.key.callee:
                callers[node.key.callee].append((block, node))
    repeated = {_class(x) for x, places in callers.items() if any(y.is_repeat for _, y in places)}
    for callee, places in callers.items():
        holders, parts = {block for block, _ in places}, [node.example for _, node in places]
        if _class(callee) in repeated or any(x.construct or x.each or x.shared for x in parts):
            continue
        once = len(callee.calls) <= len(family.members)
        own_holders = [x for x in holders if x.calls[0].member is callee.calls[0].member]
        if holders == {model} and once and len(_steps(callee)) >= TRUNK_SHARE * len(_steps(model)):
            inline = _size(model) <= LARGEST_HEAD
        else:
            is_wrapper = _size(callee) <= 2 and any(part.calls for part in callee.calls[0].parts)
            inline = is_wrapper and once and model not in holders
            if len(own_holders) == 1:
                inline |= _is_stage(callee, own_holders[0]) or _has_skips(callee)
        if inline:
            found.add(callee)
    return found


def _size(block: Block) -> int:
    return max(len(call.parts) for call in block.calls)


def _is_stage(block: Block, holder: Block) -> bool:
    """A few blocks in a row, such as a downsampling and a repeat, for which its holder has room."""
    is_row = all(node.key.callee and len(node.inputs) == 1 for node in block.nodes)
    is_numbered = block.calls[0].path[-1:].isdigit() and len(block.calls) > 1
    repeats = any(node.is_repeat for node in block.nodes)
    fits = _size(block) <= LARGEST_STAGE and _size(block) * _size(holder) <= LARGEST_HOLDER
    return is_row and fits and (repeats or (is_numbered and len(_steps(block)) >= SMALLEST_STAGE))


def _has_skips(block: Block) -> bool:
    """A numbered row of blocks whose inner results leave it, or that joins several from outside.

    Opened in place, such rows show the U that they make.
    """
    body = block.calls[0]
    is_row = all(b.inputs[:1] == a.outputs for a, b in pairwise(body.parts))
    joins = sum(bool(x.step and x.step.op_name == "Concat") for x in body.parts)
    is_open = len(body.outputs) > 1 or 1 < joins < len(body.inputs)
    return is_row and is_open and body.path[-1:].isdigit() and _size(block) <= LONGEST_ROW


def _steps(block: Block) -> list[ScopedStep]:
    return [step for part in block.calls[0].parts for step in part.steps()]
