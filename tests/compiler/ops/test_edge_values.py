"""Values, dtypes and sizes that the random calls do not reach."""

import onnxruntime
import pytest
import torch
from support.tensors import assert_same

import nnspec
from nnspec.pytorch.export.ties import is_decision, settle


@pytest.mark.parametrize(
    ("nodes", "reference"),
    [
        ("a: {op: Norm, p: .inf, dim: 1}", lambda x: x.abs().amax(1)),
        (
            "a: {op: Log}, b: {op: NanToNum, nan: 2, neginf: -3}",
            lambda x: torch.where(x > 0, x.log(), torch.where(x < 0, 2.0, -3.0)),
        ),
        (
            "a: {op: Lt, other: 0}, b: {op: MaskedFill, from: [x, a], value: -.inf}",
            lambda x: torch.where(x < 0, -torch.inf, x),
        ),
        (
            "a: {op: Neg}, b: {op: Pow, base: -2}, c: {op: Remainder, other: -3}, d: {op: Abs}",
            lambda x: ((-2) ** -x % -3).abs(),
        ),
    ],
)
def test_a_call_on_special_values(load, nodes, reference):
    arch, x = load(f"inputs: {{x: [4]}}\nnodes: {{{nodes}}}"), torch.tensor([[-2.0, 0, 1, 3]])
    assert_same(arch.build()(x), reference(x))
    arch.verify()


def test_clamp_and_to_keep_a_precise_tensor_wide(load):
    arch = load("""
        inputs: {x: [4]}
        nodes:
          wide:    {op: To, dtype: precise}
          limited: {op: Clamp, min: 0, max: 1}
          narrow:  {op: To, dtype: float}
        outputs: [limited, narrow]
    """)
    model = arch.build(dtype=torch.bfloat16)
    results = model(torch.rand(1, 4).bfloat16())
    assert [x.dtype for x in results.values()] == [torch.float32, torch.bfloat16]
    arch.verify(model)


def test_verify_notices_rows_picked_from_another_sample(load):
    arch = load(
        "inputs: {x: [4, 4]}\nnodes: {a: {op: Argmax, dim: 2}, b: {op: Index, from: [x, a]}}"
    )

    class Reversed(torch.nn.Module):
        def forward(self, x):
            samples = torch.arange(x.shape[0] - 1, -1, -1, device=x.device)
            return x[samples[:, None], x.argmax(dim=2)]

    with pytest.raises(nnspec.VerificationError, match="`b`"):
        arch.verify(Reversed(), method="trace")


def test_an_onnx_file_and_an_optimised_copy_follow_the_input_s_size(load, tmp_path):
    arch = load("""
        inputs: {x: [6, 8]}
        nodes:
          waves:  {op: Rfft2, norm: ortho}
          back:   {op: Irfft2, from: [waves.imag, waves.real], s: "x.shape[1:]"}
          order:  {op: Sort, from: x, dim: 1}
          placed: {op: ScatterAdd, from: [x, order.indices, back], dim: 1}
          best:   {op: Max, from: x, dim: 1}
          spread: {op: Mul, from: best.indices, other: 23}
          row:    {op: FloorDivide, other: x.features}
          inside: {op: Remainder, other: x.channels}
          rows:   {op: Index, from: [placed, inside]}
          twice:  {op: Tile, dims: [2]}
    """)
    model, x = arch.build().eval(), torch.randn(3, 5, 11)
    path = arch.export(model, tmp_path / "sized.onnx", dynamic_sizes=True)
    [found] = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), model(x))
    torch.testing.assert_close(arch.optimize(model)(x), model(x))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: torch.ops.aten.floor.default(x),
        lambda x: torch.ops.aten.remainder.Scalar(x, 1),
        lambda x: torch.ops.aten._to_copy.default(x, dtype=torch.long),
    ],
)
def test_another_runtime_may_decide_only_at_the_edge_of_a_stair(step):
    source, node, _ = torch.fx.symbolic_trace(step).graph.nodes
    x = torch.tensor([2.0, 2.5])
    ours, theirs = step(x), step(x - torch.tensor([1e-6, 0.7]))
    source.meta["val"], node.meta["val"] = x, ours
    assert is_decision(node)
    assert settle(node, ours, theirs, {source: x}).tolist() == [theirs[0], ours[1]]
