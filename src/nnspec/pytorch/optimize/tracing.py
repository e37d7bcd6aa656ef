"""A module to a `Program`, and a `Program` back to a module."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial, wraps
from typing import Any, Self

import torch
from torch import Tensor, fx, nn
from torch.fx.node import map_arg

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.meta import RememberedShapes
from nnspec.pytorch.modules import example_inputs, typical_weight
from nnspec.pytorch.optimize.bodies import body_inputs, runs_bodies, stand_in
from nnspec.pytorch.optimize.program import (
    BATCH,
    Program,
    bodies_of,
    evaluate,
    example,
    on_meta,
    operand,
    value_of,
)
from nnspec.pytorch.optimize.recurrent import call_of, recurrent
from nnspec.pytorch.tracer import WeightTracer


def trace(model: Model, module: nn.Module) -> Program:
    """Traces generated code in evaluation mode. The program reads the module's own tensors."""
    like = typical_weight(module)
    pinned = all(axis.pinned for axes in model.axes.values() for axis in axes)
    program_of = partial(Program, dtype=like.dtype, device=like.device, pinned=pinned)
    tracer = _Tracer(module, example_inputs(model, BATCH, like.dtype, "meta"), program_of)
    with RememberedShapes():
        return program_of(tracer.trace(module))


class _Tracer(WeightTracer):
    """Follows `torch.nn` layers down to their functions, and runs each call on meta tensors."""

    def __init__(
        self, module: nn.Module, inputs: Sequence[Tensor], program_of: Callable[[fx.Graph], Program]
    ) -> None:
        super().__init__(module)
        self.inputs: Iterator[Tensor | None] = iter(inputs)
        self.program_of = program_of
        self.read: dict[str, Any] = {}  # the weights that the current graph has nodes for

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Any]) -> Any:
        return super().getattr(attr, attr_val, self.read)

    def create_proxy(
        self, kind: str, target: Any, args: Any, kwargs: Any, *rest: Any, **more: Any
    ) -> Any:
        if runs_bodies(target):
            args, kwargs = (self.proxy(self.bodies(target, args, kwargs)), *args[1:]), {}
        return super().create_proxy(kind, target, args, kwargs, *rest, **more)

    def bodies(self, function: Any, args: Any, context: dict[str, Any]) -> fx.Node:
        """A node that holds a program for each module that a `route` or a `scan` is given."""
        operands: Any = map_arg(self.create_arg(args[1:]), example)
        inputs = body_inputs(function, operands)
        # An attribute's node is made on demand, and belongs in the graph that has its tensor.
        given = {name: x.node if isinstance(x, fx.Proxy) else x for name, x in context.items()}
        listed = isinstance(args[0], nn.ModuleList)
        bodies = [self.body(module, inputs, given) for module in (args[0] if listed else args[:1])]
        result = map_arg(operand(bodies[0].graph.output_node()), example)
        runner = stand_in(function, result)
        node = self.graph.create_node("get_attr", "bodies")
        node.meta |= {"bodies": bodies, "example": [runner] * len(bodies) if listed else runner}
        return node

    def body(
        self, module: nn.Module, inputs: list[Tensor | None], context: dict[str, Any]
    ) -> Program:
        """Traces one call into a graph of its own, with the `context` built in."""
        outer = self.graph, self.inputs, self.read
        self.graph, self.inputs, self.read = fx.Graph(), iter(inputs), {}
        proxies = [self.create_proxy("placeholder", f"x{n}", (), {}) for n in range(len(inputs))]

        def brought_in(value: Any) -> Any:
            if not isinstance(value, fx.Node):
                return value
            if value.op == "get_attr":  # a shared parameter
                return self.create_proxy("get_attr", value.target, (), {})
            return proxies[0].device if isinstance(example(value), torch.device) else example(value)

        operands = [None if x is None else proxy for x, proxy in zip(inputs, proxies, strict=True)]
        result = module(*operands, **{name: brought_in(x) for name, x in context.items()})
        self.create_node("output", "output", (self.create_arg(result),), {})
        body = self.program_of(self.graph)
        self.graph, self.inputs, self.read = outer
        return body

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return False

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if isinstance(m, nn.RNNBase) and isinstance(args[0], fx.Proxy):
            return self.create_proxy("call_function", recurrent, call_of(m, args), {})
        return super().call_module(m, forward, args, kwargs)

    def to_bool(self, obj: fx.Proxy) -> bool:
        # Only `torch.nn` branches on a tensor, to check its rank and its channels.
        return bool(example(obj.node))

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node = super().create_node(*args, **kwargs)
        node.type = None
        if node.op == "placeholder":
            node.meta["example"] = next(self.inputs)
        elif node.op == "get_attr":
            value = self.weights[str(node.target)].detach()
            node.meta |= {"value": value, "example": on_meta(value)}
        elif node.op != "output":
            node.meta["example"] = evaluate(node, example)
        return node


class Optimized(fx.GraphModule):
    """An inference-only copy. `print(copy.code)` shows what it runs."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = typical_weight(self)
        after = fn(torch.empty(0, dtype=before.dtype, device=before.device))
        if (after.dtype, after.device) != (before.dtype, before.device):
            raise NnspecError(
                "an optimised copy keeps its device and dtype; move the original, and optimise that"
            )
        return self

    def __reduce__(self) -> Any:
        self._refuse_if_packed()
        return super().__reduce__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        self._refuse_if_packed()
        return super().__deepcopy__(memo)

    def _refuse_if_packed(self) -> None:
        if any(weight.is_mkldnn for weight in self.buffers()):
            raise NnspecError(
                "an optimised copy has packed weights, which cannot be saved or copied; "
                "save the original, and optimise it after loading"
            )


def assemble(program: Program, original: nn.Module) -> nn.Module:
    """A module that runs `program`, and shares no memory with `original`."""
    borrowed = {weight.untyped_storage() for weight in original.state_dict().values()}
    return Optimized(_holder(program, borrowed), program.graph, "Optimized").eval()


def assemble_bodies(node: fx.Node, borrowed: Container[Any] = ()) -> nn.Module:
    """What `route` or `scan` is given, for a node that holds bodies."""
    bodies = [body.copy() for body in bodies_of(node)]
    modules = [fx.GraphModule(_holder(body, borrowed), body.graph, "Body") for body in bodies]
    return nn.ModuleList(modules) if isinstance(example(node), list) else modules[0]


def _holder(program: Program, borrowed: Container[Any]) -> nn.Module:
    """Moves the program's constants into a module, with copies for those in `borrowed` storage."""
    holder = nn.Module()
    for index, node in enumerate(program.graph.find_nodes(op="get_attr")):
        if bodies_of(node):
            node.target = f"bodies_{index}"
            holder.add_module(node.target, assemble_bodies(node, borrowed))
            continue
        value = value_of(node)
        if not value.is_mkldnn and value.untyped_storage() in borrowed:
            value = value.clone()
        node.target = f"constant_{index}"
        holder.register_buffer(node.target, value)
    for node in program.graph.nodes:  # the rest would keep the original's weights alive
        node.meta = {"example": node.meta.get("example")}
    return holder


def without_autocast(fast: nn.Module, device: torch.device) -> nn.Module:
    """Autocast would hand half-precision results to kernels that were chosen for float32."""
    forward = type(fast).forward  # torch.fx gives each module a class of its own

    @wraps(forward)
    def in_own_dtype(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device.type, enabled=False):
            return forward(*args, **kwargs)

    type(fast).forward = in_own_dtype
    return fast
