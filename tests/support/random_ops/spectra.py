"""Fourier transforms."""

import torch
from support.random_ops.draws import along, axis, dtype, generates, nudged, require, shape, some


@generates("Rfft Irfft Rfft2 Irfft2")
def transform(rng, name):
    planar, inverse = name.endswith("2"), name.startswith("I")
    sizes = shape(rng, rng.choice([2, 3]) if planar else None, most=6)
    dims, lengths = [axis(rng, len(sizes)) for _ in range(2)], shape(rng, 2, most=7) or [1]
    options = {"dim": [dims], "s": [lengths]} if planar else {"dim": dims, "n": lengths}
    arguments = some(rng, norm=[None, "backward", "forward", "ortho"], **options)
    shapes = [sizes, nudged(rng, sizes)] if inverse else [sizes]

    def transformed(*parts):
        require(all(x.is_floating_point() for x in parts), "it takes floats")
        require(parts[0].shape == parts[-1].shape, "the parts do not broadcast")
        require(len(arguments.get("s", dims)) == 2, "there are two sizes")
        function = getattr(torch.fft, name.lower())
        if inverse:
            return function(torch.complex(*parts), **arguments)
        spectrum = function(*parts, **arguments)
        return [spectrum.real, spectrum.imag]

    inputs = [(own, dtype(rng, "float")) for own in shapes]
    return along(arguments, inputs, arguments.get("dim", [-2, -1] if planar else -1), transformed)
