"""A built model takes any batch, dtype and device, and other input sizes where they fit."""

import pytest
import torch
from support.tensors import assert_same, random_tensor, randomised

import nnspec

SMALL = {
    "yolo9:t": {"height": 64, "width": 64},
    "eomt:s": {"height": 32, "width": 48, "embed": 12, "depth": 4, "queries": 5},
}
# Every way to make floats out of nothing, or out of integers.
FROM_INTEGERS = """
    params: {learned: false}
    inputs: {ids: {shape: [3], dtype: int}}
    nodes:
      made:    {op: Make}
      weights: {op: Embedding, from: ids, num_embeddings: 3, embedding_dim: 2, when: learned}
    outputs: [made.third, made.sine, made.mask, made.ramp, made.filled, made.listed]
    blocks:
      Make:
        nodes:
          third:  {op: Div, other: 3}
          sine:   {op: Sin, from: x}
          above:  {op: Gt, from: x, other: 0}
          mask:   {op: Where, input: 0.1, other: -1e9}
          ramp:   {op: Arange, start: 0.5, end: x.features}
          filled: {op: Constant, value: 0.1, shape: [2]}
          listed: {op: Constant, value: [0.1, 0.2]}
        outputs: [third, sine, mask, ramp, filled, listed]
"""


def floats_in(outputs):
    found = [x for value in outputs.values() for x in (value if type(value) is list else [value])]
    return [x for x in found if x.is_floating_point()]


def image_for(name, batch):
    return random_tensor([batch, 3, SMALL[name]["height"], SMALL[name]["width"]])


@pytest.mark.parametrize("name", SMALL)
def test_a_batch_gives_what_its_samples_give_alone(name):
    model, images = nnspec.load(name, **SMALL[name]).build().double().eval(), image_for(name, 3)
    alone = zip(*(floats_in(model(image[None])) for image in images), strict=True)
    assert_same(floats_in(model(images)), [torch.cat(parts) for parts in alone])


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("target", [torch.float64, torch.bfloat16, "meta"], ids=str)
def test_a_bundled_model_follows_to(name, target):
    model = nnspec.load(name, **SMALL[name]).build().eval().to(target)
    image = image_for(name, 2).float().to(target)
    assert {(x.dtype, x.device) for x in floats_in(model(image))} == {(image.dtype, image.device)}


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_model_without_float_inputs_follows_to(learned, dtype, device, load):
    arch = load(FROM_INTEGERS, learned=learned)
    model = arch.build().to(device, dtype)
    outputs = model(torch.tensor([[0, 1, 2]], device=device))
    assert {(x.dtype, x.device.type) for x in outputs.values()} == {(dtype, device)}
    assert list(model.state_dict()) == ["weights.weight"] * learned
    arch.verify(model)


def test_a_model_built_on_meta_needs_only_its_state_dict():
    arch, image = nnspec.load("eomt:s", **SMALL["eomt:s"]), image_for("eomt:s", 1)
    model, empty = randomised(arch.build(dtype=torch.float64)), arch.build("meta").eval()
    empty.load_state_dict(model.state_dict(), assign=True)
    assert_same(empty(image), model(image))


def test_yolo9_runs_at_another_size_as_if_it_were_built_for_it():
    model = nnspec.load("yolo9:t", height=64, width=64).build(dtype=torch.float64).eval()
    wider = nnspec.load("yolo9:t", height=32, width=96).build(dtype=torch.float64).eval()
    wider.load_state_dict(model.state_dict())
    image = random_tensor([1, 3, 32, 96])
    assert_same(model(image), wider(image))


def test_eomt_refuses_another_grid_of_the_same_area():
    model = nnspec.load("eomt:s", **SMALL["eomt:s"]).build()
    for runner in (model, torch.fx.symbolic_trace(model)):
        with pytest.raises(ValueError, match="image has height=48; this model needs 32"):
            runner(torch.zeros(1, 3, 48, 32))


def sized(load, node):
    return load(f"""
        params: {{height: 4, width: 6}}
        inputs: {{x: [2, height, width]}}
        nodes: {{result: {node}}}
        blocks:
          Scale: {{params: {{by}}, nodes: {{scaled: {{op: Mul, other: by}}}}}}
    """).build()


@pytest.mark.parametrize(
    "node",
    [
        "{op: Linear, out_features: 3}",
        "{op: Mul, other: width}",
        "{op: Scale, by: x.features}",
        "{op: ReLU, when: x.features > 5}",
        "{op: Sin, repeat: x.features}",
        "{op: Unflatten, dim: 3, unflattened_size: [2, 3]}",
        "{op: Split, dim: 3, sizes: [2, 4]}",
    ],
)
def test_an_axis_that_is_built_in_is_refused_by_name_and_the_others_stay_free(node, load):
    model = sized(load, node)
    with pytest.raises(ValueError, match="x has width=8; this model needs 6"):
        model(torch.zeros(1, 2, 4, 8))
    assert model(torch.zeros(1, 2, 5, 6))[0].shape.count(5) == 1


@pytest.mark.parametrize(
    ("node", "reference"),
    [
        ("{op: Mul, other: x.features}", lambda x: x * 8),
        ("{op: Mul, other: 'max(x.features, x.shape[2])'}", lambda x: x * 9),
        ("{op: Mul, other: 2 if x.features > 7 else 3}", lambda x: x * 2),
        ("{op: Slice, dim: 3, start: x.features // 2}", lambda x: x[..., 4:]),
        ("{op: Reshape, shape: [-1, x.features]}", lambda x: x.flatten(1, 2)),
        ("{op: MaxPool2d, kernel_size: 'x.shape[2:]'}", lambda x: x.amax((2, 3), keepdim=True)),
        ("{op: Chunk, chunks: 2, dim: 3}", lambda x: [x[..., :4], x[..., 4:]]),
    ],
)
def test_an_axis_that_a_weightless_op_reads_is_reread(node, reference, load):
    model, x = sized(load, node), random_tensor([1, 2, 9, 8])
    assert_same(model(x), reference(x))
    assert_same(torch.fx.symbolic_trace(model)(x), reference(x))


def test_a_reshaped_size_is_traced_to_its_axis_though_the_input_is_square(load):
    model = load("""
        params: {height: 4, width: 4}
        inputs: {x: [height, width]}
        nodes:
          turned: {op: Reshape, shape: [-1, x.channels]}
          ones:   {op: Parameter, shape: [turned.channels]}
    """).build()
    with pytest.raises(ValueError, match="x has width=6"):
        model(torch.zeros(1, 4, 6))


def test_chunks_are_never_unequal(load):
    with pytest.raises(ValueError, match="7 does not divide into 2 equal parts"):
        sized(load, "{op: Chunk, chunks: 2, dim: 3}")(torch.zeros(1, 2, 4, 7))


def test_an_input_without_its_batch_axis_is_refused(load):
    with pytest.raises(ValueError, match=r"x must have the axes \(batch, axis_1, height, width\)"):
        sized(load, "{op: ReLU}")(torch.zeros(2, 4, 6))
