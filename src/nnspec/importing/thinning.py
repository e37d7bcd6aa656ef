"""Proves a large model once for each distinct block, by skipping the copies of a repeat.

The spec is made from runs without weights, in which every copy is translated. Copies that came out
as the very same call of one block differ only in their weights. So all but the first pass their
input on, in the module and in the spec's model alike, while the numbers are compared.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from string import digits
from typing import Any

from torch import Tensor, nn

from nnspec.compiler.graph.checked import Graph, Model
from nnspec.compiler.graph.modes import REPEAT
from nnspec.compiler.language.layouts import RENAMED
from nnspec.compiler.resolve.renaming import renamed_keys
from nnspec.importing.modules.saved import Saved
from nnspec.pytorch.private import part_tables, tree_map_only


def like_copies(checked: Model, module: nn.Module, saved: Saved) -> dict[str, str]:
    """The spec's path and the module's, for each copy that is the same as the one before."""
    start, paths = checked.spec.layouts[RENAMED].key_start, list(_repeated(checked.graph, ""))
    theirs = {ours: start + key for ours, key in renamed_keys(checked, checked.weights()).items()}
    parts = dict(module.named_modules())
    holders = {
        frozenset(saved.keys.get(f"{path}.{name}") for name, _ in part.named_parameters()): path
        for path, part in reversed(parts.items())
        if _before(path) in parts
    }
    learned = [key for key, weight in checked.weights().items() if weight.trained]
    keys = {
        path: frozenset(theirs[x] for x in learned if x.startswith(f"{path}.")) for path in paths
    }
    return {path: holders[own] for path, own in keys.items() if own and own in holders}


def _before(path: str) -> str | None:
    """The sibling numbered one lower, as `layer_1` is for `layer_2`."""
    stem = path.rstrip(digits)
    return None if stem == path else f"{stem}{int(path.removeprefix(stem)) - 1}"


def _repeated(graph: Graph, prefix: str) -> Iterator[str]:
    for node in graph.nodes.values():
        again = {n for n, (a, b) in enumerate(pairwise(node.calls), 1) if a.target is b.target}
        for index, call in enumerate(node.calls if not node.shared else ()):
            if not isinstance(call.target, Graph):
                continue
            if node.mode is REPEAT and index in again and call.inputs[0] == call.result:
                yield node.path(prefix, index)
            elif node.control is None:
                yield from _repeated(call.target, f"{node.path(prefix, index)}.")


class PassOn(nn.Module):
    """In the place of one copy, in the spec's model."""

    def forward(self, x: Any, *_: Any, **__: Any) -> Any:
        return x


class _AsBefore(nn.Module):
    """Returns what the copy before it did, in whatever form that was."""

    def __init__(self, copy: nn.Module, results: list[Any]) -> None:
        super().__init__()
        vars(self).update(copy=copy, results=results)  # neither is a part of it

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["copy"], name)

    def forward(self, *_: Any, **__: Any) -> Any:
        return tree_map_only(Tensor, Tensor.clone, self.results[0])  # what follows may write to it


@contextmanager
def skipping(module: nn.Module, copies: Mapping[str, str]) -> Iterator[None]:
    with ExitStack() as stack:
        results: list[Any] = []

        def keep(_: nn.Module, __: Any, result: Any) -> None:
            results[:] = [result]

        for path in copies.values():
            holder, _, name = path.rpartition(".")
            children = part_tables(module.get_submodule(holder))[-1]
            if not isinstance(before := children[str(_before(name))], _AsBefore):
                stack.enter_context(before.register_forward_hook(keep))
            stack.callback(children.__setitem__, name, children[name])
            children[name] = _AsBefore(children[name], results)
        yield
