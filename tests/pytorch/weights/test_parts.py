"""Imported backbones, and loading one part of a model."""

import pytest
import torch

import nnspec
from nnspec import WeightsError

SIZE = {"height": 224, "width": 224}
# The block, its three maps, and settings that make its spec small.
BACKBONES = {
    "resnet": ("ResNetBackbone, block: BasicBlock, depths: [1, 1, 1, 1]", "c3 c4 c5", {}),
    "convnext": ("convnext.Backbone", "c3 c4 c5", {"channels": 8, "depths": [1, 1, 2, 1]}),
    "swin": ("SwinBackbone", "c3 c4 c5", {"embed": 32, "pairs": [1, 1, 1, 1]}),
    "vit": ("ViTBackbone", "c3 c4 c5", {"embed": 24, "depth": 1}),
    "dinov2": ("DINOv2Backbone", "c3 c4 c5", {"embed": 24, "depth": 1}),
    "yolox": ("yolox.Backbone", "c3 c4 c5", {"channels": 4}),
    "yolo9": ("yolo9.Backbone", "b3 b4 spp", {"depth": 1}),
    "rtdetr": ("rtdetr.Backbone", "c3 c4 c5", {"depths": [1, 1, 1, 1]}),
}
# Where the spec's own model, and where the imported block, has the same tensor.
ENDS = {
    "swin": ("stage4", "backbone.stage4"),
    "vit": ("norm", "backbone.norm"),
    "dinov2": ("norm", "backbone.norm"),
    "yolo9": ("backbone.spp", "backbone.spp"),
}


def swapped(name, imported=None):
    op, maps, settings = BACKBONES[name]
    text = f"""
        name: swapped
        extends: {"yolox" if name == "yolo9" else "yolo9"}
        imports: [{imported or name}]
        edits:
          backbone: {{set: {{op: {op}}}}}
          neck: {{set: {{from: [{", ".join(f"backbone.{x}" for x in maps.split())}]}}}}
    """
    return nnspec.loads(text, **SIZE, **{f"{name}_{key}": x for key, x in settings.items()})


def published(name, **changes):
    settings = {"depths": [1, 1, 1, 1]} if name == "resnet" else BACKBONES[name][2]
    return nnspec.load(name, **SIZE, **settings | changes)


@pytest.mark.parametrize("name", BACKBONES)
def test_a_swapped_in_backbone_computes_what_its_own_model_does(name):
    theirs, ours = ENDS.get(name, ("backbone.c5", "backbone.c5"))
    source, arch = published(name), swapped(name)
    original, model = source.build(outputs=[theirs]).eval(), arch.build(outputs=[ours]).eval()
    report = arch.load_weights(model, source.save_weights(original), into="backbone")
    assert set(report.loaded) == {key for key in model.state_dict() if key.startswith("backbone.")}
    image = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        assert torch.equal(model(image)[ours], original(image)[theirs])
    assert nnspec.diff(arch, nnspec.loads(arch.resolved())).same


def test_torchvisions_convnext_gives_the_same_features():
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    stages = [(8, 16, 1), (16, 32, 1), (32, 64, 2), (64, None, 1)]
    reference = ConvNeXt([CNBlockConfig(*stage) for stage in stages], layer_scale=0.5).eval()
    arch = swapped("convnext")
    model = arch.build(outputs=["backbone.c5"]).eval()
    report = arch.load_weights(model, reference.state_dict(), into="backbone")
    assert all(key.startswith("classifier") for key in report.unused)
    image = torch.randn(1, 3, 224, 224)
    torch.testing.assert_close(model(image)["backbone.c5"], reference.features(image))


def test_the_backbones_rules_leave_the_neck_alone():
    arch, yolo, resnet = swapped("resnet"), nnspec.load("yolo9:t"), published("resnet")
    model = arch.build()
    report = arch.load_weights(model, yolo.save_weights(yolo.build()), strict=False)
    assert not [key for key in report.fresh if key.startswith("neck")]
    state = resnet.save_weights(resnet.build())
    assert arch.load_weights(model, state, strict=False).into == "backbone"
    with pytest.raises(WeightsError, match='into="backbone"'):
        arch.load_weights(model, state)


def test_a_deeper_backbone_is_refused_and_another_classifier_is_not():
    arch = swapped("convnext")
    model = arch.build()
    other = published("convnext", classes=3)
    state = other.save_weights(other.build())
    assert arch.load_weights(model, state, into="backbone").loaded
    assert arch.load_weights(model, state, into="backbone.c4").loaded.keys() == {
        f"backbone.c4.{key}" for key in model.backbone.c4.state_dict()
    }
    deeper = published("convnext", depths=[1, 1, 3, 1])
    with pytest.raises(WeightsError, match=r"`backbone` of swapped-t\n  unused: features.5.2"):
        arch.load_weights(model, deeper.save_weights(deeper.build()), into="backbone")


def test_a_part_loads_from_its_own_model_or_from_its_own_state_dict():
    arch = nnspec.load("yolo9:t", depth=1)
    trained = arch.build()
    for state in (arch.save_weights(trained), trained.state_dict(), trained.neck.state_dict()):
        model = arch.build()
        arch.load_weights(model, state, into="neck")
        assert torch.equal(model.neck.p5.cv4.conv.weight, trained.neck.p5.cv4.conv.weight)
        assert not torch.equal(model.head[0].box2.weight, trained.head[0].box2.weight)
    with pytest.raises(WeightsError, match="did you mean `neck`"):
        arch.load_weights(model, state, into="nek")


def test_rules_follow_a_block_into_a_backbone_of_ones_own():
    arch = nnspec.loads("""
        nnspec: 1
        name: own
        imports: [convnext]
        inputs: {x: [8, 4, 4]}
        nodes:
          stage: {op: ConvNeXtBlock, repeat: 1}
          norm: {op: ChannelNorm}
          mix: {op: Conv2d, out_channels: 2, kernel_size: 1}
        weights: {rename: {stage: features.1}}
    """)
    source = published("convnext")
    state = source.save_weights(source.build()) | {"mix.bias": torch.ones(2)}
    report = arch.load_weights(arch.build(), state, strict=False)
    assert report.loaded["stage.0.mix.weight"] == "features.1.0.block.0.weight"
    assert report.loaded["mix.bias"] == "mix.bias"


def test_an_import_has_a_variant_and_takes_the_models_input_size():
    arch = swapped("swin", "swin:b")
    assert (arch.params["swin_height"], arch.params["swin_embed"]) == (224, 32)
    text = """
        name: big
        extends: yolo9
        imports: [yolo9:c]
        edits: {backbone: {set: {op: yolo9.Backbone}}}
    """
    backbones = [x.graph(1).nodes["backbone"] for x in (nnspec.loads(text), nnspec.load("yolo9:c"))]
    assert backbones[0]["parameters"] == backbones[1]["parameters"]
