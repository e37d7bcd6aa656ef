"""Recurrent layers. PyTorch keeps the batch second in their states, and a spec keeps it first."""

from math import prod
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import Bias, Count, Fraction, InferredWidth
from nnspec.compiler.ops.arithmetic import any_batched
from nnspec.compiler.ops.base import Caption, Inputs, OpFault, Site, Weight
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating
from nnspec.core import limits
from nnspec.core.diagnostics import count, listing
from nnspec.core.rules import NATURAL
from nnspec.core.tensors import Bundle, Shape, Tensor, fixed, show_shape


class Recurrent(Layer, abstract=True):
    kind = "linear"
    arity = (1, 2)
    stretches = True
    positional = ("hidden_size",)
    preset: ClassVar = {"batch_first": True}
    gates: ClassVar[int]

    input_size: InferredWidth = None
    hidden_size: Annotated[Count, "The width of the state."]
    num_layers: Annotated[Count, "How many layers run, each on the output of the last."] = 1
    bias: Bias = True
    dropout: Annotated[Fraction, "The probability of dropping between layers, while training."] = 0
    bidirectional: Annotated[bool, "Whether a second set of weights runs from the end."] = False

    @property
    def is_random(self) -> bool:
        return self.dropout > 0 and self.num_layers > 1

    def directions(self) -> tuple[str, ...]:
        """How the keys of each direction's weights end."""
        return ("", "_reverse") if self.bidirectional else ("",)

    def output_width(self) -> int:
        """Of one direction."""
        return self.hidden_size

    def states(self) -> dict[str, Shape]:
        return {"h": (self.num_layers * len(self.directions()), self.output_width())}

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        return {"input_size": self.width("input_size", inputs[0].shape[-1])}

    def infer(self, inputs: Inputs) -> Bundle:
        x, states = floating(inputs[0]), self.states()
        if len(x.shape) != 2:
            raise OpFault("needs a tensor of length × features", operands=[0], predicate=True)
        if self.num_layers > limits.LIST_ITEMS:
            message = f"`num_layers` may be at most {limits.LIST_ITEMS:,}"
            raise OpFault(message, "num_layers", code="limit")
        self.widths(inputs)
        if len(inputs) not in (1, 1 + len(states)):
            message = f"takes {listing(f'{name}_0' for name in states)} together"
            raise OpFault(message, code="input-count", predicate=True)
        for index, (tensor, name) in enumerate(zip(inputs[1:], states, strict=False), 1):
            if fixed(floating(tensor, index).shape) != states[name]:
                message = f"needs `{name}_0` of {show_shape(states[name])}"
                hint = "a state has one row for each direction of each layer"
                raise OpFault(message, operands=[index], hint=hint, predicate=True)
        shapes = [(x.shape[0], len(self.directions()) * self.output_width()), *states.values()]
        results = tuple(Tensor(shape, "float", any_batched(inputs)) for shape in shapes)
        return Bundle(results, ("output", *(f"{name}_n" for name in states)))

    def cell(self, width: int) -> dict[str, Shape]:
        """The weights of one direction of one layer, whose input has this width."""
        rows = self.gates * self.hidden_size
        matrices = {"weight_ih": (rows, width), "weight_hh": (rows, self.output_width())}
        return matrices | ({"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {})

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        found, width = {}, inputs[0].shape[-1]
        for layer in range(self.num_layers):
            for direction in self.directions():
                for name, shape in self.cell(width).items():
                    found[f"{name}_l{layer}{direction}"] = Weight(shape)
            width = len(self.directions()) * self.output_width()
        return found

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        shapes = (weight.shape for weight in self.weights(inputs).values())
        return 2 * result.shape[0] * sum(prod(shape) for shape in shapes if len(shape) == 2)

    def caption(self, inputs: Inputs) -> Caption:
        title = f"Bidirectional {self.op_name}" if self.bidirectional else self.op_name
        facts = [f"{inputs[0].shape[-1]} to {self.hidden_size}"]
        if self.num_layers > 1:
            facts.append(count(self.num_layers, "layer"))
        if not self.bias:
            facts.append("no bias")
        told = ("hidden_size", "num_layers", "bidirectional", "bias")
        return Caption(title, tuple(facts), told=told)

    def constructor(self, site: Site, *without: str) -> str:
        arguments = self.keywords(site, "input_size", "hidden_size")
        return f"{self.helper}({arguments}, batch_first=True)"


class RNN(Recurrent):
    """An Elman network over length × features, and optionally `h_0`. Gives `output` and `h_n`."""

    helper = "RNN"
    gates = 1

    nonlinearity: Annotated[Literal["tanh", "relu"], "The activation of the state."] = "tanh"


class GRU(Recurrent):
    """Gated recurrent units over length × features, and optionally `h_0`.

    Gives `output` and `h_n`. A state is (layers × directions) × `hidden_size`.
    """

    helper = "GRU"
    gates = 3


class LSTM(Recurrent):
    """Long short-term memory over length × features, and optionally `h_0` and `c_0`.

    Gives `output`, `h_n` and `c_n`. A state is (layers × directions) × `hidden_size`.
    """

    helper = "LSTM"
    arity = (1, 3)
    gates = 4

    proj_size: Annotated[int, NATURAL, "If above 0, the width that `h` is projected down to."] = 0

    def output_width(self) -> int:
        return self.proj_size or self.hidden_size

    def states(self) -> dict[str, Shape]:
        states = super().states()
        return states | {"c": (states["h"][0], self.hidden_size)}

    def infer(self, inputs: Inputs) -> Bundle:
        if self.proj_size >= self.hidden_size:
            message = "`proj_size` must be less than `hidden_size`"
            raise OpFault(message, "proj_size", code="bad-argument")
        return super().infer(inputs)

    def cell(self, width: int) -> dict[str, Shape]:
        projection = {"weight_hr": (self.proj_size, self.hidden_size)} if self.proj_size else {}
        return super().cell(width) | projection
