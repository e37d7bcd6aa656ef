"""How far apart two networks' outputs are, under the product's sensitive weights and images."""

from nnspec.pytorch.sensitive import images, sensitise

__all__ = ["FLOAT64_LIMIT", "difference", "images", "sensitise"]

FLOAT64_LIMIT = 1e-9


def difference(found, reference):
    """The largest difference over the reference's RMS, in a tensor or a list or dict of them."""
    if isinstance(reference, dict):
        assert found.keys() == reference.keys()
        return max(difference(found[name], reference[name]) for name in reference)
    if isinstance(reference, list | tuple):
        return max(difference(*pair) for pair in zip(found, reference, strict=True))
    assert (found.shape, found.dtype) == (reference.shape, reference.dtype)
    found, reference = found.double(), reference.double()
    assert found.isfinite().all() and reference.isfinite().all() and reference.any()
    return ((found - reference).abs().max() / reference.square().mean().sqrt()).item()
