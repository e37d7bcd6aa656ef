// Starts the page, and keeps its state: which variant is drawn, and what is selected.
// The address holds both. A jump to a definition is an entry in the browser's history, whose
// state holds the box that it came `from` and the graphs that it is `within`.

const ZOOM_STEP = 1.3;
const PAN_STEP = 80;

const stage = byId("stage");
const camera = new Camera(stage, byId("sheet"), byId("zoom"));
const inspector = new Inspector({ visit, jump, open: openBox, address });
const search = new Search(visit);
let data = null;
let drawing = null;
let selected = null;

function draw(variant) {
  const named = (name) => data.sheets.find((sheet) => sheet.variant === name);
  const sheet = named(variant) ?? named(data.variant);
  if (sheet === drawing?.sheet) return;
  drawing = new Drawing(sheet, byId("sheet"));
  drawing.colour(byId("colour").value);
  search.use(drawing);
  camera.size = { width: sheet.width, height: sheet.height };
  document.title = byId("title").textContent = sheet.model.title;
  for (const radio of byId("variants").querySelectorAll("input")) {
    radio.checked = radio.value === sheet.variant;
  }
}

const placeOf = (item) => (item ? { [item.type]: item.id } : {});
const areaOf = (item) => item.outline.getBBox();

function address(item) {
  const place = new URLSearchParams({ variant: drawing.sheet.variant, ...placeOf(item) });
  return `${location.href.split("#")[0]}#${String(place).replaceAll("%2F", "/")}`;
}

/** Shows `item` as selected, and says nothing. */
function display(item) {
  const { from, within } = history.state ?? {};
  selected = item;
  drawing.light(item);
  inspector.show(drawing, item, within);
  byId("back").hidden = !from;
  byId("back-label").textContent = `Back to ${from}`;
  camera.top = EDGE + byId("back").offsetHeight;
}

function select(item) {
  history.replaceState(history.state, "", address(item));
  display(item);
  inspector.unfold(item?.type === "node"); // a panel needs the room itself
  byId("details").scrollTop = 0;
  if (!item) return announce("Selection cleared");
  const others = drawing.occurrences(item).length;
  const count = counted(others, item.type === "panel" ? "caller" : "other occurrence");
  announce([`Selected ${item.title}.`, ...item.description, others ? `${count}.` : ""].join(" "));
}

/** Selects an item and brings it into view. */
function visit(item) {
  select(item);
  camera.show(areaOf(item));
  focusOn(item);
}

function focusOn(item) {
  // Tab goes on from a panel to its first box.
  if (item?.type === "panel") item.element.tabIndex = -1;
  (item?.element ?? stage).focus({ preventScroll: true });
}

function jump(panel) {
  const state = { from: selected.title, within: inspector.call.enters };
  history.replaceState({ ...history.state, position: camera.position }, "");
  history.pushState(state, "");
  visit(panel);
}

/** Goes where the address says: at the start, and after back, forward or a link. */
function follow(glide) {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  draw(place.variant);
  const item = drawing.find(place);
  if (item) select(item);
  else display(null);
  if (history.state?.position && glide) camera.move(history.state.position, glide);
  else if (item) camera.show(areaOf(item), glide);
  else camera.fit(glide);
  if (item) focusOn(item);
}

function switchTo(variant) {
  const place = placeOf(selected);
  draw(variant);
  const item = drawing.find(place);
  // Graphs are numbered anew in each variant.
  history.replaceState({ from: history.state?.from }, "", address(item));
  display(item);
  if (camera.fitted) camera.fit(false);
  else if (item) camera.reveal(areaOf(item));
  else camera.pan(0, 0);
  const { title, parameters, flops } = drawing.sheet.model;
  announce(`${title}: ${parameters.short} parameters, ${flops.short} FLOPs`);
}

function listVariants() {
  const choice = ({ variant }) => {
    const change = () => switchTo(variant);
    const radio = element("input", { type: "radio", name: "variant", value: variant, change });
    return element("label", {}, radio, element("span", {}, variant));
  };
  fill(byId("variants"), data.sheets.map(choice)).hidden = data.sheets.length < 2;
}

/** Takes in the page's own message, or a later one from the server. */
function receive(message) {
  byId("problem").hidden = !("error" in message);
  if ("error" in message) {
    const outcome = data ? "Showing the last good poster" : "No poster yet";
    byId("problem-title").textContent = `The spec has a problem. ${outcome}.`;
    byId("problem-text").textContent = message.error;
  } else {
    const first = !data;
    data = message.data;
    document.documentElement.dataset.theme = data.theme;
    document.body.classList.add("ready");
    listVariants();
    if (first) follow(false);
    else refresh();
  }
  for (const control of document.querySelectorAll("button, input, select")) control.disabled = !data;
}

