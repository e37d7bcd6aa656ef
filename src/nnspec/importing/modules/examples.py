"""The user's example, as the tensors that become inputs and the call that they go back into."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from nnspec.core.diagnostics import NnspecError
from nnspec.importing.modules.branches import value_tests
from nnspec.pytorch.capture import RunError, capture
from nnspec.pytorch.capture.nesting import map_leaves
from nnspec.pytorch.differences import disagreement

Arguments = list[Any] | dict[str, Any]


class Example:
    def __init__(self, module: nn.Module, arguments: Arguments) -> None:
        self.arguments = arguments
        self.leaves: dict[str, Any] = {}  # by path, such as `0.sound`
        map_leaves(arguments, self.leaves.__setitem__)
        self.paths = [path for path, x in self.leaves.items() if isinstance(x, torch.Tensor)]
        self.tensors = [_with_values(self.leaves[path].detach()) for path in self.paths]
        self.titles = _titles(module, list(self.leaves), isinstance(arguments, list))
        self.names = [self.titles[path] for path in self.paths]

    def called_with(self, tensors: Sequence[torch.Tensor]) -> Arguments:
        return self._replacing(dict(zip(self.paths, tensors, strict=True)))

    def _replacing(self, new: Mapping[str, Any]) -> Arguments:
        found: Arguments = map_leaves(self.arguments, lambda path, x: new.get(path, x))
        return found

    @property
    def settings(self) -> dict[str, Any]:
        """The numbers, flags and words, which the spec builds in."""
        plain = ((path, x) for path, x in self.leaves.items() if isinstance(x, int | float | str))
        return {self.titles[path]: value for path, value in plain}

    def with_numbers_as_inputs(self, module: nn.Module) -> Example:
        """A number is an input, such as a timestep, if the module only computes with it."""
        numbers = [path for path, x in self.leaves.items() if type(x) in (int, float)]
        if not numbers or not self.tensors:
            return self
        usual, accepted = capture(module, self.called_with(self.tensors)), {}
        for path in numbers:
            tensor = torch.tensor(self.leaves[path], device=self.tensors[0].device)
            other = Example(module, self._replacing({path: tensor}))
            with suppress(RunError):
                run = capture(module, other.called_with(other.tensors))
                used = bool(run.inputs[other.paths.index(path)].users)
                read = len(value_tests(run)) > len(value_tests(usual))
                if used and not read and _agree(run.results, usual.results):
                    accepted[path] = tensor
        return Example(module, self._replacing(accepted))


def as_arguments(module: nn.Module, example: Any) -> Arguments:
    """A tuple or list gives the arguments, and a dict the keywords, unless `forward` takes one."""
    given: Arguments = [example]
    if isinstance(example, Mapping) and all(isinstance(key, str) for key in example):
        given = dict(example)
    elif isinstance(example, list | tuple) and not hasattr(example, "_fields"):
        given = list(example)
    if not _takes(module, given) and _takes(module, [example]):
        given = [example]
    tensors = Example(module, given).tensors
    if not tensors or not all(x.numel() for x in tensors):
        raise NnspecError("the example must be a tensor, or hold tensors, none of them empty")
    return given


def _takes(module: nn.Module, arguments: Arguments) -> bool:
    try:
        if isinstance(arguments, dict):
            inspect.signature(module.forward).bind(**arguments)
        else:
            inspect.signature(module.forward).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _titles(module: nn.Module, paths: list[str], by_position: bool) -> dict[str, str]:
    """`sound` for `batch["sound"]` if no other has that name, and `maps_0` for `maps[0]`."""
    names = _parameter_names(module)
    split = {path: path.split(".") for path in paths}
    for first in split.values() if by_position else ():
        first[0] = names[int(first[0])] if int(first[0]) < len(names) else "x"
    ends = Counter(words[-1] for words in split.values())
    return {
        path: words[-1] if ends[words[-1]] == 1 and not words[-1].isdigit() else "_".join(words)
        for path, words in split.items()
    }


def _parameter_names(module: nn.Module) -> list[str]:
    if isinstance(module, torch.jit.ScriptModule):
        method: Any = module.forward
        return [argument.name for argument in method.schema.arguments[1:]]
    parameters = inspect.signature(module.forward).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _with_values(x: torch.Tensor) -> torch.Tensor:
    return torch.ones_like(x, device="cpu") if x.is_meta else x


def _agree(found: Mapping[str, torch.Tensor], wanted: Mapping[str, torch.Tensor]) -> bool:
    if found.keys() != wanted.keys():
        return False
    return not any(disagreement(found[name], wanted[name]) for name in wanted)
