"""Normalisation and dropout."""

from math import prod
from typing import Annotated, Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Bias,
    BiasInit,
    Count,
    Counts,
    Eps,
    Finite,
    Fraction,
    InferredWidth,
    Inplace,
    WeightInit,
    WeightStd,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import ANY_VALUE, Caption, Inputs, OpFault, Site, Weight
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.linear import features
from nnspec.compiler.ops.operands import floating, image
from nnspec.core.tensors import Shape, Tensor, fixed

Affine = Annotated[bool, "Whether it learns a scale and a shift for each channel."]
ElementwiseAffine = Annotated[bool, "Whether it learns a scale for each element."]


def _affine(shape: Shape, scale: bool, shift: bool = True) -> dict[str, Weight]:
    if not scale:
        return {}
    return {"weight": Weight(shape)} | ({"bias": Weight(shape)} if shift else {})


def _learned(call: AtenCall, switch: str) -> Arguments:
    scaled = "weight" in call.shapes
    return {switch: scaled, "bias": "bias" in call.shapes or not scaled}


class Norm(Layer, abstract=True):
    kind = "norm"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        found = super().settings(inputs)
        # Without a scale there is no shift either, whatever `bias` says.
        return found | ({"bias": "bias" in self.weights(inputs)} if "bias" in found else {})


class LateBiasNorm(Norm, abstract=True):
    """A norm whose class has no `bias` argument in torch 2.10, so the code sets it afterwards."""

    def constructor(self, site: Site, *without: str) -> str:
        layer = super().constructor(site, "bias", *without)
        return f"with_bias({layer}, {site.argument('bias')})" if "bias" in self.op_given else layer


class ChannelNorm(LateBiasNorm, abstract=True):
    aten = ("batch_norm",)
    aten_weights = ("weight", "bias", "running_mean", "running_var")
    neutral_options: ClassVar = {"training": False, "cudnn_enabled": ANY_VALUE}
    spatial: ClassVar[int]

    num_features: InferredWidth = None
    eps: Eps = 1e-5
    momentum: Annotated[Fraction | None, "How fast the running statistics follow each batch."] = 0.1
    affine: Affine = True
    track_running_stats: Annotated[bool, "Whether evaluation uses running statistics."] = True
    weight_init: WeightInit = None
    weight_std: WeightStd = None
    bias_init: BiasInit = None
    bias: Bias = True

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        return {"num_features": self.width("num_features", inputs[0].shape[0])}

    def infer(self, inputs: Inputs) -> Tensor:
        x = self.checked(inputs[0])
        if not (x.batched or self.track_running_stats) and prod(x.shape[1:]) == 1:
            raise OpFault("needs more than one value in each channel", predicate=True)
        self.widths(inputs)
        return x

    def checked(self, x: Tensor) -> Tensor:
        if self.eps == 0:
            raise OpFault("`eps` must be more than 0", "eps", code="bad-argument")
        return image(x, self.spatial)

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        shape = inputs[0].shape[:1]
        statistics = {"running_mean": shape, "running_var": shape, "num_batches_tracked": ()}
        buffers = {k: Weight(s, False) for k, s in statistics.items() if self.track_running_stats}
        return _affine(shape, self.affine, self.bias) | buffers

    def caption(self, inputs: Inputs) -> Caption:
        # It keeps its input's shape, so its settings take that line if it has any.
        tuned = any(getattr(self, n) != self.op_fields[n].default for n in ("eps", "momentum"))
        return Caption(self.op_name, shows_shape=not tuned)

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        if max(len(call.shapes["input"]) - 2, 1) != cls.spatial:
            return None
        tracks = "running_mean" in call.shapes
        if call.settings.get("use_input_stats", not tracks) == tracks:
            return None
        found = _learned(call, "affine") | {"track_running_stats": tracks}
        return call.arguments(cls.op_fields, "use_input_stats", **found)


class BatchNorm1d(ChannelNorm):
    """Batch normalisation over channels, or channels × length."""

    spatial = 1

    def checked(self, x: Tensor) -> Tensor:
        super().checked(x.with_shape([*x.shape, 1]) if len(x.shape) == 1 else x)
        return x


