"""Recurrent layers."""

from support.random_ops.draws import Draw, dtype, generates, nudged, rarely, require, shape, some
from torch import nn


def batch_first(name, width, arguments):
    """PyTorch's layer, with states that go in and out as a spec has them."""

    class Reference(getattr(nn, name)):
        def forward(self, x, *states):
            require(x.dim() == 3, "axis 0 is the batch")
            given = tuple(state.transpose(0, 1) for state in states)
            if name == "LSTM":
                output, last = super().forward(x, given or None)
            else:
                output, *last = super().forward(x, *given)
            return [output, *(state.transpose(0, 1) for state in last)]

    return Reference(width, batch_first=True, **arguments)


@generates("RNN GRU LSTM")
def recurrent(rng, name):
    own = {"RNN": {"nonlinearity": ["tanh", "relu"]}, "LSTM": {"proj_size": [0, 1, 2]}}
    arguments = {"hidden_size": rng.randint(2, 4)} | some(
        rng, num_layers=[1, 2], bias=[True, False], bidirectional=[True, False], **own.get(name, {})
    )
    if arguments.get("num_layers", 1) > 1:
        arguments |= some(rng, dropout=[0.3, 1.5])
    sizes, hidden = shape(rng, 2, 4), arguments["hidden_size"]
    rows = arguments.get("num_layers", 1) * (2 if arguments.get("bidirectional") else 1)
    states = [[rows, arguments.get("proj_size") or hidden], [rows, hidden]]
    count = rng.randint(0, 2) if rarely(rng) else rng.choice([0, 2 if name == "LSTM" else 1])
    inputs = [(sizes, dtype(rng, "float")), *((nudged(rng, s), "float") for s in states[:count])]
    return Draw(arguments, inputs, lambda: batch_first(name, sizes[-1] if sizes else 1, arguments))
