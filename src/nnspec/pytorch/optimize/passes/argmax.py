"""Takes an argmax from `max`, whose CPU kernel finds the same index up to five times as fast."""

from __future__ import annotations

import operator

import torch

from nnspec.pytorch.optimize.program import Program, arguments


def argmax_from_max(program: Program) -> None:
    for node in program.find("argmax") if program.device.type == "cpu" else ():
        both = program.call(torch.max, *arguments(node, dim=None, keepdim=False))
        program.replace(node, program.call(operator.getitem, both, 1))
