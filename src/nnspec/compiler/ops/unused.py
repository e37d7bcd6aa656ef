"""Weights that a model holds, but that take no part in what it computes."""

from typing import Annotated, Any

from nnspec.compiler.ops.base import Caption, Inputs, OpFault, Site, Weight
from nnspec.compiler.ops.layer import Layer
from nnspec.core.diagnostics import count
from nnspec.core.rules import COUNT
from nnspec.core.tensors import Tensor

_SHAPES = COUNT.listed("a shape").listed("a list of shapes, such as `[[4, 8], [4]]`")


class Unused(Layer):
    """Holds weights that no output needs, so that they are counted, loaded and saved."""

    kind, helper = "weights", "Unused"
    arity = (0, 0)
    rereads = False

    names: Annotated[str, "The weights' keys, with spaces between them, as plain text."]
    shapes: Annotated[tuple[tuple[int, ...], ...], _SHAPES, "The shape of each."]
    buffers: Annotated[int, "How many of the last ones are buffers, and so are not counted."] = 0

    def infer(self, inputs: Inputs) -> Tensor:
        keys = self.names.split()
        if len(set(keys)) != len(self.shapes) or not 0 <= self.buffers <= len(keys):
            message = "`names` and `shapes` must list the same weights, each once"
            raise OpFault(message, "names", "shapes", "buffers", code="bad-argument")
        if not all(f"_{part}".isidentifier() and part for key in keys for part in key.split(".")):
            raise OpFault("each of `names` must be words joined by dots", "names", code="bad-name")
        return Tensor((), batched=False)

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        learned, pairs = (
            len(self.shapes) - self.buffers,
            zip(self.names.split(), self.shapes, strict=True),
        )
        return {key: Weight(shape, n < learned) for n, (key, shape) in enumerate(pairs)}

    def caption(self, inputs: Inputs) -> Caption:
        facts = (count(len(self.shapes), "tensor"),)
        return Caption("Unused weights", facts, shows_shape=False, told=tuple(self.op_fields))

    def module(self, site: Site) -> str:
        return f"Unused({', '.join(map(site.argument, self.op_fields))})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"names": self.names}
