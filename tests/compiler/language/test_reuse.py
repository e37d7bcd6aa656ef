"""`extends`, `edits` and `imports`."""

import pytest
from support.language import inner, output, outputs, reads, refusal, whole

import nnspec
from nnspec.compiler.language.loader import load_spec

BASE = """
    title: Base
    params: {width: 8, depth: 1}
    variants: {s: {k: 1}, m: {k: 2, width: 16}, l: {extends: m, depth: 3}}
    nodes:
      fc: {op: Linear, out_features: width, bias: false, label: First}
      body: {op: Body, repeat: depth}
      parts: {op: Chunk, chunks: 2, dim: 1}
      join: {op: Concat, from: [parts.1, fc], dim: 1}
    blocks:
      Body: {nodes: {act: {op: ReLU}, sum: {op: Add, from: [x, act]}}}
    weights: {rename: {fc: first, body: layers}, ignore: [loss]}
"""


@pytest.fixture
def child(write):
    write(whole(BASE), "base.yaml")
    return lambda text, **params: nnspec.load(write(f"extends: base\n{text}"), **params)


def test_a_child_inherits_everything(child, tmp_path):
    assert child("", variant="l").summary() == nnspec.load(tmp_path / "base.yaml:l").summary()


def test_a_childs_params_override_its_parents_variants(child):
    assert child("params: {width: 4}", variant="l").params == {"width": 4, "depth": 3, "k": 2}


def test_only_a_childs_variants_exist_and_each_starts_from_its_namesake(child):
    text = "params: {depth: 5}\nvariants: {m: {k: 7}, s, xl: {extends: m, width: 32}}"
    assert list(child(text).checked.spec.variants) == ["m", "s", "xl"]
    assert child(text).params == {"width": 16, "depth": 5, "k": 7}
    assert child(text, variant="xl").params == {"width": 32, "depth": 5, "k": 7}
    assert refusal(child, text, variant="l") == ["unknown-variant"]


@pytest.mark.parametrize("name", ["s", "new"])
def test_a_childs_variant_may_extend_one_that_only_its_parent_has(child, name):
    assert child(f"variants: {{{name}: {{extends: m}}}}").params["width"] == 16


def test_a_child_with_an_empty_table_has_no_variants(child):
    assert child("variants: {}").name == "test"


def test_blocks_merge_by_name_and_other_keys_replace(child):
    arch = child("title: Child\nblocks: {Body: {nodes: {only: {op: GELU}}}}\noutputs: [body]")
    assert list(inner(arch, "body").nodes) == ["only"]
    assert (arch.checked.title, outputs(arch)) == ("Child", {"body": (8,)})


def test_shared_entries_merge_by_name(write):
    shared = "shared: {a: {op: Linear, out_features: 2}, b: {op: Linear, out_features: 3}}"
    write(whole(shared + "\nnodes: {p: {use: a}, q: {use: b}}"), "base.yaml")
    arch = nnspec.load(write("extends: base\nshared: {a: {op: Linear, out_features: 5}}"))
    assert arch.checked.weights()["b.weight"].shape == (3, 5)


def test_new_nodes_have_their_own_default_output(child):
    assert outputs(child("nodes: {only: {op: Body}}")) == {"only": (4,)}


def test_new_inputs_feed_the_first_node_under_their_own_name(child):
    arch = child("inputs: {signal: [6]}")
    assert reads(arch.checked.graph)["fc"] == ["signal"]


def test_a_childs_rename_rules_come_first_and_ignored_keys_add_up(child):
    spec = child("weights: {rename: {body: stack, join: cat}, ignore: [aux]}").checked.spec
    rules = [(rule.pattern, *rule.replacement.parts) for rule in spec.layouts["renamed"].rename]
    assert rules == [("body", "stack"), ("join", "cat"), ("fc", "first")]
    assert set(spec.layouts["renamed"].ignore) == {"aux", "loss"}


def test_set_overwrites_keys_and_keeps_the_rest(child):
    [call] = child("edits: {fc: {set: {out_features: 6}}}").checked.graph.nodes["fc"].calls
    assert call.arguments == {"out_features": 6, "bias": False}


def test_setting_op_clears_the_arguments_but_not_the_node_keys(child):
    [call] = child("edits: {fc: {set: {op: GELU}}}").checked.graph.nodes["fc"].calls
    assert (call.name, call.arguments, call.prose.label) == ("GELU", {}, "First")


def test_when_false_removes_a_node_and_null_removes_a_key(child):
    arch = child("edits: {fc: {set: {when: false}}, body: {set: {repeat: null}}}")
    assert (arch.parameters, output(arch)) == (0, (6,))
    assert arch.checked.graph.nodes["body"].mode.name == "single"


