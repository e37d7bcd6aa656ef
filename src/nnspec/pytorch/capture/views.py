"""Where a view lies in its storage, and what a write through another view does to it."""

from __future__ import annotations

import torch

Place = tuple[tuple[int, ...], tuple[int, ...], int]  # shape, strides and offset in a storage


def overwritten(old: torch.Tensor, new: torch.Tensor, at: Place, new_at: Place) -> torch.Tensor:
    """What `old` holds once `new` has been written through another view of its storage."""
    storage = old.new_zeros(max(_end(at), _end(new_at)))
    positions = torch.arange(len(storage), device=old.device)
    storage[positions.as_strided(*at)] = old
    storage[positions.as_strided(*new_at)] = new
    return storage[positions.as_strided(*at)]


def place_of(tensor: torch.Tensor) -> Place:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def as_if_contiguous(view: torch.Tensor, base: torch.Tensor) -> Place | None:
    """Where a view of `base` would lie in a contiguous copy of it, if it would be a view there."""
    at, base_at = place_of(view), place_of(base)
    numbers = torch.full([max(_end(at), _end(base_at))], -1, device="cpu")
    positions = torch.arange(len(numbers), device="cpu")
    numbers[positions.as_strided(*base_at).flatten()] = torch.arange(base.numel(), device="cpu")
    picked = numbers.as_strided(*at)
    if not picked.numel() or picked.min() < 0:
        return None
    start = int(picked.flatten()[0])
    strides = tuple(
        int(picked.select(axis, min(size - 1, 1)).flatten()[0]) - start
        for axis, size in enumerate(picked.shape)
    )
    place = at[0], strides, start
    fits = min(strides, default=0) >= 0 and _end(place) <= base.numel()
    return place if fits and torch.equal(positions.as_strided(*place), picked) else None


def _end(place: Place) -> int:
    shape, strides, offset = place
    return offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, strides, strict=True))


def overlap(one: Place, other: Place) -> bool:
    marks = torch.zeros(max(_end(one), _end(other)), dtype=torch.bool, device="cpu")
    marks.as_strided(*one).fill_(True)
    return bool(marks.as_strided(*other).any())
