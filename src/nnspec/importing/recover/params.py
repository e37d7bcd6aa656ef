"""Writes each node's arguments, with a param or a formula for what differs between calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nnspec.compiler.language.expressions import literal
from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.fitting import exact_ratio
from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.naming import NOT_PARAMS, legal
from nnspec.importing.recover.steps import Reading, ScopedPort, axis_sizes, mapped
from nnspec.importing.recover.tree import Body, Part

Column = dict[Body, Any]  # one argument, in each call that has it
REQUIRED = object()  # the default of a param that has none
WIDTHS = ("out_channels", "out_features", "groups", "num_groups", "embedding_dim", "shape")
NAMES = {"op": "act", "repeat": "depth", "unflattened_size": "parts", "other": "amount"}
NAMES |= {"experts": "expert_count", "times": "turns", "along": "axis"}


@dataclass(frozen=True)
class Formula:
    """An argument that is an expression, as opposed to a word."""

    text: str


@dataclass
class Param:
    values: Column
    is_width: bool


def write_settings(blocks: list[Block]) -> None:
    widths: dict[Block, set[str]] = {}
    for block in blocks:
        writer = _Writer(block, widths)
        for node in block.nodes:
            node.settings = writer.settings(node)
        widths[block] = {name for name, param in writer.params.items() if param.is_width}
        for name, param in writer.params.items():
            block.params[name] = _default(param, block)
            for body, value in param.values.items():
                body.arguments[name] = value


def _default(param: Param, block: Block) -> Any:
    (common, count), *_ = Counter(param.values.values()).most_common()
    unset = len(param.values) < len(block.calls)
    usual = 2 * count >= len(block.calls) and (common == 1 or not param.is_width)
    return common if unset or usual else REQUIRED


class _Writer:
    def __init__(self, block: Block, widths: dict[Block, set[str]]) -> None:
        self.block, self.widths = block, widths
        self.params: dict[str, Param] = {}

    def settings(self, node: Node) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if callee := node.key.callee:
            found["op"] = Formula(callee.name)
            found |= self.block_arguments(node, callee)
        else:
            ops = {body: Formula(_op(part)) for body, part in node.parts.items()}
            found["op"] = self.value(ops, node, "op")
            if len(set(ops.values())) == 1:
                found |= self.step_arguments(node)
        if len(node.parts) < len(self.block.calls):
            found["when"] = self.switch(node)
        return found

    def step_arguments(self, node: Node) -> dict[str, Any]:
        steps = {body: part.step for body, part in node.parts.items() if part.step}
        reads = [self.block.reference(link) for link in node.links[len(node.inputs) :]]

        def written(value: Any) -> Any:
            return Formula(value.template.format(*reads)) if isinstance(value, Reading) else value

        found = {}
        for name, field in PRIMITIVES[_op(node.example)].op_fields.items():
            column = {
                b: mapped(s.arguments.get(name, field.default), written) for b, s in steps.items()
            }
            if any(value != field.default for value in column.values()):
                found[name] = self.value(column, node, name)
        return found

    def block_arguments(self, node: Node, callee: Block) -> dict[str, Any]:
        found = {}
        if is_repeat(node):
            counts = {body: len(part.calls) for body, part in node.parts.items()}
            found["repeat"] = self.value(counts, node, "repeat")
        keys = {b: p.construct.op.numbers() for b, p in node.parts.items() if p.construct}
        for key in next(iter(keys.values()), ()):
            column = {body: settings[key] for body, settings in keys.items()}
            if key != "along" or set(column.values()) != {1}:
                found[key] = self.value(column, node, key)
        for name, default in callee.params.items():
            runs = {
                b: [c.arguments.get(name) for c in p.calls if name in c.arguments]
                for b, p in node.parts.items()
            }
            if any(value != default for run in runs.values() for value in run):
                known = {b: _filled(p, name) for b, p in node.parts.items() if runs[b]}
                found[name] = self.per_copy(known, node, name)
        return found

    def per_copy(self, runs: dict[Body, list[Any]], node: Node, name: str) -> Any:
        def copy(index: int, prefix: str = "") -> Any:
            column = {body: run[index] for body, run in runs.items() if len(run) > index}
            return self.value(column, node, name, prefix)

        if all(len(set(run)) == 1 for run in runs.values()):
            return copy(0)
        if all(len(set(run[1:])) <= 1 for run in runs.values()):
            first, rest = _expression(copy(0, "first_")), _expression(copy(1))
            if (first, rest) == ("false", "true"):
                return Formula("i > 0")
            if rest == "false":
                return Formula("i == 0" if first == "true" else f"{first} and i == 0")
            return Formula(f"{first} if i == 0 else {rest}")
        if all(run[2:] == run[:-2] for run in runs.values()):
            return Formula(f"{_expression(copy(1))} if i % 2 else {_expression(copy(0, 'even_'))}")
        lists = {body: tuple(run) for body, run in runs.items()}
        whole = _only(lists) if len(set(lists.values())) == 1 else self.param(lists, node, name, "")
        return Formula(f"{_expression(whole)}[i]")

    def switch(self, node: Node) -> Any:
        column = {body: body in node.parts for body in self.block.calls}
        for name, param in self.params.items():
            if _agrees(param.values, {body: not on for body, on in column.items()}):
                return Formula(f"not {name}")
        return self.value(column, node, "when")

    def value(self, column: Column, node: Node, argument: str, prefix: str = "") -> Any:
        values = list(column.values())
        if all(value == values[0] for value in values):
            return values[0]
        lengths = {len(value) if isinstance(value, tuple) else None for value in values}
        length = (lengths.pop() or 0) if len(lengths) == 1 else 0
        if 0 < length <= 8 and argument not in ("dims", "init", "value"):
            columns = ({b: value[n] for b, value in column.items()} for n in range(length))
            return tuple(self.value(each, node, argument, prefix) for each in columns)
        return self.formula(column, node, argument) or self.param(column, node, argument, prefix)

    def formula(self, column: Column, node: Node, argument: str) -> Formula | None:
        is_width = self.is_width(node, argument)
        known = [(k, p.values) for k, p in self.params.items() if p.is_width == is_width]
        known += self.sizes(node) if is_width else ()
        known = [(text, values) for text, values in known if values.keys() >= column.keys()]
        for text, values in known:
            if _agrees(values, column):
                return Formula(text)
        if any(type(value) is not int or value < 0 for value in column.values()):
            return None
        for text, values in known:
            bases, wanted = [values[body] for body in column], list(column.values())
            if any(type(base) is not int for base in bases):
                continue
            if argument == "padding" and [base // 2 for base in bases] == wanted:
                return Formula(f"{text} // 2")
            if is_width and (ratio := exact_ratio(wanted, bases)):
                if ratio.denominator == 1:
                    return Formula(f"{ratio} * {text}")
                if ratio.numerator == 1:
                    return Formula(f"{text} // {ratio.denominator}")
        return None

    def is_width(self, node: Node, argument: str) -> bool:
        if callee := node.key.callee:
            return argument in self.widths[callee]
        return argument in (*WIDTHS, "unflattened_size", "sizes")

    def sizes(self, node: Node) -> Iterator[tuple[str, Column]]:
        """Sizes that the node could read, and that do not follow the model's input."""
        places = [
            (Link(None, index), {body: body.inputs[index] for body in node.parts})
            for index in range(len(self.block.input_names))
        ]
        if node.inputs and not is_repeat(node):
            places.append((node.inputs[0], {b: part.inputs[0] for b, part in node.parts.items()}))
        step = node.example.step
        for link, ports in places:
            for attribute, axis in _axes(ports, step.op_name if step else ""):
                sizes = {body: set(axis_sizes(port)[axis]) for body, port in ports.items()}
                if all(len(size) == 1 for size in sizes.values()):
                    text = f"{self.block.reference(link)}.{attribute}"
                    yield text, {body: size.pop() for body, size in sizes.items()}

    def param(self, column: Column, node: Node, argument: str, prefix: str) -> Formula:
        plain = prefix + NAMES.get(argument, argument)
        own = f"{node.name}_{plain}"
        if argument == "when":
            own = plain = f"with_{node.key.hint.rstrip('0123456789_')}"
        options = [*_constructor_arguments(column), plain, own]
        options += [f"{own}{n}" for n in range(2, len(self.params) + 3)]
        taken = {*self.params, *NOT_PARAMS, *self.block.input_names}
        name = next(name for name in map(legal, options) if name not in taken)
        self.params[name] = Param(column, self.is_width(node, argument))
        return Formula(name)


