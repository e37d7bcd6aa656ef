"""A poster's wires are the spec's edges. The edges here come from the checked graph alone."""

import re
from collections import Counter

import pytest
from support.posters import UNLABELLED, Picture, bundled_variants

import nnspec
from nnspec.compiler.graph.checked import Graph
from nnspec.compiler.graph.modes import EACH


def edges_of(graph):
    """(producer, reader) for every operand. A list that travels whole counts once."""
    found = Counter()
    for name, node in graph.nodes.items():
        wires = [graph.origin(wire) for wire in node.reads()] if node.calls else []
        wires = [wire for wire in wires if graph.value(wire) is not None]
        wires = [wire for wire in wires if wire not in only_sizes(graph, node)]
        for source in {wire.name for wire in wires}:
            own = [wire for wire in wires if wire.name == source]
            listed = (
                source in graph.inputs or getattr(graph.nodes.get(source), "mode", None) is EACH
            )
            whole = (
                listed
                and own[0].path
                and len(own) == len(graph.value(own[0]._replace(path=())).items)
            )
            if (producer := graph.nodes.get(source)) and len(own) > 1:
                blocks = all(isinstance(n.calls[0].target, Graph) for n in (producer, node))
                together = {w.path for w in own} == results_read(graph, source)
                whole = whole or (blocks and together and not node.chosen)
            whole = whole or (source.endswith(".copies") and node.mode is EACH)
            found[source.removesuffix(".copies"), name] = 1 if whole else len(own)
    return found


def only_sizes(graph, node):
    """What it hands to further inputs of a block in which no edge starts at them."""
    block = node.calls[0].target
    if not isinstance(block, Graph) or node.control:
        return []
    used = {source for source, _ in edges_of(block)}
    used |= {block.origin(wire).name for wire in block.outputs.values() if block.origin(wire)}
    pairs = list(zip(block.inputs, node.first_wires, strict=False))[1:]
    return [graph.origin(wire) for name, wire in pairs if name not in used]


def results_read(graph, name):
    wires = [wire for node in graph.nodes.values() for wire in node.reads()]
    wires = map(graph.origin, [*wires, *graph.outputs.values()])
    return {wire.path for wire in wires if wire and wire.name == name}


def needs_no_box(op):
    return not isinstance(op, Graph) and (op.kind == "layout" or op.op_name == "Detach")


def without_folded(edges, drawn, graph):
    """Carries edges through the nodes that have no box, which must be reshapes or `Detach`."""
    for name in [name for name, node in graph.nodes.items() if node.calls and name not in drawn]:
        assert needs_no_box(graph.nodes[name].calls[0].target), name
        [(source, _)] = [edge for edge in edges if edge[1] == name]
        del edges[source, name]
        for _, reader in [edge for edge in edges if edge[0] == name]:
            edges[source, reader] += edges.pop((name, reader))
    return edges


def own_name(box_id):
    return re.sub(r"^in-|-\d+$", "", box_id.partition("/")[2])


@pytest.mark.parametrize(
    "spec", [*bundled_variants(), *UNLABELLED], ids=lambda s: getattr(s, "stem", s)
)
def test_each_panels_wires_are_the_edges_of_a_call_of_its_block(spec):
    arch = nnspec.load(spec)
    picture, graphs = Picture(arch.svg()), arch.checked.graph.descendants()
    for name, panel in picture.panels.items():
        calls = [graph for graph in graphs if graph.name in (name, name.rpartition("-")[0])]
        for section in {key.partition("/")[0] for key in panel.nodes}:
            boxes = {own_name(key) for key in panel.nodes if key.startswith(f"{section}/")}
            wires = [wire for wire in panel.wires if wire.target.startswith(f"{section}/")]
            wires = [w for w in wires if own_name(w.source) != own_name(w.target)]  # to its own tag
            drawn = Counter(
                (own_name(w.source), own_name(w.target)) for w in wires if "/out-" not in w.target
            )
            fitting = [g for g in calls if shows(boxes, g)]
            assert drawn in [without_folded(edges_of(g), boxes, g) for g in fitting], section
            for wire in (wire for wire in wires if "/out-" in wire.target):
                output = own_name(wire.target).removeprefix("out-")
                assert own_name(wire.source) in [
                    g.origin(g.outputs[output]).name.removesuffix(".copies") for g in fitting
                ]


def shows(boxes, graph):
    built = {name: node.calls[0].target for name, node in graph.nodes.items() if node.calls}
    needed = {name for name, op in built.items() if not needs_no_box(op)}
    return needed <= boxes and boxes & graph.nodes.keys() <= built.keys()


