"""Puts a poster's content together for each view."""

from __future__ import annotations

from collections.abc import Sequence

from nnspec.compiler.graph.checked import Graph, Model, called_by
from nnspec.compiler.graph.fingerprint import fingerprint
from nnspec.compiler.language.definitions import Text
from nnspec.core.diagnostics import RenderError, count, listing, plural, suggest
from nnspec.renderers.numbers import cost_text, counting_notes
from nnspec.renderers.poster.constructs import unused_notes
from nnspec.renderers.poster.content import Box, Panel, Poster
from nnspec.renderers.poster.kinds import step_count
from nnspec.renderers.poster.panels import Panels, link
from nnspec.renderers.poster.sketch import drawn_as, is_empty
from nnspec.renderers.poster.variants import Family, outline, unlisted_differences, variant_table

VIEWS = ("poster", "overview", "family", "figure")
COUNTING = (
    "Shapes leave out the batch, which is dim 0. FLOPs are twice the multiply-adds of"
    " convolutions and matrix products, for one unfused sample. Shared weights count once as"
    " parameters, and at every call as FLOPs."
)


def poster_of(
    model: Model,
    view: str = "poster",
    panel: str | None = None,
    highlight: Sequence[str] = (),
    hide: Sequence[str] = (),
) -> Poster:
    if view not in VIEWS:
        raise RenderError(f"there is no view `{view}`; choose {listing(VIEWS, 'or')}")
    poster = _family(model) if view == "family" else _variant(model, view == "poster" and not panel)
    if panel is not None:
        chosen = [
            p for p in poster.panels if panel.lower() in _names(p.name, p.graphs[0].name, p.title)
        ]
        poster.panels, poster.bare = chosen or _closed_block(model, panel), True
    elif view == "overview":
        poster.panels = [panel for panel in poster.panels if panel.main]
    if highlight or hide:
        from nnspec.renderers.poster.selecting import Selection, select

        models = [model, *model.siblings()] if view == "family" else [model]
        select(poster, Selection(models, highlight, "highlight"), Selection(models, hide, "hide"))
    return poster


def _names(*names: str) -> list[str]:
    return [name.lower() for name in names]


def _closed_block(model: Model, name: str) -> list[Panel]:
    """A panel for a block that the poster draws as a closed box or inline."""
    chosen = block_named(model, name)
    if chosen == [model.graph]:
        return [Panels(model).whole_model()]
    link(panels := Panels(model).definitions(chosen))
    return panels


def block_named(model: Model, name: str) -> list[Graph]:
    """Its distinct calls, or the model's own graph under the spec's name."""
    graphs = [g for g in model.graph.descendants() if g is model.graph or not is_empty(g)]
    if chosen := [graph for graph in graphs[:-1] if graph.name.lower() == name.lower()]:
        return chosen
    if name.lower() == model.spec.name.lower():
        return [model.graph]
    names = dict.fromkeys(graph.name for graph in graphs)
    hint = suggest(name, names, "") or f"it has {listing(list(names)[:40])}"
    raise RenderError(f"{model.name} has no block `{name}`; {hint}")


def closed_boxes(model: Model, panels: list[Panel]) -> list[tuple[Poster, list[Box]]]:
    """What is inside each closed block of several steps, and the boxes that hide it."""
    hiding: dict[tuple[Graph, ...], list[Box]] = {}
    drawn = {graph for panel in panels for graph in panel.graphs}

    def is_closed(graph: Graph) -> bool:
        is_left_out = graph.definition.hints.get("draw") == "once" and graph not in drawn
        return is_left_out or drawn_as(graph) == "box"

    for box in (box for panel in panels for box in panel.boxes if box.form != "tag"):
        called = called_by(node for _, nodes in box.members for node in nodes)
        if closed := tuple(g for g in called if is_closed(g) and step_count(g) > 1):
            hiding.setdefault(closed, []).append(box)
    maker = Panels(model)
    return [
        (Poster(boxes[0].title, "", maker.opened(closed), bare=True), boxes)
        for closed, boxes in hiding.items()
    ]


def _inherited(model: Model, text: Text | None) -> bool:
    return text is not None and text.span.source is not model.spec.file


def title_of(model: Model) -> str:
    """A child that has no title of its own should not pass for its parent."""
    if _inherited(model, model.spec.title):
        return f"{model.title} ({model.spec.name})"
    return model.title


def _source(model: Model) -> str:
    source = model.source or ""
    return f"based on {source}" if _inherited(model, model.spec.source) else source


def _counting(model: Model) -> str:
    return " ".join([*unused_notes(model.graph).values(), COUNTING, *counting_notes(model)])


def _variant(model: Model, with_table: bool) -> Poster:
    cost = cost_text(model.counts, model.flops)
    subtitle = " ".join(filter(None, [model.graph.prose.doc, f"{cost}.", _opaque_share(model)]))
    poster = Poster(title_of(model), subtitle, Panels(model).all(), remarks=[_counting(model)])
    poster.source, poster.fingerprint = _source(model), fingerprint([model])
    if with_table and len(models := model.siblings()) > 1:
        poster.table = variant_table(models, model, {})
        poster.remarks[:0] = filter(None, [unlisted_differences(models, model)])
    return poster


def _opaque_share(model: Model) -> str:
    calls = list(model.opaque.values())
    if not calls:
        return ""
    costs = {
        "parameters": (sum(x.parameters for x in calls), model.parameters),
        "FLOPs": (sum(x.flops for x in calls), model.flops),
    }
    shares = [
        f"{1 - part / whole:.0%} of its {what}" for what, (part, whole) in costs.items() if whole
    ]
    nodes = count(len(calls), "opaque node")
    if not any(part for part, _ in costs.values()):
        return f"It has {nodes}, without weights."
    return f"It has {nodes}; {' and '.join(shares) or 'the other steps'} are written out."


def _family(model: Model) -> Poster:
    drawn = {other: Panels(other, symbols=False).all() for other in model.siblings()}
    alike = [other for other, panels in drawn.items() if outline(panels) == outline(drawn[model])]
    family = Family(alike)
    title = f"{model.spec.name} family: {', '.join(other.variant for other in alike)}"
    subtitle = family.text([other.graph.prose.doc or "" for other in alike])
    remarks = [_counting(model), "A size that fits no formula is listed by variant, as {a | b}."]
    if others := tuple(other.variant for other in drawn if other not in alike):
        names = f"{plural(others, 'Variant')} {listing(others).replace('`', '')}"
        remarks.append(f"{names}: wired differently, and not shown.")
    panels = family.merge([drawn[other] for other in alike])
    table = variant_table(alike, None, family.symbols)
    return Poster(title, subtitle, panels, table, remarks, _source(model), fingerprint(alike))
