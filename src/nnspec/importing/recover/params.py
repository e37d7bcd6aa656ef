"""Writes each node's arguments, with a param or a formula for what differs between calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from nnspec.compiler.ops import PRIMITIVES
from nnspec.core.fitting import exact_ratio
from nnspec.importing.recover.blocks import Block, Link, Node
from nnspec.importing.recover.family import Family, Member
from nnspec.importing.recover.naming.params import ParamName, is_clumsy
from nnspec.importing.recover.sequences import ANY, expression, per_copy
from nnspec.importing.recover.spelling import NOT_PARAMS
from nnspec.importing.recover.steps import Formula, Reading, ScopedPort, axis_sizes, mapped
from nnspec.importing.recover.tree import Body, Part

Column = dict[Body, Any]  # one argument, in each call that has it
REQUIRED = object()  # the default of a param that has none
WIDTHS = ("out_channels", "out_features", "groups", "num_groups", "embedding_dim", "shape")
LONG = 16  # a list of more numbers than this stays in its block, and is never a param
MOST_SHOWN = 5  # of a block's params, on a poster
MOST_ITEMS = 8  # of a list whose items each get a formula


@dataclass
class Param:
    values: Column
    is_width: bool
    origin: tuple[str, str]  # the hint of the node that first needed it, and the argument


def write_settings(blocks: list[Block], family: Family) -> None:
    """The last of `blocks` is the model, which has one call for each member of the family."""
    widths: dict[Block, set[str]] = {}
    for root in blocks[-1].calls:
        _mark_frozen(root)
    for block in blocks:
        writer = _Writer(block, widths, family, blocks[-1])
        for node in block.nodes:
            node.settings = writer.settings(node)
        widths[block] = {name for name, param in writer.params.items() if param.is_width}
        for name, param in writer.params.items():
            block.params[name] = _default(param, block)
            for body, value in param.values.items():
                body.arguments[name] = value


def _mark_frozen(body: Body) -> None:
    """The outermost parts whose parameters are all frozen."""
    for part in body.parts:
        for copy in part.copies:
            states = {step.frozen for step in copy.steps()} - {None}
            part.frozen.append(states == {True})
            for call in copy.calls if len(states) > 1 else ():
                _mark_frozen(call)


def _default(param: Param, block: Block) -> Any:
    values = [value for body, value in param.values.items() if not body.member.is_probe]
    calls = [body for body in block.calls if not body.member.is_probe]
    (common, count), *_ = Counter(values or param.values.values()).most_common()
    unset = len(param.values) < len(block.calls)
    usual = 2 * count >= len(calls) and (common == 1 or not param.is_width)
    # A box leaves a default unsaid, and no reader would guess this one.
    is_unobvious = param.origin[1] == "kernel_size" and common not in (1, 3)
    return common if unset or (usual and not is_unobvious) else REQUIRED


class _Writer:
    def __init__(
        self, block: Block, widths: dict[Block, set[str]], family: Family, model: Block
    ) -> None:
        self.block, self.widths, self.family, self.model = block, widths, family, model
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
        frozen = {body: part.frozen or [False] for body, part in node.parts.items()}
        if any(map(any, frozen.values())):
            found["frozen"] = self.per_copy(frozen, node, "frozen")
        if len(node.parts) < len(self.block.calls) and not self.drops_nothing(node):
            found["when"] = self.switch(node)
        return found

    def drops_nothing(self, node: Node) -> bool:
        """Whether it is a dropout that some calls lack, as if its rate were 0 in them."""
        step, present = node.example.step, {x: x in node.parts for x in self.block.calls}
        is_dropout = step is not None and step.op_name in ("Dropout", "StochasticDepth")
        return is_dropout and node.otherwise in (None, node.inputs[0]) and not _by_member(present)

    def step_arguments(self, node: Node) -> dict[str, Any]:
        steps = {b: [x.step for x in part.copies if x.step] for b, part in node.parts.items()}
        reads = [self.block.reference(link) for link in node.links[len(node.inputs) :]]

        def written(value: Any) -> Any:
            return Formula(value.template.format(*reads)) if isinstance(value, Reading) else value

        found, fields = {}, PRIMITIVES[_op(node.example)].op_fields
        # Padding follows the other arguments, so they are the ones to become params.
        for name, field in sorted(fields.items(), key=lambda item: item[0] == "padding"):
            runs = {
                body: [mapped(step.arguments.get(name, field.default), written) for step in copies]
                for body, copies in steps.items()
            }
            if name == "p" and self.drops_nothing(node):
                runs = {body: runs.get(body, [0.0]) for body in self.block.calls}
            if name in ("init", "std"):  # a probe has no weights, so it shows no starting values
                runs = {body: run for body, run in runs.items() if not body.member.is_probe} or runs
            if any(value != field.default for run in runs.values() for value in run):
                found[name] = self.per_copy(runs, node, name)
        return {name: found[name] for name in fields if name in found}

    def block_arguments(self, node: Node, callee: Block) -> dict[str, Any]:
        found = {}
        if node.is_repeat:
            found["repeat"] = self.repeat(node)
        keys = {b: p.construct.op.numbers() for b, p in node.parts.items() if p.construct}
        for key in next(iter(keys.values()), ()):
            column = {body: settings[key] for body, settings in keys.items()}
            if key != "along" or set(column.values()) != {1}:
                found[key] = self.value(column, node, key)
        for name, default in callee.params.items():
            runs = {
                body: [call.arguments.get(name, ANY) for call in part.calls]
                for body, part in node.parts.items()
                if any(name in call.arguments for call in part.calls)
            }
            if any(value not in (default, ANY) for run in runs.values() for value in run):
                found[name] = self.per_copy(runs, node, name)
        return found

    def repeat(self, node: Node) -> Any:
        """A depth counts the first or last copy too, where that has a node of its own."""
        counts = {body: len(part.calls) for body, part in node.parts.items()}
        is_fitted = any(body.member.is_probe for body in counts)
        apart = 0 if is_fitted or len(set(counts.values())) == 1 else _ends(node, self.block)
        depth = self.value({body: x + apart for body, x in counts.items()}, node, "repeat")
        if not apart:
            return depth
        self.family.ends[depth.text] = apart
        return Formula(f"{depth.text} - {apart}")

    def per_copy(self, runs: dict[Body, list[Any]], node: Node, name: str) -> Any:
        def written(column: Column, prefix: str = "", argument: str = name) -> Any:
            return self.value(column, node, argument, prefix)

        return per_copy(runs, written)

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
        short = length <= MOST_ITEMS or argument == "shapes"
        if length and short and argument not in ("dims", "init", "value"):
            columns = [{b: value[n] for b, value in column.items()} for n in range(length)]
            wild = self.wildcard(columns, node)
            return tuple(
                -1 if each is wild else self.value(each, node, argument, prefix) for each in columns
            )
        is_table = any(isinstance(value, tuple) and len(value) > LONG for value in values)
        if is_table and not any(body.member.is_probe for body in column):
            tables = tuple(dict.fromkeys(values))
            chosen = {body: tables.index(value) for body, value in column.items()}
            return Formula(f"{expression(tables)}[{expression(self.value(chosen, node, 'table'))}]")
        is_width, by_member = self.is_width(node, argument), _by_member(column)
        counted = _counted(node, argument)
        if by_member and (formula := self.family.formula(by_member, is_width, counted)):
            return formula
        # Shared weights are defined outside the block, where its names mean nothing.
        if not node.example.shared and (formula := self.formula(column, node, argument)):
            return formula
        if not node.example.shared and (twin := self.twins_param(column, node, argument)):
            return twin
        taken = {*self.params, *NOT_PARAMS, *self.block.input_names, *self.family.names}
        wanted = ParamName(self.block, node, argument, column)
        if by_member:
            name = wanted.in_model(self.model, prefix, is_width, taken)
            is_detail = wanted.is_detail(name) or all(map(_is_switch_or_long, values))
            is_detail, self.family.counted[name] = is_detail and not counted, counted
            return self.family.param(by_member, name, is_width, is_detail)
        name, shown = wanted.in_block(prefix, taken), len(self.params) - len(self.block.details)
        self.params[name] = Param(column, is_width, (node.key.hint, argument))
        if wanted.is_detail(name) or is_clumsy(name) or shown >= MOST_SHOWN:
            self.block.details.add(name)
        return Formula(name)

    def twins_param(self, column: Column, node: Node, argument: str) -> Formula | None:
        """Two layers that stand in for each other have one param for a setting of both."""
        for name, param in self.params.items():
            if param.origin == (node.key.hint, argument) and not column.keys() & param.values:
                param.values = param.values | column
                return Formula(name)
        return None

    def wildcard(self, columns: list[Column], node: Node) -> Column | None:
        """A size of a reshape that would need a param, and can be left to follow the others."""
        step = node.example.step
        if not step or step.op_name != "Reshape" or any(-1 in x.values() for x in columns):
            return None
        varying = (x for x in columns if not _by_member(x))
        return next((x for x in varying if not self.formula(x, node, "shape")), None)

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
        return argument in (*WIDTHS, "unflattened_size", "sizes", "shapes")

    def sizes(self, node: Node) -> Iterator[tuple[str, Column]]:
        """Sizes that the node could read, and that do not follow the model's input."""
        places = [
            (Link(None, index), {body: body.inputs[index] for body in node.parts})
            for index in range(len(self.block.input_names))
        ]
        if node.inputs and not (node.is_repeat or node.example.each):
            places.append((node.inputs[0], {b: part.inputs[0] for b, part in node.parts.items()}))
        step = node.example.step
        for link, ports in places:
            for attribute, axis in _axes(ports, step.op_name if step else ""):
                sizes = {body: set(axis_sizes(port)[axis]) for body, port in ports.items()}
                if all(len(size) == 1 for size in sizes.values()):
                    text = f"{self.block.reference(link)}.{attribute}"
                    yield text, {body: size.pop() for body, size in sizes.items()}


