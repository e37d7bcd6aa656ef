"""The saved tensors that a module's Python code looks at. A spec holds for their present values."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor

from nnspec.core.walks import reachable
from nnspec.importing.modules.constants import FEW, is_weight
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.trials import Trial, Weights
from nnspec.importing.recover.steps import Consulted, Program
from nnspec.pytorch.capture import Captured, value_sources
from nnspec.pytorch.dtypes import dtype_of

FACTORS = (0, 1, -1, 1000, -1000)


def consulted(captured: Captured, saved: Saved, program: Program) -> Iterator[Consulted]:
    held = program.held_keys
    for name, is_tested in captured.consulted.items():
        key, tensor = saved.keys.get(name), saved.tensors.get(name)
        # A weight that is only read as a number has been put back in the arithmetic.
        if key is None or tensor is None or (key in held and not is_tested):
            continue
        numbers = () if key in held else _numbers(tensor)
        yield Consulted(key, numbers, tuple(tensor.shape), dtype_of(tensor.dtype))


def other_weights(trial: Trial, saved: Saved) -> Iterator[Weights]:
    """Values that may turn a test, for the tested weights that a checkpoint is free to change."""
    captured = trial.captured
    tested = [name for name, is_tested in captured.consulted.items() if is_tested]
    used = {x.target for x in reachable(captured.outputs.values() if tested else (), value_sources)}
    own = {x: trial.weights.get(x, saved.tensors[x]).detach() for x in tested if x in saved.keys}
    free = {
        name: x
        for name, x in own.items()
        if is_weight(x) and (name in used or name in captured.parameters or not _numbers(x))
    }
    for factor in FACTORS if free else ():
        yield trial.weights | {name: factor * (x.abs() + 1) for name, x in free.items()}


def _numbers(tensor: Tensor) -> tuple[float, ...]:
    """One if all are alike, and none if they cannot be written down."""
    values = tensor.detach().flatten()
    if values.is_meta or not values.isfinite().all():
        return ()
    values = values[:1] if (values == values[:1]).all() else values
    return tuple(values.double().tolist()) if len(values) <= FEW else ()
