"""Other people's code against the bundled specs, as it is and with a planted fault."""

from functools import cache

import pytest
import torch
import torchvision
from torch import nn

import nnspec

SMALL = {"height": 64, "width": 64}


def yolo9():
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    return nnspec.load("yolo9:t", **SMALL), LibreYOLO9Model("t")


def yolo9_e2e():
    from libreyolo.models.yolo9_e2e.nn import LibreYOLO9E2EModel

    return nnspec.load("yolo9-e2e:t", **SMALL), LibreYOLO9E2EModel("t")


def yolox():
    from libreyolo.models.yolox.nn import LibreYOLOXModel

    class Raw(nn.Module):
        """libreyolo applies the sigmoids that the spec's `raw` leaves out."""

        def __init__(self):
            super().__init__()
            self.net = LibreYOLOXModel("s", 80)

        def forward(self, x):
            return [torch.cat([y[:, :4], y[:, 4:].logit()], 1) for y in self.net(x)]

    return nnspec.load("yolox:s", **SMALL), Raw()


def eomt():
    from libreyolo.models.eomt.nn import LibreEoMTNet

    return nnspec.load("eomt:s", classes=5, queries=7, **SMALL), LibreEoMTNet("s", 5, 64, 7)


def resnet():
    return nnspec.load("resnet:r18", **SMALL), torchvision.models.resnet18()


def convnext():
    with torch.device("meta"):
        model = torchvision.models.convnext_tiny(stochastic_depth_prob=0)
    return nnspec.load("convnext:t", height=32, width=32), model


def unet():
    from monai.networks.nets import BasicUNet

    model = BasicUNet(2, 3, 2, (32, 64, 128, 256, 512, 32), act="relu", norm="batch", bias=False)
    return nnspec.load("unet:s", classes=2, height=32, width=32), model


def swin():
    model = torchvision.models.SwinTransformer(
        [4, 4], 8, [2] * 4, [2, 4, 8, 16], [7, 7], stochastic_depth_prob=0
    )
    return nnspec.load("swin:t", embed=8, head_width=4, pairs=[1] * 4, **SMALL), model


ENCODER = {"embed": 48, "depth": 2, "heads": 3}
CONFIG = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3}
TEXT = {"vocabulary": 50, "context": 20, "length": 12}


def vit():
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(**CONFIG, intermediate_size=192, num_labels=7, image_size=64)
    return nnspec.load("vit:s16", classes=7, **ENCODER, **SMALL), ViTForImageClassification(config)


def dinov2():
    from transformers import Dinov2Config, Dinov2Model

    arch = nnspec.load("dinov2:s", grid=4, height=42, width=42, **ENCODER)
    return arch, Dinov2Model(Dinov2Config(**CONFIG, image_size=56))


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_embd=48, n_layer=2, n_head=3, vocab_size=50, n_positions=20, attn_pdrop=0)
    return nnspec.load("gpt2:small", dropout=0.1, **ENCODER, **TEXT), GPT2LMHeadModel(config)


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        **CONFIG,
        num_key_value_heads=1,
        intermediate_size=80,
        vocab_size=50,
        rms_norm_eps=1e-5,
        rope_parameters={"rope_type": "default", "rope_theta": 1e5},
        tie_word_embeddings=True,
    )
    arch = nnspec.load("llama:135m", kv_heads=1, hidden=80, **ENCODER, **TEXT)
    return arch, LlamaForCausalLM(config)


def detr():
    from transformers import DetrConfig, DetrForObjectDetection

    config = DetrConfig(encoder_layers=1, decoder_layers=2, num_queries=5, num_labels=7)
    arch = nnspec.load("detr", encoder_depth=1, decoder_depth=2, queries=5, classes=7, **SMALL)
    return arch, DetrForObjectDetection(config)


@pytest.fixture(scope="module")
def made():
    return cache(lambda make: make())


def backwards(self, x):
    return self.cv3(torch.cat([self.cv2(x), self.m(self.cv1(x))], 1))


# The reference; the part, attribute and value of the fault; the step of the spec that is to blame.
FAULTS = [
    (yolo9, "neck.elan_up1.cv2.0", "forward", backwards, "neck.n4.csp1.join"),
    (yolo9, "backbone.elan3.cv3.0.m.1", "add", False, "backbone.b4.csp2.m.1.sum"),
    (yolo9, "head.cv3.1.0", "act", nn.ReLU(), "head.1.class0.act"),
    (yolo9, "backbone.elan2.cv1.bn", "eps", 1e-5, "backbone.b3.cv1.bn"),
    (yolo9, "backbone.down3.cv.conv", "stride", (1, 1), "backbone.down4.cv.conv"),
    (eomt, "eomt.layers.4.mlp", "activation_fn", nn.GELU("tanh"), "plain.4.act"),
    (eomt, "eomt.layers.10.norm2", "eps", 1e-5, "guided.1.block.norm2"),
    (eomt, "eomt", "attn_mask_probs", torch.zeros(3), "guided.0.mask.norm"),
    (
        eomt,
        "eomt.upscale_block.block.0.conv2",
        "stride",
        (2, 2),
        "guided.0.mask.logits.upscale.0.conv2",
    ),
    (eomt, "eomt.layers.2.attention", "scale", 0.1, "plain.2.attention"),
    (yolo9_e2e, "head.one2one_cv2.2.1.bn", "eps", 1e-5, "head.2.box1.bn"),
    (yolox, "net.backbone.backbone.dark3.1.m.0", "use_add", False, "backbone.c3.m.0.sum"),
    (resnet, "layer3.1", "relu", nn.LeakyReLU(), "backbone.c4.1.conv1.act"),
    (convnext, "features.3.1.block", "4", nn.ReLU(), "backbone.c3.1.act"),
    (unet, "down_2", "max_pooling", nn.AvgPool2d(2), "pool2"),
    (swin, "features.1.1.attn", "shift_size", [2, 2], "stage1.0."),
    (vit, "vit.layernorm", "eps", 1e-6, "norm"),
    (dinov2, "encoder.layer.1.mlp", "activation_fn", nn.SiLU(), "layers.1.mlp.act"),
    (gpt2, "transformer.h.1.mlp", "act", nn.GELU(), "layers.1.mlp.act"),
    (llama, "model.layers.1.input_layernorm", "variance_epsilon", 1e-3, "layers.1.norm1"),
    (detr, "model.decoder.layers.1.final_layer_norm", "eps", 1e-6, "decoded.layers.1.norm"),
]


@pytest.mark.parametrize("make", dict.fromkeys(fault[0] for fault in FAULTS))
def test_the_reference_is_accepted(made, make):
    arch, module = made(make)
    found = arch.verify(module, training=make is not detr)  # its backbone's norms are frozen
    assert found.difference < 1e-5
    assert not any("the spec's step" in warning.message for warning in found.warnings)


@pytest.mark.parametrize(
    ("make", "path", "name", "value", "step"),
    FAULTS,
    ids=[f"{x[0].__name__}-{x[4]}" for x in FAULTS],
)
def test_a_planted_fault_is_found_in_its_block(made, make, path, name, value, step):
    arch, module = made(make)
    part = module.get_submodule(path)
    right = getattr(part, name)
    setattr(part, name, value.__get__(part) if name == "forward" else value)
    try:
        with pytest.raises(nnspec.VerificationError) as caught:
            arch.verify(module)
    finally:
        setattr(part, name, right)
    assert caught.value.diagnostics[0].message.startswith(f"`{step}")
