"""A poster does not speak of a part that its params leave out."""

import pytest

import nnspec


@pytest.mark.parametrize(
    ("spec", "params", "phrase"),
    [
        ("eomt", {"guidance": False}, "Mask-guided"),
        ("eomt-panoptic", {"guidance": False}, "guidance mask"),
        ("llama", {"kv_heads": 9}, "Grouped-query"),
        ("dinov2", {"classes": 10}, "Set classes"),
        ("swin", {"height": 28, "width": 28}, "Shifted Swin"),
    ],
)
def test_a_label_follows_its_param(spec, params, phrase):
    assert phrase in nnspec.load(spec).svg()
    assert phrase not in nnspec.load(spec, **params).svg()
