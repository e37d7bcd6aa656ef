"""Reads the node keys that give way to a param of the same name.

A block or a custom op may take an argument called `times` or `frozen`. On a node that calls it,
the key is that argument.
"""

from __future__ import annotations

from collections.abc import Collection

from nnspec.compiler.language.definitions import Library
from nnspec.compiler.language.document import Item, Mapping, Scalar, as_items, section
from nnspec.compiler.language.keys import CONSTRUCT_KEYS

CUSTOM_ARGUMENTS: dict[str, Collection[str]] = {}  # of each custom op, which lists itself here
TEXTS = {"Opaque": ("source", "reason"), "Unused": ("names",)}


class Claims:
    """The names of the params that a spec's blocks declare, as far as its files have been read."""

    def __init__(self) -> None:
        self.anywhere: set[str] = set()
        self.by_block: dict[str, Collection[str]] = {}  # those that the file in hand can call

    def note(self, file: Mapping) -> None:
        edits = (edit.get("set") for _, edit in section(file, "edits") if isinstance(edit, Mapping))
        for block in (*(block for _, block in section(file, "blocks")), *edits):
            self.anywhere.update(param_names(block))

    def enter(self, document: Mapping, imports: list[Library]) -> None:
        imported = Library({}, imports).visible()
        self.by_block = {name: block.params for name, block in imported.items()}
        self.by_block |= {key.text: param_names(x) for key, x in section(document, "blocks")}

    def texts(self, node: Mapping) -> tuple[str, ...]:
        """The arguments of this node that are plain text, and no expressions."""
        op = node.get("op")
        name = op.text if isinstance(op, Scalar) else ""
        if name in TEXTS and name not in self.by_block and name not in CUSTOM_ARGUMENTS:
            return TEXTS[name]
        return ("equation",)

    def constructs(self, node: Mapping) -> list[str]:
        """Which of the construct keys mean the construct on this node."""
        op = node.get("op")
        if not isinstance(op, Scalar):
            claimed: Collection[str] = ()
        elif op.text in self.by_block:
            claimed = self.by_block[op.text]
        elif op.text[0].isupper() and op.text.isidentifier():
            claimed = CUSTOM_ARGUMENTS.get(op.text, ())
        else:  # a param chooses the op
            claimed = self.anywhere.union(*CUSTOM_ARGUMENTS.values())
        return [key for key in CONSTRUCT_KEYS if key not in claimed]


def param_names(block: Item | None) -> list[str]:
    params = block.get("params") if isinstance(block, Mapping) else None
    if isinstance(params, Mapping):
        return list(params.entries)
    return [name.text for name in as_items(params) if isinstance(name, Scalar)]
