// The pane beside the poster. It describes the selected box or panel, or else the whole model.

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
  /** `actions` has `visit(item)`, `jump(panel)`, `open(box)` and `address(item)`. */
  constructor(actions) {
    this.actions = actions;
    this.call = null; // the one on show, of the selected box's calls
    byId("fold").addEventListener("click", () => this.unfold(!this.open));
  }

  get open() {
    return byId("fold").ariaExpanded === "true";
  }

  /** On a narrow screen the details fold away. */
  unfold(open) {
    byId("fold").ariaExpanded = String(open);
    byId("inspector").classList.toggle("open", open);
  }

  /** Of a box's calls, the one inside the graphs `within` comes up first. */
  show(drawing, item, within = []) {
    const hadFocus = byId("details").contains(document.activeElement);
    this.drawing = drawing;
    this.call = null;
    if (!item) this.#model(drawing.sheet.model);
    else if (item.type === "panel") this.#panel(item);
    else this.#box(item, within);
    if (hadFocus) byId("details").focus();
  }

  #model(model) {
    const parts = [...this.drawing.panels.values()];
    const share = (panel) => percent(panel.flops.share);
    const list = (title, panels) =>
      section(title, this.#places(panels, share), "Share of FLOPs");
    subject("Model", model.title);
    fill(
      byId("details"),
      paragraphs(model.description),
      costs(model, false),
      section("Of its parameters", rows(model.subtotals)),
      section("Inputs", rows(model.inputs)),
      section("Outputs", rows(model.outputs)),
      section("Outputs in training only", rows(model.training_outputs)),
      list("Main parts", parts.filter((panel) => panel.main)),
      list("Blocks", parts.filter((panel) => !panel.main)),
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
      paragraphs(panel.description),
      element("div", { class: "actions" }, this.#link(panel)),
      costs(panel, true),
      section("In the spec", panel.excerpts.map(excerpt)),
      section("Called by", this.#places(callers), counted(callers.length, "box", "boxes")),
    );
  }

  #box(box, within) {
    const { drawing } = this;
    const others = drawing.occurrences(box);
    const jump = (name) => {
      const panel = drawing.panels.get(name);
      const label = box.definitions.length > 1 ? `Go to ${panel.title}` : "Go to definition";
      return element("button", { class: "primary", click: () => this.actions.jump(panel) }, label);
    };
    const open =
      box.inside !== null &&
      element("button", { class: "primary", click: () => this.actions.open(box) }, "Open");
    const shared = box.shared?.map((name) => `Its weights are the shared \`${name}\`.`) ?? [];
    subject(`${box.op || box.kind} in ${drawing.panels.get(box.panel).title}`, box.title);
    fill(
      byId("details"),
      paragraphs([...box.description, ...shared]),
      element("div", { class: "actions" }, box.definitions.map(jump), open, this.#link(box)),
      box.flops && costs(box, true),
      this.#calls(box, within),
      section("In the spec", box.excerpts.map(excerpt)),
      section("Reads", this.#places(drawing.neighbours(box, "from"), null)),
      section("Feeds", this.#places(drawing.neighbours(box, "to"), null)),
      section("Other occurrences", this.#places(others), String(others.length)),
    );
  }

  /** One call's shapes and arguments, with a choice of call if the box stands for several. */
  #calls(box, within) {
    const holder = element("div");
    const choose = (index) => {
      const call = (this.call = box.calls[index]);
      const each = [["Parameters", call.parameters], ["FLOPs", call.flops]];
      fill(
        holder,
        section("Shape", rows(call.tensors)),
        section("Inputs", rows(call.inputs)),
        section("Outputs", rows(call.outputs)),
        section("Arguments", rows(call.arguments)),
        box.times > 1 && section("Each call", rows(each.filter(([, count]) => count !== "0"))),
      );
    };
    const inside = (call) => call.within.some((graph) => within.includes(graph));
    const first = Math.max(0, box.calls.findIndex(inside));
    choose(first);
    if (box.calls.length === 1) return holder;
    const menu = element(
      "select",
      { "aria-label": "Call", change: () => choose(menu.selectedIndex) },
      box.calls.map((call, index) => element("option", {}, `${index + 1}. ${callName(call)}`)),
    );
    menu.selectedIndex = first;
    return [section("Call", menu, `${box.calls.length} distinct`), holder];
  }

  /** Buttons that lead to items. Each has a note, which by default says where it is. */
  #places(items, note = (box) => this.drawing.panels.get(box.panel).title) {
    const place = (item) =>
      element(
        "button",
        { click: () => this.actions.visit(item) },
        element("span", {}, item.title),
        note && element("small", {}, note(item)),
      );
    const entries = items.map((item) => element("li", {}, place(item)));
    return items.length && element("ul", { class: "places" }, entries);
  }

  #link(item) {
    const copy = async ({ target }) => {
      try {
        await navigator.clipboard.writeText(this.actions.address(item));
        target.textContent = "Link copied";
      } catch {
        target.textContent = "Copy it from the address bar";
      }
      announce(target.textContent);
    };
    return element("button", { click: copy }, "Copy link");
  }
}

function subject(kind, title) {
  fill(byId("subject"), element("p", {}, kind), element("h2", {}, title));
}

function section(title, content, note) {
  if (!content || content.length === 0) return null;
  const heading = element("h3", {}, title, note && element("small", {}, " ", note));
  return element("section", { "data-section": title }, heading, content);
}

function paragraphs(texts) {
  return texts.map((text) => element("p", { class: "description" }, prose(text)));
}

function rows(pairs = []) {
  const row = ([name, value]) =>
    element("div", {}, element("dt", {}, name || "tensor"), element("dd", {}, value));
  return pairs.length && element("dl", {}, pairs.map(row));
}

function callName(call) {
  const shapes = (list) => list.map(([, shape]) => shape.replaceAll(" × ", "×")).join(", ");
  const sides = [call.tensors, call.inputs, call.outputs].filter((list) => list?.length);
  return sides.map(shapes).join(" → ") + (call.times > 1 ? ` (${call.times} times)` : "");
}

function costs(item, asShare) {
  if (item.parameters.exact === "0" && item.flops.exact === "0") {
    return element("small", { class: "costs" }, "No parameters or counted FLOPs.");
  }
  const tile = (name, { short, exact, share }) =>
    element(
      "div",
      { class: "cost", "data-cost": name },
      element("h3", {}, name),
      element("strong", {}, short),
      short !== exact && element("small", {}, exact),
      asShare && element("div", { class: "bar", style: `--share: ${share}` }),
      asShare && element("small", {}, `${percent(share)} of the model`),
    );
  const total = `Totals over ${counted(item.times ?? 1, "call")} in one pass.`;
  return element(
    "div",
    { class: "costs" },
    tile("Parameters", item.parameters),
    tile("FLOPs", item.flops),
    item.times > 1 && element("small", { class: "total" }, total),
  );
}

function excerpt({ file, line, lines }) {
  const numbered = (text, index) => {
    const style = `--indent: ${text.length - text.trimStart().length}ch`;
    return element("span", { "data-line": line + index, style }, `${text}\n`);
  };
  return element(
    "figure",
    { class: "excerpt" },
    element("figcaption", {}, `${file}:${line}`),
    element("pre", {}, lines.map(numbered)),
  );
}
