"""Which node holds each tensor's present values, through views and writes in place."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, fx
from torch.multiprocessing.reductions import StorageWeakRef

from nnspec.pytorch.capture.views import Place, overlap, overwritten, place_of

Value = TypeVar("Value")


class ByTensor(Generic[Value]):
    """A dict that keeps no tensor alive. PyTorch's own makes a new object for each look-up."""

    def __init__(self) -> None:
        self.entries: dict[int, tuple[weakref.ref[Tensor], Value]] = {}

    def get(self, tensor: Tensor) -> Value | None:
        entry = self.entries.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def __setitem__(self, tensor: Tensor, value: Value) -> None:
        self.entries[id(tensor)] = weakref.ref(tensor), value


@dataclass(slots=True)
class _Storage:
    """What is known of the memory that several views may share."""

    writes: list[tuple[fx.Node, Place]] = field(default_factory=list)
    views: dict[Place, tuple[fx.Node, int]] = field(default_factory=dict)
    foreign: bool = False  # it was there before the run, so a write must be undone


@dataclass(slots=True)
class _Binding:
    node: fx.Node
    storage: _Storage
    seen: int  # how many of the storage's writes the node has


class Bindings:
    def __init__(self, add_overwrite: Callable[[Any, tuple[Any, ...], Tensor], fx.Node]) -> None:
        self.add_overwrite = add_overwrite
        self.bound: ByTensor[_Binding] = ByTensor()
        self.storages: dict[StorageWeakRef, _Storage] = {}
        self.backups: list[tuple[torch.UntypedStorage, torch.UntypedStorage]] = []

    def first_node(self, tensor: Tensor) -> fx.Node | None:
        """As it was last bound, whatever has been written since."""
        binding = self.bound.get(tensor)
        return binding.node if binding else None

    def settled_node(self, tensor: Tensor) -> fx.Node | None:
        """Its node, if nothing has been written since. Finding that calls nothing of torch's."""
        binding = self.bound.get(tensor)
        return binding.node if binding and binding.seen == len(binding.storage.writes) else None

    def node(self, tensor: Tensor) -> fx.Node | None:
        if not (binding := self.bound.get(tensor)):
            return None
        for write, place in binding.storage.writes[binding.seen :]:
            if place == place_of(tensor):
                binding.node = write
            elif overlap(place, place_of(tensor)):
                operands = (binding.node, write, place_of(tensor), place)
                binding.node = self.add_overwrite(overwritten, operands, tensor)
        binding.seen = len(binding.storage.writes)
        return binding.node

    def node_of_twin(self, tensor: Tensor) -> fx.Node | None:
        """`.data` and `nn.Parameter(x)` make new tensors without an op."""
        storage = self._storage(tensor)
        if not storage.views or place_of(tensor) not in storage.views:
            return None
        node, seen = storage.views[place_of(tensor)]
        self.bound[tensor] = _Binding(node, storage, seen)
        return self.node(tensor)

    def bind(
        self, node: fx.Node, tensor: Tensor, wrote: bool = False, foreign: bool = False
    ) -> None:
        storage = self._storage(tensor)
        storage.foreign |= foreign
        if tensor.layout == torch.strided:
            place = place_of(tensor)
            if wrote:
                storage.writes.append((node, place))
            storage.views[place] = node, len(storage.writes)
        self.bound[tensor] = _Binding(node, storage, len(storage.writes))

    def back_up(self, tensor: Tensor) -> None:
        storage = self._storage(tensor)
        if storage.foreign and not storage.writes:
            memory = tensor.untyped_storage()
            self.backups.append((memory, memory.clone()))  # type: ignore[no-untyped-call]

    def undo_writes(self) -> None:
        for storage, contents in self.backups:
            storage.copy_(contents)

    def _storage(self, tensor: Tensor) -> _Storage:
        if tensor.layout != torch.strided:
            return _Storage()
        memory = StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]
        if (storage := self.storages.get(memory)) is None:
            storage = self.storages[memory] = _Storage()
        return storage
