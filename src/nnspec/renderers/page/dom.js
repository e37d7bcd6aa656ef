// Builds elements. Strings only ever become text, so a spec cannot add markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const counted = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

/** Attributes that are functions are listeners. Children that are empty are left out. */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  return fill(made, ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(setAttributes(made, attributes), ...children);
}

function parseSvg(text) {
  return new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
}

/** `text`, with its http(s) addresses as links and its `quoted` words as code. */
function prose(text) {
  return text.split(/(`[^`]+`|\bhttps?:\/\/[^\s<>"`]+)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece.startsWith("`") ? element("code", {}, piece.slice(1, -1)) : link(piece);
  });
}

function link(text) {
  // Punctuation at the end is the sentence's, and so is a bracket that the address did not open.
  const href = text.replace(text.includes("(") ? /[.,;:!?'\]]+$/ : /[.,;:!?'\])]+$/, "");
  if (!URL.canParse(href)) return text;
  const anchor = element("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  return [anchor, text.slice(href.length)];
}

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${Number((share * 100).toFixed(share < 0.1 ? 1 : 0))}%`;
}

/** Says `text` to a screen reader. */
function announce(text) {
  fill(byId("announcer"), element("p", {}, text));
}