def is_repeat(node: Node) -> bool:
    return any(len(part.calls) > 1 for part in node.parts.values())


def _expression(value: Any) -> str:
    """As `literal`, for a value that may hold formulas."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_expression, value))}]"
    return value.text if isinstance(value, Formula) else literal(value)


def _op(part: Part) -> str:
    assert part.step
    return part.step.op_name


def _only(column: Column) -> Any:
    return next(iter(column.values()))


def _filled(part: Part, name: str) -> list[Any]:
    """An argument for each copy. One that ignores it takes a neighbour's."""
    last = [call.arguments[name] for call in part.calls if name in call.arguments][-1]
    return [call.arguments.get(name, last) for call in part.calls]


def _agrees(known: Column, column: Column) -> bool:
    return all(
        body in known and (type(known[body]), known[body]) == (type(value), value)
        for body, value in column.items()
    )


def _axes(ports: dict[Body, ScopedPort], op: str) -> list[tuple[str, int]]:
    rank = min(len(port.tensor.shape) for port in ports.values())
    channels, features = ("channels", 0), ("features", -1)
    if not rank:
        return []
    if op and PRIMITIVES[op].kind == "layout":
        return [features, channels, *((f"shape[{axis + 1}]", axis) for axis in range(1, rank - 1))]
    if op == "Linear":
        return [features]
    if op.startswith("Conv"):
        return [channels]
    return [channels, features] if rank > 2 else [features, channels]


def _constructor_arguments(column: Column) -> Iterator[str]:
    """Those that have these values in every call."""
    for name in dict.fromkeys(name for body in column for name in body.scope.arguments):
        kept = {body: body.scope.arguments.get(name) for body in column}
        if _agrees(kept, column):
            yield name
