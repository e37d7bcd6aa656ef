from functools import partial

import torch
import yaml
from torch import nn

import nnspec

# An opaque node would hide a translation that has stopped working.
import_whole = partial(nnspec.from_module, strict=True)


class Wrap(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def built(arch, module):
    model = arch.build().eval()
    arch.load_weights(model, module.state_dict())
    return model


def imported(module, *shapes):
    """The spec as plain data, once its model has given the module's outputs for a new batch."""
    arch = import_whole(module, tuple(torch.rand(1, *shape) for shape in shapes))
    inputs = [torch.randn(3, *shape) for shape in shapes]
    torch.testing.assert_close(built(arch, module)(*inputs), module.eval()(*inputs))
    return yaml.safe_load(arch.text)


def ops(graph):
    return [node["op"] for node in graph["nodes"].values()]
