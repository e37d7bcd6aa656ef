"""A module to a `Program`, and a `Program` back to a module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Self

import torch
from torch import Tensor, fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.meta import RememberedShapes
from nnspec.pytorch.modules import example_inputs, typical_weight
from nnspec.pytorch.optimize.program import (
    BATCH,
    Program,
    evaluate,
    example,
    on_meta,
    value_of,
)
from nnspec.pytorch.optimize.recurrent import call_of, recurrent
from nnspec.pytorch.tracer import WeightTracer


def trace(model: Model, module: nn.Module) -> Program:
    """Traces generated code in evaluation mode. The program reads the module's own tensors."""
    like = typical_weight(module)
    with RememberedShapes():
        graph = _Tracer(module, example_inputs(model, BATCH, like.dtype, "meta")).trace(module)
    pinned = all(axis.pinned for axes in model.axes.values() for axis in axes)
    return Program(graph, like.dtype, like.device, pinned)


class _Tracer(WeightTracer):
    """Follows `torch.nn` layers down to their functions, and runs each call on meta tensors."""

    def __init__(self, module: nn.Module, inputs: Sequence[Tensor]) -> None:
        super().__init__(module)
        self.inputs = iter(inputs)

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
    holder = nn.Module()
    for index, node in enumerate(program.graph.find_nodes(op="get_attr")):
        value = value_of(node)
        if not value.is_mkldnn and value.untyped_storage() in borrowed:
            value = value.clone()
        node.target = f"constant_{index}"
        holder.register_buffer(node.target, value)
    for node in program.graph.nodes:  # the rest would keep the original's weights alive
        node.meta = {"example": node.meta.get("example")}
    return Optimized(holder, program.graph, "Optimized").eval()


def without_autocast(fast: nn.Module, device: torch.device) -> nn.Module:
    """Autocast would hand half-precision results to kernels that were chosen for float32."""
    forward = type(fast).forward  # torch.fx gives each module a class of its own

    @wraps(forward)
    def in_own_dtype(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device.type, enabled=False):
            return forward(*args, **kwargs)

    type(fast).forward = in_own_dtype
    return fast
