"""Sizes and costs against those measured on libreyolo 1.6.0, at its default input sizes."""

import pytest

import nnspec

PARAMETERS_AND_FLOPS = {
    "yolo9:t": (2_036_544, 7_793_868_800),
    "yolo9:s": (7_226_192, 26_707_558_400),
    "yolo9:m": (20_123_984, 76_799_206_400),
    "yolo9:c": (25_498_736, 102_817_792_000),
    "yolo9-p2:t": (2_248_176, 15_605_760_000),
    "yolo9-p2:s": (7_230_624, 39_669_350_400),
    "eomt:s": (23_722_903, 103_898_695_680),
    "eomt:b": (93_157_015, 338_480_369_664),
    "eomt:l": (316_020_887, 985_373_794_304),
}
FLOPS_WITHOUT_GUIDANCE = {
    "eomt:s": 81_279_544_320,
    "eomt:b": 256_472_438_784,
    "eomt:l": 796_003_098_624,
}
# The channels of B2, B3, B4, B5, SPP, N4, P3, P4 and P5, and then of the P2 model's N3 and P2.
STAGE_CHANNELS = {
    "yolo9:t": [32, 64, 96, 128, 128, 96, 64, 96, 128],
    "yolo9:s": [64, 128, 192, 256, 256, 192, 128, 192, 256],
    "yolo9:m": [128, 240, 360, 480, 480, 360, 240, 360, 480],
    "yolo9:c": [256, 512, 512, 512, 512, 512, 256, 512, 512],
    "yolo9-p2:t": [32, 64, 96, 128, 128, 96, 64, 96, 128, 64, 32],
    "yolo9-p2:s": [64, 128, 192, 256, 256, 192, 128, 192, 256, 128, 64],
}
STAGE_SIDES = [160, 80, 40, 20, 20, 40, 80, 40, 20, 80, 160]


def shape_of(arch, path):
    graph = arch.checked.graph
    *blocks, name = path.split(".")
    for block in blocks:
        graph = graph.nodes[block].calls[0].target
    return graph.nodes[name].result.shape


@pytest.mark.parametrize("spec", PARAMETERS_AND_FLOPS)
def test_parameters_and_flops_equal_the_references(spec):
    parameters, flops = PARAMETERS_AND_FLOPS[spec]
    arch = nnspec.load(spec)
    assert arch.parameters == parameters
    assert sum(weight.numel() for weight in arch.build("meta").parameters()) == parameters
    assert arch.flops == pytest.approx(flops, rel=0.002)


@pytest.mark.parametrize("spec", FLOPS_WITHOUT_GUIDANCE)
def test_eomt_without_guidance_has_the_same_weights_and_less_work(spec):
    arch = nnspec.load(spec, guidance=False)
    assert arch.parameters == PARAMETERS_AND_FLOPS[spec][0]
    assert arch.flops == pytest.approx(FLOPS_WITHOUT_GUIDANCE[spec], rel=0.002)


@pytest.mark.parametrize("spec", STAGE_CHANNELS)
def test_yolo9_stages_have_the_references_shapes(spec):
    arch, p2 = nnspec.load(spec), "p2" in spec
    neck = ["n4", "p3_out", "p4", "p5", "p3", "p2"] if p2 else ["n4", "p3", "p4", "p5"]
    stages = [f"backbone.{name}" for name in ("b2", "b3", "b4", "b5", "spp")]
    stages += [f"neck.{name}" for name in neck]
    wanted = [(c, side, side) for c, side in zip(STAGE_CHANNELS[spec], STAGE_SIDES, strict=False)]
    assert [shape_of(arch, stage) for stage in stages] == wanted
    outputs = arch.checked.outputs
    assert outputs["predictions"].shape == (84, 34_000 if p2 else 8_400)
    sides = [160, 80, 40, 20] if p2 else [80, 40, 20]
    assert [raw.shape for raw in outputs["raw"].items] == [(144, side, side) for side in sides]


@pytest.mark.parametrize(("size", "width"), [("s", 384), ("b", 768), ("l", 1024)])
def test_eomt_stages_have_the_references_shapes(size, width):
    arch = nnspec.load("eomt", size)
    assert shape_of(arch, "norm") == (1129, width)
    assert shape_of(arch, "logits.masks") == (100, 128, 128)
    assert {name: value.shape for name, value in arch.checked.outputs.items()} == {
        "labels": (512, 512),
        "scores": (150, 512, 512),
        "class_logits": (100, 151),
        "mask_logits": (100, 512, 512),
    }
