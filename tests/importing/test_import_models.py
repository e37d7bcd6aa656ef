"""A sample of the sweep in benchmarks/importing.py, run on inputs that the import never saw."""

import pytest
import timm
import torch
import torchvision
from libreyolo.models.yolo9.nn import LibreYOLO9Model
from support.importing import import_whole
from transformers import BertConfig, BertModel

from nnspec.pytorch.capture import flatten


def assert_same(arch, module, *inputs):
    model = arch.build().eval()
    arch.load_weights(model, module.state_dict())
    with torch.no_grad():
        found, wanted = (list(flatten(x(*inputs)).values()) for x in (model, module.eval()))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)
    arch.verify()


def test_resnet_50_is_one_block_and_four_repeats():
    module = torchvision.models.resnet50()
    arch = import_whole(module, torch.rand(1, 3, 8, 8))
    assert len(arch.text.splitlines()) < 100
    assert arch.text.count("{op: Bottleneck, repeat:") == 4
    assert arch.parameters == 25_557_032
    assert_same(arch, module, torch.randn(1, 3, 40, 56))


def test_yolo9_keeps_its_size_free():
    module = LibreYOLO9Model("t")
    arch = import_whole(module, torch.rand(1, 3, 64, 64))
    assert len(arch.text.splitlines()) < 400
    assert_same(arch, module, torch.rand(2, 3, 96, 32))


def test_bert_takes_any_length_and_a_mask():
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    module = BertModel(BertConfig(vocab_size=50, num_hidden_layers=3, **sizes))
    example = (torch.randint(50, (1, 8)), torch.tensor([[1] * 6 + [0] * 2]))
    arch = import_whole(module, example, follow_branches=True)
    assert "{op: BertLayer, " in arch.text
    mask = torch.arange(11) < torch.tensor([[11], [4], [7]])
    assert_same(arch, module, torch.randint(50, (3, 11)), mask.long())


def test_dense_layers_are_one_repeat():
    module = torchvision.models.DenseNet(4, (3, 4), 8)
    arch = import_whole(module, torch.rand(1, 3, 16, 16))
    assert "denseblock2:       {op: DenseLayer, repeat: 4}" in arch.text
    assert_same(arch, module, torch.randn(2, 3, 20, 24))


SMALL = {
    "swin": lambda: torchvision.models.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [2, 2]),
    "vit": lambda: torchvision.models.VisionTransformer(32, 8, 2, 2, 8, 16, representation_size=4),
    "shufflenet": torchvision.models.shufflenet_v2_x0_5,
    "mobilenet": torchvision.models.mobilenet_v3_small,
    "convnext": lambda: timm.create_model("test_convnext"),
    "nfnet": lambda: timm.create_model("test_nfnet"),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_small_model_imports_with_equal_outputs(name):
    module = SMALL[name]()
    arch = import_whole(module, torch.rand(1, 3, 32, 32))
    assert_same(arch, module, torch.randn(3, 3, 32, 32))
