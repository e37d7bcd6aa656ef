"""Einstein notation, as `torch.einsum` reads it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_letters
from typing import NamedTuple

_TERM = r"[A-Za-z]*(?:\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")


class Equation(NamedTuple):
    terms: tuple[str, ...]  # one for each operand
    output: str

    @property
    def has_ellipsis(self) -> bool:
        return any("..." in term for term in (*self.terms, self.output))

    @property
    def spare_letters(self) -> str:
        used = "".join((*self.terms, self.output))
        return "".join(letter for letter in ascii_letters if letter not in used)

    def unnamed_axes(self, ranks: Sequence[int]) -> list[int]:
        """How many axes of each operand have no letter."""
        pairs = zip(self.terms, ranks, strict=True)
        return [rank - len(term.replace("...", "")) for term, rank in pairs]

    def without_ellipsis(self, ranks: Sequence[int], letters: str) -> Equation:
        """With some of `letters` for the axes that `...` covers, which line up on the right."""
        unnamed = self.unnamed_axes(ranks)
        *terms, output = (
            term.replace("...", letters[:axes][::-1])
            for term, axes in zip((*self.terms, self.output), (*unnamed, max(unnamed)), strict=True)
        )
        return Equation(tuple(terms), output)


def parse_equation(text: str) -> Equation:
    """The equation, with its output even if that is implied. Raises `ValueError` if it is none."""
    text = text.replace(" ", "")
    if not _EQUATION.fullmatch(text):
        raise ValueError(f"`{text}` is not in Einstein notation")
    left, arrow, output = text.partition("->")
    if not arrow:
        once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
        output = f"...{once}" if "..." in left else once
    return Equation(tuple(left.split(",")), output)
