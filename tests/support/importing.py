from functools import partial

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
