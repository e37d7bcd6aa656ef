"""A part of a network that the spec only describes."""

from typing import Annotated, Any

from nnspec.compiler.ops.base import Caption, Inputs, OpFault, Site
from nnspec.compiler.ops.layer import Layer
from nnspec.core.rules import COUNT, NATURAL, either, exactly
from nnspec.core.tensors import BATCH_AXIS, DTYPES, Bundle, Tensor, axes_of, fixed

_SHAPES = COUNT.listed("a shape").listed("a list of shapes, such as `[[100, 4], [100]]`")
_DTYPES = either(*map(exactly, DTYPES)).listed("a list of `float`, `int` or `bool`")


class Opaque(Layer):
    """Code that ops cannot say, such as NMS. It is drawn and counted; `build` takes its module."""

    kind, helper, stretches = "opaque", "Opaque", True
    arity = (0, None)
    aten = ()

    source: Annotated[str, "The class or function that computes it, as plain text."]
    shapes: Annotated[
        tuple[tuple[int, ...], ...], _SHAPES, "The shape of each result. Several make a list."
    ]
    dtypes: Annotated[tuple[Any, ...], _DTYPES, "The kind of each result. Default: floats."] = ()
    per_sample: Annotated[
        bool, "If false, `shapes` are those of one run, and the results may have any."
    ] = True
    parameter_count: Annotated[int, NATURAL, "The number of its parameters."] = 0
    flop_count: Annotated[int, NATURAL, "Its FLOPs, for one sample."] = 0
    reason: Annotated[str, "Why it is not written out, as plain text."] = ""

    def infer(self, inputs: Inputs) -> Tensor | Bundle:
        if not self.shapes or len(self.dtypes) not in (0, len(self.shapes)):
            message = "`shapes` must list at least one result, and `dtypes` as many or none"
            raise OpFault(message, "shapes", "dtypes", code="bad-argument")
        sizes = (size for x in inputs for size in x.shape if BATCH_AXIS not in axes_of(size))
        fixed(tuple(sizes))  # nothing is known of it at other sizes
        kinds: tuple[Any, ...] = self.dtypes or ("float",) * len(self.shapes)
        results = tuple(map(Tensor, self.shapes, kinds))
        return results[0] if len(results) == 1 else Bundle(results)

    @property
    def is_random(self) -> bool:
        return True  # for all that is known

    @property
    def unlisted_parameters(self) -> int:
        return self.parameter_count

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        return self.flop_count

    def caption(self, inputs: Inputs) -> Caption:
        facts = ("opaque",) if self.per_sample else ("opaque", "shapes vary")
        return Caption(self.source, facts, shows_shape=self.per_sample, told=tuple(self.op_fields))

    def module(self, site: Site) -> str:
        names = [name for name in ("dtypes", "per_sample") if name in self.op_given]
        given = [site.argument("shapes"), *(f"{name}={site.argument(name)}" for name in names)]
        return f"Opaque({', '.join(given)})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"per_sample": self.per_sample}
