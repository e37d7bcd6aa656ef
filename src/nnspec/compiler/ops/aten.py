"""A call of one of PyTorch's ATen operators, as an op's `from_aten` sees it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from nnspec.core.tensors import Shape

Arguments = dict[str, Any]

# PyTorch's options that take one value for all spatial axes, which ATen spells out for each.
WINDOW = ("kernel_size", "stride", "padding", "dilation", "output_padding", "output_size")


class AtenCall(NamedTuple):
    """Arguments have their names in the operator's schema. Those that are `None` are left out."""

    name: str  # `add`, for `aten.add_.Tensor` too
    settings: Arguments  # the arguments that are not tensors, less the op's `neutral_options`
    shapes: dict[str, Shape]  # of those that are, with the batch

    def arguments(self, fields: Collection[str], *used: str, **found: Any) -> Arguments | None:
        """The settings that are `fields`, and `found`. `None` if another setting has an effect."""
        if not self.settings.keys() <= {*fields, *used}:
            return None
        known = {name: value for name, value in self.settings.items() if name in fields} | found
        return {name: single(value) if name in WINDOW else value for name, value in known.items()}


def single(value: Any) -> Any:
    """One value for a list of equal ones, as a person would write it."""
    return value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
