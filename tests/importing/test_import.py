"""What an imported spec looks like, which sizes it takes, and what is refused."""

import copy
import math
import subprocess
import sys
from textwrap import dedent

import pytest
import torch
import torch.nn.functional as F
import yaml
from click.testing import CliRunner
from support.importing import Wrap, built, import_whole
from torch import nn

import nnspec
from nnspec.cli.commands import app
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.custom import CustomOp
from nnspec.importing import drafts, pipeline
from nnspec.importing.modules import translate


class Unit(nn.Module):
    def __init__(self, channels, out, step=1):
        super().__init__()
        self.step = step
        self.conv = nn.Conv2d(channels, out, 3, step, 1)
        self.skip = nn.Sequential(nn.Conv2d(channels, out, 1, step)) if step > 1 else None

    def forward(self, x):
        return F.relu(self.conv(x) + (self.skip(x) if self.skip else x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 1)
        self.early = nn.Sequential(Unit(4, 4), Unit(4, 4))
        self.late = nn.Sequential(Unit(4, 6, 2), Unit(6, 6), Unit(6, 6))
        self.Head = nn.Linear(6, 2)
        self.spare = nn.Linear(6, 2)

    def forward(self, image):
        return self.Head(self.late(self.early(self.stem(image))).mean((2, 3)))


NET = """\
# Held, though no output needs it: `spare.weight` and 1 more.
nnspec: 1
name: net
title: Net
source: Net

params: {height: 8, width: 8}

inputs:
  image: [3, height, width]

nodes:
  stem:   {op: Conv2d, out_channels: 4, kernel_size: 1}
  early:  {op: Unit, repeat: 2, out_channels: 4}
  late:   {op: Unit, repeat: 3, out_channels: 6, step: 2 if i == 0 else 1, with_skip: i == 0}
  mean:   {op: Mean, dim: [2, 3]}
  head:   {op: Linear, out_features: 2}
  unused: {op: Unused, names: spare.weight spare.bias, shapes: [[2, 6], [2]]}
outputs: {output: head}

blocks:
  Unit:
    params: {out_channels, step: 1, with_skip: false}
    nodes:
      conv:   {op: Conv2d, out_channels: out_channels, kernel_size: 3, stride: step, padding: 1}
      skip_0: {op: Conv2d, from: x, out_channels: 6, kernel_size: 1, stride: 2, when: with_skip}
      add:    {op: Add, from: [conv, skip_0]}
      relu:   {op: ReLU}

weights:
  rename:
    head:   Head
    skip_0: skip.0
    unused: ""
"""


def assert_same(arch, module, *inputs):
    torch.testing.assert_close(built(arch, module)(*inputs), module.eval()(*inputs))


def test_a_network_is_written_as_a_person_would_write_it():
    arch = import_whole(Net(), torch.rand(1, 3, 8, 8))
    assert arch.text.replace(f"{__name__}.", "") == NET
    assert arch.warnings == []


def test_the_saved_spec_takes_the_original_weights_at_other_sizes(tmp_path):
    module = Net()
    file = import_whole(module, torch.rand(1, 3, 8, 8)).save(tmp_path / "net.yaml")
    assert_same(nnspec.load(file), module, torch.randn(3, 3, 21, 14))


def test_the_module_is_left_as_it_was():
    module = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.Dropout()).train()
    before = copy.deepcopy(module.state_dict())
    import_whole(module, torch.rand(1, 2, 5))
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert all(part.training for part in module.modules())


def test_a_module_that_is_called_twice_is_shared():
    module = Wrap(lambda m, a, b: m.tower(a) - m.tower(b), tower=Unit(2, 3, 2))
    arch = import_whole(module, (torch.rand(1, 2, 6, 6), torch.rand(1, 2, 6, 6)))
    assert [entry["op"] for entry in yaml.safe_load(arch.text)["shared"].values()] == ["Unit"]
    assert arch.parameters == sum(weight.numel() for weight in module.parameters())
    assert_same(arch, module, torch.randn(2, 2, 7, 9), torch.randn(2, 2, 7, 9))


