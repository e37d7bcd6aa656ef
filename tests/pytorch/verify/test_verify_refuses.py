"""Faults that keep every shape. Each case gives the node to blame and a part of the message."""

import copy
import operator

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn

import nnspec
from nnspec.pytorch.build import load_module

SAMPLE = "name"  # the spec's own line, for faults that belong to no node


def put(path, value):
    def plant(model):
        parent, _, name = path.rpartition(".")
        setattr(model.get_submodule(parent), name, value(model) if callable(value) else value)

    return plant


def doubled(module, inputs, output):
    return output * 2


IN_THE_MODULE = {
    "eps": (put("bn.eps", 1e-5), "bn", "`eps` is 1e-5 in the module, but 0.002 in the spec"),
    "momentum": (put("bn.momentum", None), "bn", "`momentum` is none"),
    "padding mode": (put("conv.padding_mode", "reflect"), "conv", "`padding_mode` is reflect"),
    "no bias": (put("conv.bias", None), "conv", "`bias` is false"),
    "activation": (put("act", lambda m: nn.ReLU()), "act", "in its place is ReLU `act` of `bn`"),
    "dropout rate": (put("right.p", 0.5), "right", "`p` is 0.5"),
    "one dropout for two": (put("right", lambda m: m.left), "right", "lacks it"),
    "tied weight": (
        put("layers.1.key.weight", lambda m: m.layers[0].key.weight),
        "key",
        "`layers.1.key.weight` is the same tensor as `layers.0.key.weight`",
    ),
    "tied storage": (
        put("layers.0.key.weight", lambda m: nn.Parameter(m.layers[0].query.weight.data.T)),
        "key",
        "the spec does not share them",
    ),
    "tied block": (put("layers.1", lambda m: m.layers[0]), "query", "the same tensor"),
    "extra layer": (
        put("act", lambda m: nn.Sequential(m.act, nn.Tanh())),
        "residual",
        "`conv` and the result of Tanh `act.1`, but the spec's are `conv` and `act`",
    ),
    "unused layer": (put("spare", lambda m: nn.Linear(1, 1)), SAMPLE, "has `spare.weight`"),
    "extra parameter": (put("bn.spare", nn.Parameter(torch.ones(1))), "bn", "has `bn.spare`"),
    "lost statistics": (put("bn.running_var", None), "bn", "bn"),
    "weight of another shape": (put("gain", nn.Parameter(torch.ones(1))), "gain", "`shape`"),
    "hook": (lambda m: m.bn.register_forward_hook(doubled), "bn", "with a hook"),
    "hook on a block": (lambda m: m.layers[1].register_forward_hook(doubled), "second", "Mul"),
    "hook on the model": (
        lambda m: m.register_forward_pre_hook(lambda _, inputs: (inputs[0] * 2, inputs[1])),
        "conv",
        "the result of Mul, but the spec's are `image`",
    ),
    "patched layer": (put("act.forward", lambda m: F.relu), "act", "patched `forward`"),
    "patched model": (
        put("forward", lambda m: lambda image, other: type(m).forward(m, image, -other)),
        "window",
        "the result of Neg",
    ),
}


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("fault", IN_THE_MODULE)
def test_a_fault_in_the_module_is_caught(sample, refusal, fault, device):
    plant, node, message = IN_THE_MODULE[fault]
    plant(model := sample.build(device))
    blamed, found = refusal(sample, model)
    assert blamed == node and message in found, (blamed, found)


IN_THE_SOURCE = {
    "eps": ("0.002", "0.02", "bn", "`eps` is 0.02"),
    "activation": ("nn.SiLU", "nn.Mish", "act", "in its place is Mish"),
    "slice": ("1:3", "2:4", "window", "`start` is 2 in the module, but 1 in the spec"),
    "constant": ("0.75", "0.76", "offsets", "0.76"),
    "range": ("11, 15", "12, 16", "steps", "`start` is 12"),
    "threshold": ("> 0.125", ">= 0.125", "allowed", "in its place is Ge of `other`"),
    "mask value": ("-7.0", "-8.0", "mask", "`other` is -8"),
    "attention scale": ("0.375", "0.25", "values", "`scale` is 0.25"),
    "attention mask": ("attn_mask=mask", "attn_mask=None", "values", "and `mask`"),
    "einsum": ("bij,bjk->bik", "bij,bkj->bik", "mixed", "`equation`"),
    "scale": ("3.5", "3.25", "scaled", "`other` is 3.25"),
    "axis": ("argmax(dim=1)", "argmax(dim=2)", "labels", "`dim`"),
    "output name": ('"labels"', '"label"', "scaled", "a dict of scaled, mixed, labels"),
}


