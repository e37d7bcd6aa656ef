"""Loops, lists and flat runs of layers come out as the few nodes that a person would write."""

import random

import pytest
import torch
import torch.nn.functional as F
from support.importing import Wrap, built, import_whole, imported, ops
from support.posters import Picture
from torch import nn

import nnspec
from nnspec.importing import enlarging
from nnspec.importing.checking import MismatchError


def module_of(forward, **layers):
    """Unlike with `Wrap`, the function is `forward` itself."""
    forward.__code__ = forward.__code__.replace(co_name="forward")
    return type("Net", (Wrap,), {"forward": forward})(None, **layers)


def copies(make, count):
    return nn.ModuleList(make() for _ in range(count))


def picture_of(module, *shape):
    picture = Picture(import_whole(module, torch.rand(1, *shape)).svg())
    assert picture.faults() == []
    return picture


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, state, memory):
        return self.fc(state + memory).tanh()


class Decoder(nn.Module):
    def __init__(self, depth=3):
        super().__init__()
        self.layers, self.norm = copies(Layer, depth), nn.LayerNorm(4)

    def forward(self, memory):
        state, seen = torch.zeros(len(memory), 4), []
        for layer in self.layers:
            state = layer(state, memory)
            seen.append(self.norm(state))
        return torch.stack(seen, 1)


def test_a_repeat_that_starts_from_zeros_and_is_collected_has_a_depth_to_edit():
    arch = nnspec.from_factory(Decoder, torch.rand(1, 4), arguments={"depth": 3}, strict=True)
    assert "repeat: depth" in arch.text and "each: layers.copies" in arch.text
    deeper, x = Decoder(7), torch.rand(2, 4)
    torch.testing.assert_close(built(nnspec.loads(arch.text, depth=7), deeper)(x), deeper(x))


def test_a_result_that_is_tapped_alone_cuts_the_repeat():
    def forward(m, x):
        states = [x.sin()]
        for layer in m.layers:
            states.append(layer(states[-1], x))
        return states[3] * states[6]

    spec = imported(module_of(forward, layers=copies(Layer, 6)), (4,))
    assert [node.get("repeat") for node in spec["nodes"].values()] == [None, 3, 3, None]


class Exchange(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, a, b):
        new_b = self.right(a - b)  # made first, and returned last
        return self.left(a + b), new_b


def test_copies_that_hand_on_two_tensors_are_one_repeat():
    def forward(m, x):
        a, b = x.sin(), x.cos()
        for layer in m.layers:
            a, b = layer(a, b)
        return a * b

    assert (
        imported(module_of(forward, layers=copies(Exchange, 4)), (4,))["nodes"]["layers"]["repeat"]
        == 4
    )


def test_layers_that_cycle_through_their_side_inputs_are_a_repeated_group():
    def forward(m, x):
        levels = [x.sin(), x.cos(), x.exp()]
        for number, layer in enumerate(m.layers):
            x = layer(x, levels[number % 3])
        return x

    spec = imported(module_of(forward, layers=copies(Layer, 9)), (4,))
    assert [node.get("repeat") for node in spec["nodes"].values()] == [None, None, None, 3]


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = copies(lambda: nn.Conv2d(3, 3, 3, 2, 1), 3)

    def forward(self, x):
        outs = []
        for stage in self.stages:
            x = stage(x).relu()
            outs.append(x)
        return outs


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower, self.norms = nn.Conv2d(3, 3, 1), copies(lambda: nn.BatchNorm2d(3), 3)

    def forward(self, maps):
        scores = []
        for level, norm in zip(maps, self.norms, strict=True):
            scores.append(norm(self.tower(level)).flatten(2))
        return torch.cat(scores, 2), maps[0].mean((2, 3))


def detector():
    def forward(m, x):
        logits, summary = m.head(m.backbone(x))
        return logits.sigmoid() * summary[..., None]

    return module_of(forward, backbone=Pyramid(), head=Head())


