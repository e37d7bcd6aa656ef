"""The saved tensors that a module's Python code looks at. A spec holds for their present values."""

from __future__ import annotations

from collections.abc import Iterator

from nnspec.importing.modules.constants import FEW
from nnspec.importing.modules.saved import Saved
from nnspec.importing.recover.steps import Consulted, Program
from nnspec.pytorch.capture import Captured
from nnspec.pytorch.dtypes import dtype_of


def consulted(captured: Captured, saved: Saved, program: Program) -> Iterator[Consulted]:
    held = {key for x in program.steps for key in (*x.weights.values(), *x.hidden_keys)}
    for name, is_tested in captured.consulted.items():
        key, tensor = saved.keys.get(name), saved.tensors.get(name)
        # A weight that is only read as a number has been put back in the arithmetic.
        if key is None or tensor is None or (key in held and not is_tested):
            continue
        values = tensor.detach().flatten()
        numbers: tuple[float, ...] = ()
        if key not in held and not values.is_meta and values.isfinite().all():
            values = values[:1] if (values == values[:1]).all() else values
            numbers = tuple(values.double().tolist()) if len(values) <= FEW else ()
        yield Consulted(key, numbers, tuple(tensor.shape), dtype_of(tensor.dtype))
