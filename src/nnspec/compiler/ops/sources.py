"""Ops without inputs. Their code makes the tensor as written; the batch axis is added at use.

Only a Parameter is stored. The rest are made in `forward`, because an unsaved buffer holds
garbage after a build on the meta device, and torch.fx would fold it out of the trace.
"""

from collections.abc import Sequence
from math import ceil, isfinite, prod
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import Finite, NonNegative, Number, Sizes
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site, Weight
from nnspec.core import limits
from nnspec.core.rules import FINITE, Rule
from nnspec.core.tensors import Dtype, Shape, Tensor, derived

_Values = Annotated[tuple[float, ...], FINITE.listed("a list of them")]
_FILLING = Rule("a number or a list of them", lambda v: isinstance(v, int | float | tuple))


def dtype_code(site: Site, dtype: Dtype) -> str:
    if dtype == "precise":
        return f"torch.promote_types({site.dtype()}, torch.float32)"
    return {"int": "torch.long", "bool": "torch.bool"}.get(dtype) or site.dtype()


class Source(Op, abstract=True):
    kind = "weights"
    arity = (0, 0)
    shape_arguments = ("shape",)
    # If true, its code may end in the `view` that `layout` writes, which is no step of its own.
    viewed: ClassVar[bool] = False

    def number(self) -> Any:
        """Its value, if that is one fixed number. Raises `TypeError` otherwise."""
        raise TypeError

    def layout(self, site: Site) -> str:
        """A method call that gives the tensor its shape wherever it is used."""
        return ""

    def placement(self, site: Site, dtype: Dtype) -> str:
        return f"dtype={dtype_code(site, dtype)}, device={site.device()}"


class Parameter(Source):
    """A saved tensor, which is learned unless `trained` is false or it is a `buffer`."""

    rereads = False
    inline = False

    shape: Annotated[Sizes, "A shape, without the batch axis."]
    init: Annotated[
        Finite | Literal["normal"] | _Values,
        "The starting value, one for each element, or `normal` for random ones.",
    ] = 0
    std: Annotated[NonNegative, "The standard deviation, for `init: normal`."] = 1
    trained: Annotated[bool, "If false, it gets no gradient, but is still a parameter."] = True
    buffer: Annotated[bool, "If true, it is saved, but is no parameter and is not counted."] = False

    def infer(self, inputs: Inputs) -> Tensor:
        if "std" in self.op_given and self.init != "normal" and self.std != 1:
            raise OpFault("`std` needs `init: normal`", "std", code="bad-argument")
        if isinstance(self.init, tuple) and len(self.init) != prod(self.shape):
            message = f"{len(self.init)} values do not fill {show(self.shape)}"
            raise OpFault(message, "shape", "init")
        return Tensor(self.shape, batched=False)

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        if self.buffer:
            return {"": Weight(self.shape, trained=False)}
        return {"": Weight(self.shape, frozen=not self.trained)}

    def implied(self, inputs: Inputs) -> set[str]:
        found = super().implied(inputs)
        learned = self.trained and not self.buffer  # the others keep their start
        return found | {"init", "std"} if learned else found

    def module(self, site: Site) -> str:
        if self.buffer:
            return f"nn.Buffer({self.start(site)})"
        given = "trained" in self.op_given
        frozen = f", requires_grad={site.argument('trained')}" if given else ""
        return f"nn.Parameter({self.start(site)}{frozen})"

    def start(self, site: Site) -> str:
        sizes = ", ".join(site.items("shape")) or "()"
        if self.init == "normal":
            scale = f" * {site.term('std')}" if "std" in self.op_given else ""
            return f"torch.randn({sizes}){scale}"
        if isinstance(self.init, tuple):
            numbers = f"torch.tensor({site.argument('init')}, dtype=torch.get_default_dtype())"
            return f"{numbers}.view({sizes})"
        if "init" in self.op_given:
            return f"{site.term('init')} * torch.ones({sizes})"
        return f"torch.zeros({sizes})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"shape": self.shape}


def _nested_shape(value: Any) -> Shape:
    if not isinstance(value, tuple):
        return ()
    shapes = {_nested_shape(item) for item in value}
    if len(shapes) != 1:
        raise OpFault("`value` must not be empty or ragged", "value", code="bad-argument")
    return (len(value), *shapes.pop())


def _numbers(value: Any) -> list[Any]:
    return [n for item in value for n in _numbers(item)] if isinstance(value, tuple) else [value]


