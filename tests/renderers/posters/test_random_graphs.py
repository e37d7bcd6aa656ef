"""The layout's promises, on graphs that nobody has tuned it to."""

import random
from collections import Counter

import pytest
from support.posters import Picture, operands

WORDS = ["mix", "Widen the channels", "a", "WWWWWWWWWWWWWWWW", "gate and then project again"]


def random_graph(rng):
    """A spec whose tensors all have one shape, and each node's operands as (source, port)."""
    sideways, tall = rng.random() < 0.2, rng.random() < 0.2
    inputs = [f"x{n}" for n in range(rng.randint(1, 3))]
    tensors = [(name, "") for name in inputs]
    nodes, wiring = [], {}

    def pick():
        near = rng.random() < (0.9 if tall else 0.55)
        return tensors[-1] if near else rng.choice(tensors[-8:] if tall else tensors)

    for number in range(rng.randint(25, 45) if tall else rng.randint(1, 16)):
        name, roll = f"n{number}", rng.random()
        if roll < 0.08:
            op, sources, ports = "op: Parameter, shape: [4, 8]", [], [""]
        elif roll < 0.5:
            op, sources, ports = "op: ReLU", [pick()], [""]
        elif roll < 0.6:
            op, sources, ports = "op: Fork", [pick()], ["0", "1", "2"]
        elif roll < 0.8:
            op, sources, ports = "op: Add", [pick() for _ in range(rng.randint(2, 4))], [""]
        else:
            op, sources, ports = (
                "op: Add, label: Sum",
                [pick() for _ in range(rng.randint(2, 7))],
                [""],
            )
        if "label" not in op and rng.random() < 0.2:
            op += f", label: {rng.choice(WORDS)}"
        references = ", ".join(".".join(filter(None, source)) for source in sources)
        nodes.append(f"  {name}: {{{op}{f', from: [{references}]' * bool(sources)}}}")
        wiring[name] = sources
        tensors += [(name, port) for port in ports]
    outputs = {f"y{n}": tensor for n, tensor in enumerate([tensors[-1], *rng.sample(tensors, 2)])}
    wiring |= {f"out-{name}": [tensor] for name, tensor in outputs.items()}
    named = ", ".join(f"{k}: {'.'.join(filter(None, v))}" for k, v in outputs.items())
    text = [
        f"inputs: {{{', '.join(f'{name}: [4, 8]' for name in inputs)}}}",
        f"poster: {{flow: {'right' if sideways else 'down'}}}",
        "nodes:",
        "  first: {op: Tanh}",
        *nodes,
        f"outputs: {{{named}}}",
        "blocks:",
        "  Fork: {poster: {draw: box}, nodes: {a: {op: ReLU}, b: {op: ReLU}}, outputs: [x, a, b]}",
    ]
    return "\n".join(text), wiring | {"first": [("x0", "")]}, sideways


@pytest.mark.parametrize("batch", range(10))
def test_fifty_random_graphs_are_drawn_cleanly_with_their_operands_in_order(load, batch):
    for seed in range(50 * batch, 50 * batch + 50):
        text, wiring, sideways = random_graph(random.Random(seed))
        picture = Picture(load(text).svg())
        assert picture.faults() == [], f"seed {seed}"
        panel = picture.panels["test"]
        assert len(panel.wires) == sum(map(len, wiring.values())), f"seed {seed}"
        for name, sources in wiring.items():
            drawn = operands(panel, f"test/{name}", sideways)
            drawn = [(key.removeprefix("test/").removeprefix("in-"), port) for key, port in drawn]
            if picture.nodes[f"test/{name}"].lines in (["+"], ["×"]) and len(sources) == 2:
                drawn, sources = sorted(drawn), sorted(sources)  # a skip takes the near side
            assert drawn == sources, f"seed {seed}, {name}"


def test_random_graphs_are_clean_as_figures_and_with_a_node_hidden(load):
    for seed in range(60):
        arch = load(random_graph(random.Random(seed))[0])
        for look in ({"view": "figure"}, {"view": "figure", "hide": "n0"}, {"hide": "n0"}):
            assert Picture(arch.svg(**look)).faults() == [], f"seed {seed}, {look}"


def test_the_random_graphs_include_folded_and_sideways_ones(load):
    kinds = Counter()
    for seed in range(100):
        text, _, sideways = random_graph(random.Random(seed))
        wires = Picture(load(text).svg()).panels["test"].wires
        climbs = any(wire.points[-1][1] < wire.points[0][1] for wire in wires)
        kinds["sideways" if sideways else "folded" if climbs else "plain"] += 1
    assert min(kinds[kind] for kind in ("sideways", "folded", "plain")) >= 5
