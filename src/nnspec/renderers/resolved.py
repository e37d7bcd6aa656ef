"""One variant as a spec of its own: inherited, edited, with its imports and params written in."""

from __future__ import annotations

import re

import yaml

from nnspec.compiler.graph import Model
from nnspec.compiler.language.document import Item, Scalar, Sequence
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import names_in
from nnspec.compiler.language.keys import MODEL_KEYS, TEXT_KEYS
from nnspec.compiler.language.parser import LITERALS
from nnspec.compiler.language.spec import BlockDef

# PyYAML cannot write `{out, k: 1}`, so this stands in for the missing value until the end.
_NO_VALUE = "NNSPEC_NO_VALUE"
_ROOMY = ("block", "nodes", "shared", "weights", "rename", "layouts", "constants", "poster")
_FIRST = ("nnspec", "name", "title", "label", "doc", "source", "notes", "params", "variants")
_LAST = ("shared", "nodes", "outputs", "expect", "task", "poster", "blocks", "weights")
_ORDER = [*_FIRST, "inputs", *(key for key in MODEL_KEYS if key not in (*_FIRST, *_LAST)), *_LAST]


def resolved_text(model: Model) -> str:
    return _Writer(model).text()


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, model.spec
        # Local blocks keep their names, and an imported namesake gets a number.
        self.names = {block: block.name for block in self.spec.library.blocks.values()}
        self.mentioned: list[BlockDef] = []

    def text(self) -> str:
        model, document = self.model, self.spec.document
        parts = {
            k.text: self.node(v, k.text)
            for k, v in document.without("params", "variants", "blocks")
        }
        if model.params:
            values = {name: self.param(name) for name in model.formulas}
            parts["params"] = _mapping(values, flow=False)
        if self.spec.has_variants:
            parts["variants"] = _sequence([_scalar(model.variant)])
        blocks = {}
        for block in self.mentioned:  # it grows as each block mentions others
            assert block.document is not None
            blocks[self.names[block]] = self.node(block.document, "block")
        if blocks:
            parts["blocks"] = _mapping(blocks, flow=False)
        tree = _mapping({key: parts[key] for key in _ORDER if key in parts}, flow=False)
        text: str = yaml.serialize(tree, Dumper=yaml.SafeDumper, allow_unicode=True, width=10**6)
        text = re.sub(
            r"\n(?=(params|inputs|shared|nodes|blocks|weights):|  [A-Z]\w*:\n)", "\n\n", text
        )
        text = re.sub(f": {_NO_VALUE}(?=[,}}])| {_NO_VALUE}$", "", text, flags=re.MULTILINE)
        text = re.sub(r"^params:\n(?:  .*\n)+", self.with_values, text, flags=re.MULTILINE)
        return text.replace("blocks:\n\n", "blocks:\n")

    def param(self, name: str) -> yaml.Node:
        """Its value, or its formula if it is made from other params."""
        formula = self.model.formulas[name]
        if self.is_derived(name):
            return _scalar(self.expression(Scalar(formula.text, formula.span)))
        return self.value(self.model.params[name])

    def is_derived(self, name: str) -> bool:
        formula = self.model.formulas[name]
        return bool(formula.text) and any(n in self.model.params for n in names_in(formula.expr))

    def with_values(self, params: re.Match[str]) -> str:
        """The section of params, with each formula's value in a comment."""
        lines = params[0].splitlines()
        for number, line in enumerate(lines):
            name = line.strip().partition(":")[0]
            if number and name in self.model.params and self.is_derived(name):
                lines[number] += f"  # {' '.join(show(self.model.params[name]).split())}"
        return "\n".join(lines) + "\n"

    def value(self, value: object) -> yaml.Node:
        if isinstance(value, tuple):
            return _sequence([self.value(item) for item in value])
        if isinstance(value, str):
            return _scalar(self.word(value))
        return _scalar(repr(value).lower().replace("inf", ".inf"))

    def word(self, word: str) -> str:
        if block := self.spec.library.visible().get(word):
            return self.name(block)
        if word.isidentifier() and word[0].isupper() and word not in LITERALS:
            return word
        return f'"{word}"' if "'" in word else f"'{word}'"

    def name(self, block: BlockDef) -> str:
        if block not in self.names:
            options = (
                f"{block.name}{number or ''}" for number in (0, *range(2, len(self.names) + 3))
            )
            self.names[block] = next(name for name in options if name not in self.names.values())
        if block not in self.mentioned:
            self.mentioned.append(block)
        return self.names[block]

    def node(self, item: Item, key: str, parent: str = "") -> yaml.Node:
        if isinstance(item, Sequence):
            return _sequence(
                [self.node(part, key, parent) for part in item.items], flow=key != "notes"
            )
        if isinstance(item, Scalar) and item.empty:
            return _scalar(_NO_VALUE)
        if isinstance(item, Scalar):
            prose = key in (*TEXT_KEYS, "title", "source", "proof", "name") or parent in (
                "rename",
                "symbols",
            )
            return _scalar(item.text if prose else self.expression(item), item.quoted)
        if key == "outputs" and all(name.implied for name, _ in item):
            return _sequence([self.node(value, key) for _, value in item])
        entries = {
            name.text: self.node(value, name.text, key)
            for name, value in item
            if not (name.text == "from" and self.is_default(value))
        }
        roomy = key in _ROOMY and parent not in ("nodes", "shared")
        return _mapping(entries, flow=not roomy)

    def is_default(self, sources: Item) -> bool:
        """An edit may have moved a default `from`, but only ever to the node that is above now."""
        return isinstance(sources, Scalar) and sources.implied

    def expression(self, scalar: Scalar) -> str:
        """Its text, with each block under the name that it has here."""
        visible = self.spec.libraries.get(scalar.span.source, self.spec.library).visible()

        def rename(match: re.Match[str]) -> str:
            return self.name(visible[match[0]]) if match[0] in visible else match[0]

        return re.sub(r"(?<![\w.])[A-Z]\w*", rename, scalar.text)


_RESOLVER = yaml.resolver.Resolver()


def _scalar(text: str, quoted: bool = False) -> yaml.Node:
    tag = _RESOLVER.resolve(yaml.ScalarNode, text, (not quoted, quoted))
    return yaml.ScalarNode(tag, text)


def _sequence(items: list[yaml.Node], flow: bool = True) -> yaml.Node:
    return yaml.SequenceNode("tag:yaml.org,2002:seq", items, flow_style=flow)


def _mapping(entries: dict[str, yaml.Node], flow: bool) -> yaml.Node:
    pairs = [(_scalar(key), value) for key, value in entries.items()]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=flow)
