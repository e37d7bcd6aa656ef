"""What the transformer families need to be compared with their publishers' models."""

from importlib.resources import files

import torch
from PIL import Image
from torch.overrides import TorchFunctionMode

FAULT = 1e-4  # a planted fault must be at least this far off in float64


class Float64(TorchFunctionMode):
    """Runs in float64 whatever a reference model asks to have in float32."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def widened(value):
            return torch.float64 if value is torch.float32 else value

        function = torch.Tensor.double if function is torch.Tensor.float else function
        return function(*map(widened, args), **{k: widened(v) for k, v in (kwargs or {}).items()})


def parameters(make, *arguments):
    """Counts them without allocating any."""
    with torch.device("meta"):
        return sum(weight.numel() for weight in make(*arguments).parameters())


def assert_sound(arch):
    """It has no warnings, its module matches it, and all of its attention is fused."""
    assert not arch.warnings
    arch.verify()
    source = arch.source()
    assert "F.scaled_dot_product_attention(" in source
    assert "softmax(" not in source and "nn.Softmax" not in source


def token_ids(batch, length, vocabulary):
    return torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0))


def loaded(arch, checkpoint, dtype=torch.float64):
    model = arch.build("meta", dtype).eval()
    arch.load_weights(model, checkpoint)
    return model.requires_grad_(False)


def photo(name):
    """One of scikit-image's: `chelsea` and `coffee` are CC0, and `astronaut` is public domain."""
    return Image.open(files("skimage") / "data" / f"{name}.png").convert("RGB")


@torch.no_grad()
def logits(model, ids):
    with Float64():  # transformers keeps its norms, angles and states in float32
        return model(ids).logits