def test_whatever_read_the_target_reads_the_last_inserted_node(child):
    arch = child("edits: {fc: {insert: {a: {op: GELU}, b: {op: Add, from: [fc, a]}}}}")
    wiring = reads(arch.checked.graph)
    assert list(wiring) == ["fc", "a", "b", "body", "parts", "join"]
    assert [wiring[name] for name in ("a", "b", "body")] == [["fc"], ["fc", "a"], ["b"]]
    assert wiring["join"] == ["parts.1", "b"]


def test_an_insert_keeps_picks_and_output_names(child):
    arch = child("""edits:
      parts: {insert: {acts: {op: ReLU, each: parts}}}
      join: {insert: {last: {op: Linear, out_features: 3}}}
    """)
    assert reads(arch.checked.graph)["join"] == ["acts.1", "fc"]
    assert outputs(arch) == {"join": (3,)}


def test_an_insert_redirects_each_and_else(write):
    nodes = "nodes: {a: {op: ReLU}, b: {op: ReLU, each: [a]}, c: {op: ReLU, when: false, else: a}}"
    write(whole(nodes), "base.yaml")
    graph = nnspec.load(
        write("extends: base\nedits: {a: {insert: {new: {op: GELU}}}}")
    ).checked.graph
    assert [reads(graph)[name] for name in "bc"] == [["new"], ["new"]]


def test_nodes_can_be_inserted_after_an_input(child):
    arch = child("edits: {x: {insert: {pre: {op: Tanh}}}, Body.x: {insert: {pre: {op: Tanh}}}}")
    assert reads(arch.checked.graph)["fc"] == ["pre"]
    assert reads(inner(arch, "body")) == {"pre": ["x"], "act": ["pre"], "sum": ["pre", "act"]}


def test_edits_apply_in_order_and_through_generations(child, write):
    write("extends: base\nedits: {fc: {insert: {a: {op: GELU}}}, a: {set: {op: Tanh}}}", "mid.yaml")
    arch = nnspec.load(write("extends: mid\nedits: {a: {insert: {b: {op: SiLU}}}}"))
    names = [node.calls[0].name for node in arch.checked.graph.nodes.values()]
    assert names[:4] == ["Linear", "Tanh", "SiLU", "Body"]


def test_a_whole_block_can_be_edited(child):
    assert list(inner(child("edits: {Body: {set: {outputs: [act]}}}"), "body").outputs) == ["act"]
    arch = child("edits: {Body: {set: {nodes: {only: {op: GELU}}}}}")
    assert list(inner(arch, "body").outputs) == ["only"]


def test_an_edit_leaves_other_aliases_of_its_node_alone(spec):
    arch = spec("""
        nodes: {a: &fc {op: Linear, out_features: 2}, b: *fc}
        edits: {a: {set: {out_features: 9}}}
    """)
    assert arch.checked.weights()["b.weight"].shape == (2, 9)


PARTS = """
    nnspec: 1
    params: {n: 100}
    blocks:
      Outer: {params: {act: ReLU}, nodes: {fc: {op: Inner}, act: {op: act}}}
      Inner: {label: "{Outer}", nodes: {fc: {op: Linear, out_features: 3}}}
      Nosy: {nodes: {fc: {op: Linear, out_features: n + 1}}}
"""
OWN_INNER = "blocks: {Inner: {nodes: {fc: {op: Linear, out_features: 7}}}}"


def test_local_names_win_but_an_imported_block_calls_its_own_files_blocks(spec, write):
    write(PARTS, "parts.yaml")
    arch = spec(
        f"imports: [parts]\n{OWN_INNER}\noutputs: [a, b, c]\n"
        "nodes: {a: {op: Outer}, b: {op: Inner}, c: {op: Outer, act: Inner}}"
    )
    assert outputs(arch) == {"a": (3,), "b": (7,), "c": (7,)}


def test_an_imported_block_sees_no_model_params(spec, write):
    write(PARTS, "parts.yaml")
    text = "imports: [parts]\nparams: {n: 1}\nnodes: {a: {op: Nosy}}"
    assert refusal(spec, text) == ["unknown-name"]


def test_imports_are_inherited_but_not_passed_on_by_an_import(spec, write):
    write(PARTS, "parts.yaml")
    write(whole("imports: [parts]\nnodes: {a: {op: ReLU}}"), "base.yaml")
    assert output(nnspec.load(write("extends: base\nnodes: {a: {op: Outer}}"))) == (3,)
    assert refusal(spec, "imports: [base]\nnodes: {a: {op: Outer}}") == ["unknown-op"]


def test_a_file_beside_the_spec_comes_before_a_bundled_one(write):
    path = write("extends: tiny", "deep/spec.yaml")
    assert load_spec(path).name == "tiny"
    write(whole("nodes: {a: {op: ReLU}}"), "deep/tiny.yaml")
    assert load_spec(path).name == "test"


def test_a_file_may_extend_the_bundled_spec_of_its_own_name(write):
    assert (
        nnspec.load(write("extends: tiny\nparams: {classes: 3}", "tiny.yaml")).params["classes"]
        == 3
    )