@pytest.mark.parametrize("fault", IN_THE_SOURCE)
def test_a_fault_in_edited_source_is_caught(sample, refusal, fault):
    old, new, node, message = IN_THE_SOURCE[fault]
    assert old in sample.source()
    blamed, found = refusal(sample, load_module(sample.source().replace(old, new)).build())
    assert blamed == node and message in found, (blamed, found)


def calls(traced, target):
    return [node for node in traced.graph.nodes if node.target == target]


def swap(target):
    def plant(traced):
        node = calls(traced, target)[0]
        node.args = (node.args[0][::-1],) if target is torch.cat else node.args[::-1]

    return plant


def drop_residual(traced):
    node = calls(traced, operator.add)[0]
    node.replace_all_uses_with(node.args[1])
    traced.graph.erase_node(node)


def untie(traced):
    traced.twin = copy.deepcopy(traced.tied)
    calls(traced, "tied")[1].target = "twin"


def swap_outputs(traced):
    (node,) = calls(traced, "output")
    outputs = node.args[0]
    node.args = ({**outputs, "scaled": outputs["mixed"], "mixed": outputs["scaled"]},)


def overwrite(traced):
    (node,) = calls(traced, "bn")
    with traced.graph.inserting_after(node):
        traced.graph.call_method("relu_", node.args)


def other_half(traced):
    node = calls(traced, operator.sub)[0].args[0]
    node.update_arg(1, 1)


IN_THE_GRAPH = {
    "difference": (swap(operator.sub), "gap", "in the order `window` and `halves.0`"),
    "concat": (swap(torch.cat), "join", "in the order `halves.1` and `gap`"),
    "residual": (drop_residual, "residual", "the module lacks it"),
    "other half": (other_half, "gap", "are `halves.1` and `window`"),
    "untied": (untie, "second", "the module uses `twin`, but the spec uses `tied`"),
    "outputs": (swap_outputs, "scaled", "the output `scaled` is `mixed` in the module"),
    "overwrite": (overwrite, "residual", "`conv` after it was overwritten in place"),
}


@pytest.mark.parametrize("recompiled", [True, False])
@pytest.mark.parametrize("fault", IN_THE_GRAPH)
def test_a_fault_in_an_edited_graph_is_caught(sample, refusal, fault, recompiled):
    plant, node, message = IN_THE_GRAPH[fault]
    plant(traced := fx.symbolic_trace(sample.build()))
    if recompiled:
        traced.recompile()
    blamed, found = refusal(sample, traced)
    assert blamed == node and message in found, (blamed, found)


def test_a_graph_that_was_mended_but_still_runs_its_old_code_is_caught(sample, refusal):
    swap(torch.cat)(traced := fx.symbolic_trace(sample.build()))
    traced.recompile()
    swap(torch.cat)(traced)
    assert refusal(sample, traced)[0] == "join"


def test_a_fault_deep_in_a_bundled_model_is_named_by_its_path_and_line():
    arch = nnspec.load("eomt:s")
    model = arch.build("meta")
    model.guided[2].block.act.approximate = "tanh"
    with pytest.raises(nnspec.VerificationError) as caught:
        arch.verify(model)
    head, line, *_ = str(caught.value).splitlines()
    assert "eomt.yaml:" in head and "`guided.2.block.act` (GELU): `approximate` is tanh" in head
    assert "act:" in line and "GELU" in line


RESIDUAL = """
    inputs: {x: [4]}
    nodes:
      a:    {op: BatchNorm1d}
      drop: {op: Dropout}
      sum:  {op: Add, from: [drop, x]}
      out:  {op: Mul, from: [sum, a]}
"""


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.drop = nn.BatchNorm1d(4), nn.Dropout()

    def forward(self, x):
        a = self.a(x)
        return (self.drop(a) + x) * a


class AddsInPlace(Residual):
    def forward(self, x):
        total = self.drop(a := self.a(x))
        total += x  # in evaluation, `total` is `a`
        return total * a


class OverwritesThroughData(Residual):
    def forward(self, x):
        a = self.a(x)
        a.data.mul_(2)
        return (self.drop(a) + x) * a


class OverwritesItsStatistics(Residual):
    def forward(self, x):
        self.a.running_mean.add_(1)
        return super().forward(x)


class OverwritesItsInput(Residual):
    def forward(self, x):
        out = super().forward(x)
        x.zero_()
        return out


class UpdatesStatisticsAgain(Residual):
    def forward(self, x):
        self.a(out := super().forward(x))
        return out


class DiffersInEvaluation(Residual):
    def forward(self, x):
        return super().forward(x) if self.training else super().forward(x).sigmoid()