class BatchNorm2d(ChannelNorm):
    """Batch normalisation over channels × height × width."""

    spatial = 2


class BatchNorm3d(ChannelNorm):
    """Batch normalisation over channels × depth × height × width."""

    spatial = 3


class FrozenBatchNorm2d(Norm):
    """Batch normalisation whose statistics, scale and shift are buffers, which never change."""

    helper = "FrozenBatchNorm2d"
    aten = ChannelNorm.aten
    aten_weights = aten_buffers = ChannelNorm.aten_weights
    neutral_options: ClassVar = {**ChannelNorm.neutral_options, "momentum": ANY_VALUE}

    num_features: InferredWidth = None
    eps: Eps = 1e-5

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        return {"num_features": self.width("num_features", inputs[0].shape[0])}

    def infer(self, inputs: Inputs) -> Tensor:
        return BatchNorm2d.of(**dict(self)).infer(inputs)

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        return dict.fromkeys(self.aten_buffers, Weight(inputs[0].shape[:1], trained=False))


class InstanceNorm2d(ChannelNorm):
    """Normalises each channel of each image on its own."""

    spatial = 2
    aten = ("instance_norm",)

    affine: Affine = False
    track_running_stats: bool = False

    def checked(self, x: Tensor) -> Tensor:
        if prod(super().checked(x).shape[1:]) == 1:
            raise OpFault("needs more than one value in each channel", predicate=True)
        return x


class InstanceNorm1d(InstanceNorm2d):
    """Normalises each channel of each sequence on its own."""

    spatial = 1


class InstanceNorm3d(InstanceNorm2d):
    """Normalises each channel of each volume on its own."""

    spatial = 3


class LocalResponseNorm(Norm):
    """Divides by (k + alpha × the mean square of neighbouring channels) to the power beta."""

    function = "local_response_norm"

    size: Annotated[Count, "How many neighbouring channels count."]
    alpha: Annotated[Finite, "Multiplies the mean square."] = 1e-4
    beta: Annotated[Finite, "The power of the divisor."] = 0.75
    k: Annotated[Finite, "Added to the mean square."] = 1.0

    def infer(self, inputs: Inputs) -> Tensor:
        if len(inputs[0].shape) < 2:
            raise OpFault("needs channels and at least one more axis", predicate=True)
        return floating(inputs[0])


class GroupNorm(LateBiasNorm):
    """Normalises each group of channels of each sample."""

    aten = ("group_norm",)
    neutral_options: ClassVar = {"cudnn_enabled": ANY_VALUE}

    num_groups: Annotated[Count, "The number of channel groups that are normalised separately."]
    num_channels: InferredWidth = None
    eps: Eps = 1e-5
    affine: Affine = True
    bias: Bias = True
    weight_init: WeightInit = None
    weight_std: WeightStd = None
    bias_init: BiasInit = None

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        channels = self.width("num_channels", inputs[0].shape[0])
        return {"num_groups": self.num_groups, "num_channels": channels}

    def infer(self, inputs: Inputs) -> Tensor:
        features(inputs[0])
        if (channels := self.widths(inputs)["num_channels"]) % self.num_groups:
            message = (
                f"`num_groups` is {self.num_groups}, which does not divide {channels} channels"
            )
            raise OpFault(message, "num_groups")
        if prod(inputs[0].shape) == self.num_groups:
            raise OpFault("needs more than one value in each group", "num_groups", predicate=True)
        return inputs[0]

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        return _affine(inputs[0].shape[:1], self.affine, self.bias)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("GroupNorm", (f"{self.num_groups} groups",), told=("num_groups",))

    def implied(self, inputs: Inputs) -> set[str]:
        return super().implied(inputs) - {"num_groups"}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(cls.op_fields, **_learned(call, "affine"))


