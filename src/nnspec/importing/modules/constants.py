"""Tensors that no input reaches: saved ones as Parameters, and the values of the rest."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from math import prod
from typing import Any

import torch
from torch import fx, nn

from nnspec.importing.modules.batch import InexpressibleError, Operand
from nnspec.importing.modules.builder import Builder
from nnspec.importing.modules.constructs import Marker
from nnspec.importing.modules.frequencies import frequency_base
from nnspec.importing.modules.tables import table
from nnspec.pytorch.capture import Captured, facts, op_name, value_sources
from nnspec.pytorch.dtypes import dtype_of

LARGE, MOST_LARGE = 1 << 16, 16  # only the latest few tensors of over so many numbers are kept
FEW = 16  # a constant of this many numbers is written out, however it was made
BLANK = ("empty", "empty_like", "new_empty", "empty_strided")


class Values:
    """Works out the tensors that depend on neither inputs nor saved weights."""

    def __init__(self, captured: Captured, saved: Collection[str]) -> None:
        self.attributes = captured.attributes
        self.known: dict[fx.Node, Any] = {}
        self.large: deque[fx.Node] = deque()
        self.fixed: set[fx.Node] = set()
        unknown = {*saved, *(key for key, x in self.attributes.items() if x.is_meta)}
        for node in captured.graph.nodes:
            random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            varies = node.op == "placeholder" or node.target in unknown or random
            varies |= isinstance(node.target, Marker)  # a state that starts fixed does not stay so
            if not varies and self.fixed.issuperset(value_sources(node)):
                self.fixed.add(node)

    def __getitem__(self, node: fx.Node) -> Any:
        if node not in self.known:
            self.known[node] = self._computed(node)
            if prod(facts(node).shape or ()) > LARGE:
                self.large.append(node)
            if len(self.large) > MOST_LARGE:
                del self.known[self.large.popleft()]
        return self.known[node]

    def _computed(self, node: fx.Node) -> Any:
        if node.op == "get_attr":
            return self.attributes[str(node.target)]
        if op_name(node) in BLANK:  # whatever memory held would otherwise reach the spec
            return torch.zeros(facts(node).shape or (), dtype=facts(node).dtype)
        if facts(node).value is not None:
            return facts(node).value
        sources = value_sources(node)

        def operand(source: fx.Node) -> Any:
            if source not in sources:
                return torch.empty(facts(source).shape or (), dtype=facts(source).dtype)
            value = self[source]  # a copy, since the call may write to it
            return value.contiguous().clone() if isinstance(value, torch.Tensor) else value

        args, kwargs = fx.map_arg((node.args, node.kwargs), operand)
        assert callable(node.target)
        usual = torch.get_default_dtype()
        try:
            torch.set_default_dtype(torch.float64)  # as in the run
            return node.target(*args, **kwargs)
        finally:
            torch.set_default_dtype(usual)


def constant(add: Builder, value: torch.Tensor, batch_axis: int | None = None) -> Operand:
    """It is written without the axes along which it only repeats, and a range as a range."""
    if value.is_complex() or not value.numel() or value.isnan().any():
        raise InexpressibleError("needs a constant that is complex, empty or not a number")
    core, dtype = value, dtype_of(value.dtype)
    for axis, size in enumerate(value.shape):
        if size and (core == core.narrow(axis, 0, 1)).all():
            core = core.narrow(axis, 0, 1)
    numbers, shape = core.flatten().tolist(), tuple(core.shape)
    if len(numbers) > 4 and numbers == list(range(len(numbers))):
        x = add.reshape(add("Arange", end=len(numbers), dtype=dtype), shape)
    elif base := frequency_base(core.flatten(), tolerance=1e-12):
        shares = add("Div", add("Arange", end=len(numbers), dtype="float"), other=-len(numbers))
        x = add.reshape(add("Pow", shares, base=base), shape)
    elif (is_added := _is_added_causal_mask(core)) or _is_causal_mask(core):
        positions = add("Arange", end=shape[-1])
        x = add.reshape(add("Le", positions, add.unsqueeze(positions, 1)), shape)
        x = x if dtype == "bool" else add("To", x, dtype=dtype)
        x = add("Log", x) if is_added else x
    else:
        x = table(add, core)
        if remark := _block_causal_remark(core):
            last = x.port.step  # a reshape may yet be dropped
            maker = last.operands[0].step if last.op_name == "Reshape" else last
            maker.doc = remark
    return x if shape == value.shape else add.expand(x, tuple(value.shape), batch_axis)


def _is_causal_mask(value: torch.Tensor) -> bool:
    square = value.dim() > 1 and value.shape[-1] > 4 and value.numel() == value.shape[-1] ** 2
    return square and torch.equal(value, torch.ones_like(value).tril())


def _is_added_causal_mask(value: torch.Tensor) -> bool:
    kept = value == 0
    return value.is_floating_point() and _is_causal_mask(kept) and value.equal(kept.to(value).log())


def _block_causal_remark(value: torch.Tensor) -> str:
    """Any leading tokens, such as a class token, follow rules of their own."""
    if value.dtype != torch.bool or value.dim() < 2 or value.numel() != value.shape[-1] ** 2:
        return ""
    square = value.reshape(value.shape[-2:])
    for first in range(min(FEW, len(square))):
        rest = square[first:, first:]
        if 1 < (size := int(rest[0].sum())) < len(rest) and len(rest) % size == 0:
            blocks = torch.arange(len(rest)) // size
            if rest.equal(blocks <= blocks[:, None]):
                rule = f"Causal in blocks of {size} tokens."
                return f"{rule} {_leading_rule(square, first)}" if first else rule
    return ""


def _leading_rule(mask: torch.Tensor, first: int) -> str:
    seen, seeing = mask[:first], mask[first:, :first]
    who = "The first token" if first == 1 else f"Each of the first {first}"
    if not seen.all() or seeing.any() != seeing.all():
        return f"{who} has its own rule."
    return f"{who} sees all, and {'all see' if seeing.all() else 'no later one sees'} it."


def is_weight(tensor: torch.Tensor) -> bool:
    """Whether a saved tensor is loaded. Tables of indices and masks are part of the design."""
    learned = isinstance(tensor, nn.Parameter)
    if tensor.is_meta:  # there are no values to write out
        return True
    return tensor.is_floating_point() and (learned or not _is_causal_mask(tensor))


def parameter_arguments(tensor: torch.Tensor) -> dict[str, Any]:
    """A saved tensor starts as the module's does, if that takes little room."""
    values, learned = tensor.detach().flatten(), isinstance(tensor, nn.Parameter)
    found = {"shape": tuple(tensor.shape), "buffer": not learned}
    if len(values) and not values.is_meta and values.isfinite().all():
        first = tuple(float(f"{value:.7g}") for value in values[:FEW].tolist())
        if (values == values[0]).all():
            return found | {"init": first[0]}
        if not tensor.requires_grad and len(values) <= FEW:
            return found | {"init": first}
    return found | ({"init": "normal", "std": 0.02} if learned else {})
