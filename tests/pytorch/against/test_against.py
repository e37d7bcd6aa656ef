import json
import runpy

import pytest
import torch
from support.cli import run
from support.random_graphs import random_spec
from torch import fx, nn

import nnspec
from nnspec.core.tensors import tensors
from nnspec.pytorch.verify.against.verdict import Compared
from nnspec.pytorch.verify.exact import Verified

SPEC = """
nnspec: 1
name: net
inputs: {image: [3, 8, 8]}
nodes:
  stem:   {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
  bn:     {op: BatchNorm2d}
  act:    {op: SiLU}
  side:   {op: Conv2d, out_channels: 4, kernel_size: 1, bias: false}
  sum:    {op: Add, from: [act, side]}
  peak:   {op: MaxPool2d, kernel_size: 3, stride: 1, padding: 1}
  join:   {op: Concat, from: [sum, peak], dim: 1}
  flat:   {op: Flatten, start_dim: 2}
  tokens: {op: Transpose, dim0: 1, dim1: 2}
  norm:   {op: LayerNorm}
  a:      {op: Linear, out_features: 5}
  b:      {op: Linear, from: norm, out_features: 5}
  gated:  {op: Mul, from: [a, b]}
  logits: {op: Mean, dim: 1}
weights:
  rename: {a: both, b: both}
  fused: [both]
"""

MODEL = """
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.bn = nn.BatchNorm2d(width)
        self.side = nn.Conv2d(width, width, 1, bias=False)
        self.norm = nn.LayerNorm(2 * width)
        self.both = nn.Linear(2 * width, 10)
        # more parts

    def forward(self, x):
        x = F.silu(self.bn(self.stem(x)))
        x = x + self.side(x)
        x = torch.cat([x, F.max_pool2d(x, 3, 1, 1)], 1)
        x = self.norm(x.permute(0, 2, 3, 1))
        a, b = self.both(x).chunk(2, -1)
        y = (a * b).mean((1, 2))
        return y
"""


@pytest.fixture
def arch(write):
    return nnspec.load(write(SPEC))


@pytest.fixture
def net(write):
    """The hand-written model, with each pair of texts replaced."""

    def make(*edits):
        text = MODEL
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        return runpy.run_path(str(write(text, "net.py")))["Net"]()

    return make


def refusal(arch, module, **options):
    with pytest.raises(nnspec.VerificationError) as caught:
        arch.verify(module, **options)
    (found,) = caught.value.diagnostics
    return found


SPELLINGS = {
    "plain": (),
    "in place": ("x = x + self.side(x)", "x += self.side(x)"),
    "silu by hand": ("F.silu(self.bn(self.stem(x)))", "(z := self.bn(self.stem(x))) * z.sigmoid()"),
    "padded first": (", 3, padding=1)", ", 3)", "self.stem(x)", "self.stem(F.pad(x, [1] * 4))"),
    "batch folded": ("both(x).chunk", "both(x.reshape(-1, 8)).view(-1, 8, 8, 10).chunk"),
    "matrix product": ("self.both(x)", "(x @ self.both.weight.T + self.both.bias)"),
    "norm by hand": (
        "self.norm(x.permute(0, 2, 3, 1))",
        "((x - x.mean(1, True)) / (x.var(1, False, True) + 1e-5).sqrt()).permute(0, 2, 3, 1)"
        " * self.norm.weight + self.norm.bias",
    ),
    "float32 inside": ("(a * b)", "(a.float() * b.half())"),
    "rounded constant": (
        "# more parts",
        "self.third = torch.tensor([1 / 3])",
        "x = x + self.side(x)",
        "x = x * self.third * 3 + self.side(x)",
    ),
}


@pytest.mark.parametrize("edits", SPELLINGS.values(), ids=SPELLINGS)
def test_any_spelling_of_the_network_is_accepted(arch, net, edits):
    found = arch.verify(net(*edits))
    assert (found.steps, found.outputs, found.warnings) == (6, {"logits": ""}, ())


