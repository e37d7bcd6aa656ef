// One variant's SVG on the stage, and the marks that the page puts on it.
// An item is a box or a panel: its data, with its `element` and the `outline` of that.

const HEAT_DECADES = 3; // the colour scale is logarithmic, from 0.1% to 100%

class Drawing {
  constructor(sheet, holder) {
    this.sheet = sheet;
    const parsed = new DOMParser().parseFromString(sheet.svg, "image/svg+xml");
    this.svg = setAttributes(parsed.documentElement, { role: "none" });
    // A title would follow the mouse as a tooltip, and the page's heading already says it.
    for (const text of this.svg.querySelectorAll("title, desc")) text.remove();
    const arrow = this.svg.querySelector("marker");
    arrow.after(setAttributes(arrow.cloneNode(true), { id: "lit-arrow" }));
    this.panels = this.#items(sheet.panels, "panel");
    this.boxes = this.#items(sheet.boxes, "node");
    this.wires = [...this.svg.querySelectorAll(".wire")];
    for (const { element, title } of this.panels.values()) {
      setAttributes(element, { role: "group", "aria-label": title });
    }
    for (const { element, title, facts } of this.boxes.values()) {
      const label = [title, ...facts].join(", ");
      setAttributes(element, { role: "button", tabindex: 0, "aria-label": label });
    }
    fill(holder, this.svg);
  }

  #items(list, type) {
    const groups = [...this.svg.querySelectorAll(`.${type}`)];
    const elements = new Map(groups.map((group) => [group.dataset[type], group]));
    return new Map(
      list.map((data) => {
        const element = elements.get(data.id);
        const outline = element.querySelector("rect, circle");
        return [data.id, { ...data, type, element, outline }];
      }),
    );
  }

  /** The item that a place such as `{ node: "Neck/p3" }` names, if there is one. */
  find({ node, panel }) {
    return this.boxes.get(node) ?? this.panels.get(panel) ?? null;
  }

  /** The box that holds an element, or the panel whose heading or notes it is. */
  itemAt(target) {
    const group = target.closest(".node") ?? target.closest("text")?.closest(".panel");
    return group ? this.find(group.dataset) : null;
  }

  /** The other boxes of the same block or op, or of the same tensor. For a panel, its callers. */
  occurrences(item) {
    const alike = (box) =>
      item.type === "panel"
        ? box.definitions.includes(item.id)
        : box !== item && box.groups.some((group) => item.groups.includes(group));
    return [...this.boxes.values()].filter(alike);
  }

  /** The boxes at the far `end` of an item's wires: "from" or "to". */
  neighbours(item, end) {
    const near = end === "from" ? "to" : "from";
    const wires = this.wires.filter((wire) => wire.dataset[near] === item.id);
    return [...new Set(wires.map((wire) => this.boxes.get(wire.dataset[end])))];
  }

  mark(name, items) {
    for (const old of this.svg.querySelectorAll(`.${name}`)) old.classList.remove(name);
    for (const { element } of items) element.classList.add(name);
  }

  light(item) {
    const box = item?.type === "node" ? item : null;
    this.svg.classList.toggle("has-selection", Boolean(box));
    this.mark("selected", item ? [item] : []);
    this.mark("occurrence", item ? this.occurrences(item) : []);
    this.mark("definition", box?.definitions.map((name) => this.panels.get(name)) ?? []);
    this.mark("neighbour", box ? ["from", "to"].flatMap((end) => this.neighbours(box, end)) : []);
    for (const other of this.boxes.values()) other.element.ariaPressed = String(other === box);
    for (const wire of this.wires) {
      const lit = [wire.dataset.from, wire.dataset.to].includes(box?.id);
      // Wires of one tensor share a lane, so a lit one must lie over the rest.
      if (wire.classList.toggle("lit", lit)) wire.parentNode.append(wire);
    }
  }

  /** Colours each box by its share of "flops" or "parameters", or by kind if `measure` is empty. */
  colour(measure) {
    this.svg.classList.toggle("heated", Boolean(measure));
    for (const badge of this.svg.querySelectorAll(".badge")) badge.remove();
    for (const box of this.boxes.values()) {
      const share = box[measure]?.share ?? 0;
      box.element.classList.toggle("costly", share > 0);
      if (!share) continue;
      box.element.style.setProperty("--heat", clamp(1 + Math.log10(share) / HEAT_DECADES, 0, 1));
      box.element.append(this.#badge(box.outline.getBBox(), percent(share)));
    }
  }

  #badge({ x, y, width }, text) {
    const shape = (tag, attributes) =>
      setAttributes(document.createElementNS(this.svg.namespaceURI, tag), attributes);
    return fill(
      shape("g", { class: "badge", transform: `translate(${x + width - 14} ${y - 3})` }),
      shape("rect", { x: -21, y: -8, width: 42, height: 16, rx: 8 }),
      fill(shape("text", { y: 4 }), text),
    );
  }
}