/** Replaces the poster, and leaves the reader where they were. */
function refresh() {
  const focused = stage.contains(document.activeElement);
  const focus = placeOf(drawing.itemAt(document.activeElement));
  draw(data.variant);
  const item = drawing.find(placeOf(selected));
  history.replaceState(history.state, "", address(item));
  display(item);
  camera.pan(0, 0); // brings a sheet that has shrunk back into sight
  if (focused) focusOn(drawing.find(focus));
  announce("Poster updated");
}

function fit() {
  camera.fit();
  announce("The whole diagram is in view");
}

function read() {
  if (selected) camera.centre(areaOf(selected), 1);
  else if (camera.fitted && camera.zoom < 1) camera.move({ x: EDGE, y: EDGE, zoom: 1 }, true);
  else camera.zoomTo(1, camera.room, true);
  announce("Zoom 100%");
}

function zoomBy(factor) {
  camera.zoomTo(camera.zoom * factor, camera.room, true);
  announce(`Zoom ${byId("zoom").textContent}`);
}

function recolour() {
  const { value, selectedOptions } = byId("colour");
  const title = `Share of all ${value === "flops" ? "FLOPs" : value}`;
  const tick = (_, n) => element("span", {}, percent(10 ** (n - HEAT_DECADES)));
  drawing.colour(value);
  byId("scale").hidden = !value;
  fill(byId("scale-title"), title);
  fill(byId("ticks"), Array.from({ length: HEAT_DECADES + 1 }, tick));
  announce(`Coloured by ${selectedOptions[0].text}`);
}

/** Shows the steps that a closed box hides. */
function openBox(box) {
  const svg = drawing.sheet.insides[box.inside];
  fill(byId("inside-title"), box.title);
  fill(byId("steps"), new DOMParser().parseFromString(svg, "image/svg+xml").documentElement);
  byId("inside").showModal();
}

function define(item) {
  if (Number.isInteger(item?.inside)) return openBox(item);
  if (!item?.definitions?.length) return;
  if (item !== selected) select(item);
  jump(drawing.panels.get(item.definitions[0]));
}

function choose(item) {
  const height = stage.clientHeight;
  select(item);
  // On a phone the details unfold over part of the stage.
  if (stage.clientHeight < height) camera.show(areaOf(item));
}

function back() {
  if (history.state?.from) history.back();
}

/** What each key does on the stage, given the box that has the focus. */
const STAGE_KEYS = {
  enter: (item) => item && choose(item),
  " ": (item) => item && choose(item),
  arrowleft: () => camera.pan(PAN_STEP, 0),
  arrowright: () => camera.pan(-PAN_STEP, 0),
  arrowup: () => camera.pan(0, PAN_STEP),
  arrowdown: () => camera.pan(0, -PAN_STEP),
  "+": () => zoomBy(ZOOM_STEP),
  "=": () => zoomBy(ZOOM_STEP),
  "-": () => zoomBy(1 / ZOOM_STEP),
  0: fit,
  1: read,
  d: (item) => define(item ?? selected),
  backspace: back,
  i: () => {
    inspector.unfold(true);
    byId("details").focus();
  },
};

function press(event) {
  const { target, key = "" } = event;
  const typing = target.matches("#search, select");
  if (byId("inside").open) return;
  if (!data || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const onStage = target === document.body || stage.contains(target);
  const action = onStage && STAGE_KEYS[key.toLowerCase()];
  if (action) action(drawing.itemAt(target));
  else if (key === "/") search.input.focus();
  else if (key === "Escape" && byId("inspector").contains(target)) focusOn(selected);
  else if (key === "Escape") select(null);
  else return;
  event.preventDefault();
}

const BUTTONS = {
  fit,
  read,
  back,
  clear: () => select(null),
  "close-inside": () => byId("inside").close(),
  "zoom-in": () => zoomBy(ZOOM_STEP),
  "zoom-out": () => zoomBy(1 / ZOOM_STEP),
  "download-svg": () => downloadSvg(drawing.sheet),
  "download-png": () => downloadPng(drawing.sheet),
};
for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
byId("colour").addEventListener("change", recolour);
byId("inside").addEventListener("close", () => fill(byId("steps")));
addEventListener("keydown", press);
addEventListener("popstate", () => data && follow(true));
stage.addEventListener("click", ({ target, detail }) => {
  if (!data || camera.dragged) return;
  // The first click of a pair may have moved the sheet, so the second one trusts the selection.
  if (detail === 2) define(selected);
  else if (selected || drawing.itemAt(target)) choose(drawing.itemAt(target));
});
stage.addEventListener("keyup", ({ key, target }) => {
  const item = key === "Tab" && drawing?.itemAt(target);
  if (item) camera.reveal(areaOf(item));
});

receive(JSON.parse(byId("message").textContent));

if ("live" in document.documentElement.dataset) {
  const events = new EventSource("events");
  const report = (text) => {
    byId("connection").textContent = text;
    byId("connection").classList.toggle("connected", events.readyState === EventSource.OPEN);
  };
  events.onopen = () => report("Live");
  events.onerror = () => report("Disconnected");
  events.onmessage = (event) => receive(JSON.parse(event.data));
}
