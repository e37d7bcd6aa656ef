"""A spec's files as documents, and what a name in one of them means."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nnspec.compiler.language.definitions import KNOWN_OPS, holder_of
from nnspec.compiler.language.document import Entry, Item, Mapping, Scalar, as_mapping, section
from nnspec.compiler.language.inherit import params_of
from nnspec.compiler.language.mentions import in_block, in_expression, in_model, mentioned
from nnspec.core.diagnostics import Source
from nnspec.core.walks import innermost_first, reachable


@dataclass(eq=False)
class File:
    """A document, with those that it extends folded in."""

    document: Mapping
    path: Path
    sources: list[Source]
    imports: list[File]
    variant: str | None = None  # the one that it was imported as

    @property
    def blocks(self) -> dict[str, Entry]:
        return section(self.document, "blocks").entries

    @property
    def qualifiers(self) -> list[str]:
        """What may stand before a dot and the name of one of its blocks."""
        return [re.sub(r"\W", "_", Path(source.name).stem) for source in self.sources]

    @property
    def called(self) -> set[str]:
        """What the nodes of its blocks name in `op`."""
        blocks = (block for _, block in self.blocks.values() if isinstance(block, Mapping))
        nodes = (node for block in blocks for _, node in section(block, "nodes"))
        ops = (node.get("op") for node in nodes if isinstance(node, Mapping))
        return {op.text for op in ops if isinstance(op, Scalar)}

    def params(self) -> dict[str, Entry]:
        """Those of its variant, which by default is the first. Only a model has any."""
        if "nodes" not in self.document:
            return {}
        params, variants = params_of(self.document), section(self.document, "variants").entries
        if not variants:
            return params.entries
        key, values = variants[self.variant or next(iter(variants))]
        name = Entry(Scalar("variant", key.span), Scalar(f"'{key.text}'", key.span))
        return params.updated(as_mapping(values, "a variant")).entries | {"variant": name}

    def with_imports(self) -> list[File]:
        """It and all that it imports, each after its own imports."""
        return innermost_first(self, lambda file: file.imports)


class Definition(NamedTuple):
    """A block, or a param of an imported file."""

    file: File
    name: str

    @property
    def is_block(self) -> bool:
        return self.name in self.file.blocks


class Signature(NamedTuple):
    arguments: set[str]
    required: set[str]


class Names:
    """Follows names from the file `root`, whose own params it takes as given."""

    def __init__(self, root: File) -> None:
        self.root, self.files = root, root.with_imports()
        self.owners = {source: file for file in self.files for source in file.sources}
        self.params = {file: file.params() for file in self.files if file is not root}

    def meaning(self, name: Scalar) -> Definition | None:
        file = self.owners.get(name.span.source, self.root)
        if name.text in self.params.get(file, ()):
            return self._as_set_by_importer(Definition(file, name.text))
        holder = holder_of(file, name.text)
        return Definition(*holder) if holder else None

    def _as_set_by_importer(self, param: Definition) -> Definition:
        name = f"{prefix_of(param.file)}_{param.name}"
        for file, params in self.params.items():
            if param.file in file.imports and name in params:
                return self._as_set_by_importer(Definition(file, name))
        return param

    def value(self, found: Definition) -> Item:
        return (found.file.blocks if found.is_block else self.params[found.file])[found.name].value

    def inside(self, found: Definition) -> list[Scalar]:
        return mentioned(in_block if found.is_block else in_expression, self.value(found))

    def reached(self, names: list[Scalar]) -> list[Definition]:
        """All that these names stand for, and all that those use in turn."""

        def meanings(some: list[Scalar]) -> list[Definition]:
            return [found for name in some if (found := self.meaning(name))]

        return reachable(meanings(names), lambda found: meanings(self.inside(found)))

    def in_model(self) -> list[Scalar]:
        """The names that the model's graph uses. A file of blocks alone uses them all."""
        if "nodes" not in self.root.document:
            return self.own_blocks()
        return mentioned(in_model, self.root.document)

    def own_blocks(self) -> list[Scalar]:
        return [Scalar(name, self.root.document.span) for name in self.root.blocks]

    def signature(self, op: Scalar) -> Signature | None:
        """What the block or primitive of this name takes."""
        if (found := self.meaning(op)) and found.is_block:
            params = params_of(as_mapping(self.value(found), "a block"))
            needed = {key.text for key, x in params if isinstance(x, Scalar) and x.empty}
            return Signature(set(params.entries), needed)
        kind = KNOWN_OPS.get(op.text)
        return Signature(set(kind.op_fields), set(kind.op_required)) if kind else None


def prefix_of(file: File) -> str:
    """What a param of an imported file starts with among the model's."""
    name = file.qualifiers[0].lower()
    return name if name[0].isalpha() else f"spec_{name}"