def test_a_tied_table_is_one_parameter():
    module = nn.Sequential(nn.Embedding(7, 4), nn.Tanh(), nn.Linear(4, 7, bias=False))
    module[2].weight = module[0].weight
    arch = import_whole(module, torch.randint(7, (1, 5)))
    assert arch.parameters == 28
    assert_same(arch, module, torch.randint(7, (2, 9)))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x.unflatten(3, (x.shape[3] // 2, 2)).unflatten(2, (x.shape[2] // 2, 2)),
        lambda m, x: x / max(x.shape[2:]),
        lambda m, x: x / min(x.shape[2:]),
        lambda m, x: x[..., : (x.shape[2] + 1) // 2],
    ],
    ids=["halves", "longer side", "shorter side", "half rounded up"],
)
@pytest.mark.parametrize("size", [(40, 12), (14, 52), (18, 30)])
def test_a_formula_holds_at_sizes_tall_and_wide_or_the_size_is_fixed(function, size):
    module, x = Wrap(function), torch.randn(2, 3, *size)
    arch = import_whole(module, torch.rand(1, 3, 8, 8))
    if any(note.startswith("The size is fixed") for note in arch.notes):
        with pytest.raises(ValueError):
            arch.build()(x)
    else:
        assert_same(arch, module, x)


def test_two_sequences_of_one_length_are_not_taken_for_each_other():
    module = Wrap(lambda m, a, b: a.sum(1, keepdim=True) + b / b.shape[1])
    arch = import_whole(module, (torch.rand(1, 6, 4), torch.rand(1, 6, 4)))
    assert_same(arch, module, torch.randn(2, 5, 4), torch.randn(2, 9, 4))


def test_a_saved_buffer_is_loaded_but_not_trained():
    module = Wrap(lambda m, x: x - m.mean, mean=nn.Buffer(torch.tensor([0.25, 0.5, 2.0])))
    arch, x = import_whole(module, torch.rand(1, 3)), torch.randn(2, 3)
    fresh = arch.build()
    assert arch.parameters == 0
    torch.testing.assert_close(fresh(x), module(x))
    module.mean += 1
    assert_same(arch, module, x)


def test_sizes_that_the_code_reads_are_read_by_the_spec():
    def forward(m, x):
        _, channels, height, width = x.shape
        tokens = m.mix(x.flatten(2).mT) + torch.arange(height * width)[:, None]
        image = tokens.mT.reshape(-1, channels, height, width)
        return F.interpolate(image, (2 * height, width + 1))

    module = Wrap(forward, mix=nn.Linear(3, 3))
    arch = import_whole(module, torch.rand(1, 3, 6, 6))
    assert arch.notes == []
    assert_same(arch, module, torch.randn(2, 3, 5, 11))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: F.pad(x, (0, x.shape[-1] % 2)),  # the same at any two even sizes
        lambda m, x: x / x.shape[-1] ** 0.5,
        lambda m, x: x.relu() if x.shape[-1] <= 32 else x.tanh(),
    ],
    ids=["padding", "scale", "branch"],
)
def test_a_size_that_the_spec_cannot_follow_is_fixed(function):
    module = Wrap(function, unit=nn.Identity())
    arch = import_whole(nn.Sequential(module, nn.Sigmoid()), torch.rand(1, 2, 32, 32))
    assert arch.notes[0].startswith("The size is fixed")
    x = torch.randn(2, 2, 32, 32)
    torch.testing.assert_close(arch.build()(x), module(x).sigmoid())
    with pytest.raises(ValueError, match="32"):
        arch.build()(torch.randn(2, 2, 32, 35))


def test_an_unknown_op_is_named_with_its_module_and_line():
    module = nn.Sequential(nn.ReLU(), Wrap(lambda m, x: x.lgamma()))
    where = r"`lgamma` in `1` \(Wrap\) at .*test_import.py:\d+: .*docs/custom-ops.md"
    with pytest.raises(nnspec.NnspecError, match=where):
        import_whole(module, torch.rand(1, 4))


def test_an_unknown_op_that_no_output_needs_is_harmless():
    arch = import_whole(Wrap(lambda m, x: (x.lgamma(), x.relu())[1]), torch.rand(1, 4))
    assert [node["op"] for node in yaml.safe_load(arch.text)["nodes"].values()] == ["ReLU"]


