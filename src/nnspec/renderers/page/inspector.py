"""What the page's inspector says about the model, each panel and each box.

A box in a block's panel stands for that node in every call of the block. Its costs are totals
over one pass through the model, and `scopes` has what differs from call to call.
"""

from __future__ import annotations

from collections.abc import Iterator

from nnspec.compiler.graph.checked import Model, Node
from nnspec.core.diagnostics import Span
from nnspec.renderers.numbers import notable_subtotals, rounded
from nnspec.renderers.page.calls import Json, description, shape_rows, unique, value_rows
from nnspec.renderers.page.excerpts import excerpts, node_name, node_spans
from nnspec.renderers.poster.constructs import frozen_fact
from nnspec.renderers.poster.content import Box, Panel, Poster
from nnspec.renderers.poster.panels import Panels
from nnspec.renderers.themes import KINDS


class Inspector:
    def __init__(self, model: Model, poster: Poster, family: bool) -> None:
        self.model, self.poster = model, poster
        self.times, self.built = model.times_called(), model.times_built()
        self.names = {
            node: node_name(block, node)
            for block in {graph.definition for graph in self.times}
            for written in block.nodes.values()
            for node in (written, *written.cases.values())
        }
        # A family's sheet is made from its first variant's panels, but the figures are this one's.
        own = Panels(model, symbols=False).all() if family else []
        self.own_panels = {panel.name: panel for panel in own}
        self.own_boxes = {box.id: box for panel in own for box in panel.boxes}
        self.drawn = {panel.name for panel in poster.panels}
        self.tags = dict.fromkeys(
            box.title
            for panel in poster.panels
            for box in panel.boxes
            if panel.main and box.form == "tag"
        )

    def own(self, panel: Panel) -> Panel:
        return self.own_panels.get(panel.name, panel)

    def overview(self) -> Json:
        model = self.model
        return {
            "title": model.title,
            "description": unique([model.graph.prose.doc, *model.graph.prose.notes]),
            "inputs": shape_rows(model.graph.inputs.items()),
            "outputs": shape_rows(model.outputs.items()),
            "training_outputs": shape_rows(
                (name, model.all_outputs[name]) for name in model.graph.training_outputs
            ),
            "subtotals": [
                [name.capitalize(), text]
                for name, text in notable_subtotals(model.counts, "{:,}".format).items()
            ],
            "arguments": value_rows(model.params),
            "source": model.source or "",
            **self.costs(model.parameters, model.flops),
        }

    def panel(self, panel: Panel) -> Json:
        own = self.own(panel)
        graphs, definition = own.graphs, own.graphs[0].definition
        if graphs == [self.model.graph]:
            parameters, flops = self.model.parameters, self.model.flops
            spans = [node.span for node in definition.nodes.values()]
        elif own.node:  # another part may call the same graphs
            parameters, flops, spans = own.node.parameters, own.node.flops, [definition.span]
        else:
            parameters = sum(self.built[graph] * graph.parameters for graph in set(graphs))
            flops = sum(self.times[graph] * graph.flops for graph in set(graphs))
            spans = [definition.span]
        return {
            "id": panel.name,
            "title": panel.title,
            "kind": "Main part" if panel.main else "Block definition",
            "main": panel.main,
            "description": panel.notes,
            "nodes": [self.names[own.node.definition]] if own.node else [],
            "times": sum(self.times[graph] for graph in set(graphs)),
            "excerpts": excerpts(spans),
            **self.costs(parameters, flops),
        }

    def box(self, panel: Panel, box: Box) -> Json:
        own = self.own_boxes.get(box.id, box)
        details = (
            self.step(self.own(panel), own)
            if own.role == "node" and own.form != "tag"
            else self.terminal(panel, own)
        )
        return {
            "id": box.id,
            "panel": panel.name,
            "title": details["op"] if box.form == "circle" else box.title,
            "facts": list(box.facts),
            "kind": "Tensor" if box.form == "tag" else KINDS[box.kind].legend,
            "definitions": [name for name in box.defined_in if name in self.drawn],
            **details,
        }

    def step(self, panel: Panel, box: Box) -> Json:
        """A box that stands for nodes."""
        nodes = [node for _, group in box.members for node in group]
        calls = [call for _, group in box.members for call in dict.fromkeys(group[-1].calls)]
        shared = dict.fromkeys(node.shared for node in nodes if node.shared)
        parameters = sum(self.model.shared[name].parameters for name in shared)
        flops = times = 0
        for runs, copies, group in self.members(panel, box):
            parameters += copies * sum(node.parameters for node in group)
            flops += runs * sum(node.flops for node in group)
            times += runs * group[-1].times_called().total()
        names = unique(call.name for call in calls)
        definitions = dict.fromkeys(node.definition for node in nodes)
        return {
            "op": " / ".join(names),
            "groups": [f"op {name}" for name in names],
            "description": description(calls),
            "remarks": _how_it_runs(box),
            "shared": list(shared),
            "times": times,
            "nodes": [self.names[definition] for definition in definitions],
            "excerpts": excerpts(s for d in definitions for s in node_spans(d, self.model.spec)),
            **self.costs(parameters, flops),
        }

    def members(self, panel: Panel, box: Box) -> Iterator[tuple[int, int, list[Node]]]:
        """The box's nodes in each of the panel's graphs, with how often that runs and is built.

        A member's own graph will not do: a block that is drawn inline has boxes for each caller.
        """
        if panel.main:
            runs = 0 if box.training_only else 1
            yield from ((runs, 1, nodes) for _, nodes in box.members)
        else:
            for graph, (_, nodes) in zip(panel.graphs, box.members, strict=True):
                yield self.times[graph], self.built[graph], nodes

    def terminal(self, panel: Panel, box: Box) -> Json:
        """An input, an output, or a tag for either."""
        role, name = box.role, box.name
        if role == "node":
            return self.carried(panel, box)
        block = box.members[0][0].definition
        span = (block.inputs if role == "input" else block.outputs)[name].span
        written: list[Span] = [span] if span != block.span else []  # `x` need not be declared
        return {
            "op": "",
            "groups": self.tag_groups(panel, box),
            "description": [f"The {role} `{name}` of {block.name}."],
            "excerpts": excerpts(written),
        }

    def carried(self, panel: Panel, box: Box) -> Json:
        """A tag that stands for a wire inside one panel."""
        step = self.step(panel, box)
        return {
            "op": "",
            "groups": [f"tag {panel.name}/{box.title}"],
            "description": [f"A result of `{box.name}`, which several boxes read."],
            "excerpts": step["excerpts"],
        }

    def tag_groups(self, panel: Panel, box: Box) -> list[str]:
        """Only main parts pass tensors by tag. `raw` also continues `raw.0` and `raw.1`."""
        if not panel.main:
            return [f"tag {panel.name}/{box.title}"]
        return [f"tag {tag}" for tag in self.tags if f"{tag}.".startswith(f"{box.title}.")]

    def costs(self, parameters: int, flops: int) -> Json:
        return {
            "parameters": _cost(parameters, self.model.parameters),
            "flops": _cost(flops, self.model.flops),
        }


def _cost(amount: int, whole: int) -> Json:
    """The counts are text, since JavaScript's numbers would round the largest."""
    share = amount / whole if whole else 0
    return {"short": rounded(amount), "exact": f"{amount:,}", "share": float(f"{share:.6g}")}


def _how_it_runs(box: Box) -> list[str]:
    node, said = box.members[0][1][-1], []
    if node.chosen:
        said.append("Each token runs only its own experts. The shapes below are one token's.")
    elif node.control:
        said.append("It carries a state along a sequence. The shapes below are one step's.")
    elif box.looped:
        said.append("The same weights run again on their own result.")
    if frozen := frozen_fact([nodes[-1] for _, nodes in box.members]):
        said.append(f"Weights: {frozen}.")
    if box.training_only:
        said.append("It runs in training only, so its FLOPs are not counted.")
    return said
