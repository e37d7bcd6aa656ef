"""Closes the blocks whose panels would repeat another, or for which a sheet has no room."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from nnspec.core.tensors import without_ones
from nnspec.core.walks import reachable
from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.drawing.stacking import stacks
from nnspec.importing.recover.family import Member
from nnspec.importing.recover.steps import RESHAPES

MOST_BOXES = 155  # on a sheet that can still be read
MOST_WITH_ESSENTIALS, ESSENTIAL_SHARE, DEEPEST = 200, 0.15, 4
MOST_PANELS = 2  # for one class
LONGEST_CHAIN = 5  # layers, which a closed box can name
SHORT_ROW = 3  # layers, such as a convolution with its norm and activation
LONG = 8  # nodes, for which one more is not worth another panel
LONG_RUN = 4  # numbered inputs or outputs, which are then one box
ATTENTION_WORTH = 8  # times that of other layers
DEPTH_COST = 0.5  # a panel's worth, against one of the same kind in the block round it

Form = tuple[Node, ...]


class Sheet:
    """On a crowded sheet, panels go until it fits, starting with those that say least."""

    def __init__(self, blocks: list[Block], ways: dict[Block, str], member: Member) -> None:
        self.model, self.ways = blocks[-1], ways
        self.forms = {block: _forms(block, member) for block in blocks}
        self.layers = Counter[object]()  # by class, since one panel stands for its twins too
        for block in blocks:
            self.layers[block.class_key] += _layers(block, member)
        self.depths = {self.model: 0}
        for block in reversed(blocks):
            for callee in _callees(self.forms[block]) if block in self.depths else ():
                scope = block.calls[0].scope
                is_level = ways.get(callee) != "inline" and not (
                    scope.is_turn or scope.kind == "group"
                )
                depth = self.depths[block] + is_level
                self.depths[callee] = min(depth, self.depths.get(callee, depth))
        self.order = [block for block in blocks[:-1] if block in self.depths]
        twins: dict[object, list[Block]] = defaultdict(list)
        for block in sorted(self.order, key=self.fullness):
            twins[block.class_key].append(block)
        self.ranked = [twins[x.class_key].pop(0) for x in sorted(self.order, key=self.worth)]

    def worth(self, block: Block) -> float:
        """The layers that its panel explains, for its room. Readers look for attention."""
        layers = self.layers[block.class_key] * (ATTENTION_WORTH if _attends(block) else 1)
        return float(layers * DEPTH_COST ** self.depths[block] / self.boxes(block) ** 0.5)

    def fullness(self, block: Block) -> tuple[int, ...]:
        """Of the blocks of one class, the fullest is drawn first and closed last."""
        layers = {x.key.hint for x in self.forms[block][0] if x.key.callee or _is_layer(x)}
        return len(layers), len(self.forms[block][0]), len(block.input_names), len(block.calls)

    def fit(self) -> None:
        self.drop_twins()
        closed = []
        while self.total() > MOST_BOXES and (cut := next(self.cuts(), None)):
            closed.append((cut[0], self.ways.get(cut[0])))
            self.ways[cut[0]] = cut[1]
        for block, before in reversed(closed):  # a late, large cut may have left room
            after = self.ways.pop(block)
            self.ways |= {block: before} if before else {}
            is_worth_it = self.layers[block.class_key] and block in self.panels(self.model)
            if self.total() > MOST_BOXES or not is_worth_it:
                self.ways[block] = after

    def total(self) -> int:
        return sum(map(self.boxes, self.panels(self.model)))

    def drop_twins(self) -> None:
        """However much room there is, a class needs no panel that says what another does."""
        classes: dict[object, list[Block]] = defaultdict(list)
        for block in reversed(self.order):
            if block not in self.ways:
                classes[block.class_key].append(block)
        for blocks in classes.values():
            panels, drawn = self.panels(self.model), list[Form]()
            blocks.sort(key=self.fullness, reverse=True)
            if len(blocks) > 1 and all(map(_is_short_row, blocks)):  # each box can list its own
                self.ways |= dict.fromkeys(blocks, "box")
                continue
            for block in (block for block in blocks if block in panels):
                is_other_use = len(block.outputs) >= len(blocks[0].outputs) + LONG_RUN
                if self.is_spare(block, drawn) and not (is_other_use and len(drawn) == 1):
                    self.ways[block] = "box"
                    continue
                if len(self.forms[block]) > 1 and self.needs_one_panel(block, len(drawn)):
                    self.ways[block] = "once"
                drawn += self.shown(block)

    def is_spare(self, block: Block, drawn: list[Form]) -> bool:
        """`drawn` are the panels that its class has so far."""
        if set(map(_outline, self.forms[block])) <= set(map(_outline, drawn)):
            return True
        own = self.forms[block][0]
        is_like_one = any(_is_nearly(own, form) or _is_shorter_row(own, form) for form in drawn)
        is_like_one |= block.calls[0].scope.is_turn and any(_is_an_end(own, x) for x in drawn)
        return (is_like_one or len(drawn) >= MOST_PANELS) and not self.shows_more(block)

    def needs_one_panel(self, block: Block, drawn: int) -> bool:
        fullest, *others = forms = self.forms[block]
        if len(set(map(_outline, forms))) < len(forms) or drawn + len(forms) > MOST_PANELS:
            return True
        if len({tuple(node.key.hint for node in form) for form in forms}) == 1:
            return True  # they only have other layers in the same places
        is_long_chain = _is_chain(block) and len(fullest) == LONGEST_CHAIN
        return is_long_chain or all(len(form) + 1 >= len(fullest) >= LONG for form in others)

    def shows_more(self, block: Block) -> bool:
        """Whether some class is only drawn by way of it."""
        others = self.panels(self.model, without=block)
        return {x.class_key for x in others} != {x.class_key for x in self.panels(self.model)}

    def cuts(self) -> Iterator[tuple[Block, str]]:
        panels = self.panels(self.model)
        drawn = [x for x in self.ranked if x in panels and self.ways.get(x) != "inline"]
        details = [x for x in drawn if self.depths[x] > 1 or not self.layers[x.class_key]]
        leaves = [x for x in details if len(self.panels(x)) == 1]
        yield from ((x, "box") for x in details if not self.layers[x.class_key])
        yield from ((x, "box") for x in leaves if x.calls[0].scope.is_layer)
        yield from ((x, "box") for x in leaves if _is_chain(x))
        yield from ((x, "once") for x in drawn if len(self.shown(x)) > 1)
        yield from ((x, "box") for x in details if not self.shows_more(x))
        is_overfull = self.total() > MOST_WITH_ESSENTIALS
        yield from ((x, "box") for x in leaves if is_overfull or not self.is_essential(x))

    def is_essential(self, block: Block) -> bool:
        """Whether it is a layer of several steps, of which much of the model is made."""
        share = self.layers[block.class_key] / (self.layers[self.model.class_key] or 1)
        return share >= ESSENTIAL_SHARE and _attends(block) and self.depths[block] <= DEEPEST

    def shown(self, block: Block) -> list[Form]:
        return self.forms[block][: 1 if self.ways.get(block) == "once" else None]

    def boxes(self, block: Block) -> int:
        outputs = block.output_names if len(block.outputs) > 1 else []
        runs = Counter(re.sub(r"\d+", "0", name) for name in (*block.input_names, *outputs))
        ends = sum(1 if count >= LONG_RUN else count for count in runs.values())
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
    form = tuple(node for node in form if not _is_hidden(node))
    after = (node.inputs[0].node for node in form if _only_rearranges(node))
    return (
        len(form) + tags - sum(x is not None and x in form and _only_rearranges(x) for x in after)
    )


def _is_hidden(node: Node) -> bool:
    """As a poster hides `Detach`, and a reshape that only adds or drops an axis of size 1."""
    step = node.example.step
    if step is None or step.op_name not in ("Flatten", "Unflatten"):
        return step is not None and step.op_name == "Detach"
    old, new = step.operands[0].tensor.shape, step.ports[0].tensor.shape
    return abs(len(old) - len(new)) == 1 and without_ones(old) == without_ones(new)


def _only_rearranges(node: Node) -> bool:
    step = node.example.step
    return step is not None and step.op_name in RESHAPES


def _attends(block: Block) -> bool:
    ops = (step.op for step in block.steps if step.op)
    scopes = (scope for step in block.steps for scope in step.scope[-1:])
    return any("Attention" in scope.class_name for scope in scopes) or any(
        op.kind == "attention" or op.op_name == "GridSample" for op in ops
    )


def _is_layer(node: Node) -> bool:
    return bool(node.example.step and node.example.step.weights)


def _is_chain(block: Block) -> bool:
    """A few layers in a row, whose names say all."""
    is_short = len(block.nodes) <= LONGEST_CHAIN
    return is_short and all(node.example.step and len(node.inputs) == 1 for node in block.nodes)


def _is_short_row(block: Block) -> bool:
    """As `_is_chain`, but a layer may be a block."""
    are_layers = all(x.example.step or x.example.calls[0].scope.is_layer for x in block.nodes)
    is_short = len(block.nodes) <= SHORT_ROW
    return is_short and are_layers and all(len(node.inputs) == 1 for node in block.nodes)


def _is_nearly(form: Form, other: Form) -> bool:
    """Whether the other has all its layers, and hardly any more."""
    own, theirs = (Counter(_kind(x) for x in y if not _only_rearranges(x)) for y in (form, other))
    return own <= theirs and (theirs - own).total() <= 1 < own.total() // 2


def _is_an_end(form: Form, other: Form) -> bool:
    """As a loop's last turn is, which does less than the others, and at most one thing more."""
    own, theirs = (Counter(_kind(x) for x in y if not _only_rearranges(x)) for y in (form, other))
    return (own - theirs).total() <= 1 < (own & theirs).total()


def _is_shorter_row(form: Form, other: Form) -> bool:
    """Whether both are rows of the same few layers, over and over."""
    are_rows = all(node.example.step and len(node.inputs) == 1 for node in (*form, *other))
    kinds = [_kind(node) for node in other]
    return are_rows and len(kinds) > LONG and [*map(_kind, form)] == kinds[: len(form)]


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


def _layers(block: Block, member: Member) -> int:
    """The steps with weights, in all its calls."""
    parts = (part for call in block.calls if call.member is member for part in call.parts)
    return sum(bool(x.weights or x.hidden_keys) for part in parts for x in part.steps())
