"""Counts as people write them."""

from __future__ import annotations

from collections.abc import Callable

from nnspec.compiler.graph.checked import Counts, Model
from nnspec.compiler.graph.modes import EXPERTS, SCAN, TIMES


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


def subtotals(counts: Counts) -> dict[str, int]:
    return {
        "trainable": counts.trainable,
        "active": counts.active,
        "training only": counts.training_only,
    }


def notable_subtotals(
    counts: Counts, written: Callable[[int], str] = parameters_text
) -> dict[str, str]:
    """Those that read differently from what they would be in a plain network."""
    plain = subtotals(Counts(counts.total, counts.total, counts.total))
    texts = {name: written(number) for name, number in subtotals(counts).items()}
    return {name: text for name, text in texts.items() if text != written(plain[name])}


def subtotals_text(counts: Counts) -> str:
    """` (12.9 B active)`, to follow the total; empty for a plain network."""
    parts = [f"{text} {name}" for name, text in notable_subtotals(counts).items()]
    return f" ({', '.join(parts)})" if parts else ""


def cost_text(counts: Counts, flops: int) -> str:
    """`2.04 M parameters · 7.79 GFLOPs`, or `46.7 B parameters (12.9 B active) · …`"""
    weights = f"{parameters_text(counts.total)} parameters" if counts.total else "No parameters"
    if counts.total == 1:
        weights = "1 parameter"
    weights += subtotals_text(counts)
    return f"{weights} · {flops_text(flops)}" if flops else weights


def counting_notes(model: Model) -> list[str]:
    """How the constructs that a model has are counted."""
    nodes = [node for graph in model.graph.descendants() for node in graph.nodes.values()]
    notes = []
    if any(node.mode is EXPERTS for node in nodes):
        notes.append(
            "Parameters count every expert; active parameters and FLOPs count those"
            " that a token runs."
        )
    if any(node.mode is SCAN or node.mode is TIMES for node in nodes):
        notes.append("A scan or a loop counts its weights once, and its FLOPs at every step.")
    if any(node.training_only for node in nodes):
        notes.append("What runs in training only counts as parameters, and not as FLOPs.")
    return notes
