"""Attention that is written out is found by its structure, and computes the same once fused."""

import pytest
import torch
from support.generated import classes_in
from support.tensors import assert_same, random_tensor

import nnspec
from nnspec.pytorch.build import load_module

FUSED = "F.scaled_dot_product_attention("
SHAPES = {
    "q": [2, 3, 4],
    "k": [2, 5, 4],
    "v": [2, 5, 4],
    "keys_last": [2, 4, 5],
    "one_head": [1, 5, 4],
    "mask": [2, 3, 5],
    "per_key": [5],
    "larger": [7, 2, 3, 5],
}
STEPS = {
    "transpose": "kt: {op: Transpose, from: k, dim0: -1, dim1: 2}",
    "permute": "kt: {op: Permute, from: k, dims: [0, 1, 3, 2]}",
    "given": "kt: {op: Identity, from: keys_last}",
    "one_head": "kt: {op: Transpose, from: one_head, dim0: 2, dim1: 3}",
    "matmul": "scores: {op: MatMul, from: [q, kt]}",
    "einsum": "scores: {op: Einsum, from: [q, k], equation: 'bhid,bhjd->bhij'}",
    "swapped": "scores: {op: Einsum, from: [k, q], equation: 'bhjd,bhid->bhij'}",
    "div": "scaled: {op: Div, other: 2}",
    "root": "scaled: {op: Div, other: sqrt(q.features)}",
    "by_keys": "scaled: {op: Div, other: scores.features}",
    "mul": "scaled_again: {op: Mul, other: -0.3}",
    "mask": "masked: {op: Add, from: [scaled, mask]}",
    "mask_first": "masked: {op: Add, from: [mask, scaled]}",
    "per_key": "masked: {op: Add, from: [scaled, per_key]}",
    "both": "masked: {op: Add, from: [mask, scaled, per_key]}",
    "again": "masked_again: {op: Add, from: [per_key, masked]}",
    "ramp": "ramp: {op: Arange, end: 5, dtype: float}, masked: {op: Add, from: [scaled, ramp]}",
    "level": "one: {op: Constant, value: 1}, masked: {op: Add, from: [scaled, one]}",
    "bool": "on: {op: Gt, from: mask, other: 0}, masked: {op: Add, from: [scaled, on]}",
    "larger": "masked: {op: Add, from: [scaled, larger]}",
    "skipped": "masked: {op: Add, from: [scaled, mask], when: false}",
    "softmax": "odds: {op: Softmax, dim: -1}",
    "softmax3": "odds: {op: Softmax, dim: 3}",
    "over_queries": "odds: {op: Softmax, dim: 2}",
    "log": "odds: {op: LogSoftmax, dim: -1}",
    "identity": "same: {op: Identity}",
    "no_dropout": "dropped: {op: Dropout, p: 0}",
    "dropout": "dropped: {op: Dropout, p: 0.1}",
    "dropout_again": "dropped_again: {op: Dropout, p: 0.1}",
}
MIXES = {
    "matmul": "{op: MatMul, from: [%s, v]}",
    "einsum": "{op: Einsum, from: [%s, v], equation: '...ij,...jd->...id'}",
}


def plain(t, scale=1.0, bias=0.0):
    return (t["q"] @ t["k"].mT * scale + bias).softmax(-1) @ t["v"]


def scores(t):
    return t["q"] @ t["k"].mT


def per_key(t):
    return t["per_key"][:, None, None]


