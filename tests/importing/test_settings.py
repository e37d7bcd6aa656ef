"""Arguments and a config's fields become params, and several variants become one spec."""

import functools
import json
from collections import OrderedDict
from xml.etree import ElementTree

import pytest
import torch
import transformers
from support.cli import run
from support.importing import Wrap, built
from torch import nn

import nnspec

IMAGE = torch.rand(1, 3, 8, 8)


class Unit(nn.Module):
    def __init__(self, width, hidden, gated):
        super().__init__()
        self.up, self.down = nn.Conv2d(width, hidden, 1), nn.Conv2d(hidden, width, 1)
        self.gate = nn.Conv2d(width, hidden, 1) if gated else None

    def forward(self, x):
        hidden = self.up(x) * self.gate(x) if self.gate else self.up(x)
        return x + self.down(hidden.relu())


def net(width=8, depth=2, ratio=2.0, plain=1, channels=3, seed=1, odd=5, classes=(3, 4)):
    hidden = int(width * ratio)
    layers = (Unit(width, hidden, gated=n >= plain) for n in range(depth))
    head = nn.Conv2d(width, classes[0] + 2 * classes[1] + odd**2 % 7, 1)
    return nn.Sequential(nn.Conv2d(channels, width, 3), *layers, head)


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def test_arguments_become_params_that_hold_at_other_values():
    given = {"width": 8, "depth": 4, "ratio": 2.0, "channels": 3, "seed": 1, "classes": [3, 4]}
    arch = nnspec.from_factory(net, IMAGE, arguments=given, strict=True)
    assert arch.params.keys() == given.keys() - {"seed"} | {"height", "input_width"}
    changed = {"width": 14, "depth": 7, "ratio": 1.5, "channels": 2, "classes": [9, 2]}
    other, module, x = nnspec.loads(arch.text, **changed), net(**changed), torch.randn(2, 2, 9, 7)
    other.load_weights(model := other.build(), module.state_dict())
    torch.testing.assert_close(model(x), module(x))


def test_an_argument_that_no_formula_follows_stays_built_in():
    arch = nnspec.from_factory(net, IMAGE, arguments={"width": 8, "odd": 5})
    assert "odd" not in arch.params
    assert "No formula was found that follows `odd`." in arch.notes
    assert nnspec.loads(arch.text, width=10).parameters == count(net(width=10))


SIZES = {"s": (8, 2, 9), "m": (12, 3, 9), "l": (20, 3, 0)}


def sized(size):
    width, depth, plain = SIZES[size]
    return net(width, depth, plain=plain)


def test_variants_are_one_spec_with_the_fewest_params():
    arch = nnspec.from_factory(sized, IMAGE, variants={name: {"size": name} for name in SIZES})
    assert len(arch.params.keys() - {"height", "width"}) <= 4
    for name in SIZES:
        variant, module, x = nnspec.loads(arch.text, name), sized(name), torch.randn(2, 3, 9, 7)
        variant.load_weights(model := variant.build(), module.state_dict())
        torch.testing.assert_close(model(x), module(x))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    sizes = {"hidden_size": 96, "intermediate_size": 136, "vocab_size": 500, "num_hidden_layers": 5}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=6, num_key_value_heads=2)
    module = transformers.LlamaForCausalLM(config).eval()
    module.save_pretrained(folder)
    return folder, module, nnspec.from_config(folder)


def test_a_config_takes_the_weights_beside_it(published):
    folder, module, arch = published
    ids, mask = torch.randint(500, (3, 17)), torch.ones(3, 17, dtype=torch.long)
    with torch.no_grad():
        torch.testing.assert_close(arch.build_with(folder)(ids, mask), module(ids).logits)


@pytest.mark.parametrize("kind", ["mixtral", "olmoe"])  # under other names, and under the same
def test_experts_that_are_published_one_by_one_load_as_the_stacked_ones_do(tmp_path, kind):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 50, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, num_local_experts=11)
    module = transformers.AutoModelForCausalLM.from_config(config).eval()
    module.save_pretrained(tmp_path)
    arch, ids = nnspec.from_config(tmp_path), torch.randint(50, (3, 10))
    for checkpoint in (tmp_path, module.state_dict()):
        arch.load_weights(model := arch.build().eval(), checkpoint)
        torch.testing.assert_close(model(ids, torch.ones_like(ids)), module(ids).logits)


