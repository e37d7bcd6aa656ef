"""From flat graphs of one model to the text of its spec."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.flat import Port
from nnspec.compiler.language.loader import read_spec
from nnspec.compiler.language.printing import spec_text
from nnspec.compiler.resolve import resolve
from nnspec.importing.recover.blocks import find_blocks
from nnspec.importing.recover.naming import distinct, legal
from nnspec.importing.recover.params import write_settings
from nnspec.importing.recover.sizes import free_axes, generalise, merge
from nnspec.importing.recover.steps import Origin, Program, Reading, ScopedStep
from nnspec.importing.recover.tidy import tidy
from nnspec.importing.recover.tree import grow
from nnspec.importing.recover.writer import spec_data


class Recovered(NamedTuple):
    text: str
    checked: Model


def recover_spec(programs: Sequence[Program], origin: Origin) -> Recovered:
    """`programs` are the model at each input size that was tried, with the example's first.

    They are left as they are. Raises `SizeBoundError` if no one spec follows them all.
    """
    recovered = _recovered(programs, origin, pinned=())
    # Nothing is known of other sizes on an axis that was not varied, so the spec must refuse them.
    if unproven := _unproven_inputs(programs, recovered.checked):
        return _recovered(programs, origin, pinned=unproven)
    return recovered


def _recovered(programs: Sequence[Program], origin: Origin, pinned: Sequence[int]) -> Recovered:
    program = merge(programs)
    tidy(program)
    generalise(program)
    for index in pinned:
        _pin(program, program.inputs[index])
    if not program.steps:
        _add_identity(program, origin)
    inputs = distinct([legal(name) for name in origin.input_names])
    outputs = distinct([_output_name(key) for key in program.outputs])
    blocks = find_blocks(grow(program, origin.root), inputs, outputs)
    write_settings(blocks)
    text = spec_text(spec_data(blocks, origin), origin.notes)
    return Recovered(text, resolve(read_spec(text)))


def _add_identity(program: Program, origin: Origin) -> None:
    """A spec needs a node, even if the model only returns its input."""
    name, port = next(iter(program.outputs.items()))
    step = ScopedStep(None, [port], port.tensor, (origin.root,))
    step.set_op("Identity")
    step.other_results = port.step.other_results
    program.steps, program.outputs[name] = [step], Port(step)


def _output_name(key: str) -> str:
    """The key is empty for a lone tensor, and a number for an item of a tuple."""
    return legal(re.sub(r"^(?=\d|$)", "output", key))


def _unproven_inputs(programs: Sequence[Program], checked: Model) -> list[int]:
    """Those with an axis that was never varied, yet on which the spec would take any size."""
    found = []
    for index, axes in enumerate(checked.axes.values()):
        shapes = (Port(program.inputs[index]).tensor.shape for program in programs)
        tried = zip(axes, zip(*shapes, strict=True), strict=True)
        if any(len(set(sizes)) == 1 and not axis.pinned for axis, sizes in tried):
            found.append(index)
    return found


def _pin(program: Program, source: ScopedStep) -> None:
    """A reshape to sizes that are written out makes the model refuse any others."""
    x = Port(source)
    shape: list[int | Reading] = list(x.tensor.shape)
    for axis in free_axes(x):
        shape[axis] = Reading(f"{{0}}.shape[{axis + 1}]")
    pin = replace(source, operands=[x], reads=[x], name="fixed_size")
    pin.set_op("Reshape", shape=tuple(shape))
    for step in program.steps:
        step.operands = [Port(pin) if port == x else port for port in step.operands]
    program.steps.insert(0, pin)