class DiffersByDefault(Residual):
    def forward(self, x, scale=None):
        return super().forward(x) * 2 if scale is None else super().forward(x)


class BranchesOnValues(Residual):
    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else x


class NeedsAnotherInput(Residual):
    def forward(self, x, y):
        return super().forward(x)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (AddsInPlace, "`a` after it was overwritten in place"),
        (OverwritesThroughData, "a step that the spec lacks"),
        (OverwritesItsStatistics, "overwrites the buffer `a.running_mean`"),
        (OverwritesItsInput, "overwrites the input `x`"),
        (UpdatesStatisticsAgain, "a step that the spec lacks: BatchNorm1d `a` of `out`"),
        (DiffersInEvaluation, "Sigmoid in the module, but `out` in the spec, in evaluation mode"),
        (DiffersByDefault, "is the result of Mul in the module"),
        (BranchesOnValues, "torch.fx cannot trace"),
        (NeedsAnotherInput, "'y'"),
    ],
)
def test_what_a_plain_trace_would_hide_is_caught(load, refusal, kind, message):
    arch, model = load(RESIDUAL), kind()
    arch.verify(Residual())
    assert message in refusal(arch, model)[1]
    assert model.training and not model.a.running_mean.any()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def overwrite_then_pick(x):
    parts = (y := x * 2).chunk(2, 1)
    y.relu_()
    return parts[0]


def ones(x, dtype):
    return torch.full((4,), 0.1, dtype=dtype, device=x.device)


@pytest.mark.parametrize(
    ("nodes", "right", "wrong", "message"),
    [
        (
            "a: {op: Argmax, dim: 1}",
            lambda x: x.argmax(1),
            lambda x: x.argmax(1).to(x.dtype),
            "is float in the module, but int in the spec",
        ),
        (
            "a: {op: Gt, other: 0}, b: {op: ScaledDotProductAttention, from: [x, x, x, a]}",
            lambda x: F.scaled_dot_product_attention(x, x, x, x > 0),
            lambda x: F.scaled_dot_product_attention(x, x, x, (x > 0).to(x.dtype)),
            "a mask cast to float",
        ),
        (
            "a: {op: Constant, value: 0.1, shape: [4]}, b: {op: Add, from: [x, a]}",
            lambda x: x + ones(x, x.dtype),
            lambda x: x + ones(x, torch.bfloat16),
            "`full` in torch.bfloat16",
        ),
        (
            "a: {op: Reshape, shape: [16]}",
            lambda x: x.view(-1, 16),
            lambda x: x.view(2, 16),
            "`view` fails",
        ),
        (
            "a: {op: Mul, other: 2}, b: {op: Chunk, chunks: 2, dim: 1}, c: {op: Exp, from: b.0}",
            lambda x: (x * 2).chunk(2, 1)[0].exp(),
            lambda x: overwrite_then_pick(x).exp(),
            "`c` (Exp)",
        ),
        (
            "a: {op: Div, other: 2}",
            lambda x: torch.div(x, 2),
            lambda x: torch.div(x, 2, rounding_mode="floor"),
            "in its place is `div` of `x`",
        ),
        (
            "a: {op: Add, from: [x, x]}",
            lambda x: torch.add(x, x, alpha=1),
            lambda x: torch.add(x, x, alpha=2),
            "in its place is `add`",
        ),
    ],
)
def test_a_near_miss_is_caught(load, refusal, nodes, right, wrong, message):
    arch = load(f"inputs: {{x: [4, 4]}}\nnodes: {{{nodes}}}")
    arch.verify(Function(right))
    assert message in refusal(arch, Function(wrong))[1]


def test_a_lookup_that_rescales_its_table_is_caught(load, refusal):
    arch = load("""
        inputs: {x: {shape: [3], dtype: int}}
        nodes:
          table: {op: Parameter, shape: [5, 2]}
          rows:  {op: Lookup, from: [table, x]}
    """)
    model = Function(lambda x: F.embedding(x, model.table))
    model.table = nn.Parameter(torch.ones(5, 2))
    arch.verify(model)
    model.function = lambda x: F.embedding(x, model.table, max_norm=1.0)
    assert refusal(arch, model)[0] == "rows"


def test_zero_padding_with_another_value_is_caught(load, refusal):
    arch = load("inputs: {x: [2, 2]}\nnodes:\n  pad: {op: ZeroPad2d, padding: 1}")
    model = arch.build()
    model.pad.value = 1.0
    assert "ZeroPad2d `pad` with `value` set" in refusal(arch, model)[1]


def test_something_that_is_no_module_is_a_type_error(sample):
    with pytest.raises(TypeError, match="not a OrderedDict"):
        sample.verify(sample.build().state_dict())
