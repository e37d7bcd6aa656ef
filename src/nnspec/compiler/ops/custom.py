"""Ops that a user defines in Python, for what the primitives cannot say."""

import re
import sys
from collections.abc import Collection
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nnspec.compiler.language.constructs import CUSTOM_ARGUMENTS
from nnspec.compiler.language.keys import KINDS, NODE_KEYS
from nnspec.compiler.ops.arguments import REQUIRED, Field, rule_for
from nnspec.compiler.ops.base import PRIMITIVES, Inputs, Op, OpFault, Site
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import fixed

_PATH = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*", re.ASCII)
# This never grows: a custom op wins over any other built-in of its name, so that a new built-in
# cannot break a program that already has such an op.
_RESERVED_NAMES = """
    Abs AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool2d Add Amax Arange
    Argmax AvgPool1d AvgPool2d AvgPool3d BatchNorm1d BatchNorm2d BatchNorm3d Choose Chunk
    CircularPad2d Clamp Concat Constant ConstantPad1d ConstantPad2d Conv1d Conv2d Conv3d
    ConvTranspose1d ConvTranspose2d ConvTranspose3d Convolve Cos Cumsum Div Dropout Dropout1d
    Dropout2d ELU Einsum Embedding Eq Erf Exp Expand Flatten Flip GELU Ge GroupNorm Gt
    Hardsigmoid Hardswish Identity IndexSelect InstanceNorm2d LayerNorm Le LeakyReLU Linear Log
    LogSoftmax Lookup Lt MatMul MaxPool1d MaxPool2d MaxPool3d Maximum Mean Minimum Mish Mul Ne
    Parameter Permute PixelShuffle PixelUnshuffle Pow RMSNorm ReLU ReLU6 ReflectionPad1d
    ReflectionPad2d ReplicationPad1d ReplicationPad2d Reshape Roll Rsqrt
    ScaledDotProductAttention Select SiLU Sigmoid Sin Slice Softmax Softplus Split Sqrt Stack
    Sub Sum Tanh Transpose Unbind Unflatten Upsample Where ZeroPad1d ZeroPad2d ZeroPad3d
"""


class CustomFault(OpFault):
    """The `OpFault` of `nnspec.custom`, whose users need not say if a message is a predicate."""

    def __init__(self, message: str, *arguments: str, **details: Any) -> None:
        details.setdefault("predicate", message.startswith(("needs", "takes", "cannot", "pads")))
        super().__init__(message, *arguments, **details)


class CustomOp(BaseModel, Op, abstract=True):
    """An op that is an `nn.Module` of the user's. Defining a subclass registers it.

    Its fields are passed to the module by name, and the module keeps each as an attribute,
    which is where `verify` reads it. `widths` fills in the fields that follow from the input.
    """

    model_config = ConfigDict(defer_build=True, strict=True, frozen=True, extra="forbid")

    inline: ClassVar[bool] = False
    rereads: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract and (problem := _problem(cls)):
            raise NnspecError(f"cannot register the op `{cls.__name__}`: {problem}")
        super(BaseModel, cls).__init_subclass__(abstract)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        cls.declare({name: _field(name, info) for name, info in cls.model_fields.items()})
        CUSTOM_ARGUMENTS[cls.__name__] = cls.op_fields

    @classmethod
    def own_fields(cls) -> dict[str, Field]:
        return {}  # pydantic has not read them yet

    @classmethod
    def refused(cls, values: dict[str, Any]) -> dict[str, str]:
        try:
            cls.model_validate({name: _plain(value) for name, value in values.items()})
        except ValidationError as error:
            reasons = {
                str(name): item["msg"]
                for item in error.errors()
                for name in item["loc"][:1] or values  # a validator of the whole op names none
                if name in values
            }
            return reasons | super().refused({name: values[name] for name in reasons})
        return {}

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        return cls.model_construct(**arguments)

    @property
    def op_given(self) -> Collection[str]:
        return self.model_fields_set

    def check(self, inputs: Inputs) -> None:
        for name, size in fixed(tuple(self.widths(inputs).items())):
            if getattr(self, name) not in (None, size):
                raise OpFault(f"`{name}` is {getattr(self, name)}, but the input has {size}", name)

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        inferred = self.widths(inputs)
        return {name: inferred.get(name) if value is None else value for name, value in self}

    def module(self, site: Site) -> str:
        # Every field, since the module's own defaults may not be the op's.
        names = self.op_fields
        return f"{self.op_name}({', '.join(f'{name}={site.argument(name)}' for name in names)})"


def _field(name: str, info: Any) -> Field:
    default = REQUIRED if info.is_required() else info.get_default(call_default_factory=True)
    return Field(rule_for(info.annotation), default, info.description or "")


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return str(value) if isinstance(value, str) else value


def _problem(kind: type[CustomOp]) -> str | None:
    name = kind.__name__
    if not re.fullmatch(r"[A-Z]\w+", name, re.ASCII) or name in ("Any", "Tensor", "ValueError"):
        return "its name must start upper-case, and be free for generated code to import"
    if name in _RESERVED_NAMES.split():
        return "a built-in op has that name"
    if not _PATH.fullmatch(kind.implementation):
        return 'it needs `implementation = "package.module:Class"`'
    if kind.kind not in KINDS:
        return f"`kind` must be one of {', '.join(KINDS)}"
    if clashes := sorted(NODE_KEYS.keys() & kind.__annotations__.keys()):
        return f"`{clashes[0]}` is a key of every node, so it cannot be an argument"
    return None


def op_implemented_by(layer: object) -> type[CustomOp] | None:
    """The registered op whose module `layer` is."""
    for kind in PRIMITIVES.values():
        if issubclass(kind, CustomOp):
            module, _, name = kind.implementation.partition(":")
            if getattr(sys.modules.get(module), name, None) is type(layer):
                return kind
    return None
