"""Turns an ATen call into the op that claims it, with the saved tensors that are its weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn

from nnspec.compiler.ops import Op
from nnspec.compiler.ops.aten import AtenCall
from nnspec.compiler.ops.normalization import BatchNorm1d, BatchNorm2d
from nnspec.importing.modules.batch import (
    Fold,
    Operand,
)
from nnspec.importing.modules.builder import Builder, checked_op
from nnspec.importing.modules.calls import CallSite
from nnspec.importing.modules.layers import as_channels, unfolded
from nnspec.importing.recover.steps import (
    ScopedStep,
    items,
)
from nnspec.pytorch.capture import (
    arguments,
    facts,
    op_name,
    value_sources,
)
from nnspec.pytorch.dtypes import dtype_of
from nnspec.pytorch.private import OpOverload


class NotClaimedError(Exception):
    """The call is not this op, though another op may have the same ATen name."""


@dataclass
class Claims:
    add: Builder
    operand: Callable[[fx.Node], Operand]
    keys: Mapping[str, torch.Tensor]  # all that the module saves
    saved: Mapping[str, torch.Tensor]  # those of them that are loaded

    def claimed(
        self, kind: type[Op], call: CallSite, given: dict[str, Any], rate: float | None
    ) -> list[Operand]:
        """`rate` is that at which the call drops attention in training."""
        nodes = {k: v for k, v in given.items() if any(isinstance(x, fx.Node) for x in items(v))}
        shapes = {k: facts(v).shape or () for k, v in nodes.items() if isinstance(v, fx.Node)}
        settings = {k: v for k, v in given.items() if k not in nodes and v is not None}
        found = kind.from_aten(AtenCall(call.name, kind.without_neutral(settings), shapes))
        weights = {k: _before_casts(v) for k, v in nodes.items() if k in kind.aten_weights}
        if found is None or not all(self._is_own(kind, *pair) for pair in weights.items()):
            raise NotClaimedError
        if len(self.frozen(str(node.target) for node in weights.values())) > 1:
            raise NotClaimedError  # a layer is frozen whole or not at all
        if rate:
            found["dropout_p"] = rate
        if "momentum" in kind.op_fields and given.get("momentum", 0) is None:
            found["momentum"] = None
        operands = [self.operand(x) for k, v in nodes.items() if k not in weights for x in items(v)]
        if kind.axis_argument and found.get(kind.axis_argument, ()) == ():
            found[kind.axis_argument] = tuple(range(operands[0].rank))

        def layer(*tensors: Operand, name: str = kind.__name__) -> list[Operand]:
            results = self.add.apply(name, tensors, found)
            step = next(step for step in reversed(self.add.steps) if step.op_name == name)
            self._attach(step, {key: str(node.target) for key, node in weights.items()})
            return results

        x = operands[0]
        is_mixed = any(map(self._serves_one_map_and_several, weights.values()))
        if kind in (BatchNorm1d, BatchNorm2d) and x.fold and (x.fold != Fold() or is_mixed):
            wider = f"BatchNorm{x.rank - 1}d"
            return [unfolded(call, x, lambda y: layer(y, name=wider)[0])]
        if is_mixed and checked_op(kind.__name__, found).trailing_axes() is None:
            raise NotClaimedError
        if kind.kind == "resample" and len(operands) == 1 and x.fold and x.fold != Fold():
            return [as_channels(call, x, lambda y: layer(y)[0])]
        return layer(*operands)

    def _serves_one_map_and_several(self, weight: fx.Node) -> bool:
        """Of each sample, such as an image and its tiles. The calls must still be written alike."""
        shapes = (facts(x).shape for x in weight.users if weight in value_sources(x))
        lengths = {shape[0] for shape in shapes if shape}
        return self.add.batch in lengths and max(lengths) > self.add.batch

    def _attach(self, step: ScopedStep, keys: dict[str, str]) -> None:
        step.weights = keys
        if "running_mean" in keys:
            counter = keys["running_mean"].replace("running_mean", "num_batches_tracked")
            step.weights |= {"num_batches_tracked": counter} if counter in self.keys else {}
        inputs = [port.tensor for port in step.operands]
        wanted = checked_op(step.op_name, step.arguments).weights(inputs)
        if wanted.keys() - {"num_batches_tracked"} != keys.keys() - {"num_batches_tracked"}:
            raise NotClaimedError

    def frozen(self, keys: Iterable[str]) -> set[bool]:
        weights = (self.keys.get(key) for key in keys)
        return {not x.requires_grad for x in weights if isinstance(x, nn.Parameter)}

    def _is_own(self, kind: type[Op], role: str, node: fx.Node) -> bool:
        """Whether a tensor is a saved one, which is only ever this weight of this layer."""
        saved = self.saved.get(str(node.target)) if node.op == "get_attr" else None
        if saved is None or isinstance(saved, nn.Parameter) == (role in kind.aten_buffers):
            return False
        return (
            len(node.users) == 1
            or len({_layer_of(user) for user in node.users if node in value_sources(user)}) == 1
        )


def _before_casts(node: fx.Node) -> fx.Node:
    """A weight that is only cast to another precision on its way is still the layer's own."""
    is_cast = node.op == "call_function" and op_name(node) in ("to", "type_as", "contiguous")
    if is_cast and len(node.users) == 1 and dtype_of(facts(node).dtype) == "float":
        return _before_casts(node.all_input_nodes[0])
    return node


def _layer_of(node: fx.Node) -> object:
    """What two calls of one layer have in common."""
    if not isinstance(node.target, OpOverload):
        return node
    given = arguments(node)
    return node.target, str({k: v for k, v in given.items() if k not in ("input", "indices")})
