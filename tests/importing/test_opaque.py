"""What has no op, or branches, still gets a spec, and all around it is proved."""

import pytest
import torch
from torch import nn

import nnspec
from nnspec.importing.modules import partial


class Bessel(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Parameter(torch.rand(4, 4))

    def forward(self, x, shift):
        return torch.special.i0(shift + x @ self.mix)


class Around(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(4, 4), middle, nn.Linear(4, 2)

    def forward(self, x):
        return self.last(self.middle(self.first(x), x))


class Branching(nn.Module):
    def forward(self, x, raw):
        return x.tanh() if raw.sum() > 0 else x.relu()


class Shortcut(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x, mask):
        return self.fc(x) if mask.all() else self.fc(x) * mask[..., None]


def centred(x, raw):
    return x - x.flatten().cumsum(0).view_as(x)


def test_a_module_without_an_op_is_one_node_and_build_takes_it():
    module, x = Around(Bessel()), torch.rand(3, 4)
    arch = nnspec.from_module(module, x)
    assert arch.opaque == ["middle"]
    assert (arch.parameters, arch.flops) == (20 + 16 + 10, 32 + 32 + 16)
    with pytest.raises(nnspec.NnspecError, match="middle: Bessel"):
        arch.build()
    model = arch.build(opaque={"middle": module.middle})
    arch.load_weights(model, module.state_dict())
    torch.testing.assert_close(model(x), module(x))
    arch.verify(model)


def test_a_function_that_mixes_samples_is_opaque_under_its_name_and_the_poster_says_so():
    arch = nnspec.from_module(Around(centred), torch.rand(1, 4))
    assert arch.opaque == ["centred"]
    assert "`cumsum` mixes the samples" in arch.text
    assert "It has 1 opaque node, without weights." in arch.svg()
    assert nnspec.loads(arch.resolved()).opaque == arch.opaque


def test_a_branch_with_no_general_path_is_opaque_and_strict_refuses_it():
    module, x = Around(Branching()), torch.rand(1, 4)
    assert nnspec.from_module(module, x).opaque == ["middle"]
    with pytest.raises(nnspec.NnspecError, match="depends on the values of its input"):
        nnspec.from_module(module, x, strict=True)


def test_the_path_that_suits_all_inputs_is_kept_though_the_example_takes_a_shortcut():
    module, x = Shortcut(), torch.rand(2, 5, 4)
    arch = nnspec.from_module(module, (x, torch.ones(2, 5, dtype=torch.bool)), strict=True)
    arch.load_weights(model := arch.build(), module.state_dict())
    mask = torch.rand(2, 5) < 0.5
    torch.testing.assert_close(model(x, mask), module(x, mask))


def test_results_whose_number_depends_on_values_are_drawn():
    class Detect(Around):
        def forward(self, x):
            return [scores[scores > 0] for scores in self.first(x)]

    arch = nnspec.from_module(Detect(None), torch.rand(1, 4))
    assert "per_sample: false" in arch.text
    assert "first: " in arch.text


def test_a_fault_before_an_opaque_node_is_not_hidden_by_it(monkeypatch):
    class Careless(partial.Translator):
        def visit(self, node):
            if "tanh" in node.name:
                node.target = torch.ops.aten.sigmoid.default
            visit(self, node)

    visit = partial.Translator.visit
    monkeypatch.setattr(partial.Translator, "visit", Careless.visit)
    module = Around(Bessel())
    module.first = nn.Sequential(module.first, nn.Tanh())
    assert "Sigmoid" not in nnspec.from_module(module, torch.rand(1, 4)).text


def test_variants_may_have_an_opaque_node():
    def model(width):
        return nn.Sequential(nn.Linear(4, width), nn.Linear(width, 4), Around(Bessel()))

    variants = {"s": {"width": 3}, "m": {"width": 6}}
    arch = nnspec.from_factory(model, torch.rand(1, 4), variants=variants)
    assert len(arch.opaque) == 1


class Proposals(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1)

    def forward(self, boxes):
        scores = self.score(boxes).sigmoid()[..., 0]
        return [self.best(own, score) for own, score in zip(boxes, scores, strict=True)]

    def best(self, boxes, scores):
        kept = torch.where(scores > 0)[0]
        return boxes[kept[scores[kept].argsort()][:3]]


class TwoStage(nn.Module):
    def __init__(self):
        super().__init__()
        self.proposals, self.head = Proposals(), nn.Linear(4, 2)

    def forward(self, boxes):
        proposals = self.proposals(boxes)
        logits = self.head(torch.cat(proposals)).split(3)
        return [{"scores": x + own[:, :2]} for x, own in zip(logits, proposals, strict=True)]


def test_the_head_after_each_samples_proposals_is_written_out():
    arch = nnspec.from_module(TwoStage(), torch.rand(1, 8, 4))
    assert "head: " in arch.text and "parameter_count" not in arch.text
    assert list(arch.checked.outputs) == ["scores"]
    assert arch.opaque == ["proposals.best"]
    assert "Runs argsort." in arch.svg()


class MaskHead(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4), nn.ReLU())


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Softplus()
        self.mask_head, self.predictor = MaskHead(), nn.Linear(4, 3)

    def forward(self, x):
        kept = [rows[rows.sum(-1) > 0] for rows in self.stem(x)]
        masks = self.predictor(self.mask_head(torch.cat(kept)))
        return [{"masks": own} for own in masks.split([len(rows) for rows in kept])]


def test_each_module_after_a_selection_is_a_node_that_lists_its_layers():
    arch = nnspec.from_module(Segmenter(), torch.rand(1, 8, 4))
    assert {"mask_head", "predictor"} < set(arch.opaque)
    assert "Runs 2 × (Linear, ReLU). Gives n × 4." in arch.text


class MaskPicker(Segmenter):
    def forward(self, x):
        kept = [rows[rows.sum(-1) > 0] for rows in self.stem(x)]
        return [{"masks": self.of_best_class(self.predictor(rows)[..., None])} for rows in kept]

    def of_best_class(self, logits):
        return logits.sigmoid()[torch.arange(len(logits)), logits[..., 0].argmax(1)]


def test_a_short_function_after_a_selection_says_what_it_runs():
    assert "sigmoid, a pick by index" in nnspec.from_module(MaskPicker(), torch.rand(1, 8, 4)).text
