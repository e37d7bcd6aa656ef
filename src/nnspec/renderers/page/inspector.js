// The pane beside the poster. It describes the selected box or panel, or else the whole model.

const MOST_CALLS = 1000; // in the Call menu; search and links reach the rest
const KEYS = [
  ["Tab, Enter", "Move to a box, select it"],
  ["D, Backspace", "Go to its definition, go back"],
  ["I", "Go to the inspector"],
  ["Arrows, +, −", "Pan and zoom"],
  ["0, 1", "Fit, read at 100%"],
  ["/", "Search"],
  ["Esc", "Clear the selection"],
];

class Inspector {
  /** `actions` are navigation.js's functions of the same names. */
  constructor(actions) {
    this.actions = actions;
    byId("fold").addEventListener("click", () => this.unfold(!this.open));
  }

  get open() {
    return byId("fold").ariaExpanded === "true";
  }

  /** On a small screen the details fold away. */
  get folds() {
    return byId("fold").offsetWidth > 0;
  }

  unfold(open) {
    byId("fold").ariaExpanded = String(open);
    byId("inspector").classList.toggle("open", open);
  }

  show(drawing, place) {
    const focused = byId("inspector").contains(document.activeElement) && document.activeElement;
    Object.assign(this, { drawing, place });
    if (!place) this.#model(drawing.sheet.model);
    else if (place.inside) this.#panel(drawing.find(place.id));
    else this.#box(drawing.find(place.id));
    fill(
      byId("crumbs"),
      place?.trail.map((_, index) => this.#crumb(index)),
    );
    if (focused && !focused.isConnected) (byId(focused.id) ?? byId("details")).focus();
  }

  /** One name of the path. It leads to that call's box. */
  #crumb(index) {
    const { trail, inside } = this.place;
    const target = this.drawing.paths.placeAt(trail.slice(0, index + 1));
    const here = index === trail.length - 1 && target.inside === inside;
    const { name } = trail[index];
    const crumb =
      target && !here
        ? element("button", { click: () => this.actions.visit(target) }, name)
        : element("span", here ? { "aria-current": "location" } : {}, name);
    return [index > 0 && ".", crumb];
  }

  #model(model) {
    const parts = [...this.drawing.panels.values()];
    const share = (panel) => percent(panel.flops.share);
    const list = (title, panels) => section(title, this.#places(panels, share), "Share of FLOPs");
    subject("Model", model.title);
    fill(
      byId("details"),
      paragraphs(model.description),
      costs(model, false),
      section("Of its parameters", rows(model.subtotals)),
      section("Inputs", rows(model.inputs)),
      section("Outputs", rows(model.outputs)),
      section("Outputs in training only", rows(model.training_outputs)),
      list(
        "Main parts",
        parts.filter((panel) => panel.main),
      ),
      list(
        "Blocks",
        parts.filter((panel) => !panel.main),
      ),
      section("Params", rows(model.arguments)),
      section("Source", model.source && element("p", {}, prose(model.source))),
      element("div", { class: "keys" }, section("Keys", rows(KEYS))),
    );
  }

  #panel(panel) {
    const callers = this.drawing.occurrences(panel);
    subject(panel.kind, panel.title);
    fill(
      byId("details"),
      paragraphs(this.drawing.paths.scopeAfter(this.place.trail).notes ?? panel.description),
      element("div", { class: "actions" }, this.#link()),
      this.#call(panel),
      costs(panel, true),
      section("In the spec", panel.excerpts.map(excerpt)),
      section("Called by", this.#places(callers), counted(callers.length, "box", "boxes")),
    );
  }

  #box(box) {
    const { drawing } = this;
    const others = drawing.occurrences(box);
    const definitions = drawing.paths.definitions(this.place);
    const jump = (inside) => {
      const label = `Go to ${definitions.length > 1 ? drawing.find(inside.id).title : "definition"}`;
      return element("button", { class: "primary", click: () => this.actions.jump(inside) }, label);
    };
    const open =
      box.inside !== null &&
      element("button", { class: "primary", click: () => this.actions.open(box) }, "Open");
    const { description = box.description } = this.place.trail.at(-1).details;
    const shared = box.shared?.map((name) => `Its weights are the shared \`${name}\`.`) ?? [];
    subject(
      `${box.op || box.kind} in ${drawing.panels.get(box.panel).title}`,
      drawing.titleOf(box),
    );
    fill(
      byId("details"),
      paragraphs([...description, ...(box.remarks ?? []), ...shared]),
      element("div", { class: "actions" }, definitions.map(jump), open, this.#link()),
      this.#call(box),
      box.flops && costs(box, true),
      section("In the spec", box.excerpts.map(excerpt)),
      section("Reads", this.#places(drawing.neighbours(box, "from"), null)),
      section("Feeds", this.#places(drawing.neighbours(box, "to"), null)),
      section("Other occurrences", this.#places(others), String(others.length)),
    );
  }

  /** The shapes and arguments of the call in hand. */
  #call(item) {
    const call = this.place.trail.at(-1)?.details;
    if (!call) return null; // the model's own graph
    const costs = [
      ["Parameters", call.parameters],
      ["FLOPs", call.flops],
    ];
    return [
      this.#menu(item),
      section("Shape", rows(call.tensors)),
      section("Inputs", rows(call.inputs)),
      section("Outputs", rows(call.outputs)),
      section("Arguments", rows(call.arguments)),
      item.times > 1 && section("This call", rows(costs.filter(([, count]) => count !== "0"))),
    ];
  }

  #menu(item) {
    const { paths } = this.drawing;
    const { trail, inside } = this.place;
    const here = paths.nearest(item, trail).trail;
    const trails = paths.calls(item, MOST_CALLS);
    let index = trails.findIndex((other) => other.at(-1).range === here.at(-1).range);
    if (index < 0) index = trails.length;
    trails[index] = here;
    if (trails.length === 1) return null;
    const change = () => this.actions.setPlace(paths.placeAt(trails[menu.selectedIndex], inside));
    const option = (other) => element("option", { value: pathOf(other) }, callName(other.at(-1)));
    const menu = element(
      "select",
      { id: "call", "aria-label": "Call", change },
      trails.map(option),
    );
    menu.selectedIndex = index;
    return section(
      "Call",
      menu,
      `${index + 1} of ${trails.length}${trails.length < MOST_CALLS ? "" : "+"}`,
    );
  }

  /** Buttons that lead to items. Each has a note, which by default says where it is. */
  #places(items, note = (box) => this.drawing.panels.get(box.panel).title) {
    const place = (item) =>
      element(
        "button",
        { click: () => this.actions.visitItem(item) },
        element("span", {}, item.title),
        note && element("small", {}, note(item)),
      );
    const entries = items.map((item) => element("li", {}, place(item)));
    return items.length && element("ul", { class: "places" }, entries);
  }

  #link() {
    const copy = async ({ target }) => {
      try {
        await navigator.clipboard.writeText(this.actions.address());
        target.textContent = "Link copied";
      } catch {
        target.textContent = "Copy it from the address bar";
      }
      announce(target.textContent);
    };
    return element("button", { click: copy }, "Copy link");
  }
}

/** Such as `backbone.b3: 64×80×80 → 64×80×80`. */
function callName({ range, details }) {
  const shapes = (list) => list.map(([, shape]) => shape.replaceAll(" × ", "×")).join(", ");
  const sides = [details.tensors, details.inputs, details.outputs].filter((list) => list?.length);
  return `${range}: ${sides.map(shapes).join(" → ")}`;
}

function subject(kind, title) {
  fill(byId("subject"), element("p", {}, kind), element("h2", {}, title));
}
