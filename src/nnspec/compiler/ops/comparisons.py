"""Comparisons, and choosing between values."""

from collections.abc import Sequence
from typing import Annotated, Any

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Number,
)
from nnspec.compiler.ops.arithmetic import (
    Binary,
    Paired,
    any_batched,
    broadcast,
    is_number,
    promoted,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.core.tensors import Dtype, Tensor


class Comparison(Binary, abstract=True):
    def result_dtype(self, inputs: Inputs) -> Dtype:
        return "bool"


class Gt(Comparison):
    """True where the first input is greater than the second, or than `other`."""

    operator, phrase, traced_as = ">", "above", ("gt",)


class Ge(Comparison):
    """True where the first input is at least the second, or at least `other`."""

    operator, phrase, traced_as = ">=", "at least", ("ge",)


class Lt(Comparison):
    """True where the first input is less than the second, or than `other`."""

    operator, phrase, traced_as = "<", "below", ("lt",)


class Le(Comparison):
    """True where the first input is at most the second, or at most `other`."""

    operator, phrase, traced_as = "<=", "at most", ("le",)


class Eq(Comparison):
    """True where the first input equals the second, or `other`."""

    operator, phrase, traced_as = "==", "equal to", ("eq",)


class Ne(Comparison):
    """True where the first input differs from the second, or from `other`."""

    operator, phrase, traced_as = "!=", "other than", ("ne",)


class Where(Op):
    """The number `input` where a bool tensor is true, and the number `other` elsewhere."""

    traced_as = ("where",)

    input: Annotated[Number, "The value where the condition holds."]
    other: Annotated[Number, "The value elsewhere."]

    def infer(self, inputs: Inputs) -> Tensor:
        if inputs[0].dtype != "bool":
            raise OpFault(
                "needs a bool tensor",
                hint="compare first, with `Gt`",
                code="wrong-dtype",
                predicate=True,
            )
        whole = isinstance(self.input, int) and isinstance(self.other, int)
        return Tensor(inputs[0].shape, "int" if whole else "float", inputs[0].batched)

    def caption(self, inputs: Inputs) -> Caption:
        choice = f"{show(self.input)} if true, else {show(self.other)}"
        return Caption("Where", (choice,), told=("input", "other"))

    def call(self, site: Site) -> str:
        values = [site.argument("input"), site.argument("other")]
        if self.infer(site.inputs).dtype == "float":
            # Two plain numbers would give float32, whatever the model's precision.
            placement = f"dtype={site.dtype()}, device={site.loose(0)}.device"
            values = [f"torch.tensor({value}, {placement})" for value in values]
        return f"torch.where({site.operand()}, {', '.join(values)})"

    @classmethod
    def read(cls, condition: Any, input: Any, other: Any, /) -> tuple[Op, Sequence[Any]]:
        values = [value if is_number(value) else value.number() for value in (input, other)]
        return cls.of(input=values[0], other=values[1]), [condition]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        if call.shapes.keys() != {"condition"} or not call.settings:
            return None
        return {"input": call.settings["self"], "other": call.settings["other"]}

    def trailing_axes(self) -> int | None:
        return 0


class Choose(Op):
    """The second input where the first, a bool tensor, is true, and the third elsewhere."""

    arity = (3, 3)
    traced_as = ("where",)

    def infer(self, inputs: Inputs) -> Tensor:
        if inputs[0].dtype != "bool":
            raise OpFault(
                "needs a bool tensor first", operands=[0], code="wrong-dtype", predicate=True
            )
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, promoted(inputs), any_batched(inputs))

    def call(self, site: Site) -> str:
        rank = max(tensor.rank for tensor in site.inputs)
        condition, chosen, other = (site.aligned(index, rank) for index in range(3))
        # By name, which tells it from Where in a trace.
        return f"torch.where({condition}, input={chosen}, other={other})"

    @classmethod
    def read(cls, condition: Any, *, input: Any, other: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(), [condition, input, other]

    def trailing_axes(self) -> int | None:
        return 0


class Maximum(Paired):
    """The larger of two inputs, element by element."""

    traced_as = ("maximum",)


class Minimum(Maximum):
    """The smaller of two inputs, element by element."""

    traced_as = ("minimum",)
