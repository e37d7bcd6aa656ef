"""Runs the user's module, and fingerprints every tensor that it makes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from inspect import signature

import torch
from torch import fx, nn

from nnspec.pytorch.capture import (
    Adjuster,
    Captured,
    Facts,
    Read,
    RunError,
    capture,
    facts,
    plain_name,
)
from nnspec.pytorch.private import AnyDropout
from nnspec.pytorch.verify.against.fingerprints import TOLERANCE, Fingerprint, fingerprint
from nnspec.pytorch.verify.against.outputs import difference

MARGIN = 10  # between the measured effect of rounding and the tolerance
LOGARITHMS = {"log", "log2", "log10", "log1p", "logit", "atanh"}
LARGEST_LOGARITHM = 12  # beyond it, float64's rounding comes near the tolerance

INERT_PARTS = (nn.Identity, AnyDropout)
CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.Sequential)

Inputs = list[torch.Tensor] | dict[str, torch.Tensor]


@dataclass
class ModuleRun:
    captured: Captured
    prints: dict[fx.Node, Fingerprint]
    idle: list[str]  # the outermost parts that did not run
    failure: str | None = None  # why it stopped early
    tolerances: dict[fx.Node, float] = field(default_factory=dict)


def as_arguments(module: nn.Module, names: list[str], inputs: list[torch.Tensor]) -> Inputs:
    """By keyword if `forward` has all of the spec's names, and otherwise in order."""
    if len(names) == len(inputs) > 1 and set(names) <= {*signature(module.forward).parameters}:
        return dict(zip(names, inputs, strict=True))
    return inputs


def run_module(
    module: nn.Module,
    inputs: Inputs,
    weights: Mapping[str, torch.Tensor],
    adjust: Adjuster | None = None,
    training: bool = False,
) -> ModuleRun:
    prints = {}

    def observe(node: fx.Node, tensor: torch.Tensor) -> None:
        if facts(node).from_inputs:
            prints[node] = fingerprint(tensor)

    try:
        found = capture(
            module,
            inputs,
            weights=weights,
            observe=observe,
            float64=True,
            adjust=adjust,
            training=training,
        )
    except RunError as error:
        return ModuleRun(error.captured, prints, [], str(error))
    return ModuleRun(found, prints, _idle_parts(module, found))


def _idle_parts(module: nn.Module, captured: Captured) -> list[str]:
    """A part counts as run if it, a part of it or one of its weights was used."""
    paths = [call.path for call in captured.calls] + list(captured.attributes)
    active = {""} | {path.rsplit(".", n)[0] for path in paths for n in range(path.count(".") + 1)}
    return [
        path
        for path, part in module.named_modules()
        if path not in active
        and path.rpartition(".")[0] in active
        and not isinstance(part, INERT_PARTS)
        and (list(part.parameters()) or not isinstance(part, CONTAINERS))
    ]


def inverts_saturation(run: ModuleRun) -> bool:
    """Whether it takes a logarithm so near its pole that few digits are left, as
    `x.sigmoid().logit()` does for a large `x`."""
    logarithms = (values for call, values in run.prints.items() if plain_name(call) in LOGARITHMS)
    return any(max(-values.low, values.high) > LARGEST_LOGARITHM for values in logarithms)


def has_rounded_constants(run: ModuleRun, substituted: Iterable[str]) -> bool:
    held = run.captured.attributes
    return any(nudged(held[key]) is not held[key] for key in held.keys() - set(substituted))


def nudged(tensor: torch.Tensor) -> torch.Tensor:
    """Moves the values that were rounded to float32, by as much as the rounding could have."""
    if tensor.dtype != torch.float64 or tensor.is_meta or tensor.layout != torch.strided:
        return tensor
    single = tensor.float().contiguous()
    # A value with few digits, such as 0.5 or 255, lost nothing.
    rounded = (single.double() == tensor) & (single.view(torch.int32) & 0xFF != 0)
    if not rounded.any():
        return tensor
    noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0), device="cpu")
    return tensor * (1 + 2.0**-24 * noise.to(tensor) * rounded)


def measured_tolerances(run: ModuleRun, again: ModuleRun) -> dict[fx.Node, float]:
    """How far each tensor may be from the spec's, given how far nudged constants moved it."""
    moved: dict[fx.Node, float] = {}
    # Pair by position: a stand-in may add a constant's node, but none that depends on the inputs.
    for (node, one), (twin, other) in zip(run.prints.items(), again.prints.items(), strict=False):
        if node.target != twin.target or one.shape != other.shape:
            break
        if one.distinctive:
            moved[node] = max(one.distance(other), one.ordered_distance(other))
    for name, node in run.captured.outputs.items():
        result, other_result = run.captured.results[name], again.captured.results.get(name)
        if other_result is not None and other_result.shape == result.shape:
            moved[node] = max(moved.get(node, 0), difference(result, other_result))
    tolerances: dict[fx.Node, float] = {}
    for node in run.captured.graph.nodes:
        inherited = (tolerances[source] for source in node.all_input_nodes)
        tolerances[node] = max(TOLERANCE, MARGIN * moved.get(node, 0), *inherited)
    return tolerances


def place(where: Facts | Read) -> str:
    """Such as "in `layer1.0` (net.py:12)"."""
    path = where.stack[-1].path if where.stack else ""
    owner = f"in `{path}`" if path else "in its `forward`"
    return f"{owner} ({where.line})" if where.line else owner


def describe(node: fx.Node) -> str:
    if node.op == "placeholder":
        return "its input"
    return f"`{plain_name(node)}` {place(facts(node))}"
