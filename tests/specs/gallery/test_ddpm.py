import pytest
import torch
from diffusers import UNet2DModel
from support.posters import Picture
from support.published import FAULT, Float64, assert_sound, loaded, parameters
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise

import nnspec

TRAINED = "google/ddpm-cifar10-32"
SMALL = {"channels": 8, "groups": 4}


def unet(channels, groups):
    """The config of the trained model, at any width."""
    return UNet2DModel(
        block_out_channels=(channels, 2 * channels, 2 * channels, 2 * channels),
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=None,
        norm_num_groups=groups,
        norm_eps=1e-6,
        downsample_padding=0,
        flip_sin_to_cos=False,
        freq_shift=1,
    )


@pytest.fixture(scope="module")
def reference():
    return sensitise(unet(**SMALL).double())


@torch.no_grad()
def distance(model, reference, size=(16, 16)):
    image, step = 4 * images(2, *size) - 2, torch.tensor([3, 999])
    with Float64():
        wanted = reference(image, step).sample
    return difference(model(image, step), wanted)


def test_it_verifies_and_has_diffusers_parameters():
    arch = nnspec.load("ddpm:cifar")
    assert arch.parameters == parameters(unet, 128, 32) == 35_746_307
    assert_sound(arch)


@pytest.mark.parametrize("size", [(32, 32), (16, 24)], ids=str)
def test_it_equals_diffusers_at_any_size(reference, size):
    model = loaded(nnspec.load("ddpm", **SMALL), reference.state_dict())
    assert distance(model, reference, size) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    [
        "Halve.pad: {set: {padding: [1, 0, 1, 0]}}",
        "Up.join1: {set: {from: [attn0, skips.last]}}",
        "TimeEmbedding.rates: {set: {base: 10000}}",
    ],
)
def test_a_planted_fault_is_far_from_diffusers(load, reference, edit):
    arch = load(f"extends: ddpm\nedits:\n  {edit}", **SMALL)
    assert distance(loaded(arch, reference.state_dict()), reference) > FAULT


def test_a_saved_folder_loads_unless_its_config_has_other_groups(reference, tmp_path):
    reference.save_pretrained(tmp_path)
    assert distance(loaded(nnspec.load("ddpm", **SMALL), tmp_path), reference) < FLOAT64_LIMIT
    with pytest.raises(nnspec.WeightsError, match="groups=4"):
        loaded(nnspec.load("ddpm", channels=8, groups=2), tmp_path)


def test_it_is_drawn_as_a_u_with_the_time_between_its_sides():
    nodes = Picture(nnspec.load("ddpm").svg()).nodes
    areas = {name.rpartition("/")[2]: node.area for name, node in nodes.items()}
    for level in "1234":
        down, up = areas[f"down{level}"], areas[f"up{level}"]
        assert down.top + down.bottom == pytest.approx(up.top + up.bottom, abs=1)
        assert down.right < (areas["time"].left + areas["time"].right) / 2 < up.left


@pytest.mark.hub
def test_the_trained_checkpoint_equals_diffusers():
    wanted = UNet2DModel.from_pretrained(TRAINED).double()
    assert distance(loaded(nnspec.load("ddpm"), f"hf://{TRAINED}"), wanted) < FLOAT64_LIMIT
