"""Inputs, outputs and wrappers in the forms that people have them."""

import math
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from support.importing import Wrap, built, import_whole
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

import nnspec


@dataclass(frozen=True)
class Senses:
    sound: torch.Tensor
    light: torch.Tensor


class Fuse(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 6), nn.Linear(5, 6)

    def forward(self, batch):
        parts = batch if isinstance(batch, dict) else vars(batch)
        return self.a(parts["sound"]) + self.b(parts["light"])


@pytest.mark.parametrize("holder", [dict, Senses, SimpleNamespace])
@pytest.mark.parametrize("in_a_tuple", [True, False])
def test_nested_tensors_become_inputs_under_their_names(holder, in_a_tuple):
    module, example = Fuse(), holder(sound=torch.rand(1, 4), light=torch.rand(1, 5))
    arch = import_whole(module, (example,) if in_a_tuple else example)
    given = {"sound": torch.randn(3, 4), "light": torch.randn(3, 5)}
    assert_close(built(arch, module)(**given), module(given))


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x, time, turns=1, squash=False, extra=None):
        for _ in range(turns):
            x = self.fc(x) * time
        return x.tanh() if squash else x


@pytest.mark.parametrize("time", [0.3, torch.tensor(0.3)], ids=["number", "0-d"])
def test_a_number_that_is_only_computed_with_is_an_input_and_the_rest_are_built_in(time):
    module, x = Denoiser(), torch.randn(3, 4)
    arch = import_whole(module, (torch.rand(1, 4), time, 2, True, None))
    assert "Built in: turns=2, squash=true." in arch.notes
    assert_close(built(arch, module)(x, torch.full((3,), 0.9)), module(x, 0.9, 2, True))


def test_a_batch_that_is_second_is_found():
    module, x = nn.TransformerEncoderLayer(16, 2, 24).eval(), torch.randn(9, 3, 16)
    arch = import_whole(module, torch.rand(6, 1, 16))
    assert_close(built(arch, module)(x.transpose(0, 1)), module(x).transpose(0, 1))


def test_an_input_that_all_samples_share_is_found():
    module = Wrap(lambda m, x, table: m.fc(x) @ table.T, fc=nn.Linear(4, 4))
    arch = import_whole(module, (torch.rand(1, 4), torch.rand(7, 4)))
    x, table = torch.randn(3, 4), torch.randn(7, 4)
    assert_close(built(arch, module)(x, table.expand(3, 7, 4)), module(x, table))


def test_a_model_without_a_batch_gets_one():
    module = Wrap(lambda m, x, links: (links @ m.fc(x)).mean(0), fc=nn.Linear(4, 3))
    arch = import_whole(module, (torch.rand(5, 4), torch.rand(5, 5)))
    x, links = torch.randn(2, 5, 4), torch.randn(2, 5, 5)
    assert_close(built(arch, module)(x, links), torch.stack(list(map(module, x, links))))


def test_a_model_of_one_layer_takes_its_checkpoint():
    module, x = Wrap(lambda m, x: m.conv(x), conv=nn.Conv2d(3, 2, 1)), torch.randn(2, 3, 4, 4)
    assert_close(built(import_whole(module, x), module)(x), module(x))


def by_number(m, x):
    out = torch.zeros(len(x), 2, 4, 4)
    for n in range(len(x)):
        out[n] = m.conv(x[n : n + 1])[0] - x[n].mean()
    return out


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: torch.stack([m.conv(sample) / sample.max() for sample in x]),
        lambda m, x: torch.cat([m.conv(sample[None]) for sample in x]),
        by_number,
    ],
)
def test_a_loop_over_the_batch_is_written_for_one_sample(function):
    module, x = Wrap(function, conv=nn.Conv2d(3, 2, 1)), torch.randn(3, 3, 4, 4)
    assert_close(built(import_whole(module, torch.rand(1, 3, 4, 4)), module)(x), module(x))


@pytest.mark.parametrize("last", [lambda y: y - y.mean(0), lambda y: y @ y.tanh().T])
def test_code_that_works_across_the_batch_takes_any_batch(last):
    module, x = Wrap(lambda m, x: last(m.fc(x)), fc=nn.Linear(4, 5)), torch.randn(7, 4)
    assert_close(built(import_whole(module, torch.rand(1, 4)), module)(x), module(x))


def test_code_that_does_mix_samples_is_not_written_for_one():
    with pytest.raises(nnspec.NnspecError, match="mixes the samples"):
        import_whole(Wrap(lambda m, x: x.flatten().cumsum(0).view_as(x)), torch.rand(1, 4))


@pytest.mark.parametrize(
    "last",
    [torch.t, torch.zeros_like, lambda y: torch.stack([y, -y]), lambda y: torch.arange(3.0)],
    ids=["batch last", "a constant", "stacked", "no batch"],
)
def test_an_output_keeps_its_layout(last):
    module, x = Wrap(lambda m, x: last(m.fc(x)), fc=nn.Linear(4, 5)), torch.randn(3, 4)
    arch = import_whole(module, torch.rand(1, 4))
    assert_close(built(arch, module)(x), module(x))


