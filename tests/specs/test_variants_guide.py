"""The guide's four short variants are as short as it says, and do what it says."""

import re
from pathlib import Path

import torch

import nnspec

GUIDE = (Path(__file__).parents[2] / "docs/variants.md").read_text("utf-8")


def variant(name):
    """Its blocks two levels down, and its primitives, once it has been run and verified."""
    text = re.search(rf"^# {name}\.yaml\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)[1]
    assert len(text.splitlines()) <= 10
    arch = nnspec.loads(text, "t", depth=1, height=64, width=64)
    assert arch.warnings == []
    model = arch.build().eval()
    arch.verify(model)
    assert model(torch.rand(1, 3, 64, 64))["predictions"].shape == (1, 84, 84)
    return arch.graph(2), arch.graph()


def calling(graph, op):
    return [path for path, found in graph.nodes(data="op") if found == op]


def test_cbam_after_every_stage():
    blocks, _ = variant("cbam")
    assert calling(blocks, "CBAM") == [f"backbone.b{n}_cbam" for n in (2, 3, 4, 5)]
    for n in (2, 3, 4, 5):
        assert list(blocks.successors(f"backbone.b{n}")) == [f"backbone.b{n}_cbam"]


def test_another_downsampler_everywhere():
    blocks, primitives = variant("strided")
    assert calling(primitives, "AvgPool2d") == []
    downs = [facts for path, facts in blocks.nodes(data=True) if ".down" in path]
    assert [(x["op"], x["shape"][0]) for x in downs] == [("Conv", n) for n in (64, 96, 128, 48, 64)]


def test_relu_everywhere():
    _, primitives = variant("relu")
    stock = nnspec.load("yolo9:t", depth=1).graph()
    assert calling(primitives, "ReLU") == calling(stock, "SiLU")
    assert calling(primitives, "Identity") == calling(stock, "Identity") != []


def test_a_convnext_backbone():
    blocks, _ = variant("yolo9-convnext")
    assert len(calling(blocks, "ConvNeXtBlock")) == 3 + 3 + 9 + 3
    assert blocks.nodes["backbone.c5.2"]["shape"] == [768, 2, 2]