class FeatureNorm(Norm, abstract=True):
    normalized_shape: Annotated[
        Counts | None, "The trailing axes to normalise over. Default: the last."
    ] = None

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        return {"normalized_shape": self.normalized_shape or fixed(features(inputs[0]))}

    def normalized(self, inputs: Inputs) -> Shape:
        shape = self.widths(inputs)["normalized_shape"]
        return shape if isinstance(shape, tuple) else (shape,)

    def infer(self, inputs: Inputs) -> Tensor:
        shape = self.normalized(inputs)
        if self.normalized_shape == () or fixed(floating(inputs[0]).shape[-len(shape) :]) != shape:
            message = f"`normalized_shape` is {show(self.normalized_shape)}, not the trailing axes"
            raise OpFault(message, "normalized_shape", hint="remove it to normalise the last axis")
        return inputs[0]

    def implied(self, inputs: Inputs) -> set[str]:
        found = super().implied(inputs)
        return found if len(self.normalized(inputs)) == 1 else found - {"normalized_shape"}

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return super().settings(inputs) | {"normalized_shape": self.normalized(inputs)}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        shape = call.settings["normalized_shape"]
        found = _learned(call, "elementwise_affine") | {
            "normalized_shape": shape if shape[1:] else None
        }
        return call.arguments(cls.op_fields, **{k: found[k] for k in found if k in cls.op_fields})

    def trailing_axes(self) -> int | None:
        return len(self.normalized_shape) if isinstance(self.normalized_shape, tuple) else 1


class LayerNorm(FeatureNorm):
    """Normalises the last axis to zero mean and unit variance."""

    aten = ("layer_norm",)
    neutral_options: ClassVar = {"cudnn_enable": ANY_VALUE}

    eps: Eps = 1e-5
    elementwise_affine: ElementwiseAffine = True
    bias: Bias = True
    weight_init: WeightInit = None
    weight_std: WeightStd = None
    bias_init: BiasInit = None

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        return _affine(self.normalized(inputs), self.elementwise_affine, self.bias)


class RMSNorm(FeatureNorm):
    """Divides the last axis by its root mean square."""

    aten = ("rms_norm",)

    eps: Eps | None = None
    elementwise_affine: ElementwiseAffine = True
    weight_init: WeightInit = None
    weight_std: WeightStd = None

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        return _affine(self.normalized(inputs), self.elementwise_affine, shift=False)


class Dropout(Layer):
    """Zeroes random elements while training."""

    gives_view = True
    kind = "activation"
    aten = ("dropout",)
    neutral_options: ClassVar = {"train": False}
    training_only = True

    p: Annotated[Fraction, "The probability of dropping."] = 0.5
    inplace: Inplace = False

    @property
    def is_random(self) -> bool:
        return self.p > 0

    def infer(self, inputs: Inputs) -> Tensor:
        return floating(inputs[0])

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(self.op_name, (f"p={show(self.p)}",), told=("p",))

    def trailing_axes(self) -> int | None:
        return 0


class Dropout1d(Dropout):
    """Zeroes random channels of channels × length while training."""

    aten = ("feature_dropout",)

    def infer(self, inputs: Inputs) -> Tensor:
        return image(inputs[0], 1)


class Dropout2d(Dropout):
    """Zeroes random channels while training."""

    aten = ("feature_dropout",)

    def infer(self, inputs: Inputs) -> Tensor:
        return image(inputs[0], 2)


class Dropout3d(Dropout):
    """Zeroes random channels of a volume while training."""

    aten = ("feature_dropout",)

    def infer(self, inputs: Inputs) -> Tensor:
        return image(inputs[0], 3)


class StochasticDepth(Layer):
    """Zeroes whole samples while training. On a residual branch, it skips the branch."""

    gives_view = True
    kind, helper = "activation", "StochasticDepth"
    training_only = True

    p: Annotated[Fraction, "The probability of dropping."] = 0.5

    @property
    def is_random(self) -> bool:
        return self.p > 0

    def infer(self, inputs: Inputs) -> Tensor:
        return floating(inputs[0])

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Stochastic depth", (f"p={show(self.p)}",), told=("p",))


class AlphaDropout(Dropout):
    """Dropout that keeps the mean and the variance, for use with SELU."""

    aten = ("alpha_dropout",)


class FeatureAlphaDropout(Dropout):
    """AlphaDropout of whole channels."""

    aten = ("feature_alpha_dropout",)

    def infer(self, inputs: Inputs) -> Tensor:
        features(inputs[0])
        return inputs[0]