def test_a_configs_fields_can_be_set(published):
    folder, _, arch = published
    changes = {
        "num_hidden_layers": 9,
        "hidden_size": 280,
        "num_attention_heads": 10,
        "vocab_size": 77,
    }
    fields = json.loads((folder / "config.json").read_text()) | changes
    with torch.device("meta"):
        module = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(fields))
    assert nnspec.loads(arch.text, **changes).parameters == count(module)


def test_a_command_takes_a_config_in_place_of_a_spec(published):
    folder, module, _ = published
    summary = run("summary", folder, "--format", "json")
    assert json.loads(summary.stdout)["parameters"] == count(module)


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-bert/bert-base-uncased",
        "openai/whisper-tiny",
        "google-t5/t5-small",
    ],
)
def test_a_published_model_gives_its_publishers_outputs(name):
    arch = nnspec.from_config(f"hf://{name}", strict=True)
    assert not any("follow the config" in note for note in arch.notes)
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(name).architectures[0])
    module, model = kind.from_pretrained(name).eval(), arch.build_with(f"hf://{name}").eval()
    inputs = {
        key: torch.randn(2, *map(int, x.shape))
        if x.dtype == "float"
        else torch.randint(5, 999, (2, 13))
        for key, x in arch.checked.graph.inputs.items()
    }
    if "attention_mask" in inputs:
        inputs["attention_mask"] = (torch.arange(13) < torch.tensor([[13], [9]])).long()
    with torch.no_grad():
        ours, theirs = model(**inputs), module(**inputs).logits
    logits = ours["logits"] if isinstance(ours, dict) else ours
    torch.testing.assert_close(logits, theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("v8.yaml", b"nc: 80\nbackbone: []\nhead: []\n", "an Ultralytics model file"),
        ("net.onnx", b"\x08\x07\xff", "an ONNX file"),
    ],
)
def test_another_tools_file_is_named_for_what_it_is(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(nnspec.SpecError, match=said):
        nnspec.load(tmp_path / name)


class Pyramid(nn.Module):
    def __init__(self, levels):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(3, 3, 3, 2, 1) for _ in range(levels))

    def forward(self, x):
        return [x := conv(x) for conv in self.convs]


class Pooled(nn.Module):
    def __init__(self, levels):
        super().__init__()
        self.mix, self.twice = nn.Linear(3 * levels, 5), nn.Linear(3, levels + 3)

    def forward(self, maps):
        mixed = self.mix(torch.cat([x.mean((2, 3)) for x in maps], 1))
        return mixed, self.twice(mixed[:, :3]) * self.twice(mixed[:, 2:])


@pytest.mark.parametrize("are_large", [False, True])
def test_variants_that_are_wired_apart_are_still_one_spec(monkeypatch, are_large):
    for limit in ("SOME_PARAMETERS", "MANY_PARAMETERS") if are_large else ():
        monkeypatch.setattr(f"nnspec.importing.pipeline.{limit}", 0)

    def model(size):
        levels = {"n": 2, "s": 3, "m": 3}[size]
        stem = nn.Sequential(*(Unit(3, 4, gated=False) for _ in range(3)))
        return nn.Sequential(OrderedDict(stem=stem, body=Pyramid(levels), head=Pooled(levels)))

    x, variants = torch.rand(1, 3, 16, 16), {size: {"size": size} for size in "nsm"}
    text = nnspec.from_factory(model, x, variants=variants).text
    for size in variants:
        arch, module = nnspec.loads(text, variant=size), model(size)
        torch.testing.assert_close(tuple(built(arch, module)(x).values()), module(x))
        words = set(ElementTree.fromstring(arch.svg()).itertext())
        assert {"Pyramid", "Pooled"} <= words
        assert "Identity" not in words


