"""The JSON Schema for editors and the op reference, both derived from the definitions."""

from __future__ import annotations

import inspect
from typing import Any

from nnspec.compiler.language import keys
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.task import SETTINGS
from nnspec.compiler.ops import PRIMITIVES, Op
from nnspec.compiler.ops.arguments import REQUIRED, Field
from nnspec.core.tensors import DTYPES
from nnspec.renderers.text.tables import markdown_table

Schema = dict[str, Any]
# Any value may be an expression, so only `nnspec check` can tell whether it is right.
VALUE: Schema = {"type": ["string", "number", "boolean", "array", "null"]}
TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
NAMES: Schema = {"type": ["string", "array", "object", "null"]}


def about(kind: type[Op]) -> str:
    return " ".join((inspect.getdoc(kind) or "").split())


def argument_help(field: Field) -> str:
    default = "Required." if field.default is REQUIRED else f"Default: `{show(field.default)}`."
    return f"{field.about} It must be {field.rule.wants}. {default}".strip()


def _object(described: dict[str, str], closed: bool = True, **schemas: Schema) -> Schema:
    properties = {
        key: schemas.get(key, VALUE) | {"description": text} for key, text in described.items()
    }
    return {
        "type": ["object", "null"],
        "properties": properties,
        "additionalProperties": not closed,
    }


def _each(schema: Schema, *other_types: str) -> Schema:
    return {"type": ["object", "null", *other_types], "additionalProperties": schema}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _arguments(kind: type[Op]) -> Schema:
    properties = {}
    for name, field in kind.op_fields.items():
        is_switch = (
            field.rule.accepts(True) and field.rule.accepts(False) and not field.rule.accepts(0)
        )
        suggested = [True, False] if is_switch else list(field.rule.choices)
        value = {"anyOf": [{"enum": suggested}, VALUE]} if suggested else VALUE
        properties[name] = value | {"description": argument_help(field)}
    return {"properties": properties}


def _weights() -> Schema:
    constant = _object(keys.CONSTANT_KEYS, dtype={"enum": list(DTYPES)})
    rules = {"rename": _each(TEXT), "constants": _each(constant), "aliases": _each(TEXT)}
    rules["config"] = _each({"anyOf": [VALUE, _object(keys.CONFIG_KEYS)]})
    layout = _object(keys.LAYOUT_KEYS, True, **rules)
    return _object(keys.WEIGHTS_KEYS, True, **rules, layouts=_each(layout))


def json_schema() -> Schema:
    ops = [{"const": name, "description": about(kind)} for name, kind in sorted(PRIMITIVES.items())]
    node = _object(
        keys.NODE_KEYS | keys.CONSTRUCT_KEYS,
        False,
        op={"anyOf": [*ops, {"type": "string"}]},
        label=TEXT,
        doc=TEXT,
        **{"with": _each({"type": "object"})},
    )
    node["allOf"] = [
        {
            "if": {"properties": {"op": {"const": name}}, "required": ["op"]},
            "then": _arguments(kind),
        }
        for name, kind in sorted(PRIMITIVES.items())
        if kind.op_fields
    ]
    hints = {key: {"enum": list(words)} for key, words in keys.POSTER_CHOICES.items()}
    graph = {"params": _each(VALUE, "array"), "nodes": _each(_ref("node")), "outputs": NAMES}
    block_input = _object(keys.BLOCK_INPUT_KEYS)
    block_poster = _object(keys.BLOCK_POSTER_KEYS, True, **hints)
    block = _object(
        keys.BLOCK_KEYS,
        True,
        **graph,
        inputs=_each(block_input, "array", "string"),
        poster=block_poster,
    )
    model_input = _object(keys.MODEL_INPUT_KEYS, dtype={"enum": list(DTYPES)})
    edit = _object(
        keys.EDIT_KEYS, set={"anyOf": [_ref("node"), _ref("block")]}, insert=_each(_ref("node"))
    )
    figure = _object(keys.FIGURE_KEYS, theme={"enum": list(keys.THEMES)})
    model = _object(
        keys.MODEL_KEYS,
        True,
        **graph,
        nnspec={"const": keys.FORMAT_VERSION},
        inputs=_each(model_input | {"type": ["object", "array", "string"]}),
        variants=_each(_each(VALUE), "array"),
        shared=_each(_ref("node")),
        blocks=_each(_ref("block")),
        edits=_each(edit),
        weights=_weights(),
        task=_object({name: setting.about for name, setting in SETTINGS.items()}),
        expect=_object(keys.EXPECT_KEYS, outputs=_each(VALUE)),
        poster=_object(
            keys.MODEL_POSTER_KEYS, True, **hints, symbols=_each(TEXT), figures=_each(figure)
        ),
    )
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "nnspec spec"}
    return head | model | {"definitions": {"node": node, "block": block}}


def _arity(fewest: int, most: int | None) -> str:
    if most is None:
        return f"{fewest} or more"
    return str(fewest) if fewest == most else f"{fewest} to {most}"


def _glossary() -> list[list[str]]:
    """A row for each meaning of each argument. All but the commonest say whose they are."""
    users: dict[str, dict[str, list[str]]] = {}
    for op, kind in PRIMITIVES.items():
        for name, field in kind.op_fields.items():
            users.setdefault(name, {}).setdefault(field.about, []).append(f"`{op}`")
    rows = [["Argument", "Meaning"]]
    for name, meanings in sorted(users.items()):
        usual, *others = sorted(meanings, key=lambda meaning: -len(meanings[meaning]))
        rows.append([f"`{name}`", usual])
        rows += [[f"`{name}` of {', '.join(meanings[other])}", other] for other in others]
    return rows


def op_reference() -> str:
    """The tables of docs/ops.md."""
    groups: dict[str, list[type[Op]]] = {}
    for kind in PRIMITIVES.values():
        groups.setdefault(kind.__module__.rpartition(".")[2].capitalize(), []).append(kind)
    parts = []
    for title, kinds in sorted(groups.items()):
        rows = [["Op", "Inputs", "Arguments", "What it does"]]
        for kind in kinds:
            listed = [
                f"**`{name}`**" if field.default is REQUIRED else f"`{name}={show(field.default)}`"
                for name, field in kind.op_fields.items()
            ]
            rows.append([f"`{kind.__name__}`", _arity(*kind.arity), " ".join(listed), about(kind)])
        parts += [f"## {title}", markdown_table(rows)]
    return "\n\n".join([*parts, "## Arguments", markdown_table(_glossary())]) + "\n"
