"""Hints for an op that is spelt right, but is not there."""

from __future__ import annotations

import re

from nnspec.compiler.language.loader import bundled_folder

# Layers of torch.nn that no primitive stands for.
_TORCH_ONLY = re.compile(
    r"EmbeddingBag|Transformer\w*coder\w*|(MaxUnpool|FractionalMaxPool)[123]d"
    r"|CosineSimilarity|PairwiseDistance"
)


def absent_op(name: str) -> str | None:
    if name in ("Squeeze", "Unsqueeze"):
        return "use `Reshape`, `Flatten` or `Unflatten`"
    if name in ("Cast", "Float", "Long", "Bool"):
        return "use `To`, with `dtype: float`, `int` or `bool`"
    if name in ("LSTMCell", "GRUCell", "RNNCell"):
        return f"use `{name.removesuffix('Cell')}`, which also takes a length of 1 and first states"
    if name == "Softmax2d":
        return "use `Softmax`, with `dim: 1`"
    if _TORCH_ONLY.fullmatch(name):
        return f"nnspec has no `{name}`; write it as a block, or as a custom op in Python"
    # Models hold blocks too, but only those of a library are meant for any spec.
    for path in sorted(bundled_folder().glob("*blocks.yaml")):
        for block in re.findall(r"^  ([A-Z]\w*):", path.read_text("utf-8"), re.MULTILINE):
            if block.lower() == name.lower():
                return f"add `imports: [{path.stem}]`, which has `{block}`"
    return None
