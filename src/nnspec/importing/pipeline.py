"""From a module to a spec that has been shown to compute the same thing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.flat import Port
from nnspec.compiler.language.loader import read_spec
from nnspec.compiler.resolve import resolve
from nnspec.core.diagnostics import NnspecError, SpecError, WeightsError
from nnspec.importing.checking import MismatchError, check
from nnspec.importing.modules.batch import BATCH
from nnspec.importing.modules.translate import batch_axes, located, translate
from nnspec.importing.modules.trials import Example, Subject, Trial
from nnspec.importing.recover.blocks import find_blocks
from nnspec.importing.recover.naming import class_name, distinct, legal
from nnspec.importing.recover.params import write_settings
from nnspec.importing.recover.sizes import SizeBoundError, generalise, merge
from nnspec.importing.recover.steps import (
    Program,
    Reading,
    ScopedStep,
    Varying,
    axis_sizes,
    number,
)
from nnspec.importing.recover.tidy import tidy
from nnspec.importing.recover.tree import grow
from nnspec.importing.recover.writer import Header, Input, spec_text
from nnspec.pytorch.capture import RunError


class Proved(NamedTuple):
    checked: Model
    text: str
    notes: list[str]
    difference: float


def import_module(
    module: nn.Module, example: Example, name: str | None = None, follow_branches: bool = False
) -> Proved:
    subject = Subject(module, example)
    try:
        own = subject.run(subject.shapes, 1, {})
    except RunError:  # some modules squeeze a batch of 1 away
        own = subject.run(subject.shapes, BATCH + 1, {})
    notes = _branches(own, follow_branches)
    notes += _left_out(own)
    if not own.captured.outputs:
        raise NnspecError("the module returns no tensor")
    try:
        weights = subject.sensitive_weights()
    except Exception:  # whatever the module's own code raises; a capture says where
        subject.run(subject.shapes, BATCH, {})
        raise
    main = subject.run(subject.shapes, BATCH, weights)
    axes = batch_axes(main.captured, own.captured)
    program = translate(main.captured, module, axes)
    notes += _unloaded(program, module)
    why = "the module takes no other size that was tried"
    if others := subject.other_sizes(weights):
        try:
            runs = [program, *(translate(trial.captured, module, axes) for trial in others)]
            return _proven(subject, runs, [own, main, *others], name, notes)
        except SizeBoundError as error:
            why = str(error)
        except NnspecError:
            why = "the module changes with the size in a way that a spec cannot follow"
    try:
        return _proven(
            subject, [program], [own, main], name, [*notes, f"The size is fixed: {why}."]
        )
    except (MismatchError, SpecError, WeightsError) as error:
        raise NnspecError(
            f"the imported spec failed its check, so it is not kept:\n{error}"
        ) from error


def _branches(trial: Trial, follow: bool) -> list[str]:
    places = [located(x.stack, x.line) for x in trial.captured.reads if x.from_inputs]
    if places and not follow:
        raise NnspecError(
            f"the code {places[0]} depends on the values of its input, and a spec cannot branch;"
            " to import only the path that the example takes, pass --follow-branches"
            " (`follow_branches=True`)"
        )
    modules = dict.fromkeys(place.rpartition(" at ")[0] or place for place in places)
    return [f"Only the example's path is followed {place}." for place in modules]


def _left_out(trial: Trial) -> list[str]:
    """What evaluation mode does not show."""
    modules = [call.module for call in trial.captured.calls]
    rates = {"StochasticDepth": "p", "DropPath": "drop_prob"}
    drops = any(getattr(x, rates.get(type(x).__name__, ""), 0) for x in modules)
    return ["Stochastic depth, which acts only in training, is left out."] * drops


def _unloaded(program: Program, module: nn.Module) -> list[str]:
    """The weights that the spec lacks, and those that only a checkpoint can fill."""
    used = {key for step in program.steps for key in step.weights.values()}
    tensors = dict(module.named_parameters(remove_duplicate=False))
    tied = {id(tensors[key]) for key in used & tensors.keys()}
    unused = [key for key, tensor in tensors.items() if id(tensor) not in tied]
    sources = (step for step in program.steps if step.op_name == "Parameter")
    blank = [step.weights[""] for step in sources if "init" not in step.arguments]
    found = {"Left out, as no output needs it": unused, "Zero until weights are loaded": blank}
    return [
        f"{what}: `{keys[0]}`{f' and {len(keys) - 1} more' * (len(keys) > 1)}."
        for what, keys in found.items()
        if keys
    ]


def _proven(
    subject: Subject, runs: list[Program], trials: list[Trial], name: str | None, notes: list[str]
) -> Proved:
    text, free = _written(subject, runs, name, notes, ())
    checked = resolve(read_spec(text))
    axes = checked.axes.values()
    pairs = [(n, a in free[n], axis) for n, own in enumerate(axes) for a, axis in enumerate(own)]
    # Nothing is known of other sizes on an axis that was not varied, so the spec must refuse them.
    if unproven := {n for n, varied, axis in pairs if not (varied or axis.pinned)}:
        text, _ = _written(subject, runs, name, notes, sorted(unproven))
        checked = resolve(read_spec(text))
    return Proved(checked, text, notes, check(checked, subject.module, trials))


def _written(
    subject: Subject, runs: list[Program], name: str | None, notes: list[str], pins: Sequence[int]
) -> tuple[str, list[list[int]]]:
    """The spec, and the axes of each input that it leaves free."""
    program, kind = merge(runs), type(subject.module)
    tidy(program)
    generalise(program)
    free = [
        [
            axis
            for axis, sizes in enumerate(axis_sizes(Port(x)))
            if isinstance(number(sizes), Varying)
        ]
        for x in program.inputs
    ]
    for index in pins:
        _pin(program, program.inputs[index], free[index])
    if not program.steps:
        raise NnspecError("the module only returns its input")
    names = distinct([legal(given) for given in subject.names])
    outputs = [re.sub(r"^(?=\d|$)", "output", key) for key in program.outputs]
    blocks = find_blocks(grow(program, subject.module), names, distinct([*map(legal, outputs)]))
    write_settings(blocks)
    inputs = [
        Input(given, Port(x).tensor.shape, Port(x).tensor.dtype, axes)
        for given, x, axes in zip(names, program.inputs, free, strict=True)
    ]
    title = name or class_name(subject.module)
    slug = re.sub(r"[^\w.-]+", "-", title, flags=re.ASCII).strip("_.-").lower()[:80] or "model"
    source = f"{kind.__module__}.{kind.__name__}"
    header = Header(slug, title.replace("{", "{{").replace("}", "}}"), source, inputs, notes)
    return spec_text(header, blocks, subject.module.state_dict()), free


def _pin(program: Program, source: ScopedStep, free: list[int]) -> None:
    """A reshape to sizes that are written out makes the model refuse any others."""
    x = Port(source)
    shape = [
        Reading(f"{{0}}.shape[{a + 1}]") if a in free else n for a, n in enumerate(x.tensor.shape)
    ]
    pin = replace(source, operands=[x], reads=[x], name="fixed_size")
    pin.set_op("Reshape", shape=tuple(shape))
    for step in program.steps:
        step.operands = [Port(pin) if port == x else port for port in step.operands]
    program.steps.insert(0, pin)