@pytest.mark.parametrize("side", [8, 192])
def test_one_variant_of_a_fixed_size_fixes_it_for_all(side):
    def model(kind):
        def forward(m, x):
            steps = torch.tensor([(n + 1) ** -0.3 for n in range(x.shape[-1])])
            y = m.conv(x) * steps if kind == "fixed" else m.conv(x)
            return y.reshape(len(x), 2, 2, x.shape[2] // 2, x.shape[3])

        return Wrap(forward, conv=nn.Conv2d(3, 2, 1))

    variants = {kind: {"kind": kind} for kind in ("free", "fixed")}
    arch = nnspec.from_factory(model, torch.rand(1, 3, side, side), variants=variants)
    assert "height" not in arch.params


def test_a_table_that_must_keep_its_size_does_not_keep_the_model_large(tmp_path):
    config = transformers.GPTJConfig()
    config.save_pretrained(tmp_path)
    arch, changes = nnspec.from_config(tmp_path), {"n_embd": 2048, "n_layer": 3}
    with torch.device("meta"):
        module = transformers.GPTJModel(transformers.GPTJConfig(**changes))
    assert nnspec.loads(arch.text, **changes).parameters == count(module)


class Tied(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 1)

    def forward(self, x):
        return self.conv(self.conv(x).relu())


def test_shared_weights_follow_a_variants_width():
    def widened(size):
        width = {"s": 5, "m": 7}[size]
        return nn.Sequential(nn.Conv2d(3, width, 1), Tied(width))

    text = nnspec.from_factory(widened, IMAGE, variants={x: {"size": x} for x in "sm"}).text
    assert nnspec.loads(text, variant="m").parameters == count(widened("m"))


def two_variants(model):
    def sized(size):
        return model({"s": 3, "m": 4}[size])

    return nnspec.from_factory(sized, IMAGE, variants={x: {"size": x} for x in "sm"})


def test_depths_of_unlike_layers_that_agree_by_chance_are_two_params():
    def model(n):
        units = nn.Sequential(*(Unit(3, 4, gated=False) for _ in range(n)))
        gates = nn.Sequential(*(Gate() for _ in range(n)))
        return nn.Sequential(OrderedDict(units=units, gates=gates))

    class Gate(nn.Conv2d):
        def __init__(self):
            super().__init__(3, 3, 1)

        def forward(self, x):
            return x * super().forward(x).sigmoid()

    assert len(two_variants(model).params.keys() - {"height", "width"}) == 2


class Layer(nn.Module):
    def __init__(self, is_first):
        super().__init__()
        self.mix = nn.Conv2d(3, 3, 1)
        self.short = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)) if is_first else None

    def forward(self, x):
        return self.short(x).tanh() * self.mix(x.cos()) if self.short else x + self.mix(x).relu()


def test_a_depth_counts_a_first_copy_that_is_wired_apart():
    def model(n):
        return nn.Sequential(*(Layer(is_first=place == 0) for place in range(n)))

    arch = two_variants(model)
    [name] = arch.params.keys() - {"height", "width"}
    assert arch.params[name] == 3 and f"{name} - 1" in arch.text
    deeper, module = nnspec.loads(arch.text, **{name: 6}), model(6).eval()
    torch.testing.assert_close(built(deeper, module)(IMAGE), module(IMAGE))


class Perceptron(nn.Module):
    def __init__(self, depth, ends_bare=False):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(depth))
        self.activated = depth - ends_bare

    def forward(self, x):
        for number, layer in enumerate(self.layers):
            x = layer(x).relu() if number < self.activated else layer(x)
        return x


def test_a_short_loop_is_a_repeat_up_to_its_bare_last_layer():
    assert "repeat: 3" in nnspec.from_module(Perceptron(4, ends_bare=True), torch.rand(1, 4)).text


@pytest.mark.parametrize("depth", [1, 2, 9])
def test_the_depth_of_a_short_loop_is_a_param(depth):
    x, module = torch.rand(2, 4), Perceptron(depth)
    imported = nnspec.from_factory(Perceptron, x, variants={"s": {"depth": 3}})
    arch = nnspec.loads(imported.text, depth=depth)
    model = arch.build()
    arch.load_weights(model, module.state_dict())
    torch.testing.assert_close(model(x), module(x))


class Unrolled(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.acts = [torch.tanh, torch.relu, torch.sigmoid, torch.sin, torch.cos][:depth]

    def forward(self, x):
        return functools.reduce(lambda x, act: act(x), self.acts, x)


def test_a_param_is_dropped_if_it_only_suits_the_values_that_it_was_fitted_to():
    text = nnspec.from_factory(Unrolled, torch.rand(1, 4), variants={"s": {"depth": 3}}).text
    assert "No formula was found that follows `depth`." in text
