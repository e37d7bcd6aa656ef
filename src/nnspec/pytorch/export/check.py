"""Checks an ONNX file against the model, in onnxruntime with the settings that users run it with.

Comparing outputs alone both misses faults and cries wolf, so there are two more comparisons:

- Fresh weights can fade a fault to nothing, and an argmax can hide it. So on one trial every step
  is compared at its own scale, and PyTorch carries on from onnxruntime's value. The same walk
  finds the node to blame for an output that differs.
- Rounding can flip a threshold, and some models magnify it. So outputs that differ get a second
  hearing, in which PyTorch settles near ties as onnxruntime did, and measures what rounding does.

Each runtime draws its own random numbers. So a model with a draw is compared step by step on
every trial, with onnxruntime's draws in place of PyTorch's.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import ceil, prod
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor, fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded
from nnspec.compiler.ops.draws import DRAW_CALLS
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import tensors
from nnspec.pytorch.capture import plain_name
from nnspec.pytorch.export.assumptions import doubtful_sizes
from nnspec.pytorch.export.blame import place
from nnspec.pytorch.export.converting import Converted
from nnspec.pytorch.export.rounding import difference, jitter, spread
from nnspec.pytorch.export.running import Session, run_steps
from nnspec.pytorch.export.ties import is_decision, is_ranking, settle
from nnspec.pytorch.export.trials import REFUSALS, Trial, trials

PROBED_AT_ONCE = 2**29  # about how many intermediate values to hold in memory


def check(
    model: Model, module: nn.Module, converted: Converted, file: Path, dynamic_sizes: bool
) -> None:
    checker, session = _Checker(model, converted, file), Session(file)
    doubtful = doubtful_sizes(model, converted.program)
    for index, trial in enumerate(trials(model, module, dynamic_sizes, doubtful)):
        found = session.run(trial.inputs)
        if index == 0 or checker.draws:
            checker.compare_steps(trial)
        if checker.draws:
            checker.compare_shapes(trial, found)
        elif any(map(difference, found, trial.outputs)):
            checker.compare_outputs(trial, found)


class _Checker:
    def __init__(self, model: Model, converted: Converted, file: Path) -> None:
        self.model, self.file = model, file
        self.program, self.values = converted.program, converted.values
        self.outputs = [output.name for output in converted.onnx.graph.outputs]
        self.steps = [
            node
            for node in self.program.graph.nodes
            if node.op == "call_function"
            and node.name in self.values
            and isinstance(node.meta.get("val"), Tensor)
        ]
        self.draws = [node for node in self.steps if plain_name(node) in DRAW_CALLS]
        self.generator = torch.Generator().manual_seed(0)

    def compare_steps(self, trial: Trial) -> None:
        results, probed = self.intermediate_results(trial), set(self.steps)

        def compare(node: fx.Node, wanted: Any, values: Mapping[fx.Node, Any]) -> Any:
            if node not in probed:
                return wanted
            found = next(results)
            if node in self.draws and found.shape == wanted.shape:
                wanted = found.to(wanted.dtype)
            if is_ranking(node):
                wanted = settle(node, wanted, found, values)
            if difference(found, wanted):
                moved = max(spread(self.jittered(node, values), wanted) for _ in range(3))
                if problem := difference(found, wanted, moved):
                    self.refuse(trial, f"{place(self.model, node)} {problem}")
            # Later views rely on the layout that PyTorch gave it.
            return torch.empty_like(wanted).copy_(found)

        self.run(trial, compare)

    def compare_shapes(self, trial: Trial, found: list[Tensor]) -> None:
        for name, ours, theirs in zip(self.outputs, trial.outputs, found, strict=True):
            if ours.shape != theirs.shape:
                self.refuse(trial, f"the output `{name}` {difference(theirs, ours)}")

    def intermediate_results(self, trial: Trial) -> Iterator[Tensor]:
        """One for each step. A large model is run several times, for a part of them each."""
        results = (x for step in Expanded(self.model).steps for x in tensors(step.result))
        size = sum(prod(map(int, x.shape)) for x in results) * len(
            next(iter(trial.inputs.values()))
        )
        length = ceil(len(self.steps) / max(ceil(size / PROBED_AT_ONCE), 1))
        for start in range(0, len(self.steps), length):
            names = [self.values[node.name] for node in self.steps[start : start + length]]
            yield from Session(self.file, names, optimised=False).run(trial.inputs)

    def jittered(self, node: fx.Node, values: Mapping[fx.Node, Any]) -> Any:
        """A step's result, had its operands been rounded otherwise."""
        args, kwargs = fx.map_arg(
            (node.args, node.kwargs), lambda operand: jitter(values[operand], self.generator)
        )
        assert callable(node.target)
        return node.target(*args, **kwargs)

    def compare_outputs(self, trial: Trial, found: list[Tensor]) -> None:
        decisions = [node for node in self.steps if is_decision(node)]
        theirs: dict[fx.Node, Tensor] = {}
        if decisions:
            session = Session(self.file, [self.values[node.name] for node in decisions])
            theirs = dict(zip(decisions, session.run(trial.inputs), strict=True))
        settled: dict[fx.Node, Tensor] = {}

        def decide(node: fx.Node, result: Any, values: Mapping[fx.Node, Any]) -> Any:
            if node in theirs:
                result = settled[node] = settle(node, result, theirs[node], values)
            return result

        def shake(node: fx.Node, result: Any, values: Mapping[fx.Node, Any]) -> Any:
            return settled[node] if node in settled else jitter(result, self.generator)

        traced = self.run(trial, lambda node, result, values: result)
        wanted = self.run(trial, decide) if decisions else traced
        if not any(map(difference, traced + found, trial.outputs + wanted)):
            return  # only near ties differed
        self.compare_steps(trial)
        shaken = [self.run(trial, shake) for _ in range(2)]
        for index, name in enumerate(self.outputs):
            moved = max(spread(outputs[index], wanted[index]) for outputs in shaken)
            if problem := difference(traced[index], trial.outputs[index], moved):
                reason = "PyTorch's exporter froze a choice that depends on a size"
                self.refuse(trial, f"{reason}, and the output `{name}` {problem}")
            if problem := difference(found[index], wanted[index], moved):
                self.refuse(trial, f"each step agrees alone, but the output `{name}` {problem}")

    def run(self, trial: Trial, visit: Any) -> list[Tensor]:
        try:
            return run_steps(self.program, trial.inputs, visit)
        except REFUSALS as error:
            reason = str(error).partition("\n")[0]
            self.refuse(trial, f"the exporter built in a size ({reason})")

    def refuse(self, trial: Trial, problem: str) -> NoReturn:
        raise NnspecError(
            f"the ONNX file differs from {self.model.name}, so it was not kept: "
            f"{problem}, given {trial}"
        )
