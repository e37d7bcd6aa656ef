"""Small specs beside the classes that they become."""

from textwrap import dedent

import pytest
import torch
from support.generated import classes_in, ruff
from support.tensors import assert_same, random_tensor, randomised
from torchvision.models.resnet import Bottleneck, ResNet

import nnspec

RESNET = """
    params: {width: 64}
    inputs: {image: [3, 32, 32]}
    nodes:
      conv1:  {op: Conv2d, out_channels: width, kernel_size: 7, stride: 2, padding: 3, bias: false}
      bn1:    {op: BatchNorm2d}
      relu:   {op: ReLU}
      pool:   {op: MaxPool2d, kernel_size: 3, stride: 2, padding: 1}
      layer1: {op: Bottleneck, repeat: 2, planes: width}
      layer2: {op: Bottleneck, repeat: 3, planes: 2 * width, s: 2 if i == 0 else 1}
    blocks:
      Bottleneck:
        params: {planes, s: 1}
        nodes:
          reduce:     {op: Conv, out: planes}
          spatial:    {op: Conv, out: planes, k: 3, s: s}
          expand:     {op: Conv, out: 4 * planes, act: Identity}
          downsample:
            {op: Conv, from: x, out: 4 * planes, s: s, act: Identity,
             when: s != 1 or x.channels != 4 * planes}
          sum:        {op: Add, from: [expand, downsample]}
          relu:       {op: ReLU}
      Conv:
        params: {out, k: 1, s: 1, act: ReLU}
        nodes:
          conv:
            {op: Conv2d, out_channels: out, kernel_size: k, stride: s, padding: k // 2, bias: false}
          bn:   {op: BatchNorm2d}
          act:  {op: act}
"""
DENSE = """
    params: {growth: 4}
    inputs: {image: [6, 8, 8]}
    nodes:
      first:  {op: DenseBlock, layers: 3}
      second: {op: DenseBlock, layers: 6}
    blocks:
      DenseBlock:
        params: {layers}
        nodes:
          layer:      {op: DenseLayer, repeat: layers}
          transition: {op: Conv2d, out_channels: layer.channels // 2, kernel_size: 1}
      DenseLayer:
        nodes:
          norm: {op: BatchNorm2d}
          conv: {op: Conv2d, out_channels: growth, kernel_size: 3, padding: 1}
          join: {op: Concat, from: [x, conv], dim: 1}
"""


def test_a_bottleneck_is_one_class_with_a_conditional_downsample(load):
    classes = classes_in(load(RESNET).source())
    assert list(classes) == ["Conv", "Bottleneck", "Test"]
    assert classes["Bottleneck"] == dedent("""\
        class Bottleneck(nn.Module):
            def __init__(self, in_channels: int, planes: int, s: int = 1) -> None:
                super().__init__()
                self.reduce = Conv(in_channels, planes)
                self.spatial = Conv(planes, planes, k=3, s=s)
                self.expand = Conv(planes, 4 * planes, act=nn.Identity)
                self.downsample = (
                    Conv(in_channels, 4 * planes, s=s, act=nn.Identity)
                    if s != 1 or in_channels != 4 * planes
                    else None
                )
                self.relu = nn.ReLU()

            def forward(self, x: Tensor) -> Tensor:
                expand = self.expand(self.spatial(self.reduce(x)))
                downsample = self.downsample(x) if self.downsample is not None else x
                return self.relu(expand + downsample)
    """)
    assert classes["Test"] == dedent('''\
        class Test(nn.Module):
            """test"""

            def __init__(self) -> None:
                super().__init__()
                self.conv1 = nn.Conv2d(3, WIDTH, kernel_size=7, stride=2, padding=3, bias=False)
                self.bn1 = nn.BatchNorm2d(WIDTH)
                self.relu = nn.ReLU()
                self.pool = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
                self.layer1 = nn.Sequential(
                    *(Bottleneck(WIDTH if i == 0 else 4 * WIDTH, WIDTH) for i in range(2))
                )
                self.layer2 = nn.Sequential(
                    *(
                        Bottleneck(
                            4 * WIDTH if i == 0 else 8 * WIDTH, 2 * WIDTH, s=2 if i == 0 else 1
                        )
                        for i in range(3)
                    )
                )

            def forward(self, image: Tensor) -> Tensor:
                check_shape(image, "image", axis_1=3, axis_2=None, axis_3=None)
                x = self.relu(self.bn1(self.conv1(image)))
                return self.layer2(self.layer1(self.pool(x)))
    ''')


def test_the_bottlenecks_compute_what_torchvisions_do(load):
    resnet = ResNet(Bottleneck, [2, 3, 1, 1])
    reference = torch.nn.Sequential(*list(resnet.children())[:6]).double()
    image = random_tensor([2, 3, 32, 32])
    model = load(RESNET).build(dtype=torch.float64)
    model.load_state_dict(
        dict(zip(model.state_dict(), reference.state_dict().values(), strict=True))
    )
    assert_same(model(image), reference(image))


def test_a_dense_block_works_out_its_growing_widths(load):
    classes = classes_in(load(DENSE).source())
    assert list(classes) == ["DenseLayer", "DenseBlock", "Test"]
    assert classes["DenseBlock"] == dedent("""\
        class DenseBlock(nn.Module):
            def __init__(self, in_channels: int, layers: int) -> None:
                super().__init__()
                self.layer = nn.Sequential(
                    *(DenseLayer(in_channels + i * GROWTH) for i in range(layers))
                )
                self.transition = nn.Conv2d(
                    in_channels + layers * GROWTH,
                    (in_channels + layers * GROWTH) // 2,
                    kernel_size=1,
                )

            def forward(self, x: Tensor) -> Tensor:
                return self.transition(self.layer(x))
    """)


