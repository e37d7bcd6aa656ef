"""What a run leaves behind, and how to read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import fx, nn

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.capture.frames import Frame
from nnspec.pytorch.private import OpOverload, schema


class ModuleCall(NamedTuple):
    """One call of a module. The root's path is empty."""

    path: str
    module: nn.Module
    number: int  # 0 for its first call


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        file, here = Path(self.file), Path.cwd()
        return f"{file.relative_to(here) if file.is_relative_to(here) else file}:{self.number}"


@dataclass(frozen=True)
class Facts:
    shape: tuple[int, ...] | None  # None if the call has several results, or no tensor
    dtype: torch.dtype | None
    stack: tuple[ModuleCall, ...]  # outermost first
    line: Line | None  # the innermost outside torch
    from_inputs: bool
    from_weights: bool  # parameters or buffers
    value: torch.Tensor | None = None  # kept if it is small and depends on neither
    function: str = ""  # the one that holds `line`
    tracks_gradients: bool = True  # false under the module's own `no_grad`
    frames: tuple[Frame, ...] = ()  # the user's, outermost first, if they were asked for

    @property
    def path(self) -> str:
        return self.stack[-1].path if self.stack else ""


class Read(NamedTuple):
    """Python looked at a tensor's values, so the graph may hold for these values alone."""

    how: str
    node: fx.Node
    stack: tuple[ModuleCall, ...]
    line: Line | None
    from_inputs: bool
    position: int  # the number of nodes before it
    outcome: str  # what Python saw, if it was of the inputs or a test of weights
    number: float | None = None  # the same, if it was one float


@dataclass
class Captured:
    graph: fx.Graph = field(default_factory=fx.Graph)
    inputs: list[fx.Node] = field(default_factory=list)
    outputs: dict[str, fx.Node] = field(default_factory=dict)  # named as `flatten` names them
    results: dict[str, torch.Tensor] = field(default_factory=dict)  # the outputs' values
    attributes: dict[str, torch.Tensor] = field(default_factory=dict)  # by get_attr target
    calls: dict[ModuleCall, dict[str, fx.Node]] = field(default_factory=dict)  # what each returned
    arguments: dict[ModuleCall, list[fx.Node]] = field(default_factory=dict)  # by position
    reads: list[Read] = field(default_factory=list)
    # The weights whose values Python saw, each with whether it took them for true or false.
    consulted: dict[str, bool] = field(default_factory=dict)
    parameters: set[str] = field(default_factory=set)  # the attributes that learn
    narrowed: set[str] = field(default_factory=set)  # the ops that have no float64 kernel


class RunError(NnspecError):
    """The module's own code raised an error, which is this one's cause."""

    captured: Captured  # as far as the run got

    def of(self, captured: Captured) -> RunError:
        self.captured = captured
        return self


def facts(node: fx.Node) -> Facts:
    found: Facts = node.meta["facts"]
    return found


def op_name(node: fx.Node) -> str:
    """`add_` for `aten.add_.Tensor`; the target's own name for any other node."""
    target = getattr(node.target, "overloadpacket", node.target)
    return target if isinstance(target, str) else target.__name__


def value_sources(node: fx.Node) -> list[fx.Node]:
    """The nodes whose values it takes. `x.new_zeros(3)` takes only the type of `x`."""
    name = op_name(node)
    if name.startswith("new_") or name.endswith("_like"):
        return []
    return node.all_input_nodes[: 1 if name == "to" or name.endswith("_as") else None]


def plain_name(node: fx.Node) -> str:
    """`add` for `add_` too. An operator such as `__and__` keeps its name."""
    name = op_name(node)
    return name if name.endswith("__") else name.removesuffix("_")


def arguments(node: fx.Node) -> dict[str, Any]:
    """Every argument of an ATen call by name, in the schema's order, defaults included."""
    assert isinstance(node.target, OpOverload)
    return named_arguments(node.target, node.args, node.kwargs)


def named_arguments(
    func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        x.name: args[n] if n < len(args) else kwargs.get(x.name, x.default_value)
        for n, x in enumerate(schema(func).arguments)
    }
