"""Recovery from flat graphs that no framework made."""

import subprocess
import sys
from pathlib import Path

from nnspec.compiler.graph.flat import Port
from nnspec.compiler.ops import PRIMITIVES, Op
from nnspec.core.tensors import Bundle, Tensor
from nnspec.importing.recover.pipeline import recover_spec
from nnspec.importing.recover.steps import Origin, Program, Scope, ScopedStep

ROOT = Scope("", 0, "Net", "Net")
ORIGIN = Origin(ROOT, "net.onnx", ["tokens"], saved_keys=["unused.weight"])
NET = """\
nnspec: 1
name: net
title: Net
source: net.onnx

params: {length: 5}

inputs:
  tokens: [length, 4]

nodes:
  layers: {op: Unit, repeat: 3, hidden: 8 if i == 0 else 6}
outputs: {output: layers}

blocks:
  Unit:
    params: {hidden}
    nodes:
      up:   {op: Linear, out_features: hidden, bias: false}
      down: {op: Linear, out_features: 4, bias: false}
      add:  {op: Add, from: [x, down]}

weights:
  rename:
    up: Up
  ignore: [unused]
"""


def applied(op, operands, scope, **origin):
    return ScopedStep(op, operands, op.infer([x.tensor for x in operands]), scope, **origin)


def residual_net(length):
    tokens, steps = ScopedStep(None, [], Tensor((length, 4))), []
    x = Port(tokens)
    for index, hidden in enumerate([8, 6, 6]):
        unit = Scope(f"layers.{index}", 0, "Unit", "Unit", arguments={"hidden": hidden})
        y = x
        for name, width in (("Up", hidden), ("down", 4)):
            layer = Scope(f"{unit.path}.{name}", 0, "Gemm", "Gemm", is_builtin=True)
            op = PRIMITIVES["Linear"].of(out_features=width, bias=False)
            weights = {"weight": f"{layer.path}.weight"}
            steps.append(applied(op, [y], (ROOT, unit, layer), weights=weights))
            y = Port(steps[-1])
        steps.append(applied(PRIMITIVES["Add"].of(), [x, y], (ROOT, unit)))
        x = Port(steps[-1])
    return Program([tokens], steps, {"": x})


def test_a_spec_is_recovered_where_torch_cannot_be_imported():
    code = (
        "import sys; sys.modules['torch'] = None; from test_recover import *;"
        "print(recover_spec([residual_net(5), residual_net(9)], ORIGIN).text, end='')"
    )
    command = [sys.executable, "-c", code]
    run = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert run.stdout == NET, run.stderr


def test_nested_results_keep_their_types_and_go_by_their_names(monkeypatch):
    monkeypatch.setitem(PRIMITIVES, "Ranked", Op)  # so that it is removed afterwards

    class Ranked(Op):
        def infer(self, inputs):
            places = Tensor(inputs[0].shape, "int")
            return Bundle((inputs[0], Bundle((places, inputs[0]))), ("values", "state"))

    tokens = ScopedStep(None, [], Tensor((5,)))
    ranked = applied(Ranked(), [Port(tokens)], (ROOT,))
    # It makes floats of integers, so it would be dropped as idle if its operand were floats.
    cast = applied(PRIMITIVES["Mul"].of(other=1.0), [Port(ranked, (1, 0))], (ROOT,))
    outputs = {"best": Port(ranked, (0,)), "places": Port(cast)}
    text = recover_spec([Program([tokens], [ranked, cast], outputs)], ORIGIN).text
    assert "{op: Mul, from: ranked.state.0, other: 1.0}" in text
    assert "outputs: {best: ranked.values, places: mul}" in text
