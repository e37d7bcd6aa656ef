"""What the classes of one generated module share: names, constants and helper functions."""

from __future__ import annotations

from functools import cache

from nnspec.compiler.codegen import python
from nnspec.compiler.codegen.forms import Group, Grouping
from nnspec.compiler.codegen.python import INDENT, Namespace
from nnspec.compiler.codegen.sites import items_of
from nnspec.compiler.codegen.widths import Widths
from nnspec.compiler.graph.checked import Model, Node
from nnspec.compiler.language.expressions import Const, Expr, Name
from nnspec.core.tensors import Axis


class ModuleScope:
    def __init__(self, model: Model) -> None:
        self.model, self.grouping = model, Grouping(model)
        self.widths: dict[Group, Widths] = {}
        self.names = Namespace()
        self.constants: dict[str, str] = {}
        self.helpers: list[list[str]] = []
        self.helper_names: dict[str, str] = {}  # by their bodies
        self.wire_names = cache(self._wire_names)

    def _wire_names(self, group: Group) -> set[str]:
        graphs = [instance.graph for instance in group.instances]
        wires = [wire for graph in graphs for node in graph.nodes.values() for wire in node.reads()]
        wires += [w for g in graphs for w in (*g.outputs.values(), *g.read_wires.values()) if w]
        return {wire.name for wire in (*wires, *graphs[0].kept.values())}

    def uses_of(self, shared: str) -> list[Node]:
        nodes = (node for graph in self.grouping.group_of for node in graph.nodes.values())
        return [node for node in nodes if node.shared == shared and node.calls]

    def constant(self, param: str) -> str:
        if param not in self.constants:
            self.constants[param] = self.names.claim(param.upper())
        return self.constants[param]

    def helper(self, hint: str, expr: Expr, passed: list[Name]) -> str:
        """A function that works out an argument from sizes, which torch.fx does not look into."""
        variables = {leaf: f"n{number}" for number, leaf in enumerate(passed)}
        result = f"{INDENT}return {python.expression(expr, variables.__getitem__)}"
        if result not in self.helper_names:
            name = self.helper_names[result] = self.names.claim(f"_{hint}")
            signature = f"def {name}({', '.join(f'{n}: Any' for n in variables.values())}) -> Any:"
            self.helpers.append(python.all_wrapped(["@torch.fx.wrap", signature, result]))
        return self.helper_names[result]

    def guards(self, variables: dict[str, str]) -> list[str]:
        """Lines that refuse an input of any size that the model was not built for."""
        lines = []
        for name, axes in self.model.axes.items():
            keywords, sizes = Namespace(reserved=frozenset()), []
            limits = self.model.graph.definition.inputs[name].max_shape
            bounds = items_of(limits.expr, len(axes)) if limits else [Const(None)] * len(axes)
            for axis, bound in zip(axes, bounds, strict=True):
                keyword = keywords.claim(axis.name.replace(" ", "_"))
                sizes.append(f"{keyword}={self._accepted(axis, bound)}")
            lines.append(
                f"check_shape({', '.join([variables[name], python.literal(name), *sizes])})"
            )
        return lines

    def _accepted(self, axis: Axis, bound: Expr) -> str:
        if axis.pinned:
            return self._number(axis.size, axis.name)
        if axis.largest is None:
            return "None"
        return f"range(1, {self._number(axis.largest, getattr(bound, 'id', ''))} + 1)"

    def _number(self, value: int, param: str) -> str:
        return self.constant(param) if self.model.params.get(param) == value else str(value)
