// The pieces that the inspector is built from.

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
  const total = `All ${counted(item.times ?? 1, "call")} of one pass`;
  return element(
    "div",
    { class: "costs" },
    item.times > 1 && element("h3", { class: "total" }, total),
    tile("Parameters", item.parameters),
    tile("FLOPs", item.flops),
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
