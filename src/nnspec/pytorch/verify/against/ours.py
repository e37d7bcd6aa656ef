"""Runs the spec step by step, so that every tensor is known by the node that made it.

The layers are those of the built model, and each other step is the line that its op writes there.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from nnspec.compiler.codegen.sites import BlankSite
from nnspec.compiler.graph.checked import Call
from nnspec.compiler.ops.linear import Embedding, Lookup
from nnspec.compiler.ops.sources import Source
from nnspec.compiler.graph.expanded import Expected, Flow, Port, Step
from nnspec.core.tensors import Bundle, Tensor, tensors
from nnspec.pytorch.verify.against.fingerprints import Fingerprint, fingerprint
from nnspec.pytorch.capture import capture, facts, unrecorded
from nnspec.pytorch.sensitive import images

BATCH = 2  # the fewest that shows samples being mixed
SATURATING = 16  # times the usual size of an input


@dataclass
class SpecRun:
    expected: Expected
    prints: dict[Port, Fingerprint] = field(default_factory=dict)
    calls: dict[Step, list[fx.Node]] = field(default_factory=dict)  # the ATen calls of each
    call_prints: dict[fx.Node, Fingerprint] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    results: dict[str, torch.Tensor] = field(default_factory=dict)


def example_inputs(expected: Expected) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)

    def example(step: Step, tensor: Tensor, seed: int) -> torch.Tensor:
        shape = (BATCH, *map(int, tensor.shape))
        if tensor.dtype == "float" and len(shape) == 4:
            return images(BATCH, shape[2], shape[3], shape[1], seed).float()
        if tensor.dtype == "float":
            return torch.randn(shape, generator=generator, dtype=torch.float32)
        if rows := min(_table_sizes(expected, step), default=0):
            return torch.randint(rows, shape, generator=generator)
        mask = torch.rand(shape, generator=generator) < 0.8
        mask.view(BATCH, -1)[:, 0] = True  # so that causal attention always has a key
        return mask if tensor.dtype == "bool" else mask.long()

    inputs = [(step, tensor) for step in expected.inputs for tensor in tensors(step.result)]
    return [example(step, tensor, seed) for seed, (step, tensor) in enumerate(inputs)]


def with_both_signs(inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """The float inputs spread around 0, with the second sample large enough to saturate."""

    def widened(x: torch.Tensor) -> torch.Tensor:
        signed = x if x.min() < 0 else 2 * x - 1
        return torch.stack([signed[0], SATURATING * signed[1]])

    return [widened(x) if x.is_floating_point() else x for x in inputs]


def _table_sizes(expected: Expected, source: Step) -> Iterator[int]:
    """The rows of each table that an integer input indexes."""
    reached = {source}
    for step in expected.steps:
        if any(port.step in reached and port.tensor.dtype == "int" for port in step.operands):
            reached.add(step)
            if isinstance(step.op, Embedding):
                yield step.op.num_embeddings
            elif isinstance(step.op, Lookup):
                yield int(step.operands[0].tensor.shape[0])


def run_spec(
    expected: Expected, built: nn.Module, helpers: Mapping[str, Any], inputs: list[torch.Tensor]
) -> SpecRun:
    """`helpers` are the names that the built model's source defines."""
    run = SpecRun(expected)
    for name, flow in expected.outputs.items():
        run.outputs |= _named_ports(name, flow)
    walker = _Walker(run, built, helpers)

    def observe(node: fx.Node, tensor: torch.Tensor) -> None:
        if walker.step and node.op == "call_function":
            run.calls.setdefault(walker.step, []).append(node)
        if facts(node).from_inputs:
            run.call_prints[node] = fingerprint(tensor)

    run.results = capture(walker, inputs, observe=observe, float64=True).results
    return run


def ports(step: Step) -> list[Port]:
    if isinstance(step.result, Bundle):
        return [Port(step, index) for index in range(len(step.result.items))]
    return [Port(step)]


def _named_ports(name: str, flow: Flow) -> Iterator[tuple[str, Port]]:
    if isinstance(flow, list):
        for index, item in enumerate(flow):
            yield from _named_ports(f"{name}.{index}", item)
    elif flow is not None:
        yield name, flow


class _Walker(nn.Module):
    def __init__(self, run: SpecRun, built: nn.Module, helpers: Mapping[str, Any]) -> None:
        super().__init__()
        self.run, self.built = run, built
        self.step: Step | None = None
        self.names = {**helpers, "torch": torch, "nn": nn, "F": nn.functional, "inf": math.inf}
        self.names |= {"dtype": torch.float64, "device": "cpu"}

    def forward(self, *inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        expected, values = self.run.expected, dict[Port, torch.Tensor]()
        reads = Counter(port for step in expected.steps for port in step.operands)
        reads.update(self.run.outputs.values())

        def keep(made: list[Port], results: Any) -> None:
            for port, result in zip(made, results, strict=True):
                values[port] = result
                with unrecorded():
                    self.run.prints[port] = fingerprint(result)

        keep([port for step in expected.inputs for port in ports(step)], inputs)
        for step in expected.steps:
            self.step = step
            result = self._result(step, [values[port] for port in step.operands])
            keep(ports(step), result if isinstance(step.result, Bundle) else [result])
            for port in step.operands:
                reads[port] -= 1
                if not reads[port]:
                    del values[port]
        self.step = None
        return {name: values[port] for name, port in self.run.outputs.items()}

    def _result(self, step: Step, operands: list[torch.Tensor]) -> Any:
        op, site = step.op, _Site(step)
        assert op is not None
        if step.owner and isinstance(op, Source):
            return self.built.get_parameter(step.owner)[None]
        if step.owner:
            return self.built.get_submodule(step.owner)(*operands)
        if not op.inline:
            return eval(op.module(site), self.names).eval()(*operands)
        result = eval(op.call(site), self.names, {f"_{n}": x for n, x in enumerate(operands)})
        if isinstance(op, Source):
            return result.reshape(1, *Port(step).tensor.shape)
        return result


class _Site(BlankSite):
    """Writes a step's line with its checked arguments as literals."""

    def __init__(self, step: Step) -> None:
        assert step.op is not None
        super().__init__(Call(step.op, {}, tuple(x.tensor for x in step.operands), step.result))
        self.values = dict(self.op) | self.op.widths(self.inputs) | {"inplace": False}

    def argument(self, name: str) -> str:
        return repr(self.values[name])

    def term(self, name: str) -> str:
        return f"({self.argument(name)})"

    def items(self, name: str) -> list[str]:
        value = self.values[name]
        return list(map(repr, value if isinstance(value, tuple) else [value]))
