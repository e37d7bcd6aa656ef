"""An import keeps the docstrings that are true of its blocks, and names its results."""

import pytest
import torch
from support.importing import Wrap, import_whole, imported
from torch import nn

from nnspec.importing.modules.docstrings import first_sentence


@pytest.mark.parametrize(
    ("docstring", "kept"),
    [
        ("A gate with one weight.", "A gate with one weight."),
        ("Transformer MLP with library-compatible names.", "Transformer MLP."),
        ("Upsampling head; see the module docstring.", "Upsampling head."),
        ("Plain block (fused=False path, as trained).", "Plain block."),
        ("This is Block in the original implementation.", ""),
    ],
)
def test_remarks_on_the_code_are_left_out(docstring, kept):
    assert first_sentence(docstring) == kept


def unit(doc, *layers):
    def forward(self, x):
        return self.second(self.first(x))

    module = type("Unit", (nn.Module,), {"forward": forward, "__doc__": doc})()
    module.first, module.second = layers
    return module


def conv(stride=1):
    return nn.Conv2d(4, 4, 1, stride)


@pytest.mark.parametrize(
    ("doc", "layer", "is_kept"),
    [
        ("Conv-BN block.", nn.BatchNorm2d(4), True),
        ("Conv-BN block.", nn.GroupNorm(2, 4), False),
        ("Ends in an average pool.", nn.AvgPool2d(2), True),
        ("Ends in an average pool.", nn.ReLU(), False),
        ("Ends in NMS.", nn.ReLU(), False),
        ("An NMS-free head.", nn.ReLU(), True),
        ("Builds a feature pyramid.", conv(stride=2), True),
        ("Builds a feature pyramid.", conv(), False),
        ("Conv -> activation.", nn.ReLU(), True),
        ("Conv -> activation.", conv(), False),
        ("A 2-conv stem.", conv(), True),
        ("A 2-conv stem.", nn.ReLU(), False),
        ("A stride-1 block.", conv(), True),
        ("A stride-1 block.", conv(stride=2), False),
    ],
)
def test_a_docstring_that_names_what_the_block_lacks_is_left_out(doc, layer, is_kept):
    spec = imported(nn.Sequential(unit(doc, conv(), layer), nn.Tanh()), (4, 8, 8))
    assert spec["blocks"]["Unit"].get("doc") == (doc if is_kept else None)


@pytest.mark.parametrize(("others", "is_kept"), [("A plain block.", False), ("普通 模块。", True)])
def test_a_lone_docstring_in_another_script_is_left_out(others, is_kept):
    activations = nn.ReLU(), nn.Tanh(), nn.GELU(), nn.SiLU()
    docs = "卷积 模块。", others, others, others
    units = (unit(doc, conv(), act) for doc, act in zip(docs, activations, strict=True))
    blocks = imported(nn.Sequential(*units), (4, 8, 8))["blocks"].values()
    assert (docs[0] in [block.get("doc") for block in blocks]) == is_kept


def test_unnamed_results_go_by_the_layers_that_give_them():
    model = Wrap(lambda m, x: (m.yaw(x), m.pitch(x)), yaw=nn.Linear(4, 2), pitch=nn.Linear(4, 3))
    assert list(import_whole(model, torch.rand(1, 4)).checked.outputs) == ["yaw", "pitch"]


def test_a_list_of_one_dict_gives_its_keys():
    model = Wrap(lambda m, x: [{"boxes": m.fc(x), "scores": x.tanh()}], fc=nn.Linear(4, 2))
    assert list(import_whole(model, torch.rand(1, 4)).checked.outputs) == ["boxes", "scores"]


def test_a_block_that_starts_with_its_norm_is_not_called_post_norm():
    block = unit("A post-norm block.", nn.GroupNorm(2, 4), conv())
    assert "doc" not in imported(nn.Sequential(block, nn.Tanh()), (4, 8, 8))["blocks"]["Unit"]


def test_a_convolution_under_spectral_norm_says_so():
    layer = torch.nn.utils.spectral_norm(nn.Conv2d(4, 4, 3))
    assert (
        "spectral norm"
        in import_whole(nn.Sequential(layer, nn.ReLU()), torch.rand(1, 4, 8, 8)).svg()
    )
