"""Names a new param, and says whether a poster can do without it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.spelling import LONGEST_NAME, ending, legal, snake
from nnspec.importing.recover.tree import Body

NAMES = {"op": "act", "repeat": "depth", "unflattened_size": "parts", "other": "amount"}
NAMES |= {"experts": "expert_count", "times": "turns", "along": "axis", "frozen": "fixed"}
NARROW = 4
_NUMBERS = re.compile(r"(?<!\dx)[_\d]+$")
_NUMBERED, _WIDTH = re.compile(r"_\d+_"), re.compile("width|channels|features")
_PLAIN = re.compile(r"(conv|linear|fc|cv|proj|projection|dense|layer|block|norm|constant)s?")


@dataclass
class ParamName:
    """For one argument of a node, given its value in each call of the block."""

    block: Block
    node: Node
    argument: str
    column: dict[Body, Any]

    def in_block(self, prefix: str, taken: Collection[str]) -> str:
        plain = self._plain(prefix)
        own = plain if self.argument == "when" else f"{self.node.name}_{self._written(prefix)}"
        return self._first_free([plain, own], taken)

    def in_model(self, model: Block, prefix: str, is_width: bool, taken: Collection[str]) -> str:
        """After its node, or where that says little, after the block or the main part."""
        if self.argument == "when":
            return self.in_block(prefix, taken)
        node, plain = self.node.name, self._plain(prefix)
        block, stem = snake(ending(self.block.plain_name or "Model")), _NUMBERS.sub("", node)
        if not is_width:
            owners = [block, node] if _PLAIN.fullmatch(node) and self.block is not model else [node]
            if (callee := self.node.key.callee) and callee.calls[0].scope.is_turn:
                owners.insert(0, stem.removesuffix("_step"))
            return self._first_free([f"{owner}_{plain}" for owner in owners], taken)
        inner = f"{block}_hidden" if plain.startswith("hidden_") else block
        owners = [*self._main_part(model), inner] if _PLAIN.fullmatch(stem) else [stem, node]
        return self._first_free([f"{owner}_width" for owner in owners], taken)

    def is_detail(self, name: str) -> bool:
        """Whether it only says how a tensor is laid out, or what a constant holds."""
        node, argument = self.node, self.argument
        if argument in ("repeat", "experts", "times") or name in ("residual", *self._kept()):
            return False
        if _NUMBERED.search(name) and not _WIDTH.search(name):  # one layer of a list
            return True
        if name.startswith("hidden_") and any(x in range(NARROW) for x in self.column.values()):
            return True  # it is the width of a side branch, such as one for offsets
        if argument == "steps":  # of a rate that rises from copy to copy
            return True
        if argument == "when":
            twins = [other for other in self.block.nodes if other.key.hint == node.key.hint]
            is_listed = name in ("with_features", "with_layers")  # which says nothing of them
            if is_listed or len(twins) > 1:  # or its name would not say which is meant
                return True
        elif node.key.callee:
            return argument in node.key.callee.details
        kinds = {step.op.kind for step in node.example.steps() if step.op}
        return argument in ("padding", "eps", "p") or kinds <= {"layout", "weights", "math", "join"}

    def _first_free(self, names: list[str], taken: Collection[str]) -> str:
        numbered = (f"{legal(names[-1])}{number}" for number in count(2))
        options: Iterable[str] = chain(map(legal, (*self._kept(), *names)), numbered)
        return next(name for name in options if name not in taken)

    def _written(self, prefix: str) -> str:
        return prefix + NAMES.get(self.argument, self.argument)

    def _plain(self, prefix: str) -> str:
        node, step, name = self.node, self.node.example.step, self._written(prefix)
        if self.argument == "when":
            is_residual = step and step.op_name == "Add" and Link(None, 0) in node.inputs
            return "residual" if is_residual else f"with_{_NUMBERS.sub('', node.name)}"
        shapes = (
            (size, [x.tensor.shape for x in body.outputs]) for body, size in self.column.items()
        )
        if name.startswith("out_") and not all(size in chain(*own) for size, own in shapes):
            return name.replace("out_", "hidden_")  # it is a width within the block
        return name

    def _kept(self) -> Iterator[str]:
        """The constructor's arguments that have these values in every call."""
        for name in dict.fromkeys(name for body in self.column for name in body.scope.arguments):
            pairs = ((body.scope.arguments.get(name), x) for body, x in self.column.items())
            is_fit = self.argument != "repeat" or not re.search("idx|index", name)
            if is_fit and all((type(kept), kept) == (type(x), x) for kept, x in pairs):
                yield name

    def _main_part(self, model: Block) -> Iterator[str]:
        """The one that holds the node, if its results have this width."""
        body, width = next(iter(self.column.items()))
        root = next(call for call in model.calls if call.member is body.member)
        step = next((self.node.parts.get(body) or self.node.example).steps())
        for part in (part for part in root.parts if part.path and step in part.steps()):
            shapes = [port.tensor.shape for port in part.outputs]
            if any(width in (*shape[:1], *shape[-1:]) for shape in shapes):
                yield _NUMBERS.sub("", part.path.removeprefix(root.path)).strip(".") or "model"


def is_clumsy(name: str) -> bool:
    return len(name) > LONGEST_NAME or name[-1].isdigit()
