"""Linear layers and lookup tables."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any, ClassVar

from nnspec.compiler.ops.arguments import (
    Bias,
    BiasInit,
    Count,
    InferredWidth,
    Integer,
    WeightInit,
    WeightStd,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import ANY_VALUE, Caption, Inputs, Op, OpFault, Site, Weight
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Tensor, common, fixed


def features(tensor: Tensor) -> int:
    if not tensor.shape:
        raise OpFault("needs an axis besides the batch", predicate=True)
    return floating(tensor).shape[-1]


def indices(tensor: Tensor, operand: int) -> Tensor:
    if tensor.dtype != "int":
        hint = "declare a model input as `{shape: [...], dtype: int}`"
        raise OpFault(
            f"needs integer indices, not {tensor.dtype} ones",
            operands=[operand],
            hint=hint,
            code="wrong-dtype",
            predicate=True,
        )
    return tensor


class Linear(Layer):
    """A learned linear map of the last axis."""

    kind = "linear"
    positional = ("out_features",)
    shape_arguments = ("out_features",)
    aten = ("linear",)

    in_features: InferredWidth = None
    out_features: Annotated[Count, "The size of the result's last axis."]
    bias: Bias = True
    weight_init: WeightInit = None
    weight_std: WeightStd = None
    bias_init: BiasInit = None

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        return {"in_features": self.width("in_features", features(inputs[0]))}

    def infer(self, inputs: Inputs) -> Tensor:
        self.widths(inputs)
        return inputs[0].with_shape([*inputs[0].shape[:-1], self.out_features])

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        matrix = Weight((self.out_features, inputs[0].shape[-1]))
        return {"weight": matrix} | ({"bias": Weight((self.out_features,))} if self.bias else {})

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        return 2 * prod(result.shape) * inputs[0].shape[-1]

    def caption(self, inputs: Inputs) -> Caption:
        widths = f"{inputs[0].shape[-1]} to {self.out_features}"
        facts = (widths,) if self.bias else (widths, "no bias")
        return Caption("Linear", facts, shows_shape=False, told=("bias",))

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        matrix = call.shapes["weight"]
        return (
            {"out_features": matrix[0], "bias": "bias" in call.shapes} if len(matrix) == 2 else None
        )

    def trailing_axes(self) -> int | None:
        return 1


class Bilinear(Layer):
    """x₁ᵀ A x₂ + b over the last axes of two inputs, with a learned A for each output."""

    kind = "linear"
    arity = (2, 2)
    stretches = True
    positional = ("out_features",)
    shape_arguments = ("out_features",)
    aten = ("bilinear",)

    in1_features: InferredWidth = None
    in2_features: InferredWidth = None
    out_features: Annotated[Count, "The size of the result's last axis."]
    bias: Bias = True

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        pairs = zip(("in1_features", "in2_features"), inputs, strict=True)
        return {name: self.width(name, features(x)) for name, x in pairs}

    def infer(self, inputs: Inputs) -> Tensor:
        self.widths(inputs)
        first, second = (x.shape[:-1] for x in inputs)
        if first != second:
            raise OpFault("the inputs differ before their last axes")
        shape = (*map(common, first, second), self.out_features)
        return Tensor(shape, "float", any(x.batched for x in inputs))

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        forms = Weight((self.out_features, inputs[0].shape[-1], inputs[1].shape[-1]))
        return {"weight": forms} | ({"bias": Weight((self.out_features,))} if self.bias else {})

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        """For each output, a product with its matrix and then one with the second input."""
        return 2 * prod(result.shape) * (inputs[0].shape[-1] + 1) * inputs[1].shape[-1]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return {"out_features": call.shapes["weight"][0], "bias": "bias" in call.shapes}

    def trailing_axes(self) -> int | None:
        return 1


class Embedding(Layer):
    """A learned vector for each integer index."""

    kind = "linear"
    positional = ("num_embeddings", "embedding_dim")
    shape_arguments = ("embedding_dim",)
    aten = ("embedding",)
    neutral_options: ClassVar = {"scale_grad_by_freq": False, "sparse": ANY_VALUE}

    num_embeddings: Annotated[Count, "The number of vectors in the table."]
    embedding_dim: Annotated[Count, "The length of each vector."]
    padding_idx: Annotated[
        Integer | None, "An index whose vector starts at zero and gets no gradient."
    ] = None
    weight_init: WeightInit = None
    weight_std: WeightStd = None

    def infer(self, inputs: Inputs) -> Tensor:
        ids = indices(inputs[0], 0)
        if not -self.num_embeddings <= (self.padding_idx or 0) < self.num_embeddings:
            raise OpFault("`padding_idx` is outside the table", "padding_idx", code="bad-argument")
        return Tensor((*ids.shape, self.embedding_dim), "float", ids.batched)

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        return {"weight": Weight((self.num_embeddings, self.embedding_dim))}

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Embedding", (f"{self.num_embeddings} entries",), told=("num_embeddings",))

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        index = self.padding_idx
        return super().settings(inputs) | {
            "padding_idx": None if index is None else index % self.num_embeddings
        }

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        (rows, width), index = call.shapes["weight"], call.settings["padding_idx"]
        table = {"num_embeddings": rows, "embedding_dim": width}
        return call.arguments(cls.op_fields, **table, padding_idx=None if index < 0 else index)

    def trailing_axes(self) -> int | None:
        return 0


class Lookup(Op):
    """Rows of a table (the first input), picked by integer indices (the second)."""

    kind = "linear"
    arity = (2, 2)
    traced_as = ("embedding", "getitem")
    aten = ()

    def infer(self, inputs: Inputs) -> Tensor:
        table, ids = inputs[0], indices(inputs[1], 1)
        if table.batched or not table.shape:
            message = "needs a table with rows that is the same for every sample"
            raise OpFault(
                message,
                operands=[0],
                hint="the table comes first, then the indices",
                predicate=True,
            )
        fixed(table.shape[0])
        return Tensor((*ids.shape, *table.shape[1:]), table.dtype, ids.batched)

    def call(self, site: Site) -> str:
        if site.inputs[0].rank == 3 and site.inputs[0].dtype == "float":
            return f"F.embedding({site.operand(1)}, {site.unbatched(0)})"
        return f"{site.unbatched(0)}[{site.operand(1)}]"

    @classmethod
    def read(cls, first: Any, second: Any, **options: Any) -> tuple[Op, Sequence[Any]]:
        if isinstance(second, tuple | slice) or options.get("padding_idx") is not None:
            raise TypeError
        # A trace spells out F.embedding's options, and it takes the indices first.
        return cls.of(), [second, first] if options else [first, second]
