"""The spec's formulas and the inferred widths, as expressions of a class's arguments.

Each op's own shape rule is run again on `Width`s, ints that remember how they were made.
The results are guesses, which `Values.express` then tries on every case.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from nnspec.compiler.codegen.folding import folded, is_readable
from nnspec.compiler.codegen.forms import Group, Grouping
from nnspec.compiler.codegen.polynomials import collected
from nnspec.compiler.codegen.sites import items_of
from nnspec.compiler.codegen.values import INDEX, Leaf, Values, in_python
from nnspec.compiler.graph.causal import hides_later_keys
from nnspec.compiler.graph.checked import Call, Graph, Node, Wire
from nnspec.compiler.graph.flows import Flows
from nnspec.compiler.language.definitions import Formula
from nnspec.compiler.language.expressions import (
    Apply,
    Const,
    Expr,
    Name,
    Read,
    apply,
    names_in,
    rewrite,
)
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.control import Control
from nnspec.core.tensors import Bundle, Tensor, Tracked, Value, tensors

# For a tensor, an expression for each written axis; for a list, one of these for each item.
Sizes = tuple[Expr, ...] | list[Any] | None
_SIDES = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1}


class Width(Tracked):
    expr: Expr

    @classmethod
    def of(cls, value: Any, expr: Expr) -> Any:
        if isinstance(value, tuple):
            parts = items_of(expr, len(value))
            return tuple(map(cls.of, value, parts)) if len(parts) == len(value) else value
        if isinstance(value, bool) or not isinstance(value, int):
            return value
        width = cls(value)
        width.expr = expr
        return width

    @classmethod
    def combine(cls, symbol: str, left: int, right: int, value: int) -> int:
        if type(right) is int and right == _NEUTRAL[symbol]:
            return left
        width: int = cls.of(value, apply(symbol, _expr(left), _expr(right)))
        return width


def _expr(size: int) -> Expr:
    return size.expr if isinstance(size, Width) else Const(int(size))


def _exprs(value: Value) -> Sizes:
    if isinstance(value, Bundle):
        return [_exprs(item) for item in value.items]
    return None if value is None else tuple(map(_expr, value.shape))


def _tidy(expr: Expr, size: int) -> Expr:
    if isinstance(expr, Apply) and is_readable(expr):
        expr = collected(expr)
    return expr if is_readable(expr) else Const(int(size))


def _map_sizes(value: Value, sizes: Sizes, change: Callable[[Expr, int], Expr]) -> Sizes:
    """Applies `change` to each size. Where `sizes` does not fit `value`, it uses the numbers."""
    if isinstance(value, Bundle):
        if not isinstance(sizes, list) or len(sizes) != len(value.items):
            sizes = [None] * len(value.items)
        return [_map_sizes(*pair, change) for pair in zip(value.items, sizes, strict=True)]
    if value is None:
        return None
    if not isinstance(sizes, tuple) or len(sizes) != len(value.shape):
        return tuple(Const(int(size)) for size in value.shape)
    return tuple(map(change, sizes, value.shape))


class Widths:
    def __init__(self, group: Group, grouping: Grouping, others: dict[Group, Widths]) -> None:
        self.grouping, self.others, self.block = grouping, others, group.block
        self.model = grouping.model
        self.graphs = [instance.graph for instance in group.instances]
        self.root = self.graphs[0] is self.model.graph
        self.values = Values(self.model.params)
        self.tidy = cache(_tidy)  # most layers do the same arithmetic on the same sides
        self.flows = Flows[Sizes](self.example, None)
        self.layer_widths: set[Leaf] = set()  # the input sizes that some layer is built for
        self.copy_inputs: dict[str, list[list[Sizes]]] = {}  # of each copy of each node
        for name in self.block.inputs:
            self.flows.named[name] = self._input_sizes(Wire(name))
        for name in self.block.nodes:
            self._follow([graph.nodes[name] for graph in self.graphs])
        results = [self.flows.at(wire) for wire in self.graphs[0].outputs.values()]
        self.result: Sizes = results[0] if len(results) == 1 else results

    def example(self, wire: Wire | None) -> Value:
        return next(filter(None, (graph.value(wire) for graph in self.graphs)), None)

    def _input_sizes(self, wire: Wire) -> Sizes:
        value = self.example(wire)
        if isinstance(value, Bundle):
            return [self._input_sizes(wire.item(index)) for index in range(len(value.items))]
        if value is None:
            return None
        if shape := self.block.inputs[wire.name].shape:
            return tuple(items_of(self.lift(shape), len(value.shape)))
        # The last axis of tokens is their width, however many axes come before it.
        axes = [*range(len(value.shape) - 1), -1] if value.shape else []
        return tuple(self.values.name(Leaf("size", wire=wire, axis=axis)) for axis in axes)

    def lift(
        self, formula: Formula, index: Expr = INDEX, local: bool = True, live: Graph | None = None
    ) -> Expr:
        """A formula over leaves. With `live`, `forward` reads tensors of that call's ranks."""

        def rule(part: Expr) -> Expr:
            if isinstance(part, Read):
                return self._read(part, live)
            if isinstance(part, Name):
                return index if part == INDEX else self.meaning(part, local)
            return Const(in_python(part.value)) if isinstance(part, Const) else folded(part)

        return rewrite(formula.expr, rule)

    def meaning(self, name: Name, local: bool) -> Expr:
        if local and name.id in self.block.params:
            return self.values.name(Leaf("param", name.id))
        if name.id in self.model.params and self.model.spec.sees_params(name):
            return self.values.name(Leaf("model", name.id))
        return Const(self.model.variant if name.id == "variant" else in_python(name.id))

    def given(self, wire: Wire | None, live: bool = False) -> Expr:
        """Whether `wire` carries anything. It is a constant if all the calls agree."""
        varies = len({graph.value(wire) is None for graph in self.graphs}) > 1
        if wire is not None and varies and (live or wire.name in self.block.inputs):
            return self.values.name(Leaf("live" if live else "given", wire=wire))
        return Const(self.example(wire) is not None)

    def _read(self, read: Read, live: Graph | None) -> Expr:
        wire = next(filter(None, (graph.read_wires.get(read) for graph in self.graphs)), None)
        if read.attribute == "given":
            return self.given(wire, live is not None)
        if read.attribute == "count":
            return Const(len(tensors(self.example(wire))))
        tensor = live.value(wire) if live else self.example(wire)
        if not isinstance(tensor, Tensor):
            return Const(0)  # in a branch that is never taken
        sizes = _map_sizes(tensor, self.flows.at(wire), lambda expr, _: expr)
        if live:
            axes = [-1] if read.attribute == "features" else range(len(tensor.shape))
            sizes = tuple(self.values.name(Leaf("shape", wire=wire, axis=axis)) for axis in axes)
        assert isinstance(sizes, tuple)
        if read.attribute == "shape":
            return apply("list", Const(0), *sizes)
        return sizes[0 if read.attribute == "channels" else -1]

    def passed(
        self, leaf: Leaf, node: Node, call: Call, inputs: list[Sizes], index: Expr
    ) -> Expr | None:
        """What a call of a block passes for one of that block's leaves, if a formula says."""
        callee = call.target
        assert isinstance(callee, Graph)
        if leaf.kind == "model":
            return self.values.name(leaf)
        if leaf.kind == "param":
            if given := self.grouping.entry(node).arguments.get(leaf.name):
                return self.lift(given.formula, index, local=not node.shared)
            default = self.others[self.grouping.group_of[callee]].default(leaf.name)
            return self.translated(default, node, call, inputs, index)
        if leaf.wire is None or leaf.wire.name not in callee.inputs:
            return None
        position = list(callee.inputs).index(leaf.wire.name)
        if leaf.kind == "given":
            return self.given(node.first_wires[position])
        sizes: Any = inputs[position] if position < len(inputs) else None
        try:
            for step in (*leaf.wire.path, leaf.axis):
                sizes = sizes[step]
        except (TypeError, IndexError):
            return None
        return sizes if isinstance(sizes, Const | Name | Apply) else None

    def default(self, param: str) -> Expr:
        formula = self.block.params[param].value
        assert formula is not None
        earlier = list(self.block.params)[: list(self.block.params).index(param)]

        def rule(part: Expr) -> Expr:
            leaf = self.values.leaves.get(part.id) if isinstance(part, Name) else None
            if leaf and leaf.kind == "param" and leaf.name not in earlier:
                return self.meaning(Name(leaf.name, formula.span), local=False)
            return part

        return rewrite(self.lift(formula), rule)

    def translated(
        self, expr: Expr, node: Node, call: Call, inputs: list[Sizes], index: Expr
    ) -> Expr:
        """An expression of the called block's, in this block's terms."""
        assert isinstance(call.target, Graph)
        callee, graph = self.others[self.grouping.group_of[call.target]].values, call.target

        def rule(part: Expr) -> Expr:
            if not isinstance(part, Name):
                return folded(part)
            leaf = callee.leaves[part.id]
            found = self.passed(leaf, node, call, inputs, index)
            value = callee.value(leaf, graph)
            return found or Const(value if isinstance(value, int | float | tuple) else 0)

        return rewrite(expr, rule)

    def _symbolic(
        self, node: Node, call: Call, inputs: list[Sizes], index: Expr
    ) -> tuple[Op, list[Tensor]]:
        assert isinstance(call.target, Op)
        arguments = {
            name: Width.of(call.arguments[name], self.lift(given.formula, index, not node.shared))
            for name, given in self.grouping.entry(node).arguments.items()
        }
        operands = [
            tensor.with_shape(
                Width.of(tensor.shape, Apply("list", sizes if type(sizes) is tuple else ()))
            )
            for tensor, sizes in zip(call.operands, inputs, strict=False)
        ]
        return call.target.of(**arguments), operands

    def inferred(self, name: str, node: Node, call: Call, inputs: list[Sizes], index: Expr) -> Expr:
        """One of an op's `widths`."""
        op, operands = self._symbolic(node, call, inputs, index)
        width = op.widths(operands)[name]
        return self.tidy(_expr(width), width) if isinstance(width, int) else Const(None)

    def _call(self, node: Node, call: Call, inputs: list[Sizes], index: Expr) -> Sizes:
        if isinstance(call.target, Graph):
            if hides_later_keys(node):  # it keeps its shape, and has no class once it is fused
                return inputs[0]
            callee = self.others[self.grouping.group_of[call.target]]
            for leaf in callee.layer_widths:
                self._note_width(self.passed(leaf, node, call, inputs, index))
            return _map_sizes(
                call.result,
                callee.result,
                lambda e, size: self.tidy(self.translated(e, node, call, inputs, index), size),
            )
        op, operands = self._symbolic(node, call, inputs, index)
        for width in op.widths(operands).values():
            self._note_width(width.expr if isinstance(width, Width) else None)
        return _map_sizes(call.result, _exprs(op.infer(operands)), self.tidy)

    def _note_width(self, expr: Expr | None) -> None:
        leaves = map(self.values.leaves.get, names_in(expr) if expr else ())
        self.layer_widths.update(leaf for leaf in leaves if leaf and leaf.kind == "size")

    def role(self, leaf: Leaf) -> str:
        """What a size of an input is: its `channels`, `height` and so on."""
        tensor = self.example(leaf.wire)
        assert isinstance(tensor, Tensor)
        rank = len(tensor.shape)
        sides = _SIDES.get(rank - 1) or [f"size{axis}" for axis in range(1, rank)]
        built_for = {other.axis for other in self.layer_widths if other.wire == leaf.wire}
        if 0 in built_for or (rank > 2 and -1 not in built_for):
            return ["channels", *sides][leaf.axis]
        return [*sides, "channels" if rank > 2 else "features"][leaf.axis]

    def _follow(self, versions: list[Node]) -> None:
        node = max(versions, key=lambda version: len(version.calls))
        copies = self.copy_inputs.setdefault(node.name, [])
        results: list[Sizes] = []

        def copy(index: int, call: Call, inputs: list[Sizes]) -> Sizes:
            settled = index > 0 and call is node.calls[index - 1] and inputs == copies[-1]
            copies.append(inputs)
            results.append(results[-1] if settled else self._call(node, call, inputs, Const(index)))
            return results[-1]

        if node.control:
            self._follow_control(node, node.control, copy)
            return
        self.flows.run(node, copy)
        if node.definition.repeat and len(results) > 1 and results[0] != results[-1]:
            self.flows.named[node.name] = self._grown(node, copies[0][0], results[0], results[-1])

    def _follow_control(
        self, node: Node, control: Control, copy: Callable[[int, Call, list[Sizes]], Sizes]
    ) -> None:
        def known(wire: Wire | None) -> Any:
            return _map_sizes(self.example(wire), self.flows.at(wire), lambda expr, _: expr)

        items = [known(wire) for wire in node.items]
        inputs: list[Sizes] = [*control.inward(items, [known(wire) for wire in node.wires])]
        for index, call in enumerate(node.calls):
            inner: Any = copy(index, call, inputs)
        results = control.outward(items, inner if isinstance(inner, list) else [inner])
        self.flows.named[node.name] = results if len(results) > 1 else results[0]

    def _grown(self, node: Node, before: Sizes, first: Sizes, last: Sizes) -> Sizes:
        """Sizes that each copy adds to, as in a dense block, in terms of the number of copies."""
        assert node.definition.repeat is not None
        if not (type(before) is type(first) is type(last) is tuple and len(before) == len(last)):
            return last

        def grown(a: Expr, b: Expr, copies: Expr) -> Expr:
            return collected(apply("+", a, apply("*", copies, collected(apply("-", b, a)))))

        count = self.lift(node.definition.repeat)
        return tuple(
            grown(a, b, count) if grown(a, b, Const(len(node.calls))) == z else z
            for a, b, z in zip(before, first, last, strict=False)
        )


def over_copies(exprs: list[Expr | None]) -> Iterator[Expr]:
    """Ways to write one expression for all copies, given each copy's own. Simplest first."""
    known = [expr for expr in exprs if expr is not None]
    distinct = list(dict.fromkeys(known))
    yield from distinct[:2]
    if len(distinct) > 1 and len(known) == len(exprs):
        first, second = known[:2]
        yield apply("if", apply("==", INDEX, Const(0)), first, second)
        if len(known) > 3:
            yield collected(
                apply("+", first, apply("*", INDEX, collected(apply("-", second, first))))
            )
        yield apply("index", Apply("list", tuple(known)), INDEX)
