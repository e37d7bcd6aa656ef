// Looks up paths of calls, such as `backbone.b3.cv1`, in the tables that scopes.py describes.
// A trail is a path taken apart: a link for each step of it. A place is a trail, and whether the
// reader is `inside` its last call, with the definition selected, or at that call's box.

const pathOf = (trail) => trail.at(-1)?.path ?? "";
const joined = (path, name) => (path ? `${path}.${name}` : name);

class Paths {
  constructor({ scopes, details }) {
    this.scopes = scopes.map((scope) => ({
      ...scope,
      steps: new Map(Object.entries(scope.steps)),
    }));
    this.details = details;
  }

  /** The scope that a trail's last call enters. A primitive has none. */
  scopeAfter(trail) {
    return trail.length ? trail.at(-1).enters : this.scopes[0];
  }

  /** The trail of a path as `summary` prints it, or null. Shared weights go by their own name too. */
  walk(path) {
    const parts = path ? path.split(".") : [];
    const own = this.#walk([], parts);
    if (own) return own;
    const [use] = this.#routes([], ({ step }) => step.shared === parts[0]);
    return use ? this.#walk(use, parts.slice(1)) : null;
  }

  /** The trails whose paths finish the last name of `text`. */
  completions(text) {
    const cut = text.lastIndexOf(".");
    const trail = cut > 0 ? this.walk(text.slice(0, cut)) : null;
    const keys = [...((trail && this.scopeAfter(trail))?.steps.keys() ?? [])];
    const fitting = keys.filter((key) => key.startsWith(text.slice(cut + 1)));
    return fitting.map((key) => [...trail, this.#links(trail, key)[0]]);
  }

  /** The place that shows a trail, or as much of it as is drawn. */
  placeAt(trail, inside = false) {
    const [box, panel] = [trail.at(-1)?.step.box, this.scopeAfter(trail)?.panel];
    if (panel && (inside || !box)) return { trail, inside: true, id: { panel } };
    if (box) return { trail, inside: false, id: { node: box } };
    return trail.length > 1 ? this.placeAt(trail.slice(0, -1)) : null;
  }

  /** The call of a box or panel that shares the most of its path with `trail`. */
  nearest(item, trail = []) {
    const [goal, inside] = [leadsTo(item), item.type === "panel"];
    if (inside && this.scopes[0].panel === item.id) return this.placeAt([], true);
    for (let depth = trail.length; depth >= 0; depth--) {
      const start = trail.slice(0, depth);
      const [found] = depth && goal(start.at(-1)) ? [start] : this.#routes(start, goal);
      if (found) return this.placeAt(found, inside);
    }
    return null;
  }

  /** The first calls of a box or panel. Identical copies count as one. */
  calls(item, most) {
    const found = [];
    for (const trail of this.#routes([], leadsTo(item))) if (found.push(trail) === most) break;
    return found;
  }

  /** The definitions that a box's copies enter, starting with that of the copy in hand. */
  definitions({ trail }) {
    const before = trail.slice(0, -1);
    const found = new Map();
    for (const link of [trail.at(-1), ...this.#links(before, trail.at(-1).key)]) {
      const panel = link.enters?.panel;
      if (panel && !found.has(panel)) found.set(panel, this.placeAt([...before, link], true));
    }
    return [...found.values()];
  }

  #walk(trail, parts) {
    if (!parts.length) return trail;
    const keys = [...(this.scopeAfter(trail)?.steps.keys() ?? [])];
    const path = parts.join(".");
    // The steps of a block that is drawn inline have its name in front, and the first stands for it.
    const key =
      keys.find((key) => `${path}.`.startsWith(`${key}.`)) ??
      keys.find((key) => key.startsWith(`${path}.`));
    if (key === undefined) return null;
    const rest = parts.slice(key.split(".").length);
    const { numbered } = this.scopeAfter(trail).steps.get(key);
    const copy = numbered && /^\d+(-\d+)?$/.test(rest[0]) ? parseInt(rest.shift()) : 0;
    const link = this.#links(trail, key, copy).find((link) => link.copy === copy);
    return link ? this.#walk([...trail, link], rest) : null;
  }

  /** A link for each run of a step's copies: to its first, or to the `wanted` one. */
  #links(trail, key, wanted = 0) {
    const scope = this.scopeAfter(trail);
    const step = scope.steps.get(key);
    let next = 0;
    return step.runs.map(([count, details, enters]) => {
      const [first, last] = [next, (next += count) - 1];
      const copy = first <= wanted && wanted <= last ? wanted : first;
      const named = (number) => (step.numbered ? `${key}.${number}` : key);
      return {
        ...{ scope, key, step, copy },
        name: named(copy),
        path: joined(pathOf(trail), named(copy)),
        // The same for all identical copies, as in `layers.1-11.attention`.
        range: joined(trail.at(-1)?.range, named(count > 1 ? `${first}-${last}` : first)),
        details: this.details[details],
        enters: this.scopes[enters],
      };
    });
  }

  /** Every way on from a trail to a link that meets `goal`, in the order of the spec. */
  *#routes(trail, goal, barren = new Set()) {
    const scope = this.scopeAfter(trail);
    if (!scope || barren.has(scope)) return;
    barren.add(scope); // until it gives something: a deep model has far more paths than scopes
    for (const key of scope.steps.keys()) {
      for (const link of this.#links(trail, key)) {
        const longer = [...trail, link];
        for (const found of goal(link) ? [longer] : this.#routes(longer, goal, barren)) {
          barren.delete(scope);
          yield found;
        }
      }
    }
  }
}

/** A test for the links that select an item. A step that is folded into a box does not. */
function leadsTo({ type, id }) {
  if (type === "panel") return ({ enters }) => enters?.panel === id;
  return ({ step, key }) => step.box === id && id.endsWith(`/${key}`);
}
