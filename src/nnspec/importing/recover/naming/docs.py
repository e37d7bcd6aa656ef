"""Keeps the docstrings that are true of their blocks. A class's may speak of other settings."""

from __future__ import annotations

import re
from unicodedata import east_asian_width

from nnspec.importing.recover.blocks import Block

# What a docstring may name, and the op or weight that the block must then have.
CLAIMS = {
    r"\b(average|avg|max)[- ]?pool": "Pool|Mean|Amax",
    r"(?<!without )(?<!no )\bnms\b(?!-free)": "nms",
    r"\bmask token": "mask_token",
    r"\bregister token": "reg",
}


def block_docs(blocks: list[Block], model: Block) -> dict[Block, str]:
    docs = {block: doc for block in blocks if (doc := block.calls[0].scope.doc)}
    # A stray line in another script would make a PNG need a font that its reader may lack.
    wide = {x for x, doc in docs.items() if any(east_asian_width(c) == "W" for c in doc)}
    strays = wide if 3 * len(wide) < len(docs) else set()
    hidden = {key for step in model.steps if step.op_name == "Opaque" for key in step.hidden_keys}
    return {
        block: doc
        for block, doc in docs.items()
        if block not in strays and _is_true(doc, block) and not _is_cut_short(block, hidden)
    }


def _is_true(doc: str, block: Block) -> bool:
    held = " ".join(name for x in block.steps for name in (x.op_name, x.doc, *x.weights.values()))
    lacking = (claim for claim, sign in CLAIMS.items() if not re.search(sign, held))
    if any(re.search(claim, doc, re.IGNORECASE) for claim in lacking) and "ptional" not in doc:
        return False
    strides = {step.arguments["stride"] for step in block.steps if "stride" in step.arguments}
    if re.search(r"stride[- ]1\b", doc, re.IGNORECASE) and strides - {1}:
        return False
    if re.search(r"pyramid features|feature pyramid", doc, re.IGNORECASE) and _has_one_scale(block):
        return False
    kinds = {step.op.kind for step in block.steps if step.op}
    if re.search(r"(->|→) activation", doc) and "activation" not in kinds:
        return False
    convolutions = sum(1 for x in block.steps if x.op and x.op.kind == "conv")
    if (counted := re.search(r"\b(\d+)-conv\b", doc)) and int(counted[1]) != convolutions:
        return False
    first = next((x.op.kind for x in block.steps if x.op and x.weights), "")
    if first == "norm" and re.search(r"\bpost-norm", doc, re.IGNORECASE) and "pre" not in doc:
        return False
    norms = {step.op_name for step in block.steps if step.op and step.op.kind == "norm"}
    said = re.search(r"\b(bn|batch ?norm)", doc, re.IGNORECASE)
    return not (said and norms) or any("BatchNorm" in name for name in norms)


def _has_one_scale(block: Block) -> bool:
    ports = (port for call in block.calls for port in (*call.inputs, *call.outputs))
    shapes = (x.tensor.shape for x in ports if x.tensor.batched)
    return len({shape[1:] for shape in shapes if len(shape) == 3}) == 1


def _is_cut_short(block: Block, hidden: set[str]) -> bool:
    """Whether some of its module's layers are in an opaque node outside it."""
    own = {key for step in block.steps for key in step.hidden_keys}
    scope = block.calls[0].scope
    return scope.kind == "module" and any(x.startswith(f"{scope.path}.") for x in hidden - own)
