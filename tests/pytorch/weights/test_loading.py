import copy

import pytest
import torch

import nnspec
from nnspec.compiler.resolve.renaming import arrange, renamed_keys

SPEC = """
params: {depth: 2}
variants: {small: {}}
inputs: {x: [4, 3, 3]}
nodes:
  conv: {op: Conv2d, out_channels: 4, kernel_size: [1, 3]}
  bn:   {op: BatchNorm2d}
  gain: {op: Parameter, shape: [4, 1, 1], init: normal}
  out:  {op: Mul, from: [bn, gain]}
"""
PAIR = """
inputs: {x: [2]}
nodes:
  a: {op: Linear, out_features: 2}
  b: {op: Linear, out_features: 2}
"""


def with_rules(rename, ignore=""):
    return f"weights:\n  rename: {{{rename}}}\n  ignore: [{ignore}]\n"


def random_state(arch):
    state = arch.build().state_dict()
    return {key: (torch.rand(value.shape) + 1).to(value.dtype) for key, value in state.items()}


def values(state):
    return {key: value.tolist() for key, value in state.items()}


@pytest.fixture
def arch(load):
    return load(SPEC + with_rules("conv: stem.0, gain: gamma", "loss.table"))


@pytest.mark.parametrize(
    ("rules", "ours", "theirs"),
    [
        ("a: x", "a.b.a.weight", "x.b.x.weight"),  # at every segment
        ("a: x", "ab.ba.a_1.weight", "ab.ba.a_1.weight"),  # whole segments only
        ("a.b: x", "a.bc.aXb.a.b", "a.bc.aXb.x"),
        ("a: x, a.b: y", "a.b", "x.b"),  # the first rule, not the longest
        ("b: y, a.b: x", "a.b", "x"),  # left to right
        ("a: b, b: c", "a.b", "b.c"),  # a replacement is not scanned again
        ("a.b: x, b.c: y", "a.b.c", "x.c"),
        ("a: x.y.0", "a.weight", "x.y.0.weight"),
        ("a: ''", "a.b.a.weight", "b.weight"),
        ("'a{n}': 'x.{n - 1}'", "a12.a.ab", "x.11.a.ab"),  # digits, and at least one
        ("'a.{i}.b{n}': 'x{n}.{depth + i}'", "a.3.b0.bias", "x0.5.bias"),
        ("'a{depth}': 'x{depth}'", "a7", "x7"),  # a capture hides a param
        ("a: '{variant}'", "a.bias", "small.bias"),
        ("a: depth", "a.bias", "depth.bias"),  # the right is text
    ],
)
def test_rename_rules(load, rules, ours, theirs):
    assert renamed_keys(load(SPEC + with_rules(rules)).checked, [ours]) == {ours: theirs}


