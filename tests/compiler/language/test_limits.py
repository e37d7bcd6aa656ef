"""Each limit lets a spec through up to its value, and refuses the next one."""

import pytest
from support.language import refusal, whole

import nnspec
from nnspec.compiler.language.loader import load_spec
from nnspec.compiler.resolve import check
from nnspec.core import limits

ACT = "\nnodes: {act: {op: ReLU}}"


def joined(template, n, between=", "):
    return between.join(template.replace("#", str(k)).replace("@", str(k + 1)) for k in range(n))


def nested_blocks(depth, innermost="{op: ReLU}"):
    calls = joined("B#: {nodes: {a: {op: B@}}}", depth - 1)
    last = f"B{depth - 1}: {{nodes: {{a: {innermost}}}}}"
    return f"nodes: {{a: {{op: B0}}}}\nblocks: {{{calls}, {last}}}"


def nested_lists(depth):
    wrap = "Wrap: {nodes: {a: {op: ReLU, when: false}}, outputs: {a, b: x}}"
    return f"nodes: {{{joined('n#: {op: Wrap}', depth)}}}\nblocks: {{{wrap}}}"


BOUNDED = {
    "VARIANTS": lambda n: f"variants: [{joined('v#', n)}]{ACT}",
    "EXPRESSION_DEPTH": lambda n: f"params: {{p: 1{' + 1' * n}}}{ACT}",
    "EXPRESSION_DEPTH brackets": lambda n: f"params: {{p: {'(' * n}1{')' * n}}}{ACT}",
    "EXPRESSION_DEPTH slices": lambda n: f'params: {{p: "[1]{"[:]" * n}"}}{ACT}',
    "INTEGER": lambda n: f"params: {{p: {n}}}{ACT}",
    "INTEGER computed": lambda n: f"params: {{p: {n - 1} + 1}}{ACT}",
    "LIST_ITEMS": lambda n: f'params: {{p: "[0] * {n}"}}{ACT}',
    "LIST_ITEMS written": lambda n: f"params: {{p: [{joined('#', n)}]}}{ACT}",
    "LIST_ITEMS letters": lambda n: f"params: {{p: \"'a' * {n}\"}}{ACT}",
    "LIST_DEPTH": lambda n: f"params: {{p: {'[' * n}{']' * n}}}{ACT}",
    "LIST_DEPTH tensors": nested_lists,
    "AXES": lambda n: f'nodes: {{a: {{op: Reshape, shape: "[4] + [1] * {n - 1}"}}}}',
    "BLOCK_DEPTH": nested_blocks,
    "COPIES": lambda n: f"nodes: {{a: {{op: ReLU, repeat: {n}}}}}",
}


@pytest.mark.parametrize("name", BOUNDED)
def test_a_spec_may_reach_a_limit_but_not_pass_it(spec, name):
    limit = getattr(limits, name.split()[0])
    assert spec(BOUNDED[name](limit)).name.startswith("test")
    assert refusal(spec, BOUNDED[name](limit + 1)) == ["limit"]


# These are lowered, to keep the tests quick.
LOWERED = {
    "FILE_BYTES": (500, lambda n: "#" * (n - len(whole(ACT))) + ACT),
    "YAML_VALUES": (100, lambda n: f"notes: [{joined('a', n - 18)}]{ACT}"),
    "YAML_VALUES terms": (100, lambda n: f"notes: [{joined('a', n - 18, ' ')}]{ACT}"),
    "YAML_DEPTH": (6, lambda n: f"params: {{p: {'[' * (n - 2)}{']' * (n - 2)}}}{ACT}"),
    "EXPANDED_NODES": (100, lambda n: f"nodes: {{a: {{op: ReLU, repeat: {n}}}}}"),
    "DISTINCT_NODES": (100, lambda n: f"nodes: {{a: {{op: Mul, other: i, repeat: {n}}}}}"),
}


@pytest.mark.parametrize("name", LOWERED)
def test_so_it_is_with_the_large_limits(spec, name, monkeypatch):
    limit, text = LOWERED[name]
    monkeypatch.setattr(limits, name.split()[0], limit)
    assert spec(text(limit)).name == "test"
    assert refusal(spec, text(limit + 1)) == ["limit"]