def test_a_registered_op_stands_for_its_module(tmp_path, monkeypatch):
    source = """
        import torch

        class Gamma(torch.nn.Module):
            def __init__(self, shift):
                super().__init__()
                self.shift = shift

            def forward(self, x):
                return (x.abs() + self.shift).lgamma()
        """
    (tmp_path / "gamma_layer.py").write_text(dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(PRIMITIVES, "Gamma", CustomOp)  # so that it is removed afterwards

    class Gamma(CustomOp):
        implementation = "gamma_layer:Gamma"
        shift: float

        def infer(self, inputs):
            return inputs[0]

    module = nn.Sequential(nn.Linear(4, 3), __import__("gamma_layer").Gamma(2.5))
    arch = import_whole(module, torch.rand(1, 4))
    assert "{op: Gamma, shift: 2.5}" in arch.text
    assert_same(arch, module, torch.randn(2, 4))


def test_a_branch_on_values_is_refused_unless_it_is_followed():
    module = Wrap(lambda m, x: x.relu() if x.max() > 0 else x.tanh())
    with pytest.raises(nnspec.NnspecError, match=r"test_import.py:\d+ depends on the values"):
        import_whole(module, torch.rand(1, 4))
    arch = import_whole(module, torch.rand(1, 4), follow_branches=True)
    assert arch.text.startswith("# Only the example's path is followed in Wrap.")


def test_a_wrong_translation_is_caught_though_the_own_weights_hide_it(monkeypatch):
    module = Wrap(lambda m, x: x + m.gain * x.square(), gain=nn.Parameter(torch.zeros(4)))
    monkeypatch.setitem(translate.COMPOSITES, "square", lambda call, self: self)
    with pytest.raises(nnspec.NnspecError, match="differs from the module's"):
        import_whole(module, torch.rand(1, 4))


@pytest.mark.parametrize(
    ("module", "example", "message"),
    [
        (nn.ReLU, torch.rand(1, 4), "expected a torch.nn.Module"),
        (nn.ReLU(), [3, 4], "must be a tensor"),
        (nn.Linear(3, 2), torch.rand(1, 4), "running Linear failed"),
        (Wrap(lambda m, x: None), torch.rand(1, 4), "returns no tensor"),
        (Wrap(lambda m, x: x + torch.poisson(x)), torch.rand(1, 4), "`poisson`"),
    ],
)
def test_bad_input_is_explained(module, example, message):
    with pytest.raises(nnspec.NnspecError, match=message):
        import_whole(module, example)


@pytest.fixture
def command(tmp_path, monkeypatch):
    source = """
        from torch import nn

        class Tagger(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.table = nn.Embedding(50, width)

            def forward(self, ids, extra):
                return {"tags": self.table(ids) * extra[..., None]}
        """
    (tmp_path / "tagger_model.py").write_text(dedent(source))
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, ["import", "tagger_model:Tagger", *line.split()])


@pytest.mark.parametrize("inputs", ["7:int50 --input 7", "extra=7 --input ids=7:int"])
def test_the_command_takes_several_inputs_and_arguments(command, inputs):
    result = command(f"--input {inputs} --arg width=3 -o tagger.yaml")
    assert result.stdout.startswith("wrote tagger.yaml"), result.exception
    model = nnspec.load("tagger.yaml").build()
    assert model(ids=torch.randint(50, (2, 9)), extra=torch.rand(2, 9)).shape == (2, 9, 3)


@pytest.mark.parametrize(
    "line",
    ["--input 3x", "--input 0", "--input 3:bool2", "--input a=3 --input 3", "--input 3 -o a.txt"],
)
def test_wrong_usage_of_the_command_exits_with_2(command, line):
    assert command(line).exit_code == 2


def test_a_failed_import_leaves_the_old_file(command, tmp_path):
    (tmp_path / "old.yaml").write_text("kept")
    result = command("--input 7 --input 7 --arg width=3 -o old.yaml")
    assert isinstance(result.exception, nnspec.NnspecError)
    assert (tmp_path / "old.yaml").read_text() == "kept"


def test_naming_from_module_does_not_import_torch():
    code = "import sys, nnspec.cli.commands; nnspec.from_module; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(pipeline, "SOME_PARAMETERS", 0)
    monkeypatch.setattr(pipeline, "MANY_PARAMETERS", 0)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Unit(3, 4, 2), *(Unit(4, 4) for _ in range(4))])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


@pytest.mark.parametrize("fault", [False, True])
def test_a_large_model_is_proved_once_for_each_distinct_block(monkeypatch, all_large, fault):
    module, compared, check = Stack(), [], drafts.check
    monkeypatch.setattr(drafts, "check", lambda *x: compared.append(x[1].skipped) or check(*x))
    if fault:
        monkeypatch.setitem(translate.LAYOUTS, "relu", lambda call, self: call.add("Tanh", self))
        with pytest.raises(nnspec.NnspecError, match="differs from the module's"):
            import_whole(module, torch.rand(1, 3, 8, 8))
    else:
        arch = import_whole(module, torch.rand(1, 3, 8, 8))
        assert list(compared[-1].values()) == ["layers.2", "layers.3", "layers.4"]
        assert arch.notes == []
        assert_same(arch, module, torch.randn(2, 3, 9, 12))


