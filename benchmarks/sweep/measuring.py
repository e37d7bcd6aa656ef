"""Imports one model. The checks here share no code with those that the import makes itself."""

import time
from xml.etree import ElementTree

import torch
from torch.utils._pytree import tree_leaves, tree_map

import nnspec
from sweep.sets import called, case

BATCH = 3
# Many models round to float32 inside, whatever they are given.
TOLERANCES = {torch.float64: 1e-5, torch.float32: 1e-3}


def measure(name, strict=False, checks=False, specs=None):
    """Yields facts as they are found, so that a child that is stopped has still told some."""
    yield {"runs": False}
    try:
        module, example = case(name)
        yield {"runs": True}
        start = time.process_time()
        arch = nnspec.from_module(module, example, strict=strict)
        yield {"seconds": round(time.process_time() - start, 1)}
        if specs:
            (specs / f"{name.replace('/', '-')}.yaml").write_text(arch.text)
        yield {
            "whole": not arch.opaque,
            "opaque": _opaque_reasons(arch),
            "lines": len(arch.text.splitlines()),
            "parameters": arch.parameters,
            "original_parameters": sum(weight.numel() for weight in module.parameters()),
            "free": bool(_size_params(arch)),
        }
        ElementTree.fromstring(arch.svg())
        yield {"drawn": True}
    except Exception as error:
        yield {"error": _one_line(error)}
        return
    if checks and not arch.opaque:
        yield {"verifies": _verdict(lambda: arch.verify(module, training=False))}
        yield {"batch": _verdict(lambda: _compare(arch, module, example))}
        if _size_params(arch):
            yield {"resized": _verdict(lambda: _compare_resized(arch, module, example))}


def _one_line(error):
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"[:400]
    cause = error.__cause__
    return f"{text} <- {_one_line(cause)}" if cause and str(cause) not in str(error) else text


def _verdict(check):
    """True, or what went wrong. None if the original itself refuses the inputs."""
    try:
        check()
    except _RefusedError:
        return None
    except Exception as error:
        return _one_line(error)
    return True


class _RefusedError(Exception):
    pass


def _opaque_reasons(arch):
    if not arch.opaque:
        return []
    nodes = [facts for _, facts in arch.graph().nodes(data=True) if facts["op"] == "Opaque"]
    return sorted({facts["arguments"].get("reason", "") for facts in nodes})


def _size_params(arch):
    return {k: v for k, v in arch.params.items() if k in ("height", "width", "frames", "length")}


def _compare_resized(arch, module, example):
    """Taller than it is wide, which no size that the import tries is."""
    growth = {"height": 3, "width": 1, "frames": 2, "length": 3}
    sizes = {name: size * growth[name] for name, size in _size_params(arch).items()}
    inputs = nnspec.loads(arch.text, **sizes).checked.graph.inputs
    _compare(arch, module, example, [x.shape for x in inputs.values()])


def _compare(arch, module, example, shapes=None):
    shapes = iter(shapes or [x.shape[1:] for x in tree_leaves(example)])
    fresh = tree_map(lambda x: _like(x, next(shapes)), example)
    for dtype, tolerance in TOLERANCES.items():
        given = tree_map(lambda x, dtype=dtype: x.to(dtype) if x.is_floating_point() else x, fresh)
        try:
            expected = _outputs(module.to(dtype), given)
        except Exception:
            continue
        model = arch.build(dtype=dtype).eval()
        arch.load_weights(model, module.state_dict())
        for ours, theirs in zip(_outputs(model, tuple(tree_leaves(given))), expected, strict=True):
            scale = theirs.double().nan_to_num(0, 0, 0).abs().max().item()
            torch.testing.assert_close(
                ours.double(), theirs.double(), rtol=0, atol=tolerance * scale, equal_nan=True
            )
        return
    raise _RefusedError


def _like(x, shape):
    """New floats, or the example's integers in another order, which keeps them in range."""
    if x.is_floating_point():
        return torch.rand(BATCH, *shape)
    values = x.flatten()
    if x.shape[1:] == tuple(shape):  # each sample keeps its number of special tokens
        orders = [torch.randperm(len(values)) for _ in range(BATCH)]
        return torch.stack([values[order] for order in orders]).view(BATCH, *shape)
    return values[torch.randint(len(values), (BATCH, *shape))]


def _outputs(module, inputs):
    torch.manual_seed(0)  # for models that draw noise
    with torch.no_grad():
        found = tree_leaves(called(module, tree_map(torch.clone, inputs)))
    return [x for x in found if isinstance(x, torch.Tensor)]