def test_a_loop_over_levels_is_each_with_one_rule_for_its_weights():
    spec = imported(detector(), (3, 32, 32))
    branch, joined, _ = spec["blocks"]["Head"]["nodes"].items()
    assert branch[1] == {"op": "HeadBranch", "each": ["c1", "c2", "c3"]}
    assert joined[1] == {"op": "Concat", "dim": 2}
    assert spec["weights"]["rename"]["head_branch.{n}.norms"] == "norms.{n}"


def test_a_tensor_has_one_name_where_it_leaves_a_block_and_where_it_enters_the_next():
    blocks = imported(detector(), (3, 32, 32))["blocks"]
    assert list(blocks["Pyramid"]["outputs"]) == blocks["Head"]["inputs"] == ["c1", "c2", "c3"]
    assert list(blocks["Head"]["outputs"]) == ["logits", "summary"]


def test_slices_that_cover_a_tensor_are_a_split_and_their_branches_each():
    def forward(m, x):
        x = m.stem(x)
        return torch.cat([m.heads[n](x[:, 2 * n : 2 * n + 2]) for n in range(7)], 1)

    heads = copies(lambda: nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)), 7)
    module = module_of(forward, stem=nn.Linear(4, 14), heads=heads)
    nodes = list(imported(module, (4,))["nodes"].values())[1:]
    assert [node.get("each") for node in nodes] == [None, "chunk", None]
    assert nodes[0] == {"op": "Chunk", "chunks": 7, "dim": 1}


def test_slices_with_a_gap_stay_slices():
    cut = Wrap(lambda m, x: x[:, :2] * x[:, 2:4] + x[:, 5:])
    spec = imported(nn.Sequential(nn.Linear(4, 7), cut), (4,))
    assert ops(spec["blocks"]["Wrap"]).count("Slice") == 3


def test_idle_stacks_go_and_a_division_by_the_norm_is_one_op():
    spec = imported(Wrap(lambda m, x: F.normalize(torch.stack([x.sin()], 1)[:, -1])), (4,))
    assert ops(spec) == ["Sin", "Normalize"]


def test_what_is_done_to_the_image_with_constants_is_one_box():
    def forward(m, x):
        mean, std = torch.tensor([[[0.4]], [[0.5]], [[0.6]]]), torch.tensor([[[2]], [[3]], [[4.0]]])
        return m.conv((x - mean) / std)

    spec = imported(module_of(forward, conv=nn.Conv2d(3, 2, 1)), (3, 8, 8))
    assert ops(spec) == ["Preprocess", "Conv2d"]