class Constant(Source):
    """A fixed tensor: one number that fills `shape`, or a list of numbers laid out in it."""

    traced_as = ("tensor", "full")
    aten = ()
    viewed = True

    value: Annotated[
        bool | int | float | tuple[Any, ...], _FILLING, "The number or numbers that it holds."
    ]
    shape: Annotated[Sizes | None, "A shape, without the batch axis."] = None
    dtype: Annotated[
        Literal["float", "int", "bool"],
        "The kind of the values. `float` follows the model's precision.",
    ] = "float"

    def infer(self, inputs: Inputs) -> Tensor:
        natural, numbers = _nested_shape(self.value), _numbers(self.value)
        allowed = int | float if self.dtype == "float" else int
        if not all(isinstance(number, allowed) for number in numbers):
            kind = "numbers" if self.dtype == "float" else "integers"
            raise OpFault(f"`value` must hold only {kind}", "value", code="bad-argument")
        shape = natural if self.shape is None else self.shape
        if natural and prod(shape) != len(numbers):
            raise OpFault(f"{len(numbers)} values do not fill {show(shape)}", "shape", "value")
        return Tensor(shape, self.dtype, batched=False)

    def number(self) -> Any:
        return self.value

    def caption(self, inputs: Inputs) -> Caption:
        if len(_numbers(self.value)) > 4:
            return Caption("Constant")
        return Caption("Constant", (show(self.value),), told=("value",))

    def call(self, site: Site) -> str:
        value, placement = site.argument("value"), self.placement(site, self.dtype)
        if not isinstance(self.value, tuple):
            shape = site.argument("shape") if self.shape else "()"
            return f"torch.full({shape}, {value}, {placement})"
        return f"torch.tensor({value}, {placement})"

    def layout(self, site: Site) -> str:
        if self.shape is None or not isinstance(self.value, tuple):
            return ""
        return f".view({', '.join(site.items('shape')) or '()'})"

    @classmethod
    def read(cls, *args: Any, dtype: Any = None, device: Any = None) -> tuple[Op, Sequence[Any]]:
        return cls.of(value=args[-1]), []

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"value": tuple(_numbers(self.value))}


class Arange(Source):
    """Evenly spaced numbers. They are integers if all arguments are, unless `dtype` says."""

    traced_as = ("arange",)

    end: Annotated[Number, "The bound, which is left out."]
    start: Annotated[Number, "Where to begin."] = 0
    step: Annotated[Number, "The distance between neighbours."] = 1
    dtype: Annotated[
        Literal["float", "int", "precise"] | None,
        "The kind of the values. `float` follows the model's precision. `precise` is at least "
        "float32, for angles: arithmetic keeps it, and `Sin` and `Cos` end it.",
    ] = None

    def infer(self, inputs: Inputs) -> Tensor:
        bounds = (self.start, self.end, self.step)
        whole = all(isinstance(number, int) for number in bounds)
        if self.dtype == "int" and not whole:
            raise OpFault("`dtype: int` needs integer arguments", "dtype", code="bad-argument")
        if self.step == 0 or not all(map(isfinite, bounds)):
            raise OpFault(
                "needs finite bounds and a step other than 0",
                "step",
                code="bad-argument",
                predicate=True,
            )
        length = ceil(min(max((self.end - self.start) / self.step, 0), limits.INTEGER))
        if length < 1:
            raise OpFault(f"there is nothing from {self.start} to {self.end}", "end", "start")
        return Tensor(
            (derived(length, bounds),), self.dtype or ("int" if whole else "float"), False
        )

    def caption(self, inputs: Inputs) -> Caption:
        last = self.start + (self.infer(inputs).shape[0] - 1) * self.step
        span = f"{show(self.start)} to {show(last)}"
        return Caption("Arange", (span,), shows_shape=False, told=("start", "end"))

    def call(self, site: Site) -> str:
        names = ["end"]
        if "step" in self.op_given:
            names = ["start", "end", "step"]
        elif "start" in self.op_given:
            names = ["start", "end"]
        bounds = map(site.argument, names)
        return f"torch.arange({', '.join(bounds)}, {self.placement(site, self.infer(()).dtype)})"

    @classmethod
    def read(cls, *args: Any, dtype: Any = None, device: Any = None) -> tuple[Op, Sequence[Any]]:
        names = ("end",) if len(args) == 1 else ("start", "end", "step")
        return cls.of(**dict(zip(names, args, strict=False))), []

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"start": self.start, "end": self.end, "step": self.step}
