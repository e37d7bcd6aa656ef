"""Reads a matrix product with one constant matrix, such as a tied embedding, as a linear.

Later passes then treat it like any other. Left alone: a constant that holds several matrices or
has more axes than the other operand, and a constant on the left.
"""

from __future__ import annotations

from nnspec.compiler.optimize.layers import Layer
from nnspec.compiler.optimize.program import Program, example, operand, value_of


def find_linears(program: Program) -> None:
    for node in program.find("matmul"):
        x, matrix = operand(node), value_of(operand(node, 1))
        if matrix is None or not matrix.is_floating_point():
            continue
        if 2 <= matrix.dim() <= example(x).dim() and matrix.shape[:-2].numel() == 1:
            weight = matrix.reshape(matrix.shape[-2:]).T
            program.replace(node, Layer("linear", x, weight, None).add_to(program))