def test_copies_that_are_named_with_a_number_are_skipped_too(all_large):
    module = nn.Sequential(Unit(3, 4, 2))
    for number in range(4):
        module.add_module(f"unit_{number}", Unit(4, 4))
    draft = pipeline.draft_module(module, torch.rand(1, 3, 8, 8), pipeline.Options())
    assert list(draft.proof.skipped.values()) == ["unit_1", "unit_2", "unit_3"]


@pytest.mark.parametrize("largest", [1000, 100], ids=["free", "a branch on the size"])
def test_a_large_image_is_only_run_small_if_the_spec_holds_for_both(largest):
    sizes = set()

    def forward(m, x):
        sizes.add((x.shape[-1], m.conv.weight.is_meta))
        return m.conv(x).relu() if x.shape[-1] < largest else m.conv(x).tanh()

    module = Wrap(forward, conv=nn.Conv2d(3, 2, 3))
    arch = import_whole(module, torch.rand(1, 3, 320, 320))
    assert ((320, False) in sizes) == (largest == 100)
    assert_same(arch, module, torch.randn(1, 3, 320, 320))


def anchored(m, x):
    """Its table follows the size in a way that no formula does."""
    steps = torch.tensor([math.log(n + 1) for n in range(x.shape[-1])], device=m.conv.weight.device)
    return m.conv(x).relu() * steps


def test_a_large_fixed_size_is_run_just_once_and_in_float32():
    runs = []

    def forward(m, x):
        if x.shape[-1] == 320 and not m.conv.weight.is_meta:
            runs.append((len(x), x.dtype))
        return anchored(m, x)

    module = Wrap(forward, conv=nn.Conv2d(3, 2, 1))
    arch = import_whole(module, torch.rand(1, 3, 320, 320))
    assert runs == [(1, torch.float32)]
    assert_same(arch, module, torch.randn(2, 3, 320, 320))


def test_a_fault_that_only_the_large_size_shows_is_caught(monkeypatch):
    def relu(call, self):
        return call.add("Tanh" if call.shape[-1] == 320 else "ReLU", self)

    def scale(call, self, other):
        return call.add("Add", call.add("Mul", self, other), other=call.shape[-1] // 320)

    for name, fault in {"relu": relu, "mul": scale}.items():
        with monkeypatch.context() as patch, pytest.raises(nnspec.NnspecError, match="differs"):
            patch.setitem(translate.LAYOUTS, name, fault)
            import_whole(Wrap(anchored, conv=nn.Conv2d(3, 2, 1)), torch.rand(1, 3, 320, 320))


def test_skipped_layers_may_be_followed_by_a_write_in_place(all_large):
    pairs = [layer for _ in range(3) for layer in (nn.Conv2d(4, 4, 1), nn.ReLU(inplace=True))]
    module = Wrap(lambda m, x: m.body(x), body=nn.Sequential(nn.MaxPool2d(2), *pairs))
    arch = import_whole(module, torch.rand(1, 4, 8, 8))
    assert arch.notes == []
    assert "body_1" in yaml.safe_load(arch.text)["nodes"]


@pytest.mark.parametrize("join", [torch.cat, torch.concat, torch.concatenate])
def test_an_empty_part_of_a_join_is_left_out(join):
    import_whole(Wrap(lambda m, x: join([x[:, :4].exp(), x[:, 4:]], 1)), torch.rand(1, 4))


def test_a_branch_that_a_run_without_weights_skips_is_kept_at_a_large_size():
    def forward(m, x):
        y = anchored(m, x)
        return y.clamp(max=1e6) if y[..., :9, :9].sum() > 0 else y

    module = Wrap(forward, conv=nn.Conv2d(3, 2, 1))
    nn.init.constant_(module.conv.bias, 9)
    assert "Clamp" in import_whole(module, torch.rand(1, 3, 200, 200)).text


def test_a_model_with_unused_layers_verifies():
    module = Wrap(lambda m, x: m.head(x), head=nn.Linear(4, 2), aux=nn.Sequential(nn.Linear(4, 2)))
    arch = import_whole(module, torch.rand(1, 4))
    assert "op: Unused" in arch.text
    arch.verify()
    arch.verify(module)
