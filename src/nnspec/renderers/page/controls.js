// What the buttons, the keys and a click on the poster do.

const ZOOM_STEP = 1.3;
const PAN_STEP = 80;

function fit() {
  camera.fit();
  announce("The whole diagram is in view");
}

function read() {
  if (place) camera.centre(areaOf(selected()), 1);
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

function define(item) {
  if (item?.type !== "node") return;
  if (item !== selected()) select(placeOf(item));
  const [definition] = place ? drawing.paths.definitions(place) : [];
  if (definition) jump(definition);
  else if (item.inside !== null) openBox(item);
}

function choose(item) {
  select(placeOf(item));
  // On a phone the details unfold over part of the stage, and a fitted sheet cannot be read.
  if (place && inspector.folds && (camera.zoom < LEGIBLE || !camera.sees(areaOf(item))))
    frame(true);
}

// What each key does, given the box that has the focus. Some keys mean something else in a control.
const SELECTING_KEYS = { enter: choose, " ": choose };
const PANNING_KEYS = {
  arrowleft: () => camera.pan(PAN_STEP, 0),
  arrowright: () => camera.pan(-PAN_STEP, 0),
  arrowup: () => camera.pan(0, PAN_STEP),
  arrowdown: () => camera.pan(0, -PAN_STEP),
};
const OTHER_KEYS = {
  "+": () => zoomBy(ZOOM_STEP),
  "=": () => zoomBy(ZOOM_STEP),
  "-": () => zoomBy(1 / ZOOM_STEP),
  0: fit,
  1: read,
  d: (item) => define(item ?? selected()),
  backspace: back,
  i: () => {
    inspector.unfold(true);
    byId("details").focus();
  },
  "/": () => search.input.focus(),
  escape: () => (document.activeElement.closest("aside") ? focusOn(selected()) : select(null)),
};

function press(event) {
  const { target, key = "" } = event;
  if (!drawing || byId("inside").open || target === search.input) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const item = drawing.itemAt(target);
  const keys = {
    ...(item && SELECTING_KEYS),
    ...(!target.closest("input, select, #details, #problems") && PANNING_KEYS),
    ...OTHER_KEYS,
  };
  const action = keys[key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action(item);
}

let firstClickOnStage = false;

function click({ target, detail }) {
  if (detail < 2) firstClickOnStage = stage.contains(target);
  // The second click of a pair lands on the poster if the first one hid a button, such as Back.
  if (!drawing || camera.dragged || !firstClickOnStage || !stage.contains(target)) return;
  // The first may also have moved the sheet, so the second one trusts the selection.
  if (detail === 2) define(selected());
  else if (detail < 2 && (place || drawing.itemAt(target))) choose(drawing.itemAt(target));
}

const BUTTONS = {
  fit,
  read,
  back,
  clear: () => select(null),
  dismiss: () => notify(""),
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
addEventListener("click", click, { capture: true });
stage.addEventListener("keyup", ({ key, target }) => {
  const item = key === "Tab" && drawing?.itemAt(target);
  if (item) camera.reveal(areaOf(item));
});
// A phone is turned, or a pane opens: a selection that was in sight stays so.
camera.keep = () => place && areaOf(drawing.firstBox(selected()));
