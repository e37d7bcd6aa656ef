"""What a run in training mode adds to the graph of evaluation: dropout, and stopped gradients.

The two runs are lined up by `Place`. Each addition lies on a wire that both of them have.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import fx

from nnspec.importing.modules.places import Place, places
from nnspec.pytorch.capture import Captured, Facts, arguments, facts, plain_name
from nnspec.pytorch.capture.steady import sample_drops
from nnspec.pytorch.private import OpOverload


class Addition(NamedTuple):
    op_name: str
    arguments: dict[str, Any]
    origin: Facts  # of the call that makes it


@dataclass
class Training:
    rates: dict[Place, float] = field(default_factory=dict)  # of attention's dropout
    # By the places of a wire's source and its reader.
    additions: dict[tuple[Place, Place], list[Addition]] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)  # each as evaluation names it
    other_draws: list[Facts] = field(default_factory=list)  # that the spec does not have


def compare_modes(evaluated: Captured, trained: Captured) -> Training:
    known, place_of = set(places(evaluated).values()), places(trained)
    found, kept = Training(), set[fx.Node]()
    added: dict[fx.Node, tuple[fx.Node, Addition]] = {}  # by result, each with its source
    for drop in sample_drops(trained):
        if place_of[drop.draw] not in known:
            addition = Addition("StochasticDepth", {"p": drop.rate}, facts(drop.draw))
            added[drop.result] = drop.source, addition
            kept.add(drop.draw)
    for node, place in place_of.items():
        given = arguments(node) if isinstance(node.target, OpOverload) else {}
        if place in known and given.get("dropout_p"):
            found.rates[place] = given["dropout_p"]
        elif place not in known and plain_name(node) == "dropout":
            added[node] = given["input"], Addition("Dropout", {"p": given["p"]}, facts(node))
        elif place not in known and _is_draw(node) and node not in kept:
            found.other_draws.append(facts(node))

    def before_additions(node: fx.Node) -> tuple[fx.Node, list[Addition]]:
        chain: list[Addition] = []
        while node in added:
            node, addition = added[node]
            chain.insert(0, addition)
        return node, chain

    stopped = set(_stopped(trained))
    for node, place in place_of.items():
        for operand in node.all_input_nodes if place in known else ():
            source, chain = before_additions(operand)
            if source in stopped and facts(node).tracks_gradients:
                shared = tuple(call for call in facts(node).stack if call in facts(source).stack)
                chain.insert(0, Addition("Detach", {}, replace(facts(node), stack=shared)))
            if chain and source in place_of:
                found.additions[place_of[source], place] = chain
    found.outputs = _common_outputs(
        evaluated, {n: before_additions(x)[0] for n, x in trained.outputs.items()}, place_of
    )
    return found


def _common_outputs(
    evaluated: Captured, outputs: Mapping[str, fx.Node], place_of: Mapping[fx.Node, Place]
) -> dict[str, str]:
    usual = places(evaluated)
    names = {usual.get(node): name for name, node in evaluated.outputs.items()}
    found = (
        (name, names.get(place_of[node])) for name, node in outputs.items() if node in place_of
    )
    return {name: other for name, other in found if other is not None}


def _is_draw(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _stopped(trained: Captured) -> Iterator[fx.Node]:
    """The floats that were made under `no_grad`, from something that would have had a gradient."""
    learns: set[fx.Node] = set()
    for node in trained.graph.nodes:
        known = facts(node)
        if known.dtype is not None and not known.dtype.is_floating_point:
            continue
        if node.op == "placeholder" or node.target in trained.parameters:
            learns.add(node)
        elif not learns.isdisjoint(node.all_input_nodes):
            learns.add(node)
            if not known.tracks_gradients:
                yield node
