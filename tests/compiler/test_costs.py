"""Fused parameters and peak memory come from the checked graph. Real modules are the oracles."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import nnspec
from nnspec.compiler.graph.fusing import fused_parameters
from nnspec.compiler.graph.memory import peak_activation_bytes
from nnspec.pytorch.modules import example_inputs
from nnspec.pytorch.optimize.passes.branches import merge_branches
from nnspec.pytorch.optimize.passes.copies import drop_copies
from nnspec.pytorch.optimize.passes.scales import fold_scales
from nnspec.pytorch.optimize.passes.unused import drop_unused
from nnspec.pytorch.optimize.program import value_of
from nnspec.pytorch.optimize.tracing import trace


@pytest.mark.parametrize("size", ["t", "m"])
def test_yolo9_fuses_to_the_size_that_libreyolo_does(size):
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    theirs, arch = LibreYOLO9Model(size).eval(), nnspec.load("yolo9", size)
    before = sum(weight.numel() for weight in theirs.parameters())
    after = sum(weight.numel() for weight in theirs.fuse().parameters())
    assert (arch.parameters, fused_parameters(arch.checked)) == (before, after)
    assert after < before


def conv(source="x", kernel=3, padding=None, **more):
    padding = kernel // 2 if padding is None else padding
    layer = {"op": "Conv2d", "out_channels": 4, "kernel_size": kernel, "padding": padding}
    return layer | {"from": source, "bias": False} | more


def norm(source, **more):
    return {"op": "BatchNorm2d", "from": source} | more


def add(*sources):
    return {"op": "Add", "from": list(sources)}


FLAT = {"flat": {"op": "Flatten", "start_dim": 2}}
LINEAR = {"op": "Linear", "out_features": 4, "bias": False}
FUSINGS = {
    "norm": {"a": conv(), "n": norm("a")},
    "bias": {"a": conv(bias=True), "n": norm("a", affine=False)},
    "two norms": {"a": conv(), "n": norm("a"), "m": norm("n")},
    "through dropout": {"a": conv(), "d": {"op": "Dropout"}, "n": norm("d")},
    "no statistics": {"a": conv(), "n": norm("a", track_running_stats=False)},
    "another reader": {"a": conv(), "n": norm("a"), "y": {"op": "Mul", "from": ["a", "n"]}},
    "after an activation": {"a": conv(), "r": {"op": "ReLU"}, "n": norm("r")},
    "transposed": {"a": conv(op="ConvTranspose2d"), "n": norm("a")},
    "linear": {"flat": {"op": "Flatten"}, "a": LINEAR, "n": {"op": "BatchNorm1d"}},
    "linear on another axis": FLAT | {"a": LINEAR, "n": {"op": "BatchNorm1d"}},
    "linears": FLAT | {"a": LINEAR, "b": LINEAR | {"from": "flat", "bias": True}, "y": add("a", "b")},
    "repvgg": {"a": conv(), "n": norm("a"), "b": conv(kernel=1), "m": norm("b"), "i": norm("x"), "y": add("i", "m", "n")},
    "shortcut": {"a": conv(), "y": add("x", "a"), "n": norm("y")},
    "other groups": {"a": conv(), "b": conv(kernel=1, groups=2), "y": add("a", "b")},
    "other dilation": {"a": conv(), "b": conv(padding=2, dilation=2), "y": add("a", "b")},
    "other padding": {"a": conv(), "b": conv(padding_mode="reflect"), "y": add("a", "b")},
    "other inputs": {"r": {"op": "ReLU"}, "a": conv(), "b": conv("r"), "y": add("a", "b")},
}  # fmt: skip


@pytest.mark.parametrize("case", FUSINGS)
def test_the_fused_count_is_that_of_the_fused_module(case, load):
    arch = load(f"inputs: {{x: [4, 6, 6]}}\nnodes: {FUSINGS[case]}")
    assert fused_parameters(arch.checked) == fused_by_optimize(arch)


@torch.no_grad()
def fused_by_optimize(arch):
    model = arch.build().eval()
    program = trace(arch.checked, model).copy()
    for rewrite in (drop_unused, drop_copies, fold_scales, merge_branches, fold_scales):
        rewrite(program)
    statistics = {
        mean_or_variance
        for norm in program.find("batch_norm")
        for mean_or_variance in norm.args[1:3]
    }
    weights = [node for node in program.graph.nodes if node.op == "get_attr" and node.users]
    return sum(value_of(node).numel() for node in weights if node not in statistics)


EXPERTS = """
    inputs: {tokens: [16, 4]}
    nodes:
      scores: {op: Linear, out_features: 8, bias: false}
      best: {op: TopK, k: 2, dim: -1}
      routed: {op: Expert, from: tokens, experts: 8, route: [best.indices, best.values]}
      aux: {op: Linear, out_features: 3, training_only: true}
    outputs: [routed, aux]
    blocks:
      Expert:
        nodes:
          up: {op: Linear, out_features: 100, bias: false}
          norm: {op: BatchNorm1d}
          down: {op: Linear, out_features: 4, bias: false}