@pytest.mark.parametrize("last", [lambda y: y.tolist(), lambda y: SimpleNamespace(scores=y)])
def test_an_output_in_another_form_is_the_tensor_that_it_holds(last):
    module, x = Wrap(lambda m, x: last(m.fc(x)), fc=nn.Linear(4, 5)), torch.randn(3, 4)
    assert_close(built(import_whole(module, torch.rand(1, 4)), module)(x), module.fc(x))


def small():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 2, 1))


class Trainer(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        return self.model(image)


class Delegating(Trainer):
    def state_dict(self, **options):
        return self.model.state_dict(**options)

    def load_state_dict(self, state):
        return self.model.load_state_dict(state)


def changing_first(change):
    def wrap(net):
        net[0] = change(net[0])
        return net

    return wrap


WRAPPERS = {
    "compiled": lambda net: torch.compile(net, backend="eager"),
    "partly compiled": changing_first(lambda x: torch.compile(x, backend="eager")),
    "parallel": nn.DataParallel,
    "trainer": Trainer,
    "delegating": Delegating,
    "pruned": changing_first(lambda x: prune.l1_unstructured(x, "weight", 0.5)),
    "weight norm": changing_first(parametrizations.weight_norm),
    "spectral norm": changing_first(parametrizations.spectral_norm),
    "script": torch.jit.script,
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_model_gives_and_takes_its_checkpoints(wrap):
    module, other, x = wrap(small()).eval(), wrap(small()).eval(), torch.randn(3, 3, 9, 7)
    arch = import_whole(module, torch.rand(1, 3, 8, 8))
    assert arch.parameters == sum(weight.numel() for weight in module.parameters())
    model = built(arch, module)
    other.load_state_dict(arch.save_weights(model))
    assert_close(model(x), module(x))
    assert_close(other(x), module(x))


def test_a_wrapper_costs_one_line_and_a_bare_checkpoint_loads_too():
    net = Fuse()
    example = {"sound": torch.rand(1, 4), "light": torch.rand(1, 5)}
    arch = import_whole(Trainer(net), (example,))
    assert arch.text.endswith("\nweights:\n  prefix: model\n")
    assert_close(built(arch, net)(**example), net(example))


def test_a_distributed_model_imports(tmp_path):
    code = f"""if True:
        import torch, nnspec
        store = torch.distributed.FileStore({str(tmp_path / "store")!r})
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        module = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
        arch = nnspec.from_module(module, torch.rand(1, 4), strict=True)
        module.load_state_dict(arch.save_weights(arch.build()))
        """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_layers_in_a_plain_list_are_layers_and_the_module_is_left_without_them():
    module = Wrap(lambda m, x: m.steps[1](m.steps[0](x)), steps=[nn.Linear(3, 4), nn.Linear(4, 2)])
    arch = import_whole(module, torch.rand(1, 3))
    assert arch.parameters == 16 + 10
    assert "In none of the module's checkpoints: `steps.0.weight` and 3 more." in arch.notes
    assert not list(module.children())


def test_lazy_layers_are_sized_in_a_copy():
    module = nn.Sequential(nn.LazyLinear(3), nn.ReLU())
    assert import_whole(module, torch.rand(1, 4)).parameters == 15
    assert module[0].has_uninitialized_params()


def test_a_module_on_the_meta_device_gives_the_spec_of_a_real_one():
    def make():
        return nn.Sequential(
            nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
        )

    with torch.device("meta"):
        module = make()
    ids, real = torch.randint(9, (3, 5)), make().eval()
    arch = import_whole(module, ids[:1])
    assert math.isnan(arch.difference)
    assert_close(built(arch, real)(ids), real(ids))


def test_a_module_that_refuses_float64_is_proved_in_float32():
    def forward(m, x):
        assert x.dtype == torch.float32
        return m.fc(x)

    arch = import_whole(Wrap(forward, fc=nn.Linear(4, 2)), torch.rand(1, 4))
    assert "It is proved in float32, since the module cannot run in float64." in arch.notes


def test_a_model_that_only_returns_its_input_is_drawn():
    assert "Identity" in import_whole(nn.Identity(), torch.rand(1, 4)).svg()


@pytest.mark.parametrize("leftover", [math.nan, -math.inf])
def test_a_parameter_that_was_never_filled_does_not_spoil_the_proof(leftover):
    module = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 2))
    module[0].weight.data[0] = leftover
    before = module[0].weight.clone()
    assert nnspec.from_module(module, torch.rand(1, 4), strict=True).difference < 1e-8
    torch.testing.assert_close(module[0].weight, before, equal_nan=True)


def test_results_that_are_stacked_after_a_loop_over_the_batch_gain_no_axis():
    def decode(self, x):
        x = self.fc(x)
        return torch.cat([torch.stack([own[:, ::2].exp() for own in x]), x], 2)

    arch = import_whole(Wrap(decode, fc=nn.Linear(4, 4)), torch.rand(1, 5, 4))
    assert "Stack" not in arch.text and "Unflatten" not in arch.text