def test_a_childs_rules_come_first_and_its_parents_still_apply(write, load):
    rules = with_rules("'a{n}': parent, b: parent, c: kept", "old")
    write(f"nnspec: 1\nname: base{SPEC}{rules}", "base.yaml")
    child = load("extends: base\n" + with_rules("a1: child, b: own", "new")).checked
    assert renamed_keys(child, ["a1.a2.b.c"]) == {"a1.a2.b.c": "child.parent.own.kept"}
    assert [arrange(child, "renamed", {}).ignores(key) for key in ("old", "new", "other")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("renamed", [False, True])
def test_it_loads_our_keys_or_the_checkpoints(arch, device, renamed):
    state, model = random_state(arch), arch.build(device, torch.float64)
    names = {k: k.replace("conv", "stem.0").replace("gain", "gamma") for k in state}
    names = names if renamed else {key: key for key in state}
    report = arch.load_weights(model, {names[key]: value for key, value in state.items()})
    assert values(model.state_dict()) == values(state)
    assert (report.loaded, str(report)) == (names, "loaded 8 tensors, ignored 0")
    model(torch.rand(2, 4, 3, 3).double()).sum().backward()
    assert {weight.grad.dtype for weight in model.parameters()} == {torch.float64}


def test_an_optimizer_keeps_the_parameters_that_it_was_given(arch):
    model = arch.build()
    before = list(model.parameters())
    arch.load_weights(model, random_state(arch))
    assert all(a is b for a, b in zip(before, model.parameters(), strict=True))


def test_a_meta_model_gets_its_own_dense_copies_and_stays_frozen(arch):
    state, model = random_state(arch), arch.build("meta").requires_grad_(False)
    state["bn.bias"] = torch.ones(1).expand(4)
    arch.load_weights(model, state)
    before = values(state)
    for weight in model.parameters():
        weight.add_(1)
    assert values(state) == before
    assert not any(weight.requires_grad for weight in model.parameters())


@pytest.mark.parametrize("shape", [(4,), (1, 4, 1, 1), (1, 1, 4)])
def test_axes_of_size_one_may_differ(arch, shape):
    model = arch.build()
    arch.load_weights(model, random_state(arch) | {"gain": torch.arange(4.0).view(shape)})
    assert model.gain.tolist() == [[[0]], [[1]], [[2]], [[3]]]


def test_ignored_keys_are_reported(arch):
    extra = {"loss.table": torch.ones(1), "head.loss.table.weight": "not even a tensor"}
    report = arch.load_weights(arch.build(), random_state(arch) | extra)
    assert report.ignored == ("head.loss.table.weight", "loss.table")


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_checkpoint_may_lack_batch_counters(arch, device):
    state, model = random_state(arch), arch.build(device)
    del state["bn.num_batches_tracked"]
    arch.load_weights(model, state)
    assert model.bn.num_batches_tracked.item() == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bn.bias": None}, "missing: bn.bias"),
        ({"spare": torch.ones(1)}, "unused: spare"),
        ({"loss.tables": torch.ones(1)}, "unused: loss.tables"),
        ({"gamma": torch.ones(4)}, "unused: gamma"),
        ({f"k{n}": torch.ones(1) for n in range(5)}, "unused: k0; k1; k2; and 2 more"),
        ({"bn.bias": torch.ones(5)}, "wrong shape: bn.bias is 5, but the model's is 4"),
        ({"bn.bias": torch.ones(2, 2)}, "wrong shape: bn.bias is 2 × 2"),
        ({"conv.weight": torch.ones(4, 4, 3, 1)}, "wrong shape: conv.weight is 4 × 4 × 3 × 1"),
        ({"bn.bias": [1, 2, 3, 4]}, "bn.bias is a list, not a tensor"),
        ({"bn.bias": torch.ones(4, device="meta")}, "bn.bias is a meta tensor"),
        ({"bn.bias": torch.ones(4).to_sparse()}, "bn.bias is not dense"),
        ({"bn.bias": torch.ones(4, dtype=torch.int8)}, "bn.bias is torch.int8"),
    ],
)
def test_a_refusal_says_why_and_loads_nothing(arch, change, message):
    model = arch.build()
    before = values(model.state_dict())
    state = {k: v for k, v in (random_state(arch) | change).items() if v is not None}
    with pytest.raises(nnspec.WeightsError, match=message):
        arch.load_weights(model, state)
    assert values(model.state_dict()) == before


def test_independent_problems_are_reported_together_under_the_checkpoints_names(arch):
    state = random_state(arch)
    state = {new: state[old] for old, new in renamed_keys(arch.checked, state).items()}
    state["beta"], state["stem.0.bias"] = state.pop("gamma"), torch.ones(3)
    with pytest.raises(nnspec.WeightsError) as caught:
        arch.load_weights(arch.build(), state)
    assert str(caught.value).splitlines() == [
        "the checkpoint does not fit test-small",
        "  missing: gamma",
        "  unused: beta",
        "  wrong shape: stem.0.bias is 3, but the model's is 4",
        "  hint: no variant or setting of `test` was found that fits it",
        "  hint: `strict=False` loads the 6 tensors that match",
    ]


def test_rules_that_only_swap_keys_need_to_be_told_which_way_to_read(load):
    arch = load(PAIR + with_rules("a: b, b: a"))
    model = arch.build()
    before = copy.deepcopy(model)
    with pytest.raises(nnspec.WeightsError, match="either way"):
        arch.load_weights(model, model.state_dict())
    arch.load_weights(model, model.state_dict(), names="own")
    assert model.a.weight.equal(before.a.weight)
    arch.load_weights(model, model.state_dict(), names="renamed")
    assert model.a.weight.equal(before.b.weight) and model.b.weight.equal(before.a.weight)


def test_rules_that_collide_are_refused_only_when_they_are_needed(load):
    arch = load(PAIR + with_rules("a: b"))
    state, model = random_state(arch), arch.build()
    arch.load_weights(model, state)
    assert values(model.state_dict()) == values(state)
    with pytest.raises(nnspec.WeightsError, match=r"both `a\.weight` and `b\.weight`"):
        arch.load_weights(model, {"b.weight": state["b.weight"]})


def test_wrong_arguments_are_named(arch):
    with pytest.raises(nnspec.WeightsError, match="expected a state dict, not a list"):
        arch.load_weights(arch.build(), [])
    with pytest.raises(nnspec.WeightsError, match="`auto`, `own` or `renamed`, not 'theirs'"):
        arch.load_weights(arch.build(), {}, names="theirs")
