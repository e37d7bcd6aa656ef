"""Where a module's weights are in its checkpoints, which need not be where it keeps them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import nn

from nnspec.importing.recover.steps import Program, Scope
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

    def state_with(self, weights: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        """A checkpoint in which `weights`, by name, stand in for the module's own."""
        own = {key: weights.get(name, self.tensors[name]) for name, key in self.keys.items()}
        return {**self.state, **own}

    def rekeyed(self, program: Program) -> Program:
        """`program`, changed to speak of keys."""

        @cache
        def moved(scope: Scope) -> Scope:
            return replace(scope, path=self.path(scope.path))

        if any(name != key for name, key in self.keys.items()):
            for step in program.steps:
                step.scope = tuple(map(moved, step.scope))
                step.weights = {ours: self.keys.get(x, x) for ours, x in step.weights.items()}
                step.hidden_keys = [self.keys.get(name, name) for name in step.hidden_keys]
        return program


def _in_unsaved_layer(name: str, unsaved: list[str]) -> bool:
    layer = name.rpartition(".")[0]
    return any(other.rpartition(".")[0] == layer for other in unsaved)