def test_a_spec_may_span_so_many_files(write):
    write(whole(ACT), "f0.yaml")
    paths = [write(f"extends: f{k}", f"f{k + 1}.yaml") for k in range(limits.FILES)]
    assert nnspec.load(paths[-2]).name == "test"
    assert refusal(nnspec.load, paths[-1]) == ["limit"]


BIG = 'params: {big: "[0] * 4096"}\n'
RUNAWAYS = {
    "aliases": "notes: [&a0 [x, x], " + joined("&a@ [*a#, *a#, *a#]", 25) + "]" + ACT,
    "aliased text": f"notes: [&a {'word ' * 1000}, {joined('*a', 1000)}]{ACT}",
    "nesting": "notes: " + "[" * 10_000,
    "digits": f"params: {{p: {'9' * 10_000}}}{ACT}",
    "signs": f"params: {{p: {'-' * 10_000}p}}{ACT}",
    "slices": f'params: {{p: "p{"[:]" * 10_000}"}}{ACT}',
    "comparisons": f"params: {{p: {'0 < (' * 30}1{') < 2' * 30}}}{ACT}",
    "squares": f"params: {{p0: 2, {joined('p@: p# * p#', 40)}}}{ACT}",
    "arithmetic on lists": BIG + "nodes: {a: {op: Mul, other: sum(big) + i, repeat: 4096}}",
    "text of lists": BIG + f'doc: "{"{big}" * 1000}"{ACT}',
    "blocks that double": "nodes: {a: {op: B0}}\nblocks: {B30: {nodes: {a: {op: ReLU}}}, "
    + joined("B#: {nodes: {a: {op: B@}, b: {op: B@}}}", 30)
    + "}",
    "lists that double": nested_lists(60),
    "wiring": "nodes: {a: {op: Parameter, shape: [4096]}, b: {op: Chunk, chunks: 4096, dim: 1},"
    + f" c: {{op: Concat, dim: 1, from: [{joined('b', 2000)}]}}}}",
    "variants": f"params: {{{joined('p#: 1', 3000)}}}\nvariants: [{joined('v#', 100)}]{ACT}",
    "edits": f"nodes: {{{joined('n#: {op: ReLU}', 500)}}}\nedits: {{{joined('n#: {}', 500)}}}",
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_spec_is_refused(spec, name):
    assert refusal(spec, RUNAWAYS[name]) == ["limit"]


def test_the_deepest_expression_in_the_deepest_block_fits_on_the_stack(spec):
    depth = limits.EXPRESSION_DEPTH - 1
    other = f"{'abs(' * depth}1{' + 1' * depth}{')' * depth}"
    assert spec(nested_blocks(limits.BLOCK_DEPTH, f"{{op: Mul, other: {other}}}")).parameters == 0


@pytest.mark.parametrize("node", ["n#: {op: Relu}", "n#: {op: ReLU, from: y}"])
def test_checking_stops_after_so_many_errors(spec, node):
    codes = refusal(spec, f"nodes: {{{joined(node, 200)}}}")
    assert (len(codes), codes[-1]) == (limits.REPORTS + 1, "limit")


def test_so_many_warnings_are_given(write):
    path = write(whole(f"params: {{{joined('p#: 1', 200)}}}{ACT}"))
    assert len(check(load_spec(path)).diagnostics) == limits.REPORTS


@pytest.mark.parametrize(
    "text",
    [
        "params: {a: a}" + ACT,
        f"params: {{{joined('p#: p@', 2000)}, p2000: p0}}{ACT}",
        nested_blocks(5, "{op: B0}"),
        "shared: {s: {op: B}}\nnodes: {a: {use: s}}\nblocks: {B: {nodes: {a: {use: s}}}}",
        "extends: spec" + ACT,
        "imports: [spec]" + ACT,
    ],
    ids=["param", "params", "blocks", "shared", "extends", "imports"],
)
def test_a_cycle_is_refused(spec, text):
    assert refusal(spec, text) == ["cycle"]


def test_an_anchor_cannot_hold_itself(spec):
    assert refusal(spec, "notes: &a [*a]" + ACT) == ["yaml-syntax"]