RECOGNISED = {
    "transpose matmul softmax": plain,
    "permute matmul div softmax3": lambda t: plain(t, 0.5),
    "given matmul softmax": lambda t: (t["q"] @ t["keys_last"]).softmax(-1) @ t["v"],
    "einsum root softmax": lambda t: plain(t, 0.5),
    "einsum div mul softmax": lambda t: plain(t, -0.15),
    "einsum div mask softmax": lambda t: plain(t, 0.5, t["mask"]),
    "einsum div mask_first softmax": lambda t: plain(t, 0.5, t["mask"]),
    "einsum div per_key softmax": lambda t: plain(t, 0.5, per_key(t)),
    "einsum div both softmax": lambda t: plain(t, 0.5, t["mask"] + per_key(t)),
    "einsum div mask again softmax": lambda t: plain(t, 0.5, t["mask"] + per_key(t)),
    "einsum div ramp softmax": lambda t: plain(t, 0.5, torch.arange(5)),
    "einsum div level softmax": lambda t: plain(t, 0.5, 1),
    "einsum div skipped softmax": lambda t: plain(t, 0.5),
    "einsum softmax identity no_dropout": plain,
    "einsum softmax dropout": plain,
}
LEFT_ALONE = {
    "einsum softmax dropout dropout_again": plain,
    "einsum over_queries": lambda t: scores(t).softmax(2) @ t["v"],
    "einsum log": lambda t: scores(t).log_softmax(-1) @ t["v"],
    "einsum by_keys softmax": lambda t: plain(t, 0.2),
    "swapped softmax": plain,
    "einsum div bool softmax": lambda t: plain(t, 0.5, t["mask"] > 0),
    "einsum div mask mul softmax": lambda t: plain(t, -0.15, -0.3 * t["mask"]),
    "one_head matmul softmax": lambda t: plain(t | {"k": t["one_head"]}),
    "einsum div larger softmax": lambda t: (
        (scores(t)[:, None] / 2 + t["larger"]).softmax(-1) @ t["v"][:, None]
    ),
}


def attention(load, steps, mix="matmul", outputs="mixed"):
    nodes = [STEPS[step] for step in steps.split()]
    mixed = MIXES[mix] % nodes[-1].partition(":")[0]
    return load(
        f"inputs: {SHAPES}\nnodes: {{{', '.join(nodes)}, mixed: {mixed}}}\noutputs: [{outputs}]"
    )


def assert_computes(arch, reference):
    given = {name: random_tensor([2, *shape]) for name, shape in SHAPES.items()}
    model = arch.build().eval()
    assert_same(model(**given), reference(given))
    assert_same(torch.fx.symbolic_trace(model)(**given), reference(given))
    arch.verify(model)


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("steps", RECOGNISED)
def test_attention_is_fused(steps, mix, load):
    arch = attention(load, steps, mix)
    assert arch.source().count(FUSED) == 1 and "softmax" not in arch.source()
    assert_computes(arch, RECOGNISED[steps])


@pytest.mark.parametrize("steps", LEFT_ALONE)
def test_what_only_looks_like_attention_is_left_alone(steps, load):
    arch = attention(load, steps)
    assert FUSED not in arch.source()
    assert_computes(arch, LEFT_ALONE[steps])


@pytest.mark.parametrize(
    ("read", "value", "fused"),
    [
        ("kt", lambda t: t["k"].mT, True),
        ("scores", scores, False),
        ("scaled", lambda t: scores(t) / 2, False),
        ("odds", lambda t: (scores(t) / 2).softmax(-1), False),
    ],
)
def test_a_step_that_something_else_reads_is_kept(read, value, fused, load):
    arch = attention(load, "transpose matmul div softmax", outputs=f"mixed, {read}")
    assert (FUSED in arch.source()) == fused
    assert_computes(arch, lambda t: {"mixed": plain(t, 0.5), read: value(t)})


def test_one_class_serves_attention_with_and_without_a_mask(load):
    arch = load(f"""
        inputs: {SHAPES}
        nodes:
          free:   {{op: Attend, from: [q, k, v]}}
          masked: {{op: Attend, from: [q, k, v, mask]}}
        outputs: [free, masked]
        blocks:
          Attend:
            inputs: {{q, k, v, mask: {{optional: true}}}}
            nodes:
              {STEPS["einsum"]}
              {STEPS["div"]}
              masked: {{op: Add, from: [scaled, mask], when: mask.given}}
              {STEPS["softmax"]}
              mixed: {MIXES["matmul"] % "odds"}
    """)
    assert list(classes_in(arch.source())) == ["Attend", "Test"]
    assert f"return {FUSED}q, k, v, attn_mask=mask, scale=1 / 2)" in arch.source()
    assert_computes(arch, lambda t: {"free": plain(t, 0.5), "masked": plain(t, 0.5, t["mask"])})


