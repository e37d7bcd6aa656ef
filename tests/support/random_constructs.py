"""Random specs that also have experts, scans, loops, `many` inputs, and frozen and
training-only nodes: `random_spec(seed, ConstructAuthor)`."""

import torch
from support.random_graphs import Author
from support.random_ops import rarely
from support.spec_oracle import is_marked, kind, marked, stretched, tensors_in

MOST_BLOCKS = 6


class ConstructAuthor(Author):
    def proposal(self, frame, depth, kinds):
        rng = self.rng
        names = rng.sample(self.free_names(frame, depth), 4)
        source = self.reference(frame, 0)
        x = self.oracle.follow(source, frame)
        if not isinstance(x, torch.Tensor) or x.dim() < 2 or rarely(rng, 0.7):
            return super().proposal(frame, depth, kinds)
        write = rng.choice([self.mixture, self.recurrence, self.fusion])
        nodes = write(names, source, marked(x, False), frame, depth)
        if is_marked(x):
            return {name: node | {"training_only": True} for name, node in nodes.items()}
        for node in list(nodes.values())[-1:]:
            self.add_flags(node, frame)
            if rarely(rng, 0.2):
                node |= {"when": self.flag(frame), "else": rng.choice([source, "none"])}
        return nodes

    def flag(self, frame):
        return self.rng.choice([True, True, "on", *(["flag", "k > 1"] if frame.params else [])])

    def add_flags(self, node, frame):
        if rarely(self.rng, 0.15):
            node["training_only"] = self.flag(frame)
        if "use" not in node and rarely(self.rng, 0.15):
            by_copy = "repeat" in node and rarely(self.rng, 0.5)
            node["frozen"] = "i < 1" if by_copy else self.flag(frame)

    def node(self, frame, depth, kinds=None):
        node = super().node(frame, depth, kinds)
        if not node.keys() & {"repeat", "each"} and rarely(self.rng, 0.15):
            node["times"] = self.rng.choice([1, 2, 3, "n + 1" if frame.params else "depth + 1"])
        self.add_flags(node, frame)
        return node

    def block_for(self, sources, given, depth, finish=lambda block, frame: None):
        return super().block_for(sources, marked(given, False), depth, finish)

    def callee(self, sources, given, depth, finish=lambda block, frame: None):
        """The keys of a node that calls a block, which is usually written for `given`."""
        rng, blocks = self.rng, self.spec["blocks"]
        if depth < 2 and len(self.examples) < MOST_BLOCKS and (not blocks or rarely(rng, 0.7)):
            name = self.block_for(sources, given, depth, finish)
        elif blocks:
            name = rng.choice(list(blocks))
        else:
            return {"op": "Linear", "out_features": "width"}
        if name.lower() in self.spec["shared"] and rarely(rng, 0.5):
            return {"use": name.lower()}
        return {"op": name, "out": rng.choice([2, 4, "width"]), "flag": rarely(rng, 0.7)}

    def mixture(self, names, source, x, frame, depth):
        rng, (flat, scores, best, mixed) = self.rng, names
        start, experts = rng.randrange(1, x.dim()), rng.randint(1, 4)
        sources = [source] * rng.choice([1, 1, 2])
        node = self.callee(sources, [x.flatten(0, start - 1)] * len(sources), depth)
        if "use" in node or rarely(rng, 0.2):
            node, sources = {"op": "Linear", "out_features": "width"}, [source]
        route = [f"{best}.indices", f"{best}.values"]
        return {
            flat: {"op": "Flatten", "from": [source], "start_dim": start},
            scores: {"op": "Linear", "from": [flat], "out_features": experts},
            best: {"op": "TopK", "from": [scores], "k": rng.randint(1, experts), "dim": -1},
            mixed: node | {"from": sources, "experts": experts, "route": route},
        }

    def recurrence(self, names, source, x, frame, depth):
        rng, axis = self.rng, self.rng.randrange(1, x.dim())
        step, (first, run, *_) = x.select(axis, 0), names
        if step.dim() < 2:
            return {}
        further = [rng.choice(["none", self.reference(frame, 0)]) for _ in range(rng.randint(0, 1))]
        others = [self.oracle.follow(wire, frame) for wire in further]
        shape = [rng.choice([1, size]) for size in step.shape[1:]]
        start = rng.choice(
            [
                {"op": "Mean", "from": [source], "dim": axis, "keepdim": False},
                {"op": "Parameter", "shape": shape},
                {"op": "Constant", "value": 0.5, "shape": shape},
            ]
        )
        state = step if "from" in start else torch.randn(1, *shape)
        state = stretched([state, step, *tensors_in(others)])[0]
        node = self.callee([source, first, *further], [step, state, *others], depth, self.add_state)
        if "use" in node:
            return {}
        node |= {"scan": [source], "from": [first, *further], "along": axis}
        return {first: start, run: node}

    def add_state(self, block, frame):
        """An output `skip` that is like that input, and if possible depends on more."""
        tries = ([self.reference(frame, 0), "skip"] for _ in range(6))
        for sources in (*tries, ["skip", "skip"]):
            nodes = self.kept({"sum_": {"op": "Add", "from": sources}}, frame)
            if nodes and kind(frame.values["sum_"]) == kind(frame.values["skip"]):
                break
            frame.values.pop("sum_", None)
        block["nodes"] |= {"sum_": {"op": "Add", "from": sources}}
        block["nodes"] |= {"next_": {"op": "Tanh", "from": ["sum_"]}}
        others = {} if rarely(self.rng, 0.2) else block["outputs"]
        block["outputs"] = dict(
            self.rng.sample([*others.items(), ("skip", "next_")], len(others) + 1)
        )

    def fusion(self, names, source, x, frame, depth):
        def gather(block, inner):
            block["inputs"]["skip"] = {"many": True}
            scaled = {"op": "Mul", "from": ["joined_"], "other": "1 / skip.count"}
            block["nodes"] |= {"joined_": {"op": "Stack", "from": ["skip"], "dim": 1}}
            block["nodes"] |= {"scaled_": scaled}
            block["outputs"]["fused"] = "scaled_"

        rng = self.rng
        rest = [rng.choice([source, source, "none", self.reference(frame)]) for _ in range(2)]
        sources = [source, source, *rest[: rng.randint(0, 2)]]
        members = tensors_in([self.oracle.follow(wire, frame) for wire in sources[1:]])
        return {names[0]: self.callee(sources, [x, members], depth, gather) | {"from": sources}}
