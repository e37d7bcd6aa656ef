"""Checks that a module is the network that a spec describes, however its code is spelt.

Both run once in float64, on the same inputs and under the same sensitive weights.

    keys          finds the spec's weights in the module
    ours          runs the spec
    theirs        runs the module
    fingerprints  stand for the tensors of both runs
    pairing       lines the runs up, and `outputs` their outputs
    verdict       decides, and lists what was not compared
    blame         names the step where the runs part
"""

from __future__ import annotations

from typing import Literal, get_args

import torch
from torch import fx, nn

from nnspec.compiler.diagnostics import Fault, VerificationError, listing
from nnspec.compiler.graph import Model
from nnspec.compiler.runtime.build import load_module
from nnspec.compiler.runtime.expected import Expected
from nnspec.compiler.runtime.verify import Verified, verify
from nnspec.compiler.tensors import show_shape
from nnspec.foreign.against.keys import find_keys
from nnspec.foreign.against.ours import example_inputs, run_spec
from nnspec.foreign.against.pairing import Pairing
from nnspec.foreign.against.theirs import (
    as_arguments,
    has_rounded_constants,
    measured_tolerances,
    nudged,
    run_module,
)
from nnspec.foreign.against.verdict import Compared, Verdict
from nnspec.foreign.sensitive import sensitise

Method = Literal["auto", "trace", "run"]


def verify_any(model: Model, source: str, module: nn.Module, method: Method) -> Verified | Compared:
    """Traces a module that nnspec built, or a copy of one, and runs any other."""
    if method not in get_args(Method):
        raise ValueError(f"`method` must be {listing(get_args(Method), 'or')}, not {method!r}")
    if not isinstance(module, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    if method == "trace" or (method == "auto" and _is_ours(model, module)):
        return verify(model, module)
    return compare(model, source, module)


def _is_ours(model: Model, module: nn.Module) -> bool:
    if isinstance(module, fx.GraphModule):  # editing a graph may add layers or drop them
        held, wanted = module.state_dict().keys(), model.weights().keys()
        return held >= wanted or bool(held and held <= wanted)
    # Generated code has this helper, whether it was built here or imported from a file.
    forwards = (vars(kind).get("forward") for kind in type(module).__mro__)
    return any("check_shape" in getattr(forward, "__globals__", ()) for forward in forwards)


def compare(model: Model, source: str, module: nn.Module) -> Compared:
    """`source` is the spec's generated code. Raises `VerificationError` at the first difference."""
    try:
        return _compare(model, source, module)
    except Fault as fault:
        raise VerificationError([fault.diagnostic(model.graph.definition.span)]) from None


def _compare(model: Model, source: str, module: nn.Module) -> Compared:
    expected, keys = Expected(model), find_keys(model, module)
    keys.check(expected)

    generated, inputs = load_module(source), example_inputs(expected)
    with torch.random.fork_rng(devices=[]):
        built = generated.build("cpu", torch.float32)
    sensitise(built, *inputs)
    ours = run_spec(expected, built, vars(generated), inputs)

    device = next((x.device for x in keys.held.values() if not x.is_meta), torch.device("cpu"))
    names = [step.path for step in expected.inputs]
    arguments = as_arguments(module, names, [x.to(device) for x in inputs])
    weights = keys.converted(built, device)
    theirs = run_module(module, arguments, weights)

    def verdict() -> Compared:
        return Verdict(model, Pairing(ours, theirs, keys.as_captured()), keys.extra()).reach()

    if theirs.failure and not theirs.captured.graph.find_nodes(op="get_attr"):
        raise Fault("untraceable", theirs.failure, hint=_how_it_was_called(inputs))
    try:
        return verdict()
    except Fault:
        if not has_rounded_constants(theirs, keys.as_captured().values()):
            raise
    # The module keeps constants in float32, so allow what their rounding is seen to cause.
    theirs.tolerances = measured_tolerances(theirs, run_module(module, arguments, weights, nudged))
    return verdict()


def _how_it_was_called(inputs: list[torch.Tensor]) -> str:
    shapes = " and ".join(show_shape(x.shape) for x in inputs)
    return f"it was given the spec's inputs, {shapes}; wrap a module that takes anything else"
