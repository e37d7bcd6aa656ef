"""Compares what only training shows: dropout, BatchNorm's updates, and which weights learn.

The module's training run computes what its evaluation run does, so its calls are still known by
their values. What they would have done is read from their arguments.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from math import isclose
from typing import NamedTuple

import torch
from torch import fx, nn

from nnspec.compiler.graph.expanded import Expanded, SpecStep
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.activations import RReLU
from nnspec.compiler.ops.conversions import Detach
from nnspec.compiler.ops.draws import Draw
from nnspec.compiler.ops.normalization import StochasticDepth
from nnspec.compiler.ops.products import ScaledDotProductAttention
from nnspec.compiler.ops.recurrent import Recurrent
from nnspec.core.diagnostics import Diagnostic
from nnspec.core.walks import reachable
from nnspec.pytorch.capture import arguments, facts, plain_name
from nnspec.pytorch.capture.steady import sample_drops
from nnspec.pytorch.private import AnyBatchNorm
from nnspec.pytorch.verify.against.blame import fault_at
from nnspec.pytorch.verify.against.keys import Keys
from nnspec.pytorch.verify.against.pairing import own_keys
from nnspec.pytorch.verify.against.theirs import describe
from nnspec.pytorch.verify.against.verdict import Verdict, not_compared
from nnspec.pytorch.verify.comparison import mismatch


class Drop(NamedTuple):
    call: fx.Node
    rate: float


def check_frozen(expected: Expanded, keys: Keys, built: nn.Module) -> list[Diagnostic]:
    ours, theirs = dict(built.named_parameters()), keys.theirs()
    pairs = [
        (step, theirs[key], ours[key].requires_grad, keys.held[theirs[key]].requires_grad)
        for step in expected.steps
        for key in own_keys(step)
        if key in ours
    ]
    differing = [pair for pair in pairs if pair[2] != pair[3]]
    if differing and not any(x.requires_grad for x in keys.held.values()):
        what = "which weights learn, since all of the module's are frozen"
        return [not_compared(what, differing[0][0].span)]
    for step, key, learns, _ in differing:
        module, spec = ("frozen", "trained") if learns else ("trained", "frozen")
        raise fault_at(step, f"`{key}` is {module} in the module, but {spec} in the spec")
    return []


def check_training_calls(verdict: Verdict, needed: Collection[SpecStep]) -> None:
    """`needed` are the steps that feed an output which was compared in evaluation mode."""
    pairing = verdict.pairing
    steps = [step for step in verdict.ours.expected.steps if step in needed]
    # A head that only training runs may drop what it likes.
    ends = [*verdict.feeding, *(pairing.partners[x] for x in steps if x in pairing.partners)]
    feeding = set(reachable(ends, lambda node: node.all_input_nodes))
    calls = [call for call in verdict.theirs.captured.graph.nodes if call in feeding]
    drawn = {pairing.partners.get(step) for step in steps if isinstance(step.op, RReLU)}
    # Both runs have one seed, so their values have already shown these draws to be alike.
    for name, number in Counter(x.op.traced_as[0] for x in steps if isinstance(x.op, Draw)).items():
        drawn.update([call for call in calls if plain_name(call) == name][:number])
    skips = [skip for skip in sample_drops(verdict.theirs.captured) if skip.draw in feeding]
    drawn.update(skip.draw for skip in skips)
    drops = [drop for call in calls if call not in drawn and (drop := _drop(call))]
    drops += [Drop(skip.result, skip.rate) for skip in skips]
    for step in steps:
        if isinstance(step.op, Recurrent):
            _check_recurrent(verdict, step)
        elif step.op and step.op.is_random and not isinstance(step.op, RReLU):
            drops.remove(_partner(verdict, step, drops))
        elif isinstance(step.op, Detach):
            _check_detached(verdict, step)
        elif (call := pairing.partners.get(step)) and hasattr(step.op, "momentum"):
            _check_statistics(step, call)
    for call, rate in drops:
        why = f"the module drops values with p={show(rate)}, and the spec does not"
        why += f"; see {describe(call)}"
        port = pairing.named.get(call)
        raise fault_at(port.step, why) if port and port.step.op else mismatch(why)


def _drop(call: fx.Node) -> Drop | None:
    """Raises a fault for any other draw of random numbers, which no step of the spec made."""
    if torch.Tag.nondeterministic_seeded not in getattr(call.target, "tags", ()):
        return None
    given = arguments(call)
    if "dropout_p" in given:
        rate = given["dropout_p"]
    elif "hx" in given:  # a recurrent layer, which `_check_recurrent` sees to
        return None
    elif given.keys() >= {"p", "train"}:
        rate = given["p"] if given["train"] else 0
    else:
        raise mismatch(f"the module draws random numbers, and the spec does not: {describe(call)}")
    return Drop(call, rate) if rate else None


def _partner(verdict: Verdict, step: SpecStep, drops: list[Drop]) -> Drop:
    """The module's dropout of the same values, or of an attention's that it does not show."""
    assert step.op is not None
    if isinstance(step.op, ScaledDotProductAttention):
        name, matches = "dropout_p", None
    else:
        name, matches = "p", verdict.pairing.matches.get(step.operands[0])
    rate = dict(step.op)[name]
    if matches:
        found = [drop for drop in drops if drop.call in matches]
    else:
        found = [drop for drop in drops if drop.call not in verdict.pairing.named]
        found += [drop for drop in drops if "dropout_p" in arguments(drop.call)]
    if not found:
        raise fault_at(step, "the module drops nothing here")
    drop = min(found, key=lambda drop: abs(drop.rate - rate))
    see = f"see {describe(drop.call)}"
    if not isclose(drop.rate, rate, rel_tol=1e-6):  # a rate may have been through float32
        sides = f"{show(drop.rate)} in the module, but {show(rate)} in the spec"
        raise fault_at(step, f"`{name}` is {sides}; {see}")
    is_one_channel = (facts(drop.call).shape or ())[1:2] == (1,)
    of_samples = plain_name(drop.call) in ("mul", "div", *["feature_dropout"] * is_one_channel)
    same_kind = plain_name(drop.call) in step.op.aten_names()
    if matches and not (of_samples if isinstance(step.op, StochasticDepth) else same_kind):
        raise fault_at(step, f"the module has another kind of dropout; {see}")
    return drop


def _check_recurrent(verdict: Verdict, step: SpecStep) -> None:
    """The module's call is the one from which a result of the same values is picked."""
    assert isinstance(step.op, Recurrent)
    picks = (node for port in step.ports for node in verdict.pairing.matches.get(port) or ())
    calls = (call for pick in picks for call in pick.all_input_nodes)
    call = next(
        (x for x in calls if plain_name(x) in ("lstm", "gru", "rnn_tanh", "rnn_relu")), None
    )
    if call is None or step.op.num_layers == 1:
        return
    given = arguments(call)
    if given["dropout"] != step.op.dropout:
        sides = f"{show(given['dropout'])} in the module, but {show(step.op.dropout)} in the spec"
        raise fault_at(step, f"`dropout` is {sides}; see {describe(call)}")


def _check_detached(verdict: Verdict, step: SpecStep) -> None:
    matches = verdict.pairing.matches.get(step.ports[0])
    if matches and not any(plain_name(call) == "detach" for call in matches):
        raise fault_at(step, "the module does not call `detach` here")


def _check_statistics(step: SpecStep, call: fx.Node) -> None:
    assert step.op is not None
    settings = dict(step.op)
    if not settings["track_running_stats"]:
        return
    see = f"see {describe(call)}"
    if plain_name(call) != "batch_norm" or not arguments(call)["training"]:
        raise fault_at(step, f"the module keeps its statistics frozen; {see}")
    layer = facts(call).stack[-1].module
    # Without a momentum, the layer passes the share that this batch has in a plain average.
    momentum = layer.momentum if isinstance(layer, AnyBatchNorm) else arguments(call)["momentum"]
    if momentum != settings["momentum"]:
        sides = f"{show(momentum)} in the module, but {show(settings['momentum'])} in the spec"
        raise fault_at(step, f"`momentum` is {sides}; {see}")
