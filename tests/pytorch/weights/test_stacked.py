"""Numbered copies that a checkpoint keeps in one tensor."""

import pytest
import torch

import nnspec

SPEC = """
params: {count: 3}
inputs: {x: [5, 4]}
nodes:
  scores: {op: Linear, out_features: count}
  best:   {op: TopK, k: 1}
  mix:    {op: Expert, from: x, experts: count, route: [best.indices, best.values]}
blocks:
  Expert:
    nodes:
      up:   {op: Linear, repeat: 2, out_features: 4}
      down: {op: Linear, out_features: 2}
weights:
  rename: {"mix.{e}.up.{n}": mix.ups, "mix.{e}": mix}
  fused: [ups]
  transposed: [ups]
  stacked: [mix]
"""


@pytest.mark.parametrize("count", [2, 3])
def test_saving_fuses_and_transposes_each_copy_and_then_stacks_them(load, count):
    arch = load(SPEC, count=count)
    model = arch.build()
    saved = arch.save_weights(model)
    assert saved["mix.ups.weight"].shape == (count, 4, 8)
    for index, expert in enumerate(model.mix):
        first, second = expert.up
        assert saved["mix.ups.weight"][index].equal(torch.cat([first.weight, second.weight]).T)
        assert saved["mix.ups.bias"][index].equal(torch.cat([first.bias, second.bias]))
        assert saved["mix.down.weight"][index].equal(expert.down.weight)


@pytest.mark.parametrize("count", [1, 3, 12])
@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
def test_it_loads_back(load, tmp_path, suffix, count):
    arch, path = load(SPEC, count=count), tmp_path / f"w{suffix}"
    source, model = arch.build(), arch.build("meta")
    arch.save_weights(source, path)
    assert arch.load_weights(model, path).loaded["mix.0.down.bias"] == "mix.down.bias"
    torch.testing.assert_close(model.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_another_number_of_copies_is_refused_with_the_setting_that_fits(load):
    arch, other = load(SPEC), load(SPEC, count=5)
    with pytest.raises(nnspec.WeightsError, match="would fit with `--set count=5`"):
        arch.load_weights(arch.build(), other.save_weights(other.build()))


def test_copies_under_one_key_ask_for_stacked(load):
    arch = load(SPEC.replace("stacked: [mix]", ""))
    with pytest.raises(nnspec.WeightsError, match=r"`mix\.1\.down\.weight`.*under `stacked`"):
        arch.save_weights(arch.build())


def test_copies_of_different_shapes_cannot_be_stacked(load):
    arch = load(
        "inputs: {x: [4]}\nnodes: {fc: {op: Linear, repeat: 2, out_features: 4 + i}}\n"
        "weights: {rename: {'fc.{n}': fc}, stacked: [fc]}"
    )
    with pytest.raises(nnspec.WeightsError, match=r"`fc\.0\.weight` and `fc\.1\.weight`.*differ"):
        arch.save_weights(arch.build())
