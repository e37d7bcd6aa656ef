// One variant's SVG on the stage, and the marks that the page puts on it.
// An item is a box or a panel: its data, with its `element` and the `outline` of that.

const HEAT_DECADES = 3; // the colour scale is logarithmic, from 0.1% to 100%
const PATH_LETTER = 7.3; // the width of a letter in the label of a panel's call

/** Where an item is on the sheet. */
function areaOf({ outline }) {
  const [x, y, width, height, cx, cy, r] = ["x", "y", "width", "height", "cx", "cy", "r"].map(
    (name) => Number(outline.getAttribute(name)),
  );
  return r ? { x: cx - r, y: cy - r, width: 2 * r, height: 2 * r } : { x, y, width, height };
}

function posterElement(text) {
  const svg = setAttributes(parseSvg(text), { role: "none" });
  // A title would follow the mouse as a tooltip, and the page's heading already says it.
  for (const words of svg.querySelectorAll("title, desc")) words.remove();
  return svg;
}

class Drawing {
  lostFocus = null; // the item that had the focus, if a draft has replaced it
  #parts; // the children of the SVG, by the markup that they came with
  #recaptioned = new Map(); // each box that speaks of one call, with its title and its own text

  constructor(sheet, holder) {
    Object.assign(this, { sheet, paths: new Paths(sheet), svg: posterElement(sheet.svg) });
    this.#parts = new Map([...this.svg.children].map((part) => [part.outerHTML, part]));
    const arrow = this.svg.querySelector("marker");
    arrow.after(setAttributes(arrow.cloneNode(true), { id: "lit-arrow" }));
    this.panels = this.#items(sheet.panels, "panel");
    this.boxes = this.#items(sheet.boxes, "node");
    this.wires = [...this.svg.querySelectorAll(".wire")];
    for (const { element, title } of this.panels.values()) {
      setAttributes(element, { role: "group", "aria-label": title });
    }
    for (const box of this.boxes.values()) {
      setAttributes(box.element, { role: "button", tabindex: 0, "aria-label": spoken(box) });
    }
    fill(holder, this.svg);
  }

  /** Shows a newer picture until its own drawing can be made. Parts that are the same stay put. */
  draft(text) {
    const newer = posterElement(text);
    const parts = [...newer.children].map((part) => {
      const markup = part.outerHTML;
      const kept = this.#parts.get(markup);
      this.#parts.delete(markup);
      return [markup, kept ?? part];
    });
    const focus = this.itemAt(document.activeElement);
    for (const gone of this.#parts.values()) gone.remove();
    for (const [index, [, part]] of parts.entries()) {
      if (this.svg.children[index] !== part) this.svg.insertBefore(part, this.svg.children[index]);
    }
    this.#parts = new Map(parts);
    for (const name of ["width", "height", "viewBox"])
      this.svg.setAttribute(name, newer.getAttribute(name));
    if (focus && !focus.element.isConnected) this.lostFocus = focus;
    this.svg.ariaBusy = "true";
    this.mark("failing", []);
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

  /** The item that an id such as `{ node: "Neck/p3" }` names, if there is one. */
  find({ node, panel }) {
    return this.boxes.get(node) ?? this.panels.get(panel) ?? null;
  }

  /** The box that holds an element, or the panel whose heading or notes it is. */
  itemAt(target) {
    const group = target.closest(".node") ?? target.closest("text")?.closest(".panel");
    return group ? this.find(group.dataset) : null;
  }

  /** Where reading starts: a panel's first box, or a box itself. */
  firstBox(item) {
    const inside =
      item.type === "panel" && [...this.boxes.values()].find((box) => box.panel === item.id);
    return inside || item;
  }

  /** A box's title, for the call that it speaks of. */
  titleOf(item) {
    return this.#recaptioned.get(item)?.title ?? item.title;
  }

  /** Makes each definition along a place's path speak of that call alone, and says so on its frame. */
  recaption(place) {
    for (const [box, { texts }] of this.#recaptioned) write(box, texts, spoken(box));
    this.#recaptioned.clear();
    for (const label of this.svg.querySelectorAll(".path")) label.remove();
    for (const { enters, path } of place?.trail ?? []) {
      const panel = this.panels.get(enters?.panel);
      if (!panel || panel.main) continue;
      const steps = [...enters.steps.values()].filter((step) => "caption" in step);
      for (const { box, caption } of steps)
        this.#caption(this.boxes.get(box), this.sheet.captions[caption]);
      if (steps.length) panel.element.append(pathLabel(areaOf(panel), path));
    }
  }

  #caption(box, lines) {
    const { x, y, width, height } = areaOf(box);
    // One call may need a line more than the box has.
    const scale = Math.min(1, (height - 6) / (2 * lines.at(-1)[2] + 6));
    const transform = `translate(${x + width / 2} ${y + height / 2}) scale(${scale})`;
    const line = ([text, x, y, size, bold, role]) => {
      const font = { "font-size": size, "font-weight": bold ? 700 : 400, "text-anchor": "middle" };
      return svgElement("text", { x, y, transform, class: role, ...font }, text);
    };
    const title = lines
      .filter(([, , , , bold]) => bold)
      .map(([text]) => text)
      .join(" ");
    const texts = write(box, lines.map(line), lines.map(([text]) => text).join(", "));
    this.#recaptioned.set(box, { title, texts });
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

  light(item, definitions) {
    const box = item?.type === "node" ? item : null;
    this.svg.classList.toggle("has-selection", Boolean(box));
    this.mark("selected", item ? [item] : []);
    this.mark("occurrence", item ? this.occurrences(item) : []);
    this.mark("definition", definitions);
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
      box.element.append(badge(areaOf(box), percent(share)));
    }
  }
}

const spoken = ({ title, facts }) => [title, ...facts].join(", ");

/** Replaces a box's text, and returns what it had. */
function write({ element }, texts, label) {
  const old = [...element.querySelectorAll(":scope > text")];
  for (const text of old) text.remove();
  setAttributes(element, { "aria-label": label }).append(...texts);
  return old;
}

function pill(kind, x, y, width, height, text) {
  return svgElement(
    "g",
    { class: kind, transform: `translate(${x} ${y})` },
    svgElement("rect", { x: -width / 2, y: -height / 2, width, height, rx: height / 2 }),
    svgElement("text", { y: 4 }, text),
  );
}

function badge({ x, y, width }, text) {
  return pill("badge", x + width - 14, y - 3, 42, 16, text);
}

function pathLabel(frame, path) {
  const most = Math.floor((frame.width - 44) / PATH_LETTER);
  const text = path.length > most ? `…${path.slice(1 - most)}` : path;
  const width = text.length * PATH_LETTER + 20;
  return pill("path", frame.x + 12 + width / 2, frame.y, width, 20, text);
}
