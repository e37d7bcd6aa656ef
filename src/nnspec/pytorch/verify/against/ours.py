"""Runs the spec's built model, and knows every tensor of that run by the node that made it.

The model runs as its own torch.fx trace, which the exact check has matched with the spec.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded, Flow, SpecPort, SpecStep
from nnspec.compiler.ops.linear import Embedding, Lookup
from nnspec.core.tensors import Shape, Tensor, tensors
from nnspec.pytorch.capture import capture, facts, flatten, unrecorded
from nnspec.pytorch.sensitive import images
from nnspec.pytorch.verify.against.fingerprints import Fingerprint, fingerprint
from nnspec.pytorch.verify.against.placeholders import with_placeholders
from nnspec.pytorch.verify.exact import match_steps
from nnspec.pytorch.verify.graphs import trace_in_mode

BATCH = 2  # the fewest that shows samples being mixed
SATURATING = 16  # times the usual size of an input


@dataclass
class SpecRun:
    expected: Expanded
    prints: dict[SpecPort, Fingerprint] = field(default_factory=dict)
    calls: dict[SpecStep, list[fx.Node]] = field(default_factory=dict)  # the ATen calls of each
    call_prints: dict[fx.Node, Fingerprint] = field(default_factory=dict)
    outputs: dict[str, SpecPort] = field(default_factory=dict)
    results: dict[str, torch.Tensor] = field(default_factory=dict)


def example_inputs(expected: Expanded, shapes: list[Shape]) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)

    def example(step: SpecStep, tensor: Tensor, seed: int) -> torch.Tensor:
        shape = (BATCH, *shapes[seed])
        if tensor.dtype == "float" and len(shape) == 4:
            return images(BATCH, shape[2], shape[3], shape[1], seed).float()
        if tensor.dtype == "float":
            return torch.randn(shape, generator=generator, dtype=torch.float32)
        if rows := min(_table_sizes(expected, step), default=0):
            ids = torch.randint(rows, shape, generator=generator)
            return with_placeholders(ids, expected, step)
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


def _table_sizes(expected: Expanded, source: SpecStep) -> Iterator[int]:
    """The rows of each table that an integer input indexes."""
    reached = {source}
    for step in expected.steps:
        if any(port.step in reached and port.tensor.dtype == "int" for port in step.operands):
            reached.add(step)
            if isinstance(step.op, Embedding):
                yield step.op.num_embeddings
            elif isinstance(step.op, Lookup):
                yield int(step.operands[0].tensor.shape[0])


class SpecRunner(nn.Module):
    def __init__(self, model: Model, built: nn.Module) -> None:
        super().__init__()
        self.declared = list(model.graph.outputs)
        built.eval()  # matching runs its layers, and a BatchNorm cannot train on a lone value
        captured = trace_in_mode(built, list(model.graph.inputs), training=False)
        match, trace = match_steps(captured, Expanded(model))
        self.root, self.graph, self.expected = captured.root, captured.graph, match.expanded
        self.steps = {node: match.steps[traced] for node, traced in trace.made.items()}

    def run(self, inputs: list[torch.Tensor]) -> SpecRun:
        run = SpecRun(self.expected)
        for name, flow in self.expected.outputs.items():
            run.outputs |= _named_ports(name, flow)
        self.observer = _Observer(self, run)
        run.results = capture(self, inputs, observe=self.observer.observe, float64=True).results
        return run

    def forward(self, *inputs: torch.Tensor) -> Any:
        returned = self.observer.run(*inputs)
        return returned if len(self.declared) > 1 else {self.declared[0]: returned}


class _Observer(fx.Interpreter):
    def __init__(self, runner: SpecRunner, found: SpecRun) -> None:
        super().__init__(runner.root, graph=runner.graph)
        self.steps, self.found = runner.steps, found
        self.running: list[SpecStep] = []

    def run_node(self, node: fx.Node) -> Any:
        self.running = self.steps.get(node, [])
        result = super().run_node(node)
        with unrecorded():
            for step in self.running:
                prints = map(fingerprint, flatten(result).values())
                self.found.prints.update(zip(step.ports, prints, strict=True))
        return result

    def observe(self, call: fx.Node, tensor: torch.Tensor) -> None:
        for step in self.running if call.op == "call_function" else ():
            self.found.calls.setdefault(step, []).append(call)
        if facts(call).from_inputs:
            self.found.call_prints[call] = fingerprint(tensor)


def _named_ports(name: str, flow: Flow) -> Iterator[tuple[str, SpecPort]]:
    if isinstance(flow, list):
        for index, item in enumerate(flow):
            yield from _named_ports(f"{name}.{index}", item)
    elif flow is not None:
        yield name, flow
