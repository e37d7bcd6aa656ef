"""Transposed, fused and batched tensors, constants, aliases and other layouts."""

import pytest
import torch

import nnspec

SPEC = """
params: {width: 4, causal: true, tied: true}
inputs: {x: [2, width]}
nodes:
  token: {op: Parameter, shape: [1, width], init: normal}
  q:     {op: Linear, from: x, out_features: width}
  k:     {op: Linear, out_features: 2}
  v:     {op: Linear, out_features: width}
  out:   {op: Linear, out_features: width}
  head:  {op: Linear, out_features: width, bias: false, when: not tied}
  sum:   {op: Add, from: [head, token]}
weights:
  rename: {q: qkv, k: qkv, v: value, out: proj, head: lm_head}
  fused: [qkv]
  transposed: [qkv, proj]
  batched: [token]
  constants:
    mask: {value: 1 if causal else 0, shape: [3], required: true}
    ids: {value: "[0, width]", dtype: int}
  aliases: {lm_head.weight: out.weight}
  layouts:
    apart: {rename: {q: query, k: key}, constants: {ids: null}}
"""
BARE = "inputs: {x: [2]}\nnodes: {fc: {op: Linear, out_features: 2}}\n"


def same(first, second):
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


@pytest.fixture
def arch(load):
    return load(SPEC)


def test_saving_fuses_then_transposes_and_adds_what_the_model_lacks(arch):
    model = arch.build()
    wanted = {
        "token": model.token.view(1, 1, 4),
        "qkv.weight": torch.cat([model.q.weight.T, model.k.weight.T], 1),
        "qkv.bias": torch.cat([model.q.bias, model.k.bias]),
        "value.weight": model.v.weight,
        "value.bias": model.v.bias,
        "proj.weight": model.out.weight.T,
        "proj.bias": model.out.bias,
        "lm_head.weight": model.out.weight,
        "mask": torch.ones(3),
        "ids": torch.tensor([0, 4]),
    }
    saved = arch.save_weights(model)
    assert same(saved, wanted)
    assert (saved["ids"].dtype, saved["mask"].dtype) == (torch.int64, torch.float32)


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("names", ["own", "renamed", "apart"])
def test_each_layout_is_recognised_and_loads_back(arch, tmp_path, names, device, suffix):
    source, model, path = arch.build(), arch.build(device), tmp_path / f"w{suffix}"
    arch.save_weights(source, path, names=names)
    assert arch.load_weights(model, path).layout == names
    assert same(model.state_dict(), source.state_dict())


def test_an_alias_must_equal_its_original_and_may_be_absent_or_stand_for_it(arch):
    source = arch.build()
    for dropped in ("lm_head.weight", "proj.weight"):
        state, model = arch.save_weights(source), arch.build()
        del state[dropped]
        arch.load_weights(model, state)
        assert same(model.state_dict(), source.state_dict())
    state = arch.save_weights(source) | {"lm_head.weight": torch.ones(4, 4)}
    with pytest.raises(nnspec.WeightsError, match=r"(?s)differs from proj.*`--set tied=false`"):
        arch.load_weights(model, state)


def test_an_alias_gives_way_to_a_weight_of_that_name(load):
    arch = load(SPEC, tied=False)
    model = arch.build()
    assert arch.save_weights(model)["lm_head.weight"].equal(model.head.weight)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("mask", "hint"), [([0, 0, 0], "`--set causal=false`"), ([1, 0.5, 0], "no variant or setting")]
)
def test_a_required_constant_must_agree(arch, mask, hint, strict):
    model = arch.build()
    with pytest.raises(nnspec.WeightsError, match=f"(?s)mask holds .*{hint}"):
        arch.load_weights(
            model, arch.save_weights(model) | {"mask": torch.tensor(mask)}, strict=strict
        )


def test_other_constants_may_differ_and_any_may_be_absent(arch):
    model = arch.build()
    state = arch.save_weights(model) | {"ids": torch.ones(9)}
    del state["mask"]
    assert arch.load_weights(model, state).ignored == ("ids", "lm_head.weight")


def test_square_matrices_under_the_same_keys_are_not_guessed_at(load):
    arch = load(BARE + "weights: {transposed: [fc]}")
    model = arch.build()
    with pytest.raises(nnspec.WeightsError, match=r"either way.*`own` or `renamed`"):
        arch.load_weights(model, model.state_dict())


def test_a_child_inherits_every_rule_and_lays_its_layouts_over_its_parents(write, load):
    write(f"nnspec: 1\nname: base{SPEC}", "base.yaml")
    arch = load("""
        extends: base
        weights:
          rename: {v: val}
          transposed: [val]
          aliases: {lm_head.weight: null}
          layouts: {apart: {rename: {k: keys}}}
        """)
    state = arch.save_weights(arch.build(), names="apart")
    assert {key.partition(".")[0] for key in state} == {
        "token",
        "query",
        "keys",
        "val",
        "proj",
        "mask",
    }
    assert (state["val.weight"].shape, state["token"].shape) == ((2, 4), (1, 1, 4))


def test_a_resolved_spec_keeps_its_layouts(arch, write):
    again, model = nnspec.load(write(arch.resolved(), "again.yaml")), arch.build()
    for names in ("renamed", "apart"):
        assert same(again.save_weights(model, names=names), arch.save_weights(model, names=names))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("constants: {a: {shape: [2]}}", "needs a `value`"),
        ("constants: {a: {value: ones}}", "must be a number or a flat list"),
        ("constants: {a: {value: 0.5, dtype: int}}", "must be an integer"),
        ("constants: {a: {value: 1, shape: 2}}", "must be a list of sizes"),
        ("constants: {a: {value: [1, 2], shape: [3]}}", "2 values do not fill"),
        ("constants: {a: {value: 1, required: yes}}", "`true` or `false`"),
        ("constants: {a: {value: depth + 1}}", "unknown name `depth`"),
        ("layouts: {own: {}}", "cannot be named `own`"),
        ("layouts: {a: {layouts: {}}}", "unknown key `layouts`"),
        ("layouts: {a: {rename: {fc: '{depth}'}}}", "unknown name `depth`"),
        ("transposed: ['fc.*']", "is not part of a key"),
        ("aliases: {b: fc.wieght}", "did you mean `fc.weight`"),
        ("rename: {weight: w, bias: w}, fused: [w]", "cannot be joined"),
    ],
)
def test_a_wrong_rule_is_named(load, rules, message):
    with pytest.raises(nnspec.NnspecError, match=message):
        arch = load(f"{BARE}weights: {{{rules}}}")
        arch.save_weights(arch.build())


def test_a_param_that_follows_another_by_default_is_suggested_too(load):
    spec = """
        params: {classes: 2, tower: "min(classes, 100)"}
        inputs: {x: [3]}
        nodes:
          a: {op: Linear, out_features: "max(7, tower)"}
          b: {op: Linear, out_features: classes}
        """
    arch = load(spec)
    with pytest.raises(nnspec.WeightsError, match="would fit with `--set tower=80`"):
        arch.load_weights(arch.build(), load(spec, tower=80).build().state_dict())
    wide = load(spec, classes=80)
    with pytest.raises(nnspec.WeightsError, match="`--set classes=2 --set tower=80`"):
        wide.load_weights(wide.build(), load(spec, tower=80).build().state_dict())