def test_tags_carry_each_tensor_between_the_main_parts():
    picture = Picture(nnspec.load("yolo9:t").svg())

    def tags(panel, direction):
        nodes = picture.panels[panel].nodes.items()
        return {node.lines[0] for key, node in nodes if f"/{direction}-" in key}

    assert tags("Backbone", "out") == tags("Neck", "in") == {"B3", "B4", "SPP"}
    assert tags("Neck", "out") == tags("Detect", "in") == {"P3", "P4", "P5"}
    assert tags("Detect", "out") == {"raw.0", "raw.1", "raw.2"}
    assert (tags("Decode", "in"), tags("Decode", "out")) == ({"raw"}, {"predictions"})


def test_an_inline_block_is_wired_into_its_caller(load):
    picture = Picture(
        load("""
        inputs: {x: [8]}
        nodes:
          a: {op: Pair}
          b: {op: Sub, from: [a.second, a.first]}
        blocks:
          Pair:
            poster: {draw: inline}
            nodes: {first: {op: ReLU}, second: {op: Tanh, from: x}}
            outputs: [first, second]
    """).svg()
    )
    assert list(picture.panels) == ["test"]
    assert {(own_name(w.source), own_name(w.target)) for w in picture.panels["test"].wires} == {
        ("x", "a.first"),
        ("x", "a.second"),
        ("a.second", "b"),
        ("a.first", "b"),
        ("b", "out-b"),
    }


def test_side_outputs_of_a_long_trunk_are_fed_by_tags(load):
    nodes = []
    for n in range(5):
        source = f"act{n - 1}" if n else "x"
        nodes.append(f"conv{n}: {{op: Conv2d, from: {source}, out_channels: 4, kernel_size: 1}}")
        nodes += [f"norm{n}: {{op: BatchNorm2d}}", f"act{n}: {{op: ReLU}}"]
        nodes.append(f"side{n}: {{op: Conv2d, out_channels: 1, kernel_size: 1}}")
    sides = ", ".join(f"side{n}" for n in range(5))
    nodes.append(f"join: {{op: Concat, from: [{sides}], dim: 1}}")
    picture = Picture(load(f"inputs: {{x: [4, 8, 8]}}\nnodes: {{{', '.join(nodes)}}}").svg())
    assert picture.faults() == []
    assert len({picture.nodes[f"test/side{n}"].area.top for n in range(5)}) == 1
    assert [picture.lines.count(f"act{n}") for n in range(5)] == [2, 2, 2, 2, 0]


def test_a_sum_between_two_columns_takes_each_wire_on_its_own_side(load):
    arch = load("""
        inputs: {x: [4]}
        nodes:
          side1: {op: Linear, out_features: 4}
          main1: {op: Linear, from: x, out_features: 4}
          act1:  {op: ReLU}
          sum1:  {op: Add, from: [act1, side1]}
          side2: {op: Linear, out_features: 4}
          pre:   {op: Linear, from: act1, out_features: 4}
          main2: {op: Bilinear, from: [sum1, pre], out_features: 4}
          act2:  {op: ReLU}
          sum2:  {op: Add, from: [act2, side2]}
          post:  {op: Linear, from: act2, out_features: 4}
          main3: {op: Bilinear, from: [sum2, post], out_features: 4}
        """)
    picture = Picture(arch.svg())
    assert (picture.faults(), picture.crossings()) == ([], 0)


def test_a_short_side_chain_keeps_its_wire_into_a_crowded_block(load):
    arch = load("""
        inputs: {x: [4], y: [4], z: [4], memory: [4]}
        nodes:
          value: {op: Tanh, from: memory}
          a:     {op: Linear, from: x, out_features: 4}
          b:     {op: ReLU}
          c:     {op: Linear, out_features: 4}
          d:     {op: ReLU}
          e:     {op: Linear, out_features: 4}
          mix:   {op: Mix, from: [e, y, z, value]}
          out:   {op: ReLU}
        blocks:
          Mix:
            inputs: [p, q, r, s]
            nodes:
              one: {op: Bilinear, from: [p, q], out_features: 4}
              two: {op: Bilinear, from: [r, s], out_features: 4}
              sum: {op: Add, from: [one, two]}
        """)
    picture = Picture(arch.svg())
    assert (picture.faults(), picture.lines.count("value")) == ([], 0)


def test_a_result_of_an_earlier_step_has_a_wire_of_its_own(load):
    arch = load("""
        inputs: {x: [8]}
        poster: {stack: [step]}
        nodes:
          step1: {op: Early}
          step2: {op: Linear, from: step1.state, out_features: 8}
          state: {op: Tanh}
          boxes: {op: Sigmoid, from: step1.boxes}
        outputs: [state, boxes]
        blocks:
          Early:
            nodes: {state: {op: ReLU}, boxes: {op: Linear, out_features: 4}}
            outputs: [state, boxes]
        """)
    panel = Picture(arch.svg()).panels["test"]
    starts = {wire.points[0] for wire in panel.wires if own_name(wire.source) == "step2"}
    assert len(starts) == 2
    assert "boxes: 4" in " ".join(panel.nodes["test/step2"].lines)