def test_a_stretch_that_recurs_in_a_flat_list_of_layers_is_a_block():
    def forward(m, x):  # with no loop to show the structure
        layers = m.layers
        x = torch.cat([layers[0](x), layers[1](x).relu()], 1)
        x = torch.cat([layers[2](x), layers[3](x).relu()], 1)
        x = torch.cat([layers[4](x), layers[5](x).relu()], 1)
        x = torch.cat([layers[6](x), layers[7](x).relu()], 1)
        x = torch.cat([layers[8](x), layers[9](x).relu()], 1)
        return torch.cat([layers[10](x), layers[11](x).relu()], 1)

    widths = [4, *range(2, 14, 2)]
    layers = nn.ModuleList(nn.Linear(widths[n // 2], n // 2 + 1) for n in range(12))
    spec = imported(module_of(forward, layers=layers), (4,))
    assert ops(spec) == ["LinearReLUConcat"] * 6


class Fusion(nn.Module):
    """Each output gathers all inputs, in a loop within a loop."""

    def __init__(self):
        super().__init__()
        self.paths = copies(lambda: copies(lambda: nn.Linear(4, 4), 3), 3)

    def forward(self, x):
        given, fused = [x.sin(), x.cos(), x.exp()], []
        for row in self.paths:
            total = x
            for path, tensor in zip(row, given, strict=True):
                total = total + path(tensor)
            fused.append(total.relu())
        return torch.cat(fused, 1)


def test_a_turn_of_the_outer_loop_holds_the_whole_inner_one():
    [block] = imported(Fusion(), (4,))["blocks"].values()
    assert ops(block) == [*["Linear", "Add"] * 3, "ReLU"]


class Refiner(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.heads = copies(Layer, 4), copies(lambda: nn.Linear(4, 4), 4)

    def forward(self, x):
        boxes, scores = x.sigmoid(), []
        for layer, head in zip(self.layers, self.heads, strict=True):
            x = layer(x, boxes)
            boxes = (head(x) + boxes).sigmoid()
            scores.append(x.sum(1))
        return torch.stack(scores, 1) * boxes


def test_turns_that_no_repeat_can_say_share_a_box():
    picture = picture_of(Refiner(), 4)
    [lines] = [node.lines for name, node in picture.nodes.items() if "/layer_step" in name]
    assert "4 in a row" in " ".join(lines)


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.position, self.fc = nn.Parameter(torch.rand(4)), nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x + self.position).relu()


def test_a_module_that_is_called_twice_keeps_its_own_parameter():
    spec = imported(Wrap(lambda m, x: m.tower(x) * m.tower(x.sin()), tower=Tower()), (4,))
    assert [entry["op"] for entry in spec["shared"].values()] == ["Tower"]
    assert "Parameter" in ops(spec["blocks"]["Tower"])


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = Layer()
        self.register_buffer("mask", torch.rand(4))

    def forward(self, x):
        return x + self.mix(x, self.mask)


def test_a_buffer_that_only_a_child_reads_takes_one_rule():
    spec = imported(
        Wrap(lambda m, x: m.body(x).sin(), body=nn.Sequential(*copies(Masked, 6))), (4,)
    )
    assert spec["weights"]["rename"] == {"mix.mask": "mask"}


class Down(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool = nn.Conv2d(2, 2, 1), nn.MaxPool2d(2)

    def forward(self, x):
        skip = self.conv(x)
        return skip, self.pool(skip)


class Up(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.ConvTranspose2d(4, 2, 2, 2), nn.Conv2d(4, 2, 1)

    def forward(self, x, skips):
        return self.second(torch.cat([self.first(torch.cat([x, skips[1]], 1)), skips[0]], 1))


def test_stages_that_hand_over_several_skips_are_drawn_as_a_u():
    def forward(m, x):
        skips = []
        for down in m.downs:
            skips.append(down(x))
            x = skips[-1][1]
        x = m.middle(x)
        for up in m.ups:
            x = up(x, skips.pop())
        return x

    module = module_of(forward, downs=copies(Down, 2), middle=nn.Tanh(), ups=copies(Up, 2))
    picture = picture_of(module, 2, 8, 8)
    down, up = (picture.nodes[f"net/{name}"].area for name in ("downs_0.conv", "ups_1.concat2"))
    assert down.right < up.left and down.top + down.bottom == up.top + up.bottom


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_of_loops_imports_whole(seed):
    draws = random.Random(seed)
    depth, taps = draws.randint(2, 6), draws.choice([1, 1, 2, 3])
    normed, paired, backwards = (draws.random() < 0.5 for _ in range(3))

    def forward(m, x):
        other, seen = x.cos(), []
        for number in range(depth):
            x, other = m.pairs[number](x, other) if paired else (m.layers[number](x, other), other)
            if number % taps == 0:
                seen.append(m.norm(x) if normed else x)
        scores = [head(y).sin() for head, y in zip(m.heads, seen, strict=False)]
        return torch.cat([*scores[:: -1 if backwards else 1], other], 1)

    makers = {"pairs": Exchange, "layers": Layer, "heads": lambda: nn.Linear(4, 2)}
    layers = {name: copies(make, depth) for name, make in makers.items()}
    module = module_of(forward, norm=nn.LayerNorm(4), **layers)
    imported(module, (4,))
    picture_of(module, 4)


def test_a_tuples_items_go_by_their_variables():
    def forward(m, x):
        boxes, scores = m.boxes(x), m.scores(x).sigmoid()
        return scores, boxes

    module = module_of(forward, boxes=nn.Linear(4, 4), scores=nn.Linear(4, 2))
    assert list(import_whole(module, torch.rand(1, 4)).checked.outputs) == ["scores", "boxes"]


class SamePad(nn.Conv2d):
    def forward(self, x):
        return super().forward(F.pad(x, [self.kernel_size[0] // 2] * 4))


class Mobile(nn.Module):
    def __init__(self, size, pads):
        super().__init__()
        self.expand, self.project = nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1)
        self.mix = SamePad(2, 2, size) if pads else nn.Conv2d(2, 2, size, padding=size // 2)

    def forward(self, x):
        return self.project(self.mix(self.expand(x).relu()).relu())


def test_layers_that_stand_in_for_each_other_share_a_param():
    settings = [(3, True), (5, True), (3, False), (5, False), (5, False)]
    spec = imported(nn.Sequential(*(Mobile(*x) for x in settings)), (2, 8, 8))
    assert [x for x in spec["blocks"]["Mobile"]["params"] if "kernel" in x] == ["kernel_size"]


def test_a_weighted_sum_is_one_box_with_its_formula():
    def forward(self, x):
        weights = self.edges.relu()
        total, given = weights.sum(), [self.a(x), self.b(x)]
        return self.c(
            torch.stack([y * weights[n] / (total + 0.5) for n, y in enumerate(given)], -1).sum(-1)
        )

    layers = {name: nn.Linear(4, 4) for name in "abc"}
    module = module_of(forward, **layers)
    module.edges = nn.Parameter(torch.ones(2))
    boxes = [" ".join(node.lines) for node in picture_of(module, 4).nodes.values()]
    assert sum("WeightedSum" in box and "/ (sum(weights) + 0.5)" in box for box in boxes) == 1


def test_a_docstring_on_the_model_itself_is_the_doc():
    module = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    module.__doc__ = "Scores four features. It is small."
    assert imported(module, (4,))["doc"] == "Scores four features."


class Packed(nn.Module):
    def __init__(self, order=(0, 1, 2), bias=True):
        super().__init__()
        self.order = order
        self.in_weight = nn.Parameter(torch.randn(12, 4))
        self.in_bias = nn.Parameter(torch.randn(12)) if bias else None

    def forward(self, x):
        weights = self.in_weight.chunk(3)
        biases = [None] * 3 if self.in_bias is None else self.in_bias.chunk(3)
        q = F.linear(x, weights[self.order[0]], biases[self.order[0]])
        k = F.linear(x.sin(), weights[self.order[1]], biases[self.order[1]])
        v = F.linear(x.cos(), weights[self.order[2]], biases[self.order[2]])
        return q * k - v


@pytest.mark.parametrize("bias", [True, False])
def test_a_matrix_that_is_cut_in_parts_is_a_linear_for_each(bias):
    module = Packed(bias=bias)
    spec = imported(module, (4,))
    assert ops(spec).count("Linear") == 3 and "Parameter" not in ops(spec)
    arch = import_whole(module, torch.rand(1, 4))
    torch.testing.assert_close(arch.save_weights(built(arch, module)), dict(module.state_dict()))


def test_parts_that_run_out_of_order_stay_one_matrix():
    assert "Linear" not in ops(imported(Packed(order=(1, 0, 2)), (4,)))


def test_a_layers_matrix_with_a_computed_bias_is_a_linear():
    def forward(self, x):
        return F.linear(x, self.qkv.weight, torch.cat([self.half_bias, -self.half_bias]))

    module = module_of(forward, qkv=nn.Linear(4, 6, bias=False))
    module.half_bias = nn.Parameter(torch.randn(3))
    assert imported(module, (4,))["nodes"]["qkv"]["op"] == "Linear"


def test_a_stack_of_which_one_item_is_taken_needs_no_others():
    def forward(self, x):
        return torch.stack([head(x) for head in self.heads])[-1].tanh()

    module = module_of(forward, heads=copies(lambda: nn.Linear(4, 2), 3))
    assert ops(imported(module, (4,))) == ["Linear", "Tanh", "Unused"]
    assert import_whole(module, torch.rand(1, 4)).parameters == 30


def test_a_large_image_beside_a_small_one_is_compared_at_a_smaller_size():
    sides = []

    def forward(self, image, crop):
        sides.append(image.shape[-1])
        return self.a(image), self.b(crop)

    module = module_of(forward, a=nn.Conv2d(3, 2, 3), b=nn.Conv2d(3, 2, 3))
    import_whole(module, (torch.rand(1, 3, 640, 640), torch.rand(1, 3, 16, 48)))
    assert sides[0] < 640


class FlatDetector(nn.Module):
    """No two neighbours are alike, so nothing else folds."""

    def __init__(self, length):
        super().__init__()
        rng = random.Random(0)
        kinds = [nn.ReLU, nn.Tanh, nn.GELU, nn.SiLU, nn.Sigmoid, nn.ELU, nn.Mish, nn.Softplus]
        self.layers = nn.ModuleList(rng.choice(kinds)() for _ in range(length))
        self.down, self.heads = nn.Conv2d(3, 3, 1, 2), copies(lambda: nn.Conv2d(3, 2, 1), 2)
        self.spare = nn.Linear(2, 2)

    def forward(self, x):
        half = len(self.layers) // 2
        for layer in self.layers[:half]:
            x = layer(x)
        coarse = self.down(x)
        x = torch.cat([F.interpolate(coarse, scale_factor=2), x], 1)[:, 2:5]
        for layer in self.layers[half:]:
            x = layer(x)
        return self.heads[0](x), self.heads[1](coarse)


@pytest.mark.parametrize(("length", "is_split"), [(40, True), (16, False)])
def test_a_long_flat_detector_gets_a_backbone_and_a_neck(length, is_split):
    module = FlatDetector(length)
    arch, x = import_whole(module, torch.rand(1, 3, 8, 8)), torch.rand(2, 3, 8, 8)
    assert ({"Backbone", "Neck"} <= Picture(arch.svg()).panels.keys()) == is_split
    torch.testing.assert_close(tuple(built(arch, module)(x).values()), module(x))


def test_a_few_layers_that_a_concat_reads_keep_a_wire_each():
    def forward(self, x):
        first = self.cv1(x)
        second = self.cv2(first)
        return torch.cat([first, second, self.cv3(second)], 1)

    def forward_of_unit(self, x):
        return self.fc(x).tanh()

    kind = type("Unit", (Wrap,), {"forward": forward_of_unit})
    units = {f"cv{n}": kind(None, fc=nn.Linear(4, 4)) for n in (1, 2, 3)}
    assert ops(imported(module_of(forward, **units), (4,))) == ["Unit"] * 3 + ["Concat"]


@pytest.mark.parametrize(("diagonal", "is_causal"), [(1, True), (2, False)])
def test_a_constant_mask_of_the_later_keys_is_causal_attention(diagonal, is_causal):
    def forward(self, x):
        return self.attn(x, x, x, attn_mask=self.mask, need_weights=False)[0].tanh()

    module = module_of(forward, attn=nn.MultiheadAttention(8, 2, batch_first=True))
    module.mask = torch.full((6, 6), -torch.inf).triu(diagonal)
    assert ("is_causal" in str(imported(module, (6, 8)))) == is_causal
    assert ("causal" in " ".join(picture_of(module, 6, 8).lines)) == is_causal


def test_both_sides_are_read_where_a_square_image_shrinks_to_a_few_cells():
    def resized(self, x):
        fine = self.down(x)
        return fine + F.interpolate(fine.mean((2, 3), keepdim=True), size=fine.shape[2:])

    module = Wrap(resized, down=nn.Conv2d(2, 2, 1, stride=128))
    arch, wide = import_whole(module, torch.rand(1, 2, 256, 256)), torch.rand(1, 2, 256, 900)
    assert "shape[3]" in arch.text
    torch.testing.assert_close(built(arch, module)(wide), module(wide))


@pytest.mark.parametrize(("gap", "is_near"), [(2e-8, True), (1e-2, False)])
def test_a_near_miss_at_a_large_size_is_settled_with_the_modules_own_weights(
    monkeypatch, gap, is_near
):
    proofs = []

    def held_against(draft, proof):
        proofs.append(proof)
        if len(proofs) < 3:
            raise MismatchError("differs", gap)
        return really_held(draft, proof)

    really_held = enlarging.held_against
    monkeypatch.setattr(enlarging, "held_against", held_against)

    def forward(m, x):
        return m.conv(x * torch.tensor([(n + 1) ** -0.3 for n in range(x.shape[-1])]))

    module = Wrap(forward, conv=nn.Conv2d(3, 1, 1))
    import_whole(module, torch.rand(1, 3, 256, 256))
    assert [x.subject.float64 for x in proofs[:2]] == [False, True]
    assert any(x.subject.float64 and not x.trials[0].weights for x in proofs) == is_near


@pytest.mark.parametrize("layer", [nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.GroupNorm(1, 2)])
def test_a_layer_that_runs_on_an_image_and_on_its_tiles_has_one_set_of_weights(layer):
    def both(self, x):
        tiles = self.layer(x.flatten(0, 1)).unflatten(0, (-1, 3))
        return tiles.sum(1) + self.layer(x[:, 0])

    module = Wrap(both, layer=layer)
    model = built(import_whole(module, torch.rand(1, 3, 2, 4, 4)), module)
    assert sum(x.numel() for x in model.parameters()) == sum(x.numel() for x in layer.parameters())
    x = torch.randn(3, 3, 2, 4, 4)
    torch.testing.assert_close(model.train()(x), module.train()(x))


def test_a_long_weighted_sum_is_one_term_over_its_inputs():
    def forward(self, x):
        weights = self.edges.relu()
        total, given = weights.sum(), [self.first(x), self.second(x), self.third(x)]
        parts = [y * weights[n] / (total + 0.0001) for n, y in enumerate(given)]
        return self.last(torch.stack(parts, -1).sum(-1))

    module = module_of(
        forward, **{x: nn.Linear(4, 4) for x in ("first", "second", "third", "last")}
    )
    module.edges = nn.Parameter(torch.ones(3))
    boxes = [" ".join(node.lines) for node in picture_of(module, 4).nodes.values()]
    assert any("sum over i of input[i] · weights[i] / (sum(weights)" in box for box in boxes)


def test_two_linears_that_widen_and_narrow_again_are_a_feed_forward():
    def forward(m, x):
        x = (m.down[0](m.up[0](x).relu()) + x).softmax(-1)
        x = (m.down[1](m.up[1](x).relu()) + x).tanh()
        x = (m.down[2](m.up[2](x).relu()) + x).sigmoid()
        x = (m.down[3](m.up[3](x).relu()) + x).sin()
        return m.down[4](m.up[4](x).relu()) + x

    up, down = copies(lambda: nn.Linear(4, 8), 5), copies(lambda: nn.Linear(8, 4), 5)
    assert list(imported(module_of(forward, up=up, down=down), (4,))["blocks"]) == ["FeedForward"]


def test_short_rows_of_one_class_are_boxes_that_list_their_own_layers():
    class Unit(nn.Sequential):
        pass

    rows = [
        Unit(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU()),
        Unit(nn.GroupNorm(2, 4), nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)),
    ]
    picture = picture_of(nn.Sequential(rows[0], nn.MaxPool2d(2), rows[1]), 4, 8, 8)
    assert len(picture.panels) == 1
