"""Counts as people write them."""

from __future__ import annotations


def rounded(number: float) -> str:
    """`2.04 M`: three significant digits, and a metric prefix."""
    for power, prefix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if abs(number) >= 0.9995 * 10**power:
            value = number / 10**power
            return (
                f"{value:.{2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0}f} {prefix}"
            )
    return f"{number:.0f}"


def parameters_text(parameters: int) -> str:
    """`70.6 B`: parameters come in billions, not giga."""
    return rounded(parameters).replace("G", "B")


def flops_text(flops: float) -> str:
    """`7.79 GFLOPs`"""
    text = rounded(flops)
    return f"{text}FLOPs" if " " in text else f"{text} FLOPs"


def cost_text(parameters: int, flops: int) -> str:
    """`2.04 M parameters · 7.79 GFLOPs`"""
    weights = f"{parameters_text(parameters)} parameters" if parameters else "No parameters"
    return f"{weights} · {flops_text(flops)}" if flops else weights
