"""Where a module's weights are in its checkpoints, which need not be where it keeps them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from nnspec.core.tensors import Tensor
from nnspec.importing.recover.steps import Program, ScopedStep
from nnspec.pytorch.capture.borrowing import named_weights


class Saved:
    """A weight's *name* is its path in the module that runs. Its *key* is that in a checkpoint."""

    def __init__(self, module: nn.Module, state: Mapping[str, Any]) -> None:
        """`state` holds the module's own tensors, and may come from a wrapper round it."""
        self.state, self.tensors = state, named_weights(module)
        keys_of: dict[int, list[str]] = {}
        for key, tensor in state.items():
            keys_of.setdefault(id(tensor), []).append(key)
        self.keys: dict[str, str] = {}
        self.unsaved: list[str] = []  # parameters that no checkpoint has
        for name, tensor in self.tensors.items():
            if keys := keys_of.get(id(tensor)):
                self.keys[name] = next((key for key in keys if key.endswith(name)), keys[0])
            elif isinstance(tensor, nn.Parameter) or _in_unsaved_layer(name, self.unsaved):
                self.keys[name] = name
                self.unsaved.append(name)
        self.paths = self._module_paths()

    def _module_paths(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, key in self.keys.items():
            names, keys = name.split("."), key.split(".")
            while names and keys and names.pop() == keys.pop():
                found.setdefault(".".join(names), ".".join(keys))
        return found

    def path(self, module_path: str) -> str:
        """What stands before a module's keys."""
        if module_path in self.paths or not module_path:
            return self.paths.get(module_path, "")
        parent, _, last = module_path.rpartition(".")
        return f"{self.path(parent)}.{last}".removeprefix(".")

    def of_what_is_left(self, module: nn.Module) -> Saved:
        """For the module with some of its parts taken out."""
        kept = set(map(id, named_weights(module).values()))
        return Saved(module, {key: x for key, x in self.state.items() if id(x) in kept})

    def tied_keys(self) -> dict[str, str]:
        first: dict[int, str] = {}
        keys = {key: first.setdefault(id(x), key) for key, x in self.state.items()}
        tied = ((key, other) for key, other in keys.items() if key != other)
        return {key: other for key, other in tied if isinstance(self.state[key], torch.Tensor)}

    def state_with(self, weights: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        """A checkpoint in which `weights`, by name, stand in for the module's own."""
        own = {key: weights.get(name, self.tensors[name]) for name, key in self.keys.items()}
        return {**self.state, **own}

    def rekeyed(self, program: Program) -> Program:
        """`program`, changed to speak of keys, and with a step for the weights that it left."""
        if any(name != key for name, key in self.keys.items()):
            for step in program.steps:
                step.weights = {ours: self.keys.get(x, x) for ours, x in step.weights.items()}
                step.hidden_keys = [self.keys.get(name, name) for name in step.hidden_keys]
        if unused := self._unused(program.held_keys):
            program.steps.append(_holder(unused, program))
        return program

    def _unused(self, used: set[str]) -> dict[str, torch.Tensor]:
        """Parameters, and the float buffers of the layers that have them. Each comes once."""
        held = {key: self.tensors[name] for name, key in self.keys.items()}
        seen, left = {id(held[key]) for key in used if key in held}, {}
        for key, tensor in held.items():
            if id(tensor) not in seen and tensor.numel() and tensor.is_floating_point():
                seen.add(id(tensor))
                left[key] = tensor
        learned = {key: x for key, x in left.items() if isinstance(x, nn.Parameter)}
        layers = {key.rpartition(".")[0] for key in learned}
        return learned | {key: x for key, x in left.items() if key.rpartition(".")[0] in layers}


def _holder(weights: dict[str, torch.Tensor], program: Program) -> ScopedStep:
    root = program.steps[0].scope[:1] if program.steps else ()
    step = ScopedStep(None, [], Tensor((), batched=False), root, name="unused")
    learned = [x for x in weights.values() if isinstance(x, nn.Parameter)]
    shapes = tuple(tuple(x.shape) for x in weights.values())
    step.set_op(
        "Unused", names=" ".join(weights), shapes=shapes, buffers=len(shapes) - len(learned)
    )
    step.weights, step.frozen = (
        {key: key for key in weights},
        not any(x.requires_grad for x in learned),
    )
    return step


def _in_unsaved_layer(name: str, unsaved: list[str]) -> bool:
    layer = name.rpartition(".")[0]
    return any(other.rpartition(".")[0] == layer for other in unsaved)
