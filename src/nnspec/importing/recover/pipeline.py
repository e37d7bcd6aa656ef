"""From flat graphs of one model, or of several settings of it, to the text of its spec."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.flat import Port
from nnspec.compiler.language.loader import read_spec
from nnspec.compiler.language.printing import spec_text
from nnspec.compiler.resolve import override, resolve
from nnspec.core.diagnostics import NnspecError
from nnspec.importing.recover.arithmetic import fold_arithmetic, fold_preprocessing
from nnspec.importing.recover.blocks import Block, find_blocks
from nnspec.importing.recover.family import Family, Member, UnfitError, as_params
from nnspec.importing.recover.functions import fold_plumbing
from nnspec.importing.recover.naming.all import name_all
from nnspec.importing.recover.params import write_settings
from nnspec.importing.recover.remarks import add_remarks
from nnspec.importing.recover.sizes import SizeBoundError, free_axes, generalise, merge
from nnspec.importing.recover.spelling import distinct, legal
from nnspec.importing.recover.steps import (
    Origin,
    Program,
    Reading,
    Scope,
    ScopedStep,
    common_scope,
    identity,
)
from nnspec.importing.recover.tidy import tidy
from nnspec.importing.recover.tree import chain_joins, grow
from nnspec.importing.recover.writer import spec_data


class Recovered(NamedTuple):
    text: str
    checked: Model


def recover_spec(programs: Sequence[Program], origin: Origin) -> Recovered:
    """`programs` are the model at each input size that was tried, with the example's first.

    They are left as they are. Raises `SizeBoundError` if no one spec follows them all.
    """
    return recover_family([Member(programs, origin)])


def recover_family(members: Sequence[Member], shown: Mapping[str, Any] | None = None) -> Recovered:
    """One spec for them all. Raises `UnfitError` for the arguments that no formulas follow.

    `shown` are the arguments that the spec is to have, if not those of the first member.
    """
    text = _text(members, shown, pinned=())
    # Nothing is known of other sizes on an axis that was not varied, so the spec must refuse them.
    checked = resolve(read_spec(text))
    first = (
        checked if shown is None else resolved_at(text, members[0].variant, members[0].arguments)
    )
    if unproven := _unproven_inputs(members[0].programs, first):
        text = _text(members, shown, pinned=unproven)
        checked = resolve(read_spec(text))
    return Recovered(text, checked)


def recover_sketch(program: Program, origin: Origin) -> Model:
    """The network alone, at one size and without rules for its checkpoints."""
    return resolve(read_spec(_text([Member([program], origin)], None, (), with_weights=False)))


def resolved_at(text: str, variant: str | None, arguments: Mapping[str, Any]) -> Model:
    settings = {name: override(name, value) for name, value in as_params(arguments).items()}
    return resolve(read_spec(text), variant, settings)


def is_wired_alike(first: Member, probe: Member, *others: Member) -> bool:
    """Whether only numbers tell a probe from the first member, or a test of its arguments does."""
    if _outline(probe) in map(_outline, (first, *others)):
        return True
    family = Family([first, *others, probe], any_numbers=True)
    try:
        _blocks(family, pinned=())
    except (NnspecError, SizeBoundError, UnfitError):
        return False
    return True


def check_fit(members: Sequence[Member]) -> None:
    """Raises `UnfitError` for what shows when each probe changes only one argument."""
    _blocks(Family(members, any_numbers=True), pinned=())


def _outline(member: Member) -> set[object]:
    """The ops of each kind of call."""
    if "outline" not in member.worked_out:
        calls: dict[tuple[Scope, ...], list[str]] = {}
        for step in _prepared(member, ()).steps:
            calls.setdefault(step.scope, []).append(step.op_name)
        member.worked_out["outline"] = {(x[-1].class_id, *names) for x, names in calls.items()}
    outline: set[object] = member.worked_out["outline"]
    return outline


def _prepared(member: Member, pinned: Sequence[int]) -> Program:
    """One program for all sizes, with its steps and scopes as the spec will have them."""
    if (key := tuple(pinned)) not in member.worked_out:
        program = merge(member.programs)
        tidy(program)
        generalise(program)
        for index in pinned:
            _pin(program, program.inputs[index], member.origin)
        if not program.steps:
            _add_identity(program, member.origin)
        fold_plumbing(program)
        fold_preprocessing(program)
        fold_arithmetic(program)
        chain_joins(program)
        add_remarks(program)
        member.worked_out[key] = program
    prepared: Program = member.worked_out[key]
    return prepared


def _text(
    members: Sequence[Member],
    shown: Mapping[str, Any] | None,
    pinned: Sequence[int],
    with_weights: bool = True,
) -> str:
    family = Family(members)
    data = spec_data(_blocks(family, pinned), family, shown, with_weights)
    family.check()
    return spec_text(data, family.first.origin.notes)


def _blocks(family: Family, pinned: Sequence[int]) -> list[Block]:
    roots = [grow(_prepared(member, pinned), member) for member in family.members]
    blocks, first = find_blocks(roots), family.first
    inputs = distinct([legal(name) for name in first.origin.input_names])
    name_all(blocks, inputs, _output_names(list(first.programs[0].outputs)))
    write_settings(blocks, family)
    family.check()
    return blocks


def _add_identity(program: Program, origin: Origin) -> None:
    """A spec needs a node, even if the model only returns its input."""
    name, port = next(iter(program.outputs.items()))
    step = identity(port, (origin.root,))
    program.steps, program.outputs[name] = [step], Port(step)


def _output_names(keys: list[str]) -> list[str]:
    """A key is empty for a lone tensor, and a number for an item of a tuple."""
    if all(re.match(r"0[._][a-z]", key) for key in keys):  # a list of one dict
        keys = [key[2:] for key in keys]
    return distinct([legal(re.sub(r"^(?=\d|$)", "output", key)) for key in keys])


def _unproven_inputs(programs: Sequence[Program], checked: Model) -> list[int]:
    """Those with an axis that was never varied, yet on which the spec would take any size."""
    found = []
    for index, axes in enumerate(checked.axes.values()):
        shapes = (Port(program.inputs[index]).tensor.shape for program in programs)
        tried = zip(axes, zip(*shapes, strict=True), strict=True)
        if any(len(set(sizes)) == 1 and not axis.pinned for axis, sizes in tried):
            found.append(index)
    return found


def _pin(program: Program, source: ScopedStep, origin: Origin) -> None:
    """A reshape to sizes that are written out makes the model refuse any others."""
    x = Port(source)
    shape: list[int | Reading] = list(x.tensor.shape)
    for axis in free_axes(x):
        shape[axis] = Reading(f"{{0}}.shape[{axis + 1}]")
    readers = [step for step in program.steps if x in step.operands]
    scope = reduce(common_scope, [step.scope for step in program.steps] or [(origin.root,)])
    pin = replace(source, operands=[x], reads=[x] if free_axes(x) else [], scope=scope)
    pin.name = "fixed_size"
    pin.set_op("Reshape", shape=tuple(shape))
    for step in readers:
        step.operands = [Port(pin) if port == x else port for port in step.operands]
    program.steps.insert(0, pin)
