"""The changes that make a config small, found by the words in its fields' names.

Numbers that were equal stay equal, since a config seldom says which of them must be. Those that
differed still differ. Other ties are hidden in code, so there are milder changes to fall back on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from nnspec.importing.configs.building import sections
from nnspec.importing.configs.reading import Config, Fields

MOST_PARAMETERS = 60_000_000
STEP = 32  # of widths, which heads and the groups of a norm must divide
HEADS, HEAD_WIDTH, VOCABULARY, PATCHES, SIDE = 4, 32, 211, 4, 256

DEPTH = re.compile(
    r"(\w+_)?(num|n)_(hidden_|single_|decoder_|encoder_)?layers?|(\w+_)?(en|de)coder_layers"
    r"|depth|layers|layers_per_block"
)
STAGE_DEPTHS = re.compile(r"depths|\w*num_blocks|num_block_repeats|\w*layers_per_block")
LAYER_NUMBERS = re.compile(r"\w*(_layers|_layer_ids|_indexes|_indices|_idxs?|feature_layer)")
HEAD_COUNT = re.compile(r"(\w+_)?heads?(?<!per_head)")
SHARED_HEADS = re.compile(r"\w*(key_value|kv)_heads?")
HEAD_SIZE = re.compile(r"(\w+_)?(head_dim|head_size|dim_head|d_head)|d_kv|kv_channels|rotary_dim")
MODEL_WIDTH = re.compile(r"hidden_size|d_model|n_embd|dim|embed_dim|hidden_dim")
INNER_WIDTH = re.compile(
    r"\w*(intermediate_(size|dim)|ffn_(dim|hidden_size)|mlp_dim|feedforward(_dim)?|_lora_rank)\w*"
    r"|d_ff|[dn]_inner"
)
WIDTH = re.compile(
    r"\w*(hidden_(sizes?|dim)|(emb|embed|embedding|projection|output|attention)_(dim|size))"
    r"|d_model|n_embd|dim|conv_dim|block_out_channels"
)
# The most that each of these may be.
LIMITS = {
    r"(\w+_)?(num|n)_(local_|routed_)?experts": 8,
    r"num_experts_per_tok(en)?|moe_k|moe_topk|top_k_experts|num_selected_experts": 3,
    r"n_groups?|\w*_(period|interval|every_n_layers)|_?sliding_window_pattern": 2,
    r"topk_group|first_k_dense_replace|num_dense_layers|\w*_layer_offset|max_window_layers": 1,
    r"max_(position_embeddings|target_positions|seq_len)|n_positions|n_ctx": 160,
    r"max_source_positions": 40,
    r"sliding_window(_size)?|attention_chunk_size": 6,
    r"(mamba_)?chunk_size|sample_size": 16,
    r"num_queries": 11,
    r"\w*tokens_per_image": 4,
}


def shrinkings(config: Config) -> Iterator[dict[str, Any]]:
    """Changes by dotted name, the boldest first."""
    parts = {p: x for p, x in sections(config.completed()) if "per_layer_config." not in p}
    depths = {p + name: x for p, fields in parts.items() for name, x in _depths(fields).items()}
    counts = depths | _vocabularies(parts) | _limited(parts) | _inner_widths(parts)
    tried = []
    for changes in (
        counts | _widths(parts, keep_head_size=False) | _images(parts),
        counts | _widths(parts, keep_head_size=True) | _images(parts),
        counts | _images(parts),
        counts,
        depths,
        {},
    ):
        if changes not in tried:
            tried.append(changes)
            yield changes


def _numbers(value: Any) -> list[int]:
    """A whole number or a list of them, as a list. Anything else gives none."""
    found = value if isinstance(value, list) else [value]
    return found if all(type(x) is int for x in found) else []


def _named(fields: Fields, pattern: re.Pattern[str] | str) -> dict[str, Any]:
    return {k: v for k, v in fields.items() if re.fullmatch(pattern, str(k)) and _numbers(v)}


def _found(parts: dict[str, Fields], pattern: re.Pattern[str] | str) -> dict[str, Any]:
    return {p + k: v for p, fields in parts.items() for k, v in _named(fields, pattern).items()}


def _replaced(found: dict[str, Any], new: dict[int, int]) -> dict[str, Any]:
    changes = {
        name: [new.get(x, x) for x in old] if isinstance(old, list) else new.get(old, old)
        for name, old in found.items()
    }
    return {name: value for name, value in changes.items() if value != found[name]}


def _distinct(found: dict[str, Any], above: int) -> list[int]:
    return sorted({x for value in found.values() for x in _numbers(value) if x > above})


def _depths(fields: Fields) -> dict[str, Any]:
    stages = _named(fields, STAGE_DEPTHS)
    changes = _replaced(stages, dict.fromkeys(_distinct(stages, 2), 2))
    if isinstance(stages.get("depths"), list):
        return changes  # its `num_layers` counts stages
    for name, depth in _named(fields, DEPTH).items():
        if isinstance(depth, int) and depth > 2:
            changes |= _fewer_layers(fields, name, depth)
    return changes


def _fewer_layers(fields: Fields, name: str, depth: int) -> dict[str, Any]:
    """Keeps the first layer of each kind, and cuts or renumbers what lists the layers."""
    tables = {k: v for k, v in fields.items() if isinstance(v, list) and len(v) == depth}
    picks = {
        key: value
        for key, value in _named(fields, LAYER_NUMBERS).items()
        if isinstance(value, list) and key not in tables
    }
    kinds: dict[str, int] = {}
    for layer in range(depth):
        kind = [x[layer] for x in tables.values()], [layer in x for x in picks.values()]
        kinds.setdefault(repr(kind), layer)
    kept = list(kinds.values())[:4]
    if len(kept) == 1:
        kept = [0, 1, 2] if _named(fields, r"first_k_dense_replace|num_dense_layers") else [0, 1]
    changes: dict[str, Any] = {name: len(kept)}
    changes |= {key: [table[layer] for layer in kept] for key, table in tables.items()}
    for key, layers in picks.items():
        changes[key] = [kept.index(n) if n >= 0 else n for n in layers if n in kept or n < 0]
    if own := fields.get("per_layer_config"):
        changes["per_layer_config"] = {
            str(kept.index(int(n))): settings for n, settings in own.items() if int(n) in kept
        }
    if fields.get("stage_names"):  # a backbone names its layers again when these are missing
        changes |= {"out_features": None, "stage_names": None}
    return changes


def _vocabularies(parts: dict[str, Fields]) -> dict[str, Any]:
    """Special tokens move to the end of the smaller vocabulary."""
    sizes, tokens = _found(parts, r"\w*vocab_size\w*"), _found(parts, r"\w*_(token_id|token_index)")
    new_sizes = {old: VOCABULARY + 2 * n for n, old in enumerate(_distinct(sizes, 2 * VOCABULARY))}
    if not new_sizes:
        return {}
    new_tokens = {old: VOCABULARY - 1 - n for n, old in enumerate(_distinct(tokens, 150)[::-1])}
    return _replaced(sizes, new_sizes) | _replaced(tokens, new_tokens)


def _limited(parts: dict[str, Fields]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for pattern, most in LIMITS.items():
        found = _found(parts, pattern)
        changes |= _replaced(found, dict.fromkeys(_distinct(found, most), most))
    return changes


def _inner_widths(parts: dict[str, Fields]) -> dict[str, Any]:
    """Odd multiples of half a step, so that none equals another kind of width."""
    found = _found(parts, INNER_WIDTH)
    olds = _distinct(found, 2 * STEP)
    return _replaced(found, {old: STEP * (n + 2) + STEP // 2 for n, old in enumerate(olds)})


def _widths(parts: dict[str, Fields], keep_head_size: bool) -> dict[str, Any]:
    found = {k: v for k, v in _found(parts, WIDTH).items() if k not in _found(parts, INNER_WIDTH)}
    new = {old: STEP * (n + 2) for n, old in enumerate(_distinct(found, 2 * STEP))}
    if keep_head_size:
        shapes = filter(None, map(_width_and_heads, parts.values()))
        new = {width: width // heads * min(heads, HEADS) for width, heads in shapes}
    changes = _replaced(found, new)
    for prefix, fields in parts.items():
        own = _heads(fields) | ({} if keep_head_size else _head_sizes(fields, new))
        changes |= {prefix + name: value for name, value in own.items()}
    return changes


def _width_and_heads(fields: Fields) -> tuple[int, int] | None:
    widths = [x for x in _named(fields, MODEL_WIDTH).values() if isinstance(x, int)]
    counts = [x for x in _named(fields, HEAD_COUNT).values() if isinstance(x, int) and x > 0]
    main = fields.get("num_attention_heads")
    return (widths[0], main if main in counts else max(counts)) if widths and counts else None


def _heads(fields: Fields) -> dict[str, Any]:
    """Keys and values still have as many heads as the queries, or fewer, or one."""
    found, shared = _named(fields, HEAD_COUNT), _named(fields, SHARED_HEADS)
    queries = _distinct({k: v for k, v in found.items() if k not in shared}, 0)
    new = {old: _fewer_heads(old) for old in queries}
    fewer = {old: 2 for old in _distinct(shared, 2) if old not in queries}
    return _replaced(found, new | fewer)


def _fewer_heads(heads: int) -> int:
    return HEADS if heads >= HEADS else min(heads, 2)


def _head_sizes(fields: Fields, widths: dict[int, int]) -> dict[str, Any]:
    """Heads that filled the width, or its expansion, still do."""
    found = _named(fields, HEAD_SIZE)
    new = {old: HEAD_WIDTH + 16 * n for n, old in enumerate(_distinct(found, HEAD_WIDTH))}
    if shape := _width_and_heads(fields):
        width, heads = shape
        size = widths.get(width, width) // _fewer_heads(heads)
        new = {old: min(value, size) for old, value in new.items()} | {width // heads: size}
        changes = _replaced(found, new)
        for factor in _distinct(_named(fields, r"\w*expand"), 0):
            for count in _distinct(_named(fields, HEAD_COUNT), 0):
                filling = {k: v for k, v in found.items() if v * count == factor * width}
                size = factor * widths.get(width, width) // _fewer_heads(count)
                changes |= dict.fromkeys(filling, size)
        return changes
    return _replaced(found, new)


def _images(parts: dict[str, Fields]) -> dict[str, Any]:
    """A few patches, unless stages halve their number."""
    sides = _found(parts, "image_size")
    changes = _replaced(sides, dict.fromkeys(_distinct(sides, SIDE), SIDE))
    for prefix, fields in parts.items():
        side, patch = fields.get("image_size"), fields.get("patch_size")
        if type(side) is int and type(patch) is int and patch and "depths" not in fields:
            grids = _replaced(_named(fields, r"image_\w+_size"), {side // patch: PATCHES})
            changes |= {prefix + name: value for name, value in grids.items()}
            changes[f"{prefix}image_size"] = PATCHES * patch
    return changes