FAULTS = {
    "concat": (("[x, F.max_pool2d(x, 3, 1, 1)]", "[F.max_pool2d(x, 3, 1, 1), x]"), "join", "order"),
    "residual": (
        ("x + self.side(x)", "self.side(x)"),
        "sum",
        "`norm` is fed only in the spec by `bn`",
    ),
    "activation": (("F.silu", "F.gelu"), "act", "next comes `gelu` in its `forward` ("),
    "eps": (("2d(width)", "2d(width, 1e-6)"), "bn", "`eps` is 1e-6 in the module"),
    "stride": (("padding=1)", "padding=1, stride=2)"), "stem", "`stride` is 2 in the module"),
    "stride that crashes": (("bias=False", "bias=False, stride=2"), "side", "RuntimeError"),
    "pool": (("x, 3, 1, 1", "x, 5, 1, 2"), "peak", "`kernel_size` is 5 in the module, but 3"),
    "extra step": (("self.side(x)", "self.side(x.relu())"), "side", "fed the result of `relu`"),
    "wrong wire": (
        (
            "x = F.silu(self.bn(self.stem(x)))",
            "x = F.silu(z := self.bn(self.stem(x)))",
            "side(x)",
            "side(z)",
        ),
        "side",
        "is fed `bn`",
    ),
    "skipped layer": (("self.bn(self.stem(x))", "self.stem(x)"), "bn", "never uses `bn.weight`"),
    "branch not taken": (
        ("x + self.side(x)", "x if x.any() else self.side(x)"),
        "side",
        "may branch",
    ),
    "last step": (("(a * b)", "(a + b)"), "gated", "next comes `add`"),
    "after the end": (("return y", "return y.softmax(1)"), "logits", "the result of `softmax`"),
    "mixed samples": (("return y", "return y.flip(0)"), "logits", "`flip`"),
    "another shape": (("return y", "return y.T"), "logits", "is 5 × 2, not 2 × 5"),
    "width": (("width, 10", "width, 12"), "a", "12 × 8 in the module, but 10 × 8"),
    "lost bias": (("padding=1)", "padding=1, bias=False)"), "stem", "no `stem.bias`"),
    "another name": (("self.side", "self.branch"), "side", "could map it to `branch.weight`"),
    "a bias of zero": (
        ("1, bias=False)", "1); nn.init.zeros_(self.side.bias)"),
        "side",
        "has `side.bias`, which the spec lacks",
    ),
    "a gain of one": (
        (
            "# more parts",
            "self.gain = nn.Parameter(torch.ones(1))",
            "side(x)",
            "side(x) * self.gain",
        ),
        "side",
        "has `gain`, which the spec lacks",
    ),
    "a rounded constant that is wrong": (
        (
            "# more parts",
            "self.k = torch.tensor([1.0001])",
            "x + self.side",
            "x * self.k + self.side",
        ),
        "sum",
        "never computes it",
    ),
}


