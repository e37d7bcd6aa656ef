"""`bias: false` on the norms whose classes lack that argument in torch 2.10."""

import pytest
import torch


@pytest.mark.parametrize(
    "op", ["BatchNorm2d", "InstanceNorm2d, affine: true", "GroupNorm, num_groups: 2"]
)
@pytest.mark.parametrize("bias", [False, True])
def test_a_norm_trains_with_or_without_its_bias(load, op, bias):
    arch = load(
        f"inputs: {{x: [4, 3, 3]}}\nnodes: {{norm: {{op: {op}, bias: {str(bias).lower()}}}}}"
    )
    model = arch.build()
    assert "bias=" not in arch.source()
    arch.verify(model)
    model(torch.rand(2, 4, 3, 3, requires_grad=True)).pow(3).sum().backward()
    trained = [name for name, weight in model.named_parameters() if weight.grad.any()]
    assert trained == (["norm.weight", "norm.bias"] if bias else ["norm.weight"])
