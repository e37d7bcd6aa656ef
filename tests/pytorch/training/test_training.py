"""Initial values, dropout and gradients."""

import pytest
import torch
from support.sensitive import difference, images, sensitise

import nnspec


def test_yolo9s_heads_start_at_their_priors():
    for head in nnspec.load("yolo9:t").build().head:
        assert (head.box2.bias.unique().tolist(), head.class2.bias.unique().tolist()) == (
            [1],
            [-10],
        )


def test_layers_start_at_the_values_that_the_spec_gives(load):
    model = load("""
        inputs: {ids: {shape: [5], dtype: int}}
        nodes:
          table: {op: Embedding, num_embeddings: 300, embedding_dim: 64, padding_idx: 0, weight_init: normal, weight_std: 0.02}
          stack: {op: Linear, repeat: 3, out_features: 64, weight_init: i, bias_init: -1.5}
          norms: {op: Scaled, repeat: 2, gain: 0.5 * i}
          plain: {op: Linear, out_features: 64}
        blocks:
          Scaled:
            params: {gain}
            nodes: {norm: {op: LayerNorm, weight_init: gain}}
    """).build()
    assert model.table.weight[1:].std().item() == pytest.approx(0.02, rel=0.05)
    assert not model.table.weight[0].any()
    assert [layer.weight.unique().item() for layer in model.stack] == [0, 1, 2]
    assert [layer.bias.unique().item() for layer in model.stack] == [-1.5] * 3
    assert [block.norm.weight.unique().item() for block in model.norms] == [0, 0.5]
    assert model.plain.bias.unique().numel() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bias: false, bias_init: 1", "has no bias"),
        ("weight_std: 0.1", "needs `weight_init: normal`"),
    ],
)
def test_an_initial_value_that_would_do_nothing_is_refused(load, arguments, message):
    with pytest.raises(nnspec.SpecError, match=message):
        load(f"inputs: {{x: [8]}}\nnodes: {{a: {{op: Linear, out_features: 2, {arguments}}}}}")


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("op", "kept_per_sample"), [("Dropout", 2), ("StochasticDepth", 1)])
def test_dropping_follows_train_and_eval(load, op, kept_per_sample, traced):
    arch = load(
        f"imports: [blocks]\ninputs: {{x: [4, 6, 6]}}\nnodes: {{drop: {{op: {op}, p: 0.25}}}}"
    )
    model = torch.fx.symbolic_trace(arch.build().eval()) if traced else arch.build()
    ones = torch.ones(2000, 4, 6, 6)
    torch.manual_seed(0)
    dropped = model.train()(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.75])
    assert dropped.mean().item() == pytest.approx(1, abs=0.05)
    assert {sample.unique().numel() for sample in dropped} == {kept_per_sample}
    assert model.eval()(ones).equal(ones)


def test_yolo9s_gradients_equal_the_references_in_training_mode():
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    batch = images(2, 64, 64)
    reference = sensitise(LibreYOLO9Model("t", nb_classes=3).double(), batch).train()
    arch = nnspec.load("yolo9:t", classes=3)
    model = arch.build(dtype=torch.float64)
    names = arch.load_weights(model, reference.state_dict()).loaded
    for maps in (model(batch)["raw"], reference(batch)):
        sum(level.sin().sum() for level in maps).backward()
    theirs = dict(reference.named_parameters())
    gradients = {key: weight.grad for key, weight in model.named_parameters()}
    assert difference(gradients, {key: theirs[names[key]].grad for key in gradients}) < 1e-9
