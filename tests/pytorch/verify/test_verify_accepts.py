import copy

import pytest
import torch
from torch import fx, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import nnspec
from nnspec.compiler.language.loader import bundled_folder
from nnspec.project.targets import check_targets

BUNDLED = check_targets([str(bundled_folder())])

COPIES = {
    "as built": lambda model: model,
    "traced": fx.symbolic_trace,
    "traced twice": lambda model: fx.symbolic_trace(fx.symbolic_trace(model)),
    "deep-copied": copy.deepcopy,
    "traced and deep-copied": lambda model: copy.deepcopy(fx.symbolic_trace(model)),
    "evaluating": lambda model: model.eval(),
    "frozen": lambda model: model.requires_grad_(False),
    "float64": lambda model: model.double(),
    "bfloat16": lambda model: model.bfloat16(),
    "channels last": lambda model: model.to(memory_format=torch.channels_last),
    "meta": lambda model: model.to("meta"),
}


def test_the_bundled_specs_are_found_and_check():
    assert not BUNDLED.failed
    assert {"yolo9-t", "eomt-l"} <= {model.name for model in BUNDLED.models}


@pytest.mark.parametrize("checked", BUNDLED.models, ids=lambda model: model.name)
def test_every_bundled_variant_verifies(checked):
    if checked.spec.name == "deepseek":  # each of its 14,848 experts would be traced
        checked = nnspec.load("deepseek", checked.variant, depth=4).checked
    assert nnspec.Architecture(checked).verify().parameters == checked.parameters


@pytest.mark.parametrize("name", COPIES)
def test_a_faithful_copy_verifies(sample, name):
    assert sample.verify(COPIES[name](sample.build())) == sample.verify()


@pytest.mark.parametrize("name", ["traced twice", "float64"])
@pytest.mark.parametrize(
    ("spec", "params"), [("eomt", {"depth": 2, "joint": 1}), ("yolo9", {"depth": 0})]
)
def test_a_faithful_copy_of_a_bundled_model_verifies(spec, params, name):
    arch = nnspec.load(spec, **params)
    assert arch.verify(COPIES[name](arch.build("meta"))).parameters == arch.parameters


def test_it_counts_what_it_compared(load):
    arch = load("""
        inputs: {x: [3]}
        nodes:
          a: {op: Linear, out_features: 3}
          b: {op: Add, from: [x, a]}
    """)
    assert str(arch.verify()) == "2 ops, 3 edges and 12 parameters match the spec"


class WrittenOut(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.query, self.key = fused.query, fused.key

    def forward(self, x, mask):
        scores = self.query(x) @ self.key(x).transpose(-2, -1) * 0.375
        return torch.softmax(scores + mask, 2) @ x


@pytest.mark.parametrize("layers", [[0], [1], [0, 1]])
def test_each_block_may_fuse_its_attention_or_write_it_out(sample, refusal, layers):
    model, fused = sample.build(), sample.verify()
    for index in layers:
        model.layers[index] = WrittenOut(model.layers[index])
    assert sample.verify(model).steps == fused.steps + 5 * len(layers)
    model.layers[layers[-1]].key.register_forward_hook(lambda *_: None)
    assert refusal(sample, model)[0] == "key"


def test_a_module_written_by_hand_verifies_with_harmless_overwrites(load):
    arch = load("""
        inputs: {x: [3]}
        nodes:
          fc:  {op: Linear, out_features: 3}
          sum: {op: Add, from: [fc, x]}
          act: {op: ReLU}
          out: {op: Sub, other: 1}
    """)

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.relu = nn.Linear(3, 3), nn.ReLU(inplace=True)

        def forward(self, features, extra=None):
            out = self.fc(features)
            out += features
            return self.relu(out).sub_(1) if extra is None else extra

    assert arch.verify(Residual(), method="trace").steps == 4


def test_it_leaves_the_module_and_the_random_state_untouched(sample):
    model = sample.build()
    model.left.eval()

    def snapshot():
        parts = [(part.training, set(vars(part))) for part in model.modules()]
        state = [(k, id(x), x.tolist()) for k, x in model.state_dict(keep_vars=True).items()]
        return parts, state, torch.get_rng_state().tolist()

    before = snapshot()
    sample.verify(model)
    assert snapshot() == before


def test_verifying_a_fresh_build_allocates_no_weights():
    sizes = {"meta": [], "cpu": [0]}

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            for tensor in filter(torch.is_tensor, tree_leaves(result)):
                sizes[tensor.device.type].append(tensor.numel())
            return result

    with Watch():
        nnspec.load("eomt:l", depth=2, joint=1).verify()
    assert max(sizes["cpu"]) < 10 < max(sizes["meta"])
