"""Hands freed tensors' memory back to the system during a long run.

glibc seldom reuses an aligned block that was freed among small objects that live on, such as a
graph's nodes. A run would then hold the sum of its tensors, not the most that it has at once.
"""

from __future__ import annotations

import ctypes
import platform

from torch import Tensor

BETWEEN_TRIMS = 1 << 27  # bytes


class Turnover:
    """Counts the tensors that a run makes."""

    def __init__(self) -> None:
        self.made = 0

    def add(self, tensor: Tensor) -> None:
        self.made += 0 if tensor.is_meta else tensor.numel() * tensor.element_size()
        if self.made > BETWEEN_TRIMS:
            self.made = 0
            if platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)
