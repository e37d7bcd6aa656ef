"""Reads the `weights` section, and lays a child's over its parent's."""

from __future__ import annotations

import re

from nnspec.compiler.language import keys
from nnspec.compiler.language.config import read_config_rule
from nnspec.compiler.language.document import (
    Entry,
    Mapping,
    Scalar,
    Sequence,
    as_items,
    as_mapping,
    as_scalar,
    section,
)
from nnspec.compiler.language.layouts import (
    AUTO,
    OWN,
    RENAMED,
    Alias,
    Constant,
    Layout,
    Rename,
)
from nnspec.compiler.language.values import as_text, choice, formula
from nnspec.core import limits
from nnspec.core.diagnostics import Fault
from nnspec.core.tensors import DTYPES

SEGMENT_LISTS = ("ignore", "transposed", "fused", "stacked", "batched")
_RENAME_PATTERN = re.compile(r"(?:[\w.]|\{[a-z]\w*\}(?![\d{]))+", re.ASCII)
_KEY = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)


def read_layouts(weights: Mapping) -> dict[str, Layout]:
    """The top-level rules, as `renamed`, and each layout laid over them."""
    keys.check_keys(weights, keys.WEIGHTS_KEYS, "`weights`")
    layouts = {RENAMED: _layout(weights)}
    declared = section(weights, "layouts")
    if len(declared.entries) > limits.VARIANTS:
        raise Fault("limit", f"a spec may have {limits.VARIANTS} layouts", declared.span)
    for name, item in declared:
        if name.text in (AUTO, OWN, RENAMED):
            message = f"a layout cannot be named `{name.text}`, which `names` already takes"
            raise Fault("bad-name", message, name.span)
        what = f"layout `{name.text}`"
        rules = keys.check_keys(as_mapping(item, what), keys.LAYOUT_KEYS, what)
        layouts[name.text] = _layout(_overlaid(weights, rules))
    return layouts


def inherit_weights(parent: Mapping, child: Mapping) -> Mapping:
    merged = _overlaid(parent, child)
    if "layouts" not in parent or "layouts" not in child:
        return merged
    inherited, own = section(parent, "layouts"), section(child, "layouts")
    layouts = inherited.updated(own)
    for name in own.entries.keys() & inherited.entries.keys():
        layouts = layouts.setting(name, _overlaid(section(inherited, name), section(own, name)))
    return merged.setting("layouts", layouts)


def _overlaid(lower: Mapping, upper: Mapping) -> Mapping:
    """The upper rules come first and replace their namesakes, and the lists add up."""
    merged = lower.updated(upper)
    for key in keys.LAYOUT_KEYS.keys() & lower.entries.keys() & upper.entries.keys():
        if key in SEGMENT_LISTS:
            items = as_items(upper.get(key)) + as_items(lower.get(key))
            merged = merged.setting(key, Sequence(items, upper.span))
        else:
            own = section(upper, key)
            merged = merged.setting(key, own.updated(section(lower, key).without(*own.entries)))
    return merged


def _layout(rules: Mapping) -> Layout:
    ignore, transposed, fused, stacked, batched = (
        tuple(_key(as_scalar(item, f"each of `{name}`")) for item in as_items(rules.get(name)))
        for name in SEGMENT_LISTS
    )
    rename = tuple(map(_rename, section(rules, "rename")))
    constants = {_key(entry.key): _constant(entry) for entry in _kept(section(rules, "constants"))}
    aliases = {
        _key(key): Alias(_key(as_scalar(item, "the original's key")), item.span)
        for key, item in _kept(section(rules, "aliases"))
    }
    config = tuple(map(read_config_rule, _kept(section(rules, "config"))))
    prefix = rules.get("prefix")
    start = "" if prefix is None else _key(as_scalar(prefix, "`prefix`")) + "."
    lists = ignore, transposed, fused, stacked, batched
    return Layout(rename, *lists, constants, aliases, config, start)


def _kept(mapping: Mapping) -> list[Entry]:
    """A null takes away an entry that was inherited."""
    return [entry for entry in mapping if mapping.get(entry.key.text) is not None]


def _key(written: Scalar) -> str:
    if not _KEY.fullmatch(written.text):
        hint = "write whole segments joined by dots, without patterns"
        raise Fault("bad-name", f"`{written.text[:60]}` is not part of a key", written.span, hint)
    return written.text


def _rename(entry: Entry) -> Rename:
    key, item = entry
    captures = re.findall(r"\{(\w+)\}", key.text)
    if not _RENAME_PATTERN.fullmatch(key.text) or len(set(captures)) < len(captures):
        hint = "write key segments, with a differently named `{n}` for each run of digits"
        raise Fault("bad-name", f"`{key.text}` is not a rename pattern", key.span, hint)
    return Rename(key.text, as_text(item, "a new name"))


def _constant(entry: Entry) -> Constant:
    what = f"constant `{entry.key.text}`"
    body = keys.check_keys(as_mapping(entry.value, what), keys.CONSTANT_KEYS, what)
    value, shape, dtype, required = map(body.get, ("value", "shape", "dtype", "required"))
    if value is None:
        raise Fault("missing-key", f"{what} needs a `value`", entry.key.span)
    return Constant(
        formula(value),
        None if shape is None else formula(shape),
        "float" if dtype is None else choice(dtype, "dtype", DTYPES[::-1]),
        required is not None and choice(required, "required", ("true", "false")) == "true",
    )
