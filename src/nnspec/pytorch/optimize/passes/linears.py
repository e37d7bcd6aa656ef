"""Reads products with a constant as the plain products that every runtime has fast kernels for.

- A matrix product with one constant matrix, such as a tied embedding, becomes a linear, and later
  passes treat it like any other.
- An einsum that weighs the last axis but one by a constant vector becomes a matrix product.

Left alone: a constant that holds several matrices, or has more axes than the other operand.
"""

from __future__ import annotations

import torch
from torch.fx import Node

from nnspec.compiler.ops.equations import parse_equation
from nnspec.pytorch.optimize.layers import Layer
from nnspec.pytorch.optimize.program import Program, example, operand, value_of


def find_linears(program: Program) -> None:
    for node in program.find("matmul"):
        x, matrix = operand(node), value_of(operand(node, 1))
        if matrix is None or not matrix.is_floating_point():
            continue
        if 2 <= matrix.dim() <= example(x).dim() and matrix.shape[:-2].numel() == 1:
            weight = matrix.reshape(matrix.shape[-2:]).T
            program.replace(node, Layer("linear", x, weight, None).add_to(program))
    for node in program.find("einsum"):
        if _weighs_rows(node):
            _, x, vector = node.args
            rows = program.call(torch.matmul, value_of(vector), x)
            program.replace(node, program.call("squeeze", rows, -2))


def _weighs_rows(node: Node) -> bool:
    """Whether it is like `bskn,bk->bsn`, with the same vector for every sample."""
    equation = parse_equation(operand(node))
    if (
        len(node.args) != 3
        or equation.has_ellipsis
        or (vector := value_of(operand(node, 2))) is None
    ):
        return False
    (x, weights), result = equation
    if len(x) < 3 or len(set(x)) < len(x) or (weights, result) != (x[0] + x[-2], x[:-2] + x[-1]):
        return False
    return bool(vector.shape == (1, example(operand(node, 1)).shape[-2]) and vector.numel() > 1)