"""


def test_experts_are_fused_and_run_one_at_a_time_and_training_heads_do_not_count(load):
    model = load(EXPERTS).checked
    assert fused_parameters(model) == 4 * 8 + 8 * (4 * 100 + 100 + 100 * 4)
    outside = 16 * (4 * 4 + 2 * 4 + 2 * 8 + 4 * 4)  # tokens, shares, indices and the result
    assert peak_activation_bytes(model) == outside + (16 * 2 // 8) * 2 * 100 * 4


@pytest.mark.parametrize(("second", "copies"), [("{use: norm}", 1), ("{op: BatchNorm2d}", 2)])
def test_a_shared_layer_is_copied_only_to_take_in_another_norm(load, second, copies):
    arch = load(f"""
        inputs: {{x: [4, 6, 6]}}
        shared: {{conv: {{op: Conv2d, out_channels: 4, kernel_size: 1}}, norm: {{op: BatchNorm2d}}}}
        nodes: {{a: {{use: conv}}, n: {{use: norm}}, r: {{op: ReLU}}, b: {{use: conv}}, m: {second}}}
    """)
    assert fused_parameters(arch.checked) == copies * (4 * 4 + 4)


class Allocations(TorchFunctionMode):
    """The most bytes that were ever held by the results of calls, and by the `inputs`."""

    def __init__(self, inputs, weights):
        self.live, self.peak = {}, 0
        self.weights = {StorageWeakRef(weight.untyped_storage()) for weight in weights}
        self.note(inputs)

    def note(self, value):
        for tensor in filter(torch.is_tensor, tree_leaves(value)):
            if (storage := StorageWeakRef(tensor.untyped_storage())) not in self.weights:
                self.live[storage] = tensor.untyped_storage().nbytes()
        self.live = {storage: size for storage, size in self.live.items() if not storage.expired()}
        self.peak = max(self.peak, sum(self.live.values()))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.note(result)
        return result


@torch.no_grad()
def measured_peak(arch):
    """An interpreter of a trace drops each tensor after its last use, where Python keeps names."""
    model = arch.build().eval().requires_grad_(False)
    inputs = example_inputs(arch.checked, 1, torch.float32, "cpu")
    traced = make_fx(model, pre_dispatch=True)(*inputs)
    inputs = [x.clone() for x in inputs]
    with Allocations(inputs, model.state_dict().values()) as allocations:
        torch.fx.Interpreter(traced).boxed_run(inputs)
    return allocations.peak


@pytest.mark.parametrize("spec", ["unet:s", "yolo9:t"])
def test_the_peak_is_that_of_a_run(spec):
    arch = nnspec.load(spec, height=64, width=64)
    assert peak_activation_bytes(arch.checked) == measured_peak(arch)


def test_a_view_costs_nothing_and_keeps_its_tensor_alive(load):
    arch = load("""
        inputs: {x: [8, 16], ids: {shape: [5], dtype: int}}
        nodes:
          big: {op: Linear, from: x, out_features: 64}
          halves: {op: Chunk, chunks: 2, dim: 1}
          turned: {op: Transpose, from: halves.0, dim0: 1, dim1: 2}
          row: {op: Select, dim: 1, index: 0}
          kept: {op: Dropout}
          table: {op: Embedding, from: ids, num_embeddings: 9, embedding_dim: 100}
          scale: {op: Parameter, shape: [100], init: 1}
          scaled: {op: Mul, from: [table, scale]}
          mask: {op: Gt, other: 0}
        outputs: [kept, mask]
    """)
    assert peak_activation_bytes(arch.checked) == measured_peak(arch) == 4 * (8 * 64 + 2 * 500)