@pytest.mark.parametrize(("edits", "node", "text"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_reported_at_its_line_of_the_spec(arch, net, edits, node, text):
    found = refusal(arch, net(*edits))
    assert found.span.source.line(found.line).split(":")[0].strip() == node, found
    assert text in f"{found.message} {found.hint}"


def test_a_fault_names_the_modules_path_and_line(arch, net):
    wrapped = nn.Sequential(nn.Sequential(net("F.silu", "F.relu")))
    line = MODEL.lstrip("\n").splitlines().index("        x = x + self.side(x)")
    message = refusal(arch, wrapped).message
    assert "`relu` in `0.0` (" in message and message.endswith(f"net.py:{line})")


GAPS = {
    "a spare layer": (
        ("# more parts", "self.aux = nn.Linear(1, 1)"),
        "part `aux`, which did not run",
    ),
    "a second head": (
        ("# more parts", "self.aux = nn.Linear(5, 1)", "return y", "return y, self.aux(y)"),
        "weights `aux.weight` and `aux.bias`",
    ),
    "a spare output": (("return y", "return {'logits': y, 'map': x}"), "output `map`"),
    "a branch": (("return y", "return y if y.isfinite().all() else 0"), "other inputs would do"),
}


@pytest.mark.parametrize(("edits", "text"), GAPS.values(), ids=GAPS)
def test_what_was_not_compared_is_said(arch, net, edits, text):
    assert text in str(arch.verify(net(*edits)))


def test_a_head_that_the_module_does_not_run_is_said_to_be_left_out(write, net):
    more = "  aux: {op: Linear, out_features: 3}\noutputs: [logits, aux]\nweights:"
    arch = nnspec.load(write(SPEC.replace("weights:", more)))
    found = arch.verify(net("# more parts", "self.aux = nn.Linear(5, 3)"))
    assert found.steps == 6
    assert "the spec's step `aux`, which the module did not run" in str(found)


def test_a_module_that_shares_no_output_is_refused(arch, net):
    assert "no output matches" in refusal(arch, net("return y", "return x, a")).message


def test_a_module_that_takes_other_inputs_is_explained(arch, net):
    found = refusal(arch, net("(self, x)", "(self, x, size)"))
    assert "missing 1 required" in found.message and "2 × 3 × 8 × 8" in found.hint


def test_outputs_that_are_nan_on_both_sides_prove_nothing(load):
    class Root(nn.Module):
        def forward(self, x):
            return x.sqrt()

    arch = load("inputs: {x: [16]}\nnodes: {root: {op: Sqrt}}")
    assert "NaN" in refusal(arch, Root(), method="run").message


def test_weights_that_only_the_module_ties_are_refused(load):
    layer = "{op: Linear, out_features: 4}"
    arch = load(f"inputs: {{x: [4]}}\nnodes: {{a: {layer}, b: {layer}}}")
    module = nn.Sequential()
    module.a = module.b = nn.Linear(4, 4)
    assert "does not share" in refusal(arch, module, method="run").message


def test_several_inputs_go_by_name_and_integers_stay_inside_their_table(load):
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(3, 4)

        def forward(self, shift, ids):
            return self.table(ids) - shift

    arch = load("""
        inputs: {ids: {shape: [6], dtype: int}, shift: [6, 4]}
        nodes:
          table: {op: Embedding, from: ids, num_embeddings: 3, embedding_dim: 4}
          moved: {op: Sub, from: [table, shift]}
    """)
    assert arch.verify(Mixed(), method="run").difference == 0


def test_the_module_and_the_random_state_are_left_as_they_were(arch, net):
    module = net()
    before = {key: value.clone() for key, value in module.state_dict().items()}
    random = torch.get_rng_state()
    arch.verify(module)
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)
    assert module.training and torch.get_rng_state().equal(random)


def test_a_module_without_values_can_be_compared(arch, net):
    assert arch.verify(net().to("meta")).steps == 6


def test_what_nnspec_built_is_traced_and_anything_else_is_run(arch, net):
    built = arch.build()
    assert isinstance(arch.verify(built), Verified)
    assert isinstance(arch.verify(fx.symbolic_trace(built)), Verified)
    assert isinstance(arch.verify(built, method="run"), Compared)
    assert isinstance(arch.verify(net()), Compared)
    assert refusal(arch, net(), method="trace").code == "model-mismatch"
    with pytest.raises(ValueError, match="`method` must be"):
        arch.verify(built, method="fast")


@pytest.mark.filterwarnings("error")
def test_random_specs_agree_with_their_own_builds(write):
    compared = 0
    for seed in range(80, 130):
        text = json.dumps(random_spec(seed), indent=1).replace('": "",', '": ,')
        try:
            arch = nnspec.load(write(text, f"{seed}.yaml"))
        except nnspec.SpecError:
            continue
        if any(map(tensors, arch.checked.outputs.values())):
            assert arch.verify(arch.build(), method="run").difference < 1e-12
            compared += 1
        else:
            assert "no output" in refusal(arch, arch.build(), method="run").message
    assert compared > 30


def test_a_traced_copy_that_differs_is_refused_even_if_its_values_agree(arch):
    copy = fx.symbolic_trace(arch.build())
    copy.bn.momentum = 0.5
    assert "momentum" in refusal(arch, copy).message
    assert arch.verify(copy, method="run", training=False).difference == 0
    copy.spare = nn.Linear(1, 1)
    assert "momentum" in refusal(arch, copy).message


def test_a_module_with_our_keys_that_cannot_be_traced_is_run(load):
    class Branching(nn.Module):
        def forward(self, x):
            return x.relu() if x.dim() == 2 else x

    arch = load("inputs: {x: [16]}\nnodes: {act: {op: ReLU}}")
    assert isinstance(arch.verify(Branching()), Compared)


def test_the_command_reports_gaps_as_warnings_and_keeps_the_models_prints_apart(write, tmp_path):
    write(SPEC)
    write(MODEL.replace("return y", "print('hello'); return y, x").replace("=4", ""), "net.py")
    line = "verify spec.yaml --against net:Net --arg width=4 --format json --strict"
    report = json.loads(run(*line.split(), cwd=tmp_path, status=1).stdout)
    assert [(x["severity"], x["code"]) for x in report["diagnostics"]] == [
        ("warning", "not-compared")
    ]


@pytest.mark.parametrize(
    ("line", "text"), [("tiny --against a:b", "tiny:s"), ("tiny:s --arg a=1", "needs --against")]
)
def test_a_wrong_command_line_is_explained(line, text):
    assert text in run("verify", *line.split(), status=2, COLUMNS="200").stderr
