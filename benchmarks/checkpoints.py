"""How long checkpoints take to load, beside PyTorch's own two calls."""

from timing import race, show

BASELINE = "torch.load + load_state_dict"


def checkpoints(folder):
    for spec in ("yolo9:t", "yolo9:c", "eomt:s", "eomt:l"):
        show(f"Loading {spec}, from a warm disk cache", race(loaders(spec, folder)), BASELINE)


def loaders(spec, folder):
    import torch

    import nnspec

    arch = nnspec.load(spec)
    model = arch.build()
    own, pickled, safe = (folder / name for name in ("own.pt", "theirs.pt", "theirs.safetensors"))
    arch.save_weights(model, own, names="own")
    arch.save_weights(model, pickled)
    arch.save_weights(model, safe)
    return {
        BASELINE: lambda: model.load_state_dict(torch.load(own)),
        "the same, with mmap=True": lambda: model.load_state_dict(torch.load(own, mmap=True)),
        "load_weights, .pt under our keys": lambda: arch.load_weights(model, own),
        "load_weights, .pt under the reference's": lambda: arch.load_weights(model, pickled),
        "load_weights, .safetensors under the reference's": lambda: arch.load_weights(model, safe),
    }
