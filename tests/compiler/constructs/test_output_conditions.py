"""An output with a `when` exists only if that is true."""

import pytest
import torch

import nnspec

PARENT = """
nnspec: 1
name: parent
params: {extra: false}
inputs: {x: [4]}
nodes:
  body:  {op: Body}
  heads: {op: Linear, each: body, out_features: 2}
  more:  {op: ReLU, from: body.early, when: extra, else: none}
outputs: {heads, more: {from: more, when: extra}}
blocks:
  Body:
    nodes:
      early: {op: Linear, out_features: 3}
      a:     {op: Tanh}
      b:     {op: Sigmoid}
    outputs: {a, b, early: {from: early, when: extra}}
"""
X = torch.ones(1, 4)


def test_the_output_is_there_only_if_its_condition_holds():
    off, on = nnspec.loads(PARENT), nnspec.loads(PARENT, extra=True)
    assert len(off.build()(X)) == 2 and isinstance(off.build()(X), list | tuple)
    found = on.build()(X)
    assert len(found["heads"]) == 3 and found["more"].shape == (1, 3)
    for arch in (off, on):
        assert not arch.warnings
        arch.verify()


def test_a_child_with_other_nodes_does_not_inherit_it(write, load):
    write(PARENT, "parent.yaml")
    arch = load("extends: parent\nnodes:\n  heads: {op: Linear, out_features: 5}")
    assert arch.build()(X).shape == (1, 5)


def test_an_insert_moves_its_reference_but_not_its_condition(write, load):
    write(PARENT.replace("extra", "more"), "parent.yaml")
    edit = "more: {insert: {wide: {op: Linear, out_features: 7}}}"
    arch = load(f"extends: parent\nedits:\n  {edit}", more=True)
    assert arch.build()(X)["more"].shape == (1, 7)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("{from: y, when: false}", "needs an output, but every `when` is false"),
        ("{from: y, when: 1}", "`when` must be true or false"),
        ("{from: y}", "`when` is missing"),
        ("{from: y, wen: true}", "did you mean `when`"),
    ],
)
def test_a_wrong_one_is_refused(load, output, message):
    with pytest.raises(nnspec.SpecError, match=message):
        load(f"inputs: {{x: [4]}}\nnodes: {{y: {{op: ReLU}}}}\noutputs: {{y: {output}}}")
