"""Hints for an op that is spelt right, but is not there."""

from __future__ import annotations

import re

from nnspec.compiler.language.loader import bundled_folder

# Layers of torch.nn that no primitive stands for.
_TORCH_ONLY = re.compile(
    r"(LSTM|GRU|RNN)(Cell)?|Bilinear|PReLU|RReLU|EmbeddingBag|Unfold|Fold|Transformer\w*coder\w*"
    r"|(InstanceNorm|AdaptiveMaxPool|LPPool|MaxUnpool|Dropout|\w+Pad)[123]d"
)


def absent_op(name: str) -> str | None:
    if name in ("Squeeze", "Unsqueeze"):
        return "use `Reshape`, `Flatten` or `Unflatten`"
    if _TORCH_ONLY.fullmatch(name):
        return f"nnspec has no `{name}`; write it as a block, or as a custom op in Python"
    # Models hold blocks too, but only those of a library are meant for any spec.
    for path in sorted(bundled_folder().glob("*blocks.yaml")):
        for block in re.findall(r"^  ([A-Z]\w*):", path.read_text("utf-8"), re.MULTILINE):
            if block.lower() == name.lower():
                return f"add `imports: [{path.stem}]`, which has `{block}`"
    return None
