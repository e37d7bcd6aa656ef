"""Colours. The hues follow Okabe and Ito's set, which colour-blind readers can tell apart,
and no box depends on its colour: each one also names what it is.
"""

from __future__ import annotations

from typing import NamedTuple


class Kind(NamedTuple):
    legend: str
    hue: str
    strength: float = 0.2  # of the hue in the fill


KINDS = {
    "input": Kind("Input or output", "#64748b", 0),
    "block": Kind("Block", "#5b5bd6", 0.17),
    "conv": Kind("Convolution", "#2b9be0", 0.2),
    "linear": Kind("Linear or table", "#0072b2", 0.3),
    "attention": Kind("Attention or product", "#b0529c", 0.23),
    "norm": Kind("Normalisation", "#009e73", 0.19),
    "activation": Kind("Activation", "#c9b800", 0.2),
    "resample": Kind("Pool or resize", "#d55e00", 0.2),
    "join": Kind("Join", "#e69f00", 0.34),
    "math": Kind("Arithmetic", "#64748b", 0.2),
    "layout": Kind("Reshape or slice", "#8894a5", 0.08),
    "weights": Kind("Parameter or constant", "#8c6d46", 0.16),
    "opaque": Kind("Opaque: not written out, not proved", "#b91c1c", 0.12),
}
MARKS = {"added": "#009e73", "changed": "#0072b2", "removed": "#d55e00"}


def mix(base: str, other: str, share: float) -> str:
    pairs = zip(bytes.fromhex(base[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


class Theme(NamedTuple):
    paper: str
    tint: str  # of definition panels
    ink: str
    muted: str
    wire: str
    frame: str
    rule: str
    boost: float  # dark paper needs more of each hue
    grey: bool = False  # kinds differ only in how dark they are

    def hue(self, kind: str) -> str:
        return self.frame if self.grey else KINDS[kind].hue

    def fill(self, kind: str) -> str:
        return mix(self.paper, self.hue(kind), KINDS[kind].strength * self.boost)

    def outline(self, kind: str) -> str:
        return mix(self.paper, self.hue(kind), 0.8)

    @property
    def marks(self) -> dict[str, str]:
        return dict.fromkeys(MARKS, self.ink) if self.grey else MARKS


THEMES = {
    "light": Theme("#ffffff", "#f8fafc", "#111827", "#414c5e", "#3b4759", "#64748b", "#c3ccd9", 1),
    "dark": Theme(
        "#0f141b", "#151c26", "#f1f5f9", "#d3dbe6", "#a9b6c8", "#8091a7", "#3a4657", 1.35
    ),
    "print": Theme(
        "#ffffff", "#ffffff", "#000000", "#262626", "#000000", "#404040", "#8c8c8c", 0.85, grey=True
    ),
}
