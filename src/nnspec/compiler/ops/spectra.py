"""Fourier transforms of real signals. A spectrum is two tensors, `real` and `imag`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import Count, Dim, IntegerList, Sizes
from nnspec.compiler.ops.arithmetic import any_batched
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Bundle, Tensor, common

Length = Annotated[Count | None, "The length of the signal, which is cut or padded to fit."]
Lengths = Annotated[Sizes | None, "The sizes of the signal, which is cut or padded to fit."]
Plane = Annotated[IntegerList, "The two axes. Only half of the second's frequencies are kept."]
Scaling = Annotated[
    Literal["backward", "forward", "ortho"] | None,
    "Which direction divides by the length. With `ortho`, each divides by its root.",
]


class Transform(Op, abstract=True):
    axis_argument = "dim"
    title: ClassVar[str]
    size_argument: ClassVar[str] = "n"
    dimensions: ClassVar[int] = 1

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        if not abstract:
            cls.traced_as, cls.aten = (cls.helper,), ()

    def axes(self, x: Tensor) -> list[int]:
        """The written axes. The last is the one whose spectrum is halved."""
        self.distinct_axes(x)
        return [self.axis("dim", x.rank, dim) for dim in self.per_axis("dim", self.dimensions)]

    def stated_sizes(self, x: Tensor) -> dict[int, int]:
        sizes = zip(self.axes(x), self.per_axis(self.size_argument, self.dimensions), strict=True)
        return {axis: size for axis, size in sizes if size is not None}

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(self.title)

    def call(self, site: Site) -> str:
        operands = [site.stretched(index) for index in range(len(site.inputs))]
        return f"{self.helper}({', '.join(filter(None, [*operands, self.keywords(site)]))})"

    @classmethod
    def read(cls, *operands: Any, **options: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(**options), operands

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | {"dim": tuple(axis + 1 for axis in self.axes(inputs[0]))}


class Forward(Transform, abstract=True):
    def infer(self, inputs: Inputs) -> Bundle:
        x = floating(inputs[0])
        stated, halved = self.stated_sizes(x), self.axes(x)[-1]
        shape = [stated.get(axis, size) for axis, size in enumerate(x.shape)]
        shape[halved] = shape[halved] // 2 + 1
        return Bundle((x.with_shape(shape),) * 2, ("real", "imag"))


class Inverse(Transform, abstract=True):
    arity = (2, 2)

    def infer(self, inputs: Inputs) -> Tensor:
        real, imag = floating(inputs[0]), floating(inputs[1], 1)
        if real.shape != imag.shape:
            raise OpFault("the real and imaginary parts differ in shape")
        stated, halved = self.stated_sizes(real), self.axes(real)[-1]
        sizes = list(map(common, real.shape, imag.shape))
        sizes[halved] = 2 * (sizes[halved] - 1)
        shape = tuple(stated.get(axis, size) for axis, size in enumerate(sizes))
        if not shape[halved]:
            message = f"needs `{self.size_argument}` for a spectrum of one frequency"
            raise OpFault(message, self.size_argument, predicate=True)
        return Tensor(shape, "float", any_batched(inputs))


class Rfft(Forward):
    """The spectrum of a real signal along an axis, as the results `real` and `imag`."""

    helper, title = "rfft", "Real FFT"

    n: Length = None
    dim: Dim = -1
    norm: Scaling = None


class Irfft(Inverse):
    """The real signal whose spectrum has the two inputs for its real and imaginary parts."""

    helper, title = "irfft", "Inverse real FFT"

    n: Length = None
    dim: Dim = -1
    norm: Scaling = None


class Rfft2(Forward):
    """The spectrum of a real image over two axes, as the results `real` and `imag`."""

    helper, title = "rfft2", "Real 2D FFT"
    size_argument, dimensions = "s", 2

    s: Lengths = None
    dim: Plane = (-2, -1)
    norm: Scaling = None


class Irfft2(Inverse):
    """The real image whose spectrum has the two inputs for its real and imaginary parts."""

    helper, title = "irfft2", "Inverse real 2D FFT"
    size_argument, dimensions = "s", 2

    s: Lengths = None
    dim: Plane = (-2, -1)
    norm: Scaling = None
