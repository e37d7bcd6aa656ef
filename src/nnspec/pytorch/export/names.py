"""Gives an ONNX graph's inputs and outputs the spec's names.

In ONNX, inputs, outputs, weights and intermediate results share one set of names. The exporter
calls results `relu` or `linear`, as specs call their nodes, so those have to make way.
"""

from __future__ import annotations

from collections.abc import Sequence

from onnxscript import ir

from nnspec.compiler.graph.checked import Model, Wire
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import leaves


def output_names(model: Model) -> list[str]:
    """One name for each tensor that the model returns. A list's items are numbered."""
    owners = {name: f"the input `{name}`" for name in model.graph.inputs}
    names = []
    for output, value in model.outputs.items():
        for steps, leaf in leaves(value):
            if leaf is None:
                continue
            name = "_".join([output, *map(str, steps)])
            owner = f"the output `{'.'.join([output, *map(str, steps)])}`"
            is_that_input = model.graph.origin(model.graph.outputs[output]) == Wire(name)
            if name in owners and not (is_that_input and name in model.graph.inputs):
                raise NnspecError(
                    f"{owners[name]} and {owner} would both be `{name}` in ONNX, "
                    "where a name means one tensor; rename one of them in the spec"
                )
            owners[name] = owner
            names.append(name)
    if not names:
        raise NnspecError(f"{model.name} returns no tensor, so there is nothing to export")
    return names


def rename(graph: ir.Graph, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    wanted = dict(zip(graph.inputs, inputs, strict=True))
    for index, (value, name) in enumerate(zip(list(graph.outputs), outputs, strict=True)):
        if name in inputs:
            graph.outputs[index] = graph.inputs[inputs.index(name)]
            continue
        if value in wanted or value.producer() is None:  # it has a name of its own to keep
            graph.append(alias := ir.node("Identity", [value]))
            alias.outputs[0].type, alias.outputs[0].shape = value.type, value.shape
            value = graph.outputs[index] = alias.outputs[0]
        wanted[value] = name
    results = [value for node in graph.all_nodes() for value in node.outputs]
    others = [value for value in (*graph.initializers.values(), *results) if value not in wanted]
    reserved = {*inputs, *outputs}
    taken = reserved | {value.name for value in others}
    for value in others:
        if value.name in reserved:
            name = str(value.name)
            while name in taken:
                name += "_"
            taken.add(name)
            value.name = name
    for value, name in wanted.items():
        value.name = name