@pytest.mark.parametrize("spec", [RESNET, DENSE], ids=["resnet", "dense"])
def test_the_examples_are_clean_and_verified(spec, load, write):
    arch = load(spec)
    path = write(arch.source(), "example.py")
    assert ruff("check", path) + ruff("format", "--diff", path) == ""
    assert arch.verify().parameters == arch.parameters


def test_a_repeat_is_a_loop_however_long_it_is(load):
    spec = """
        params: {depth: 2}
        inputs: {x: [4], context: [4]}
        nodes:
          layers: {op: Layer, from: [x, context], repeat: depth}
          all:    {op: Stack, from: layers.copies, dim: 1}
        blocks:
          Layer:
            inputs: [x, context]
            nodes:
              linear: {op: Linear, from: x, out_features: 4}
              sum:    {op: Add, from: [linear, context]}
    """
    short, long = load(spec).source(), load(spec, depth=300).source()
    assert "for block in self.layers:" in short
    assert long == short.replace("DEPTH = 2", "DEPTH = 300")


def test_a_block_at_many_widths_is_one_class():
    arch = nnspec.load("yolo9:c")
    used = {graph.name for graph in arch.checked.graph.descendants()[:-1]}
    assert sorted(classes_in(arch.source())) == sorted([*used, "Yolo9"])


def test_an_input_that_only_some_calls_get_decides_what_is_built(load):
    arch = load("""
        inputs: {x: [4]}
        nodes:
          both: {op: Gate, from: [x, x]}
          one:  {op: Gate, from: [both, none]}
        blocks:
          Gate:
            inputs: {x, gate: {optional: true}}
            nodes:
              linear: {op: Linear, from: gate, out_features: 4, when: gate.given, else: x}
              gated:  {op: Mul, from: [x, linear]}
    """)
    model, x = randomised(arch.build(dtype=torch.float64)), random_tensor([2, 4])
    assert list(classes_in(arch.source())) == ["Gate", "Test"]
    assert_same(model(x), (x * model.both.linear(x)) ** 2)


def test_a_shape_is_read_with_the_axes_of_the_calls_that_read_it(load):
    arch = load("""
        inputs: {image: [2, 3, 4], tokens: [3, 4]}
        nodes:
          kept:   {op: Turn, from: image, on: false}
          turned: {op: Turn, from: tokens, on: true}
        blocks:
          Turn:
            params: {on}
            nodes: {turn: {op: Reshape, shape: "x.shape[:0:-1]", when: on}}
    """)
    tokens = torch.randn(2, 3, 4)
    assert_same(arch.build()(torch.randn(2, 2, 3, 4), tokens), tokens.view(2, 4, 3))


def test_a_shared_block_serves_a_source_and_a_batch(load):
    arch = load("""
        inputs: {x: [2, 4]}
        shared: {pairs: {op: Pairs}}
        nodes:
          tokens:  {use: pairs}
          learned: {op: Parameter, shape: [3, 4]}
          queries: {use: pairs}
        outputs: [tokens, queries]
        blocks:
          Pairs:
            nodes:
              cut:    {op: Reshape, shape: [-1, 2]}
              linear: {op: Linear, out_features: 5}
    """)
    model, x = randomised(arch.build(dtype=torch.float64)), random_tensor([3, 2, 4])
    inputs = {"tokens": x.view(3, 4, 2), "queries": model.learned.view(1, 6, 2)}
    assert_same(model(x), {name: model.pairs.linear(cut) for name, cut in inputs.items()})
    arch.verify(model)


LISTS = """
    inputs: {a: [4], b: [6]}
    nodes:
      halves: {op: Chunk, each: [a, b], chunks: 2, dim: 1}
      joined: {op: Concat, each: halves, from: a, dim: 1}
      mapped: {op: Linear, each: joined, out_features: 2}
      whole:  {op: Chunk, from: a, chunks: 1, dim: 1, repeat: 2}
    outputs: [joined, whole]
"""


def test_a_copy_spreads_an_input_that_is_a_list(load):
    a, b = torch.randn(2, 4), torch.randn(2, 6)
    joined = [torch.cat([a, a], 1), torch.cat([b, a], 1)]
    assert_same(load(LISTS).build()(a, b), {"joined": joined, "whole": [a]})


def test_verify_spreads_such_a_list_too(load):
    assert load(LISTS).verify().parameters == (8 + 1 + 10 + 1) * 2


def test_a_chain_lines_up_operands_of_every_rank(load):
    arch = load("""
        inputs: {a: [3], b: [3], c: [2, 3]}
        nodes:
          scale: {op: Constant, value: 0.5}
          ramp:  {op: Arange, end: 3, dtype: float}
          sum:   {op: Add, from: [a, b, c]}
          times: {op: Mul, from: [scale, ramp, sum]}
    """)
    a, b, c = (random_tensor(shape) for shape in ([2, 3], [2, 3], [2, 2, 3]))
    assert_same(arch.build()(a, b, c), ((a + b)[:, None] + c) * torch.arange(3) / 2)
    arch.verify()


def test_a_block_s_arguments_name_its_input_s_axes_by_their_role():
    source = nnspec.load("swin:t").source()
    assert "def __init__(self, height: int, width: int, in_channels: int) -> None:" in source
    assert "BlockPair(HEIGHT // (4 * PATCH), WIDTH // (4 * PATCH), 4 * EMBED)" in source
