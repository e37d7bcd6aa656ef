// A live page's list of errors and warnings, and their marks on the poster.

/** `outcome` says what that leaves of the poster. */
function showProblems(problems, outcome) {
  const of = (severity) => problems.filter((problem) => problem.severity === severity);
  const [errors, warnings] = [of("error"), of("warning")];
  const totals = [
    errors.length && counted(errors.length, "error"),
    warnings.length && counted(warnings.length, "warning"),
  ];
  byId("problems").hidden = !problems.length;
  byId("problems").className = errors.length ? "error" : "warning";
  fill(
    byId("problems-title"),
    totals.filter(Boolean).join(", "),
    outcome && element("span", {}, `. ${outcome}.`),
  );
  fill(byId("problem-list"), problems.map(problemEntry));
  drawing?.mark("failing", errors.flatMap(culprits));
  drawing?.mark("warned", warnings.flatMap(culprits));
}

/** The items of the first of a problem's nodes that is drawn. A new node is not, but its caller is. */
function culprits({ nodes = [] }) {
  const items = drawing ? [...drawing.boxes.values(), ...drawing.panels.values()] : [];
  const drawn = nodes.map((name) => items.filter((item) => item.nodes?.includes(name)));
  return drawn.find((found) => found.length) ?? [];
}

function problemEntry(problem) {
  const { severity, message, excerpt: [before, marked, after] = [], details = [] } = problem;
  const [item] = culprits(problem);
  return element(
    "li",
    { class: severity },
    item && element("button", { click: () => visitItem(item) }, "Show"),
    problem.place && element("b", {}, `${problem.place}: ${severity}: `),
    problem.place ? prose(message) : element("pre", {}, message),
    marked && element("pre", {}, before, element("mark", {}, marked), after),
    details.map((line) => element("p", {}, prose(line))),
  );
}
