"""Ops that a generated module defines for itself, beyond what their random draws show."""

import pytest
import torch
from support.tensors import assert_same, random_tensor, randomised
from torch import nn
from torch.utils._pytree import tree_leaves

import nnspec
from nnspec.compiler.graph.expanded import Expanded
from nnspec.pytorch.build import load_module
from nnspec.pytorch.sensitive import sensitise

TAGGER = """
    inputs: {x: [5, 3]}
    nodes:
      rnn:  {op: LSTM, hidden_size: 4, num_layers: 2, bidirectional: true, dropout: 0.2}
      tags: {op: Linear, from: rnn.output, out_features: 2}
"""


class Tagger(nn.Module):
    def __init__(self, dropout=0.2):
        super().__init__()
        self.rnn = nn.LSTM(3, 4, 2, dropout=dropout, bidirectional=True, batch_first=True)
        self.tags = nn.Linear(8, 2)

    def forward(self, x):
        return self.tags(self.rnn(x)[0])


def test_a_recurrent_layer_takes_pytorch_s_weights_and_any_length(load):
    arch, theirs = load(TAGGER), randomised(Tagger().double())
    model = arch.build(dtype=torch.float64).eval()
    model.load_state_dict(theirs.state_dict())
    x = random_tensor([3, 11, 3])
    assert_same(model(x), theirs(x))
    assert_same(arch.optimize(model)(x), theirs(x))


def test_the_dropout_between_recurrent_layers_is_compared(load):
    load(TAGGER).verify(Tagger(), training=True)
    with pytest.raises(nnspec.VerificationError, match=r"`dropout` is 0\.5 in the module"):
        load(TAGGER).verify(Tagger(0.5), training=True)


@pytest.mark.parametrize("reader", ["op: Linear, out_features: 2", "op: Add, from: [x, rnn]"])
def test_several_results_read_as_one_tensor_get_a_hint(reader, load):
    spec = TAGGER.replace("op: Linear, from: rnn.output, out_features: 2", reader)
    with pytest.raises(nnspec.SpecError, match=r"read one of them, as `rnn\.output`"):
        load(spec)


def test_an_edited_helper_is_not_taken_on_trust(load):
    arch = load(TAGGER)
    arch.verify(load_module(arch.source()).build())
    edited = arch.source().replace("return output,", "return -output,")
    with pytest.raises(nnspec.VerificationError):
        arch.verify(load_module(edited).build())


def test_a_block_with_a_helper_s_name_is_still_that_block(load):
    arch = load("""
        inputs: {x: [3]}
        nodes: {a: {op: LSTM}}
        blocks: {LSTM: {nodes: {gate: {op: Linear, out_features: 2}}}}
    """)
    assert list(arch.build().state_dict()) == ["a.gate.weight", "a.gate.bias"]
    arch.verify(arch.build())


def test_a_frozen_norm_stays_as_it_is_in_training(load):
    model = load("inputs: {x: [3, 4, 4]}\nnodes: {norm: {op: FrozenBatchNorm2d}}").build()
    x = torch.randn(2, 3, 4, 4)
    wanted = sensitise(model, x)(x)
    assert not torch.allclose(wanted, x, atol=0.1)
    assert torch.equal(model.train()(x), wanted) and torch.equal(model.eval()(x), wanted)


class TimeFirst(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.rnn = layer

    def forward(self, x):
        output, last = self.rnn(x.transpose(0, 1))
        return output.transpose(0, 1), tree_leaves(last)[0][-1]


class TwoSteps(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        return self.cell(x[:, 1], self.cell(x[:, 0]))


class Deformed(nn.Module):
    def __init__(self, masked):
        super().__init__()
        ops = pytest.importorskip("torchvision.ops")
        self.moves = nn.Conv2d(5, 27, 3, padding=1)
        self.conv, self.masked = ops.DeformConv2d(5, 4, 3, padding=1, bias=masked), masked

    def forward(self, x):
        offset, mask = self.moves(x := x[..., None].expand(-1, -1, -1, 4)).split([18, 9], 1)
        return self.conv(x, offset, mask.sigmoid() if self.masked else None)


@pytest.mark.parametrize(
    ("make", "op"),
    [
        (Tagger, "LSTM"),
        (lambda: TimeFirst(nn.GRU(3, 4, 2)), "GRU"),
        (lambda: TimeFirst(nn.LSTM(3, 4, bidirectional=True)), "LSTM"),
        (lambda: TwoSteps(nn.LSTMCell(3, 4)), "LSTM"),
        (lambda: TwoSteps(nn.GRUCell(3, 4, bias=False)), "GRU"),
        (lambda: TwoSteps(nn.RNNCell(3, 4, nonlinearity="relu")), "RNN"),
        (lambda: Deformed(masked=True), "DeformConv2d"),
        (lambda: Deformed(masked=False), "DeformConv2d"),
    ],
)
def test_other_people_s_layers_are_imported(make, op):
    module, x = randomised(make().double()), random_tensor([2, 5, 3])
    arch = nnspec.from_module(module, x)
    twin = arch.build(dtype=torch.float64).eval()
    arch.load_weights(twin, module.state_dict())
    assert_same(tree_leaves(twin(x)), tree_leaves(module(x)))
    assert op in {step.op.op_name for step in Expanded(arch.checked).steps}
    assert arch.parameters == sum(weight.numel() for weight in module.parameters())
