"""The base class of the ops that are modules of `torch.nn`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from nnspec.compiler.ops.base import STARTS, Inputs, Op, OpFault, Site
from nnspec.core.tensors import fixed


class Layer(Op, abstract=True):
    """An op that is the `torch.nn` module of the same name, or else its `helper`."""

    inline = False
    aten_weights: ClassVar[tuple[str, ...]] = ("weight", "bias")
    # Arguments that people pass by position, after the inferred widths.
    positional: ClassVar[tuple[str, ...]] = ()
    # The same thing in torch.nn.functional, for arguments that are reread on every run.
    function: ClassVar[str] = ""
    # Attributes that the module reads but takes no argument for, with the values that it sets.
    preset: ClassVar[Mapping[str, Any]] = {}
    # If true, the module returns its input itself in evaluation mode.
    training_only: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        if "function" in vars(cls):
            cls.traced_as = (cls.function,)
        cls.rereads = cls.inline or bool(cls.function)

    def constructor(self, site: Site, *without: str) -> str:
        leading = (*self.widths(site.inputs), *self.positional)
        name = self.helper or f"nn.{self.op_name}"
        return f"{name}({self.keywords(site, *leading, without=without)})"

    def module(self, site: Site) -> str:
        layer = self.constructor(site)
        given = [name for name in STARTS if name in self.op_given]
        starts = ", ".join(f"{name.removesuffix('_init')}={site.argument(name)}" for name in given)
        return f"initialised({layer}, {starts})" if starts else layer

    def check(self, inputs: Inputs) -> None:
        weight, std, bias = (getattr(self, name, None) for name in STARTS)
        for name, value in (("weight", weight), ("bias", bias)):
            if value is not None and name not in self.weights(inputs):
                raise OpFault(f"it has no {name} to start", f"{name}_init", code="bad-argument")
        if std is not None and weight != "normal":
            message = "`weight_std` needs `weight_init: normal`"
            raise OpFault(message, "weight_std", code="bad-argument")

    def call(self, site: Site) -> str:
        arguments = ", ".join(filter(None, [site.operand(), self.keywords(site)]))
        return f"F.{self.function}({arguments})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        found = {k: v for k, v in super().settings(inputs).items() if k not in ("inplace", *STARTS)}
        return found | {name: found[name] or size for name, size in self.widths(inputs).items()}

    def width(self, argument: str, size: int) -> int:
        """An inferred width, which the spec may also state."""
        stated = getattr(self, argument)
        if stated is not None and stated != size:
            hint = f"remove `{argument}`; it is inferred"
            raise OpFault(
                f"`{argument}` is {stated}, but the input has {size}", argument, hint=hint
            )
        width: int = fixed(size)
        return width
