"""What many ops ask of their inputs."""

from nnspec.compiler.ops.base import OpFault
from nnspec.core.tensors import Tensor


def floating(tensor: Tensor, operand: int = 0) -> Tensor:
    if tensor.dtype != "float":
        hint = "`{op: To, dtype: float}` makes a float tensor"
        if tensor.dtype == "precise":
            hint = "`precise` is for angles, which `Sin` and `Cos` turn into floats"
        raise OpFault(
            "needs a float tensor",
            operands=[operand],
            hint=hint,
            code="wrong-dtype",
            predicate=True,
        )
    return tensor


def image(tensor: Tensor, spatial: int) -> Tensor:
    """A float tensor of channels and `spatial` more axes."""
    if len(tensor.shape) != spatial + 1:
        axes = ("length", "height × width", "depth × height × width")[spatial - 1]
        hint = "written shapes leave the batch axis out" if tensor.shape[:1] == (1,) else None
        raise OpFault(f"needs a tensor of channels × {axes}", hint=hint, predicate=True)
    return floating(tensor)
