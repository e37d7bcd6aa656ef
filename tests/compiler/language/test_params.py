"""Params, variants, the scope of names, and text."""

import keyword
import subprocess
import sys

import pytest
from support.language import inner, output, refusal

from nnspec.compiler.language.keys import NODE_KEYS
from nnspec.compiler.language.names import MODULE_ATTRIBUTES

ACT = "\nnodes: {act: {op: ReLU}}"
LAYERED = "params: {a: b + c, b: 1, c: 2}\nvariants: {s: {}, m: {b: 10}, l: {extends: m, c: b}}"


@pytest.mark.parametrize(
    ("chosen", "a"),
    [
        ({}, 3),
        ({"variant": "m"}, 12),
        ({"variant": "l"}, 20),
        ({"variant": "l", "b": 7}, 14),
        ({"b": "3 * c"}, 8),
    ],
)
def test_params_are_evaluated_after_the_variant_and_the_caller_have_set_them(spec, chosen, a):
    assert spec(LAYERED + ACT, **chosen).params["a"] == a


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("1e-6", 1e-6),
        ("None", None),
        (None, None),
        (False, False),
        (float("-inf"), float("-inf")),
        ([1, (2.5, "max")], (1, (2.5, "max"))),
        ("[max, mean]", ("max", "mean")),
        ("0" * 40 + "7", 7),
        (Exception, "Exception"),
    ],
)
def test_a_caller_gives_a_value_or_an_expression(spec, given, value):
    assert spec("params: {p}" + ACT, p=given).params == {"p": value}


def test_a_caller_cannot_give_what_a_spec_could_not_write(spec):
    endless = []
    endless.append(endless)
    assert refusal(spec, "params: {p}" + ACT, p={"a": 1}) == ["bad-value"]
    assert refusal(spec, "params: {p}" + ACT, p=endless) == ["limit"]


def test_a_name_is_a_block_param_then_a_model_param_and_never_a_node(spec):
    arch = spec("""
        params: {a: 1, b: 2, fc: 3}
        variants: {small}
        nodes: {fc: {op: ReLU}, call: {op: Block, a: 10 * a + fc}}
        blocks:
          Block:
            params: {a, b: b + a + x.channels, tag: variant}
            nodes: {fc: {op: Linear, out_features: a + b + fc}}
    """)
    assert inner(arch, "call").params == {"a": 13, "b": 19, "tag": "small"}
    assert output(arch) == (35,)


def test_a_block_does_not_see_the_params_of_its_caller(spec):
    text = """
        nodes: {call: {op: Outer}}
        blocks:
          Outer: {params: {n: 2}, nodes: {call: {op: Inner}}}
          Inner: {nodes: {fc: {op: Linear, out_features: n + 1}}}
    """
    assert refusal(spec, text) == ["unknown-name"]


def test_op_is_an_expression(spec):
    arch = spec("""
        params: {act: GELU, ops: [Tanh, act]}
        nodes:
          a: {op: act}
          b: {op: "ops[i]", repeat: 2}
          c: {op: ReLU if act == GELU else SiLU}
    """)
    names = [call.name for node in arch.checked.graph.nodes.values() for call in node.calls]
    assert names == ["GELU", "Tanh", "GELU", "ReLU"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("norm == 'batch'", True),
        ("1 if norm else 2", 1),
        ("not act", False),
        ("upper(norm)", "BATCH"),
        ("norm[0] + act[:2]", "bSi"),
        ("len(norm)", 5),
        ("act in [ReLU, SiLU]", True),
    ],
)
def test_a_word_behaves_as_a_python_string(spec, expression, value):
    arch = spec(f'params: {{norm: batch, act: SiLU, p: "{expression}"}}' + ACT)
    assert arch.params["p"] == value


@pytest.mark.parametrize("word", ["flase", "no", "off", "dept"])
@pytest.mark.parametrize("use", ["1 if p else 2", "not p", "p and true", "len(p)", "p[1:]"])
def test_a_word_that_looks_like_a_slip_is_not_silently_true(spec, word, use):
    assert refusal(spec, f'params: {{depth: 0, p: {word}, q: "{use}"}}' + ACT) == ["bad-value"]


def test_shapes_can_be_compared_whole(spec):
    text = """
        params: {n}
        nodes:
          fc: {op: Linear, out_features: n}
          sum: {op: Add, from: [fc, x], when: fc.shape == x.shape}
    """
    assert [len(spec(text, n=n).checked.graph.nodes["sum"].calls) for n in (4, 5)] == [1, 0]


@pytest.mark.parametrize("read", ["x.shape", "x.shape[0]", "x.shape[-2]", "sum(x.shape)"])
def test_the_batch_size_cannot_be_read(spec, read):
    assert refusal(spec, f'nodes: {{mul: {{op: Mul, other: "{read}"}}}}') == ["batch-axis"]


def test_text_substitutes_expressions_and_a_graph_sees_all_its_nodes(spec):
    model = spec("""
        params: {eps: 1e-6, sizes: [1, 2.5], flag: True}
        variants: {s}
        title: Net-{upper(variant)}
        source: "{{braces}} and {'}'}"
        notes: ["{x.features} to {fc.features}", "{eps} {sizes} {flag} {none} {ReLU}"]
        nodes: {fc: {op: Linear, out_features: 7, doc: "Gives {fc.shape[1:]}, isn't it."}}
    """).checked
    assert (model.title, model.source) == ("Net-S", "{braces} and }")
    assert model.graph.prose.notes == ("4 to 7", "1e-6 [1, 2.5] true none ReLU")
    assert model.graph.nodes["fc"].calls[0].prose.doc == "Gives [7], isn't it."


@pytest.mark.parametrize("name", ["nearest", "Nearest"])
def test_an_unknown_name_in_text_is_an_error_even_alone(spec, name):
    assert refusal(spec, f'title: "{{{name}}}"' + ACT) == ["unknown-name"]


def test_reserved_names_are_refused(spec):
    keywords = [word for word in keyword.kwlist if word.islower()]
    for name in [*keywords, "half", "type", "none", "Upper", "_private", "größe", "a.b"]:
        assert refusal(spec, f"nodes: {{{name}: {{op: ReLU}}, b: {{op: ReLU}}}}") == ["bad-name"]
    for name in [*keywords, *NODE_KEYS, "i", "variant"]:
        assert refusal(spec, f"params: {{{name}: 1}}" + ACT) == ["bad-name"]


def test_every_public_attribute_of_a_module_is_reserved_for_nodes():
    # In a process of its own, since transformers adds to nn.Module when it builds a model.
    program = "import torch; print(*dir(torch.nn.Module()))"
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name for name in names if name[0].islower()} == MODULE_ATTRIBUTES
