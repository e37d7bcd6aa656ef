"""Random tensors and weights, and comparing results that may be lists or dicts."""

from contextlib import contextmanager

import torch


@contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def random_tensor(shape, dtype="float"):
    """Floats are float64. Integers are below 3, so that they can index any table."""
    if dtype == "float":
        return torch.randn(shape, dtype=torch.float64)
    return torch.randint(3, shape) if dtype == "int" else torch.rand(shape) < 0.6


def randomised(module):
    """`module` in evaluation mode, with no weight or statistic left at a neutral value."""
    for key, value in module.state_dict().items():
        if value.is_floating_point():
            value.uniform_(0.5 if key.endswith("running_var") else -1, 1)
    return module.eval()


def assert_same(found, wanted):
    """Equal in structure, shape, dtype and, up to float64 rounding, in value."""
    torch.testing.assert_close(found, wanted, rtol=1e-9, atol=1e-9, equal_nan=True)


def seeded(function, /, *args, **kwargs):
    """A call whose random draws are always the same."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return function(*args, **kwargs)
