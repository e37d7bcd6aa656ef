"""An imported spec has the author's functions, names and idioms."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from support.importing import Wrap, import_whole, imported, ops
from torch import nn

from nnspec.renderers.poster.panels import Panels
from nnspec.renderers.poster.views import closed_boxes


def rotate_half(vectors):
    """Turns each pair of channels. More words follow."""
    first, second = vectors.chunk(2, -1)
    return torch.cat([-second, first], -1)


class AcmeMixer(nn.Module):
    """Mixes tokens with a context."""

    def __init__(self):
        super().__init__()
        self.q_proj, self.k_proj = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, tokens, context=None):
        keys = self.k_proj(tokens if context is None else context.tanh())
        agreement = rotate_half(self.q_proj(tokens)) * keys
        return agreement + tokens


class AcmeLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.self_mixer, self.cross_mixer = AcmeMixer(), AcmeMixer()

    def forward(self, x, memory):
        return self.cross_mixer(self.self_mixer(x), memory).relu()


class AcmeModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(AcmeLayer() for _ in range(2))

    def forward(self, x, memory):
        for layer in self.layers:
            x = layer(x, memory)
        return x


def test_functions_are_blocks_and_names_come_from_the_source():
    blocks = imported(AcmeModel(), (5, 4), (5, 4))["blocks"]
    assert list(blocks) == ["AcmeLayer", "SelfMixer", "RotateHalf", "CrossMixer"]
    assert blocks["CrossMixer"]["inputs"] == ["tokens", "context"]
    assert blocks["CrossMixer"]["doc"] == "Mixes tokens with a context."
    assert list(blocks["SelfMixer"]["nodes"]) == [
        "k_proj",
        "q_proj",
        "rotate_half",
        "agreement",
        "add",
    ]
    assert blocks["RotateHalf"]["doc"] == "Turns each pair of channels."
    assert blocks["RotateHalf"]["poster"] == {"draw": "box"}


def centred_and_scaled(m, x):
    centred = x - x.mean(-1, keepdim=True)
    return m.gain * centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() + m.shift


IDIOMS = {
    "RMSNorm": lambda m, x: m.gain * (x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()),
    "LayerNorm": centred_and_scaled,
    "GELU": lambda m, x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))),
    "SiLU": lambda m, x: x * x.sigmoid(),
    "Mul": lambda m, x: x * (1.01 * x).sigmoid(),  # only nearly one
}


@pytest.mark.parametrize("op", IDIOMS)
def test_an_idiom_is_known_by_what_it_computes(op):
    weights = {"gain": nn.Parameter(torch.rand(4)), "shift": nn.Parameter(torch.rand(4))}
    spec = imported(nn.Sequential(nn.Linear(4, 4), Wrap(IDIOMS[op], **weights)), (5, 4))
    assert (op in ops(spec)) == (op != "Mul")


@pytest.mark.parametrize("returns_weights", [False, True])
def test_attention_is_one_op_unless_its_weights_are_wanted(returns_weights):
    def forward(m, q, k, bias):
        weights = (q @ k.mT / 3 + bias).softmax(-1)
        return weights @ k + (weights.amax(-1, True) if returns_weights else 0)

    spec = imported(Wrap(forward), (5, 4), (6, 4), (5, 6))
    assert ("ScaledDotProductAttention" in ops(spec)) != returns_weights


def test_what_depends_on_no_input_is_one_named_box():
    def forward(m, x):
        steps = torch.arange(x.shape[1])[:, None] * torch.tensor([1.0, 0.3, 0.1, 0.07])
        waves = steps.sin() + steps.cos()
        return m.fc(x) + waves

    spec = imported(Wrap(forward, fc=nn.Linear(4, 4)), (5, 4))
    assert sorted(ops(spec)) == ["Add", "Linear", "Waves"]
    assert spec["blocks"]["Waves"]["poster"] == {"draw": "box"}


def test_copies_over_scales_are_each():
    def forward(m, x):
        levels = [x, F.avg_pool2d(x, 2), F.avg_pool2d(x, 4)]
        return torch.cat([head(y).flatten(2) for head, y in zip(m.heads, levels, strict=True)], 2)

    heads = nn.ModuleList(nn.Conv2d(3, 2, size) for size in (3, 1, 1))
    nodes = imported(Wrap(forward, heads=heads), (3, 8, 8))["nodes"]
    [node] = (node for node in nodes.values() if "each" in node)
    assert (len(node["each"]), node["kernel_size"]) == (3, "3 if i == 0 else 1")


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return x * self.fc(x).cos()


class Residual(Gate):
    def forward(self, x):
        return x + self.fc(x).relu()


def test_layers_that_take_turns_are_a_repeated_group():
    spec = imported(nn.Sequential(*(kind() for _ in range(3) for kind in (Gate, Residual))), (4,))
    assert list(spec["nodes"].values()) == [{"op": "GateResidual", "repeat": 3}]
    assert len(spec["weights"]["rename"]) == 2


def test_the_long_body_of_a_loop_is_a_block():
    def forward(m, x):
        for gate, head in zip(m.gates, m.heads, strict=True):
            x = (head(gate(x)).sigmoid() * x + 1).sin()
        return x

    layers = {
        "gates": nn.ModuleList(Gate() for _ in range(3)),
        "heads": nn.ModuleList(Residual() for _ in range(3)),
    }

    class Refiner(Wrap):
        pass

    Refiner.forward = forward
    [node] = imported(Refiner(None, **layers), (4,))["nodes"].values()
    assert node["repeat"] == 3


class Polynomial(nn.Module):
    def forward(self, x):
        for power in range(2, 14):
            x = (x.sin() + power).cos() if power % 3 else x.tanh() * power
        return x


class Crowded(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.curve = nn.Linear(4, 4), Polynomial()

    def forward(self, x):
        return self.curve(self.layer(x)).relu() + x


@pytest.mark.parametrize("room", [150, 12])
def test_arithmetic_loses_its_panel_only_on_a_crowded_sheet(monkeypatch, room):
    monkeypatch.setattr("nnspec.importing.recover.drawing.sheet.MOST_BOXES", room)
    module = nn.Sequential(Crowded(), nn.Linear(4, 4), Crowded())
    svg = import_whole(module, torch.rand(1, 4)).svg()
    assert 'data-panel="Crowded"' in svg
    assert ('data-panel="Polynomial"' in svg) == (room == 150)


class Squeeze(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.down, self.up = nn.Linear(4, inner), nn.Linear(inner, 4)

    def forward(self, x):
        return self.up(self.down(x).relu())


def test_an_inner_width_is_not_named_as_the_blocks_output():
    module = nn.Sequential(Squeeze(7), nn.Tanh(), Squeeze(5), nn.Tanh(), Squeeze(11))
    assert "params: {hidden_features}" in import_whole(module, torch.rand(1, 4)).text


def test_layers_that_take_turns_more_than_twice_are_one_repeat():
    turns = (layer for _ in range(5) for layer in (nn.Linear(4, 4), nn.Hardtanh()))
    spec = imported(Wrap(lambda m, x: m.cnn(x) + x, cnn=nn.Sequential(*turns)), (4,))
    assert [node.get("repeat") for node in spec["nodes"].values()] == [5, None]


def decoding(m, x):
    centres, sides = m.head(x).chunk(2, 1)
    corners = torch.cat([centres - sides.exp() / 2, centres + sides.exp() / 2], 1)
    return m.refine(corners)


@pytest.mark.parametrize("crowded", [False, True])
def test_a_long_sum_is_one_box_only_in_a_crowded_model(monkeypatch, crowded):
    monkeypatch.setattr("nnspec.importing.recover.arithmetic.CROWDED", 0 if crowded else 100)
    spec = imported(Wrap(decoding, head=nn.Linear(4, 4), refine=nn.Linear(4, 4)), (4,))
    assert (list(spec["nodes"]) == ["head", "corners", "refine"]) == crowded


def test_a_sequential_that_is_called_again_is_a_shared_block():
    tower = nn.Sequential(nn.Conv2d(3, 3, 1), nn.GroupNorm(1, 3), nn.ReLU())
    module = Wrap(lambda m, x: m.tower(x)[..., :4] + m.tower(x[..., :4]), tower=tower)
    spec = imported(module, (3, 8, 8))
    assert [entry["op"] for entry in spec["shared"].values()] == ["ConvGroupNormReLU"]


class Optional(nn.Module):
    def __init__(self, skip):
        super().__init__()
        self.skip, self.up, self.down = skip, nn.Linear(4, 8), nn.Linear(8, 4)

    def forward(self, x):
        y = self.down(self.up(x).relu())
        return x + y if self.skip else y


@pytest.mark.parametrize(("room", "panels"), [(150, 2), (10, 1)])
def test_a_crowded_sheet_has_only_the_fullest_wiring_of_a_block(monkeypatch, room, panels):
    monkeypatch.setattr("nnspec.importing.recover.drawing.sheet.MOST_BOXES", room)
    module = nn.Sequential(Optional(False), Optional(True), Optional(True))
    arch = import_whole(Wrap(lambda m, x: m.body(x).tanh(), body=module), torch.rand(1, 4))
    assert arch.svg().count('data-panel="Optional') == panels
    assert ("1 of the 3: no residual." in arch.svg()) == (panels == 1)
    drawn = Panels(arch.checked).all()
    assert len(closed_boxes(arch.checked, drawn)) == 2 - panels  # the page opens the other


def test_a_loop_over_the_batch_may_resize_its_patches():
    def forward(m, x):
        tiles = [torch.cat([x[n : n + 1], x[n : n + 1].flip(3)]) for n in range(len(x))]
        rows = [m.conv(t).flatten(2).permute(2, 0, 1) for t in tiles]
        maps = [r.reshape(4, 4, 2, 3).permute(2, 3, 0, 1) for r in rows]
        return torch.cat([F.interpolate(y, scale_factor=2).sum(0, keepdim=True) for y in maps])

    imported(Wrap(forward, conv=nn.Conv2d(3, 3, 1)), (3, 4, 4))


def test_what_each_turn_of_a_loop_makes_again_is_written_once():
    def forward(m, x, scale):
        for layer in m.layers:
            x = layer(x + scale[:, None] * 2)
        return x

    module = Wrap(forward, layers=nn.ModuleList(nn.Linear(4, 4) for _ in range(3)))
    ops = [node["op"] for node in imported(module, (5, 4), (4,))["nodes"].values()]
    assert ops.count("Mul") == 1


def test_many_short_turns_over_modules_are_one_block():
    def forward(m, x):
        for first, second, third in zip(m.a, m.b, m.c, strict=True):
            x = third(second(first(x)))
        return x

    lists = {name: nn.ModuleList(Squeeze(3) for _ in range(5)) for name in "abc"}
    spec = imported(Wrap(forward, **lists), (4,))
    assert [node.get("repeat") for node in spec["nodes"].values()] == [5]


def test_a_size_that_is_only_pinned_has_no_box():
    def forward(m, x):
        return m.conv(x) if x.shape[-1] == 8 else m.conv(x).relu()

    arch = import_whole(Wrap(forward, conv=nn.Conv2d(3, 2, 1)), torch.rand(1, 3, 8, 8))
    assert "op: Reshape" in arch.text
    assert "Reshape<" not in arch.svg()


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(4), nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.down(self.norm(self.up(self.norm(x))))


def test_a_shared_block_may_share_a_layer_within_itself():
    spec = imported(Wrap(lambda m, x: m.part(m.part(x).tanh()), part=Twice()), (4,))
    assert {entry["op"] for entry in spec["shared"].values()} == {"Twice", "LayerNorm"}


def test_instances_that_differ_only_in_what_they_share_have_one_panel():
    inner = Wrap(lambda m, x: m.a(x) + m.b(x) * m.c(x), a=Twice(), b=Twice(), c=Twice())
    arch = import_whole(nn.Sequential(inner, nn.Linear(4, 4), Squeeze(3)), torch.rand(1, 4))
    assert len(re.findall(r'data-panel="\w*Twice', arch.svg())) == 1


def test_attention_is_one_op_though_its_scores_lose_the_axis_of_a_single_head():
    def attend(self, x):
        x = self.fc(x)[:, None]
        scores = (x @ x.relu().transpose(2, 3)).flatten(1, 2)
        return scores.softmax(-1)[:, None] @ x

    text = str(imported(Wrap(attend, fc=nn.Linear(4, 4)), (5, 4)))
    assert "ScaledDotProductAttention" in text and "MatMul" not in text
