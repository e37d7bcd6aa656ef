"""The ATen calls that are not one op of ours, and the functions that translate them.

Each function gets the call and, by name, those of its ATen arguments that it asks for. Tensors
arrive as `Operand`, and axes are the real ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from nnspec.core.tensors import Dtype, Shape
from nnspec.importing.modules.batch import Operand
from nnspec.importing.modules.builder import Builder


class CallSite(NamedTuple):
    name: str
    add: Builder
    shape: Shape  # of its result, if it has only one
    dtype: Dtype
    batch_axis: int | None  # where its result has the batch, if no input of the model reaches it


Composite = Callable[..., Operand | list[Operand]]
Function = TypeVar("Function", bound=Composite)
LAYOUTS: dict[str, Composite] = {}  # tried first, since the batch decides which op they are
COMPOSITES: dict[str, Composite] = {}  # tried if no op claims the call
COMPLEX: dict[str, Composite] = {}  # for the calls that take or make a complex tensor


def translates(table: dict[str, Composite], names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        table.update(dict.fromkeys(names.split(), function))
        return function

    return register
