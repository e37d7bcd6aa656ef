"""Ops that keep a tensor's values, but not its dtype or its gradient."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from nnspec.compiler.ops.base import Caption, Inputs, Op, Site
from nnspec.compiler.ops.functions import SameDtype
from nnspec.compiler.ops.sources import dtype_code
from nnspec.core.tensors import Tensor


class To(Op):
    """The same values in another dtype. Floats become integers by dropping their fraction."""

    traced_as = ("type", "to", "long", "bool")
    aten = ()

    dtype: Annotated[
        Literal["float", "int", "bool", "precise"],
        "The kind of the values. `float` follows the model's precision.",
    ]

    def infer(self, inputs: Inputs) -> Tensor:
        return Tensor(inputs[0].shape, self.dtype, inputs[0].batched)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Cast", (f"to {self.dtype}",), told=("dtype",))

    def call(self, site: Site) -> str:
        if self.dtype in ("int", "bool"):
            return f"{site.operand()}.{'long' if self.dtype == 'int' else 'bool'}()"
        # Not `to`, which a trace takes for the cast that arithmetic on integers starts with.
        return f"{site.operand()}.type({dtype_code(site, self.dtype)})"

    @classmethod
    def read(cls, x: Any, dtype: Any = None) -> tuple[Op, Sequence[Any]]:
        floating = getattr(dtype, "is_floating_point", False)
        if not floating and str(dtype) not in ("None", "torch.int64", "torch.bool"):
            raise TypeError
        return cls.of(), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {}  # the result's dtype says it all

    def trailing_axes(self) -> int | None:
        return 0


class Detach(SameDtype):
    """Passes its input on, and stops the gradient from going back."""

    gives_view = True
    traced_as = ("detach",)
    takes_bool = True

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Detach", ("no gradient",))
