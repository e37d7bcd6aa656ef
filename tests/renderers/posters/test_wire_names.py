"""A wire says which tensor it is, where a box has several."""

from support.browser import browser, page  # noqa: F401
from support.posters import Picture, text_faults

FORK = """
inputs: {x: [4, 8, 8]}
nodes:
  stem:  {op: ReLU}
  maps:  {op: Maps}
  lone:  {op: Tanh, from: maps.coarse}
  mix:   {op: Mix, from: [maps.fine, maps.coarse, lone]}
blocks:
  Maps:
    nodes: {fine: {op: Conv2d, out_channels: 4, kernel_size: 1}, coarse: {op: GELU}}
    outputs: [fine, coarse]
  Mix:
    inputs: [a1, a2, a3]
    nodes: {sum: {op: Add, from: [a1, a2, a3]}, fc: {op: Conv2d, out_channels: 4, kernel_size: 1}}
"""
ATTENTION = """
inputs: {x: [3, 2, 5, 4]}
nodes:
  parts:  {op: Unbind, dim: 1}
  attend: {op: ScaledDotProductAttention, from: [parts.0, parts.1, parts.2]}
"""


def names(arch, panel="test"):
    """The panel's own lines, after its title and subtitle."""
    return Picture(arch.svg()).panels[panel].lines[2:]


def test_the_wires_into_attention_are_q_k_and_v_from_the_left(load):
    picture = Picture(load(ATTENTION).svg())
    texts = (x for x in picture.root.findall(".//{*}text") if x.text in ("q", "k", "v"))
    places = {text.text: float(text.get("x")) for text in texts}
    ends = {x.port: x.points[-1][0] for x in picture.panels["test"].wires if x.port}
    nearest = {name: min(ends, key=lambda port: abs(ends[port] - x)) for name, x in places.items()}
    assert nearest == {"q": "0", "k": "1", "v": "2"}


def test_a_blocks_results_are_named_where_they_part(load):
    assert sorted(names(load(FORK))) == ["coarse", "fine, coarse"]


def test_a_wire_that_holds_several_results_lists_them(load):
    spec = FORK.replace("outputs: [fine, coarse]", "outputs: {p2: fine, p3: coarse, p4: coarse}")
    spec = spec.replace("maps.fine, maps.coarse, lone", "maps.p2, maps.p3, maps.p4, lone")
    spec = spec.replace("maps.coarse", "maps.p4").replace("a2, a3]", "a2, a3, a4]")
    assert "p2, p3, p4" in names(load(spec))


def test_two_unnamed_wires_into_a_block_have_its_inputs_names(load):
    arch = load("""
        inputs: {x: [4]}
        nodes:
          a: {op: ReLU}
          b: {op: Tanh, from: x}
          c: {op: Gate, from: [a, b]}
        blocks:
          Gate:
            inputs: [value, gate]
            nodes: {product: {op: Mul, from: [value, gate]}, fc: {op: Linear, out_features: 4}}
    """)
    assert {"value", "gate"} <= set(names(arch))


def test_the_names_touch_nothing(page, load):  # noqa: F811
    long = FORK.replace("coarse", "a_coarse_map_of_features").replace("fine", "a_fine_map_of_them")
    for spec in (FORK, long, ATTENTION):
        assert text_faults(page, load(spec).svg()) == []


def test_inputs_that_are_read_again_far_below_are_tags_there(load):
    picture = Picture(
        load("""
        inputs: {a: [4], b: [4], c: [4], d: [4]}
        nodes:
          up1:   {op: Join, from: [b, a]}
          up2:   {op: Join, from: [c, up1]}
          up3:   {op: Join, from: [d, up2]}
          turn:  {op: ReLU}
          down1: {op: Join, from: [c, turn]}
          down2: {op: Join, from: [b, down1]}
          down3: {op: Join, from: [a, down2]}
        blocks:
          Join:
            inputs: [x, y]
            nodes: {sum: {op: Add, from: [x, y]}, fc: {op: Linear, out_features: 4}}
        """).svg()
    )
    assert picture.faults() == []
    wires = picture.panels["test"].wires
    assert [x.target for x in wires if x.source == "test/in-a"] == ["test/up1"]
    assert ["A"] in [picture.nodes[x.source].lines for x in wires if x.target == "test/down3"]


def test_the_wires_into_a_spelt_out_scan_have_its_formulas_names(load):
    arch = load("""
        inputs: {x: [6, 4]}
        nodes:
          a: {op: Sigmoid}
          b: {op: Tanh, from: x}
          zero: {op: Constant, value: 0.0, shape: [4]}
          run: {op: Step, scan: [a, b], from: zero}
        blocks:
          Step:
            poster: {draw: box}
            inputs: [decay, value, state]
            nodes: {kept: {op: Mul, from: [state, decay]}, sum: {op: Add, from: [kept, value]}}
            outputs: {state: sum}
    """)
    assert {"decay", "value"} <= set(names(arch))


def test_a_skip_enters_a_sum_from_its_near_side(load):
    picture = Picture(
        load("""
        inputs: {x: [4, 8]}
        nodes:
          act: {op: ReLU}
          join: {op: Concat, from: [act, x], dim: 1}
          fc: {op: Conv1d, out_channels: 4, kernel_size: 1}
          sum: {op: Add, from: [x, fc]}
        """).svg()
    )
    assert picture.faults() == [] and picture.crossings() == 0


def test_a_wire_never_has_the_name_of_another_tensors_tag(load):
    assert "coarse" not in names(load(FORK + "outputs: {coarse: mix}"))
