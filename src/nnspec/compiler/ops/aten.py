"""A call of one of PyTorch's ATen operators, as an op's `from_aten` sees it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from nnspec.core.tensors import Shape

Arguments = dict[str, Any]

# Options that our ops lack, with the value at which they do nothing in evaluation mode.
NEUTRAL = {
    "alpha": 1,
    "dropout_p": 0,
    "enable_gqa": False,
    "input_scale": 1,
    "scale": 1,
    "scale_grad_by_freq": False,
    "train": False,
    "training": False,
}
KERNEL_CHOICES = ("cudnn_enable", "cudnn_enabled", "sparse")  # they never change a result
WINDOW = ("kernel_size", "stride", "padding", "dilation", "output_padding", "output_size")


class AtenCall(NamedTuple):
    """Arguments have their names in the operator's schema. Those that are `None` are left out."""

    name: str  # `add`, for `aten.add_.Tensor` too
    settings: Arguments  # the arguments that are not tensors
    shapes: dict[str, Shape]  # of those that are, with the batch

    def arguments(self, fields: Collection[str], *used: str, **found: Any) -> Arguments | None:
        """The settings that are `fields`, and `found`. `None` if another setting has an effect."""
        for name, value in self.settings.items():
            if name not in (*fields, *used, *KERNEL_CHOICES) and NEUTRAL.get(name) != value:
                return None
        known = {name: value for name, value in self.settings.items() if name in fields} | found
        return {name: single(value) if name in WINDOW else value for name, value in known.items()}


def single(value: Any) -> Any:
    """One value for a list of equal ones, as a person would write it."""
    return value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
