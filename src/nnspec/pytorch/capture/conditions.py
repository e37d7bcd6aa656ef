"""What a module is run under, so that two runs can be compared: one precision, and one seed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from nnspec.pytorch.private import unrecorded

DRAW_SEED = 7919  # not that of the example inputs, which noise would otherwise equal
UNDISPATCHED_READS = {"tolist", "numpy", "__array__"}
FROM_NUMBERS = {"tensor", "as_tensor", "new_tensor"}
# Code that asks for its type's least value or step would get those of float64.
FLOAT32_LIMITS = {
    getattr(torch.finfo(torch.float64), name): getattr(torch.finfo(torch.float32), name)
    for name in ("min", "max", "eps", "tiny")
}


@contextmanager
def settings(float64: bool) -> Iterator[None]:
    """The default type, attention in its parts, and repeatable draws."""
    dtype, fast = torch.get_default_dtype(), torch.backends.mha.get_fastpath_enabled()
    try:
        torch.set_default_dtype(torch.float64 if float64 else dtype)
        torch.backends.mha.set_fastpath_enabled(False)
        with same_draws():
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.backends.mha.set_fastpath_enabled(fast)


@contextmanager
def same_draws() -> Iterator[None]:
    """Runs that draw alike get the same random numbers, and the caller's generator is kept."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(DRAW_SEED)
        yield


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype


class PythonCalls(TorchFunctionMode):
    """Sees what never reaches the dispatcher: `tolist`, and the rounding in `torch.tensor`."""

    def __init__(
        self, note_read: Callable[[str, torch.Tensor, object], None], float64: bool, narrow: bool
    ) -> None:
        """`narrow` says that the module is run in float64, and is itself in something less."""
        super().__init__()
        self.note_read, self.float64, self.narrow = note_read, float64, narrow

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in UNDISPATCHED_READS:
            with unrecorded():
                outcome = func(*args, **kwargs)
                self.note_read(name, args[0], outcome)
                return outcome
        if self.narrow and float in map(type, (*args, *kwargs.values())):
            args = tuple(map(_own_limit, args))
            kwargs = {key: _own_limit(value) for key, value in kwargs.items()}
        if self.float64 and isinstance(kwargs.get("dtype"), torch.dtype):
            kwargs = {**kwargs, "dtype": widened(kwargs["dtype"])}
        if name in FROM_NUMBERS and _is_for_meta(args, kwargs):
            kwargs = {**kwargs, "device": "cpu"}  # what is made beside a weight still has values
        return func(*args, **kwargs)


def _is_for_meta(args: Any, kwargs: Any) -> bool:
    """Whether numbers are to become a tensor on the meta device."""
    if not args or isinstance(args[-1], torch.Tensor):
        return False
    return str(kwargs.get("device") or getattr(args[0], "device", "")) == "meta"


def _own_limit(value: Any) -> Any:
    return FLOAT32_LIMITS.get(value, value) if type(value) is float else value
