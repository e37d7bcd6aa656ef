// The search field: a combobox that lists its matches and marks them on the poster.

const MOST_RESULTS = 50;

/** The same for `64x80`, `64×80` and `64 × 80`. */
const folded = (text) => text.toLowerCase().replace(/(\d) ?[x×] ?(?=\d)/g, "$1×");

class Search {
  input = byId("search");
  matches = [];
  active = 0;

  /** `visit` and `placeOf` are navigation.js's. A match has an item, and a place if a path found it. */
  constructor(visit, placeOf) {
    Object.assign(this, { visit, placeOf });
    this.input.addEventListener("input", () => this.#ask());
    this.input.addEventListener("focus", () => this.#ask());
    this.input.addEventListener("blur", () => this.#open(false));
    this.input.addEventListener("keydown", (event) => this.#key(event));
    // A press in the list would blur the field, and close the list before the click.
    byId("popup").addEventListener("mousedown", (event) => event.preventDefault());
  }

  use(drawing) {
    this.drawing = drawing;
    this.#find();
  }

  clear() {
    this.input.value = "";
    this.#find();
    this.#open(false);
  }

  #ask() {
    this.#find();
    this.#open(Boolean(this.input.value.trim()));
    if (this.input.value.trim()) announce(byId("found").textContent);
  }

  #find() {
    const query = folded(this.input.value.trim());
    const { panels, boxes } = this.drawing;
    const items = query ? [...panels.values(), ...boxes.values()] : [];
    const ranked = items.map((item) => [rank(item, query), item]).filter(([place]) => place >= 0);
    const byPath = this.#paths(this.input.value.trim());
    const byWords = ranked
      .sort(([a], [b]) => a - b)
      .filter(([, item]) => !byPath.some((match) => match.item === item))
      .map(([, item]) => ({ item }));
    this.matches = [...byPath, ...byWords];
    this.drawing.mark(
      "match",
      this.matches.map(({ item }) => item),
    );
    const total = this.matches.length;
    const cut = total > MOST_RESULTS ? `; the first ${MOST_RESULTS} are listed` : "";
    fill(byId("found"), total ? counted(total, "match", "matches") + cut : "No matches");
    fill(byId("results"), this.matches.slice(0, MOST_RESULTS).map(this.#option, this));
    this.#activate(0);
  }

  /** The call that has this path, and then those whose paths start with it. */
  #paths(text) {
    const { paths } = this.drawing;
    const trails = text ? [paths.walk(text), ...paths.completions(text)] : [];
    const places = trails.map((trail) => trail && paths.placeAt(trail)).filter(Boolean);
    const distinct = new Map(places.map((place) => [pathOf(place.trail), place]));
    return [...distinct.values()].map((place) => ({ item: this.drawing.find(place.id), place }));
  }

  #option(match, index) {
    const { item, place } = match;
    const where = item.type === "panel" ? item.kind : this.drawing.panels.get(item.panel).title;
    const about = place ? callName(place.trail.at(-1)) : [where, ...(item.facts ?? [])].join(" · ");
    return element(
      "li",
      { id: `result-${index}`, role: "option", click: () => this.#choose(match) },
      element("span", {}, item.title),
      element("small", {}, about),
    );
  }

  #open(open) {
    byId("popup").hidden = !open;
    this.input.ariaExpanded = String(open);
  }

  #activate(index) {
    const options = [...byId("results").children];
    this.active = (index + options.length) % options.length;
    for (const [n, option] of options.entries()) option.ariaSelected = String(n === this.active);
    this.input.setAttribute("aria-activedescendant", options[this.active]?.id ?? "");
    options[this.active]?.scrollIntoView({ block: "nearest" });
  }

  #choose({ item, place }) {
    this.clear();
    this.visit(place ?? this.placeOf(item));
  }

  #key(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") this.#activate(this.active + 1);
    else if (event.key === "ArrowUp") this.#activate(this.active - 1);
    else if (event.key === "Enter" && this.matches.length) this.#choose(this.matches[this.active]);
    else if (event.key === "Escape" && this.input.value) this.clear();
    else if (event.key === "Escape") byId("stage").focus();
    else return;
    event.preventDefault();
  }
}

/** How well an item answers a query: 0 is best, and -1 is not at all. */
function rank(item, query) {
  const [title, name] = [item.title, item.id.split("/").at(-1)].map(folded);
  const own = [item.title, name, item.op, ...(item.facts ?? []), ...item.description];
  const words = query.split(/\s+/);
  const text = folded(own.join(" "));
  return [
    title === query || name === query || folded(item.id) === query,
    title.startsWith(query),
    title.includes(query),
    words.every((word) => text.includes(word)),
    // The panel's name narrows a search, as in `neck concat`, but finds no box by itself.
    words.some((word) => text.includes(word)) &&
      words.every((word) => `${text} ${folded(item.id)}`.includes(word)),
  ].indexOf(true);
}