@pytest.mark.parametrize(("step", "scale"), [("root", 1 / 3), ("div", 1 / 2)])
def test_the_scale_stays_the_specs_at_another_head_width(step, scale, load):
    given = {name: random_tensor([1, *shape]) for name, shape in SHAPES.items()}
    given |= {"q": random_tensor([1, 2, 3, 9]), "k": random_tensor([1, 2, 5, 9])}
    assert_same(attention(load, f"einsum {step} softmax").build()(**given), plain(given, scale))


LIBRARY = """
    imports: [transformer-blocks]
    inputs: {q: [4, 3, 4], k: [2, 5, 4], v: [2, 5, 6], mask: [3, 5]}
    nodes: {mixed: {op: Attend, from: [%s], group: 2, causal: true, dropout: 0.25}}
"""


@pytest.mark.parametrize("masked", [False, True])
def test_causal_grouped_attention_needs_no_mask_and_no_copies(masked, load):
    arch = load(LIBRARY % ("q, k, v, mask" if masked else "q, k, v"))
    source, model = arch.source(), arch.build()
    # PyTorch takes a mask or `is_causal`, so with both it stays written out.
    assert ("is_causal=True" in source, "enable_gqa=True" in source) == (not masked, not masked)
    assert ("arange" in source, "repeat_interleave" in source) == (masked, masked)
    q, k, v, mask = map(random_tensor, ([2, 4, 7, 4], [2, 2, 9, 4], [2, 2, 9, 6], [2, 7, 9]))
    found = q @ k[:, [0, 0, 1, 1]].mT / 2 + torch.full((7, 9), -torch.inf).triu(1)
    wanted = (found + mask[:, None] if masked else found).softmax(-1) @ v[:, [0, 0, 1, 1]]
    assert_same(model.eval()(q, k, v, mask), wanted)
    assert not torch.allclose(model.train()(q, k, v, mask), wanted)
    arch.verify(model)


@pytest.mark.parametrize(
    ("right", "wrong", "why"),
    [
        (" if self.training else 0.0", "", "`dropout_p` is 0.25 in the module.*evaluation mode"),
        ("if self.training", "if False", "`dropout_p` is 0.* in the module.*training mode"),
        ("is_causal=True", "is_causal=False", "`is_causal` is false in the module"),
    ],
)
def test_verify_sees_how_attention_is_called_in_each_mode(right, wrong, why, load):
    arch = load(LIBRARY % "q, k, v")
    edited = load_module(arch.source().replace(right, wrong)).build()
    with pytest.raises(nnspec.VerificationError, match=why):
        arch.verify(edited)


@pytest.mark.parametrize(
    ("old", "new"), [("op: Lt", "op: Le"), ("-.inf", "-9.0"), ("[column, keys]", "[keys, column]")]
)
def test_a_block_that_hides_other_keys_is_not_causal(old, new, load):
    spec = """
        inputs: {q: [2, 3, 4]}
        nodes:
          scores: {op: Einsum, from: [q, q], equation: 'bhid,bhjd->bhij'}
          hidden: {op: Hide}
          odds:   {op: Softmax, dim: -1}
          mixed:  {op: MatMul, from: [odds, q]}
        blocks:
          Hide:
            nodes:
              keys:   {op: Arange, end: x.features}
              column: {op: Reshape, shape: [-1, 1]}
              later:  {op: Lt, from: [column, keys]}
              mask:   {op: Where, input: -.inf, other: 0.0}
              sum:    {op: Add, from: [x, mask]}
    """
    assert "is_causal=True" in load(spec).source()
    assert "is_causal" not in load(spec.replace(old, new)).source()