def _ends(repeat: Node, block: Block) -> int:
    """How many single calls of the same class stand right before or after a repeat."""
    present = [x for x in block.nodes if x.parts.keys() & repeat.parts.keys()]
    place, class_key = present.index(repeat), repeat.key.callee and repeat.key.callee.class_key

    def is_an_end(node: Node) -> bool:
        is_kin = node.key.callee is not None and node.key.callee.class_key == class_key
        return is_kin and not node.is_repeat and node.parts.keys() >= repeat.parts.keys()

    sides = present[:place][::-1], present[place + 1 :]
    others = [x for x in present if x.is_repeat and x.key.callee and x is not repeat]
    if any(x.key.callee and x.key.callee.class_key == class_key for x in others):
        return 0  # it is not plain whose ends they are
    return sum(len(list(takewhile(is_an_end, side))) for side in sides)


def _counted(node: Node, argument: str) -> str:
    """The class whose copies an argument counts, at any depth."""
    if (callee := node.key.callee) is None:
        return ""
    if argument == "repeat":
        return callee.plain_name
    settings = ((x, key, value) for x in callee.nodes for key, value in x.settings.items())
    formulas = ((x, key, value.text) for x, key, value in settings if isinstance(value, Formula))
    uses = ((x, key) for x, key, text in formulas if text.partition(" - ")[0] == argument)
    return next((_counted(x, key) for x, key in uses), "")


def _is_switch_or_long(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) > MOST_ITEMS // 2 or any(map(_is_switch_or_long, value))
    return type(value) is bool


def _by_member(column: Column) -> dict[Member, Any]:
    """Empty unless the calls in each member of the family agree."""
    found: dict[Member, Any] = {}
    for body, value in column.items():
        if found.setdefault(body.member, value) != value:
            return {}
    return found


def _op(part: Part) -> str:
    assert part.step
    return part.step.op_name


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
