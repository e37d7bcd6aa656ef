"""Random draws. Unlike dropout, they are made in evaluation mode too."""

from typing import ClassVar

from nnspec.compiler.ops.base import ANY_VALUE, Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Tensor


class Draw(Op, abstract=True):
    neutral_options: ClassVar = {"pin_memory": ANY_VALUE}
    title: ClassVar[str]

    def infer(self, inputs: Inputs) -> Tensor:
        return floating(inputs[0])

    def warning(self, inputs: Inputs) -> OpFault | None:
        if inputs[0].batched:
            return None
        message = "makes one draw for the whole batch, since all samples share its input"
        hint = "draw from a tensor that depends on the model's inputs"
        return OpFault(message, hint=hint, code="shared-draw", predicate=True)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(self.title)

    def call(self, site: Site) -> str:
        return f"torch.{self.traced_as[0]}({site.operand()})"

    def trailing_axes(self) -> int | None:
        return 0


class RandnLike(Draw):
    """Standard normal noise in the shape of its input."""

    traced_as, title = ("randn_like",), "Normal noise"


class RandLike(Draw):
    """Uniform noise from 0 to 1 in the shape of its input."""

    traced_as, title = ("rand_like",), "Uniform noise"


class Bernoulli(Draw):
    """1 with the probability that each element gives, and otherwise 0."""

    traced_as, title = ("bernoulli",), "Bernoulli draw"


DRAW_CALLS = (*RandnLike.traced_as, *RandLike.traced_as, *Bernoulli.traced_as)
