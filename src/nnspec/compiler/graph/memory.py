"""The peak memory of activations in inference, by liveness over the expanded graph.

Steps run in the spec's order, in float32, on one sample. A tensor lives from the step that makes
it to the last that reads it or a view of it. Weights and a kernel's scratch space are left out.
"""

from __future__ import annotations

from math import ceil, prod

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded, SpecPort, SpecStep

BYTES = {"bool": 1, "int": 8, "float": 4, "precise": 4}


def peak_activation_bytes(model: Model) -> int:
    return _peak(Expanded(model))


def _peak(expanded: Expanded) -> int:
    storage: dict[SpecPort, SpecPort] = {}  # for a view, the tensor that holds its values
    last_use: dict[SpecPort, SpecStep] = {}
    for step in expanded.steps:
        read = [storage.get(port, port) for port in step.operands]
        if step.op and step.op.gives_view:
            storage.update(dict.fromkeys(step.ports, read[0]))
            last_use[read[0]] = step
        else:
            last_use.update(dict.fromkeys([*read, *step.ports], step))
    for port in expanded.output_ports:
        last_use.pop(storage.get(port, port), None)
    freed = dict.fromkeys(expanded.steps, 0)
    for port, step in last_use.items():
        freed[step] += _bytes(port)

    peak = live = sum(_bytes(port) for step in expanded.inputs for port in step.ports)
    for step in expanded.steps:
        live += sum(_bytes(port) for port in step.ports if port not in storage)
        peak = max(peak, live + _inside(expanded.model, step))
        live -= freed[step]
    return peak


def _bytes(port: SpecPort) -> int:
    if port.step.owner and not port.step.operands:  # a parameter or a buffer
        return 0
    return prod(map(int, port.tensor.shape)) * BYTES[port.tensor.dtype]


def _inside(model: Model, step: SpecStep) -> int:
    """What one step of a scan needs, or one expert with an even share of the tokens."""
    if not step.inner:
        return 0
    part = step.inner[0]
    tokens = ceil(part.node.runs / len(step.inner)) if part.node.chosen else 1
    return tokens * _peak(Expanded(model, part=part))
