// The page's state: the drawing of one variant, and a place in it. All that is on show follows
// from those two, and the address holds both.
//
// A jump to a definition is an entry in the browser's history. Its state holds the path that it
// came `from`, and the `journey` that it belongs to. A link starts a journey, and within one, going
// back does not undo a change of variant.

const stage = byId("stage");
const camera = new Camera(stage, byId("sheet"), byId("zoom"));
const inspector = new Inspector({ setPlace, visit, visitItem, jump, open: openBox, address });
const search = new Search(visit, placeOf);
let data = null;
let drawing = null;
let place = null;
let journey = null;

const selected = () => place && drawing.find(place.id);

function address() {
  return addressOf(drawing.sheet.variant, place);
}

/** The call of an item that is nearest to where the reader is. */
function placeOf(item) {
  return item && drawing.paths.nearest(item, place?.trail);
}

function draw(sheet) {
  if (sheet === drawing?.sheet) return;
  drawing = new Drawing(sheet, byId("sheet"));
  drawing.colour(byId("colour").value);
  search.use(drawing);
  camera.size = { width: sheet.width, height: sheet.height };
  document.title = byId("title").title = byId("title").textContent = sheet.model.title;
  showVariant(sheet.variant);
}

/** Shows a place, and says nothing. */
function display(next) {
  place = next;
  const definitions = place && !place.inside ? drawing.paths.definitions(place) : [];
  drawing.light(
    selected(),
    definitions.map(({ id }) => drawing.find(id)),
  );
  drawing.recaption(place);
  inspector.show(drawing, place);
  const { from } = history.state ?? {};
  const origin = from && drawing.find(locate({ call: from }, drawing).place?.id ?? {});
  const away = from && (place?.inside || from !== pathOf(place?.trail ?? []));
  byId("back").hidden = !away;
  byId("back-label").textContent = `Back to ${origin ? drawing.titleOf(origin) : from}`;
  camera.top = EDGE + byId("back").offsetHeight;
}

function remember(state) {
  history.replaceState({ ...history.state, journey, ...state }, "", address());
}

function setPlace(next) {
  display(next);
  remember();
}

function select(next) {
  setPlace(next);
  notify("");
  inspector.unfold(Boolean(place) && !place.inside); // a panel needs the room itself
  byId("details").scrollTop = 0;
  const item = selected();
  if (!item) return announce("Selection cleared");
  const others = drawing.occurrences(item).length;
  const count = counted(others, place.inside ? "caller" : "other occurrence");
  const name = [drawing.titleOf(item), pathOf(place.trail)].filter(Boolean).join(", ");
  announce([`Selected ${name}.`, ...item.description, others ? `${count}.` : ""].join(" "));
}

/** Selects a place and brings it into view. */
function visit(next, glide = true) {
  select(next);
  frame(glide);
  focusOn(selected());
}

function visitItem(item) {
  visit(placeOf(item));
}

/** Shows the selection at a size that can be read. */
function frame(glide) {
  const item = selected();
  if (item) camera.show(areaOf(item), areaOf(drawing.firstBox(item)), glide);
  else camera.fit(glide);
}

function focusOn(item) {
  // Tab goes on from a panel to its first box.
  if (item?.type === "panel") item.element.tabIndex = -1;
  (item?.element ?? stage).focus({ preventScroll: true });
}

function jump(definition) {
  remember({ position: camera.position, variant: drawing.sheet.variant });
  history.pushState({ from: pathOf(place.trail) }, "");
  visit(definition);
}

function back() {
  if (!byId("back").hidden) history.back();
}

/** The variant that the history's present entry asks for, if any. */
function variantAskedFor() {
  const onward = journey && history.state?.journey === journey;
  return onward ? drawing.sheet.variant : readAddress().variant;
}

const lacking = (name) => `${drawing.sheet.model.title} has no \`${name}\`.`;
const sheetOf = (variant) => data.sheets.find((sheet) => sheet.variant === variant);

/** Goes where the address says: at the start, and after back, forward or a link. */
function follow(glide) {
  const variant = variantAskedFor();
  const { position, variant: positionedIn } = history.state ?? {};
  journey = history.state?.journey ?? Math.random();
  draw(sheetOf(variant) ?? sheetOf(data.variant));
  const found = locate(readAddress(), drawing);
  const shown = drawing.sheet.variant;
  if (found.place) select(found.place);
  else display(null);
  history.replaceState({ ...history.state, journey }, "");
  notify(
    variant &&
      variant !== shown &&
      `There is no variant \`${variant}\` here, so this is \`${shown}\`.`,
    found.name && !found.place && lacking(found.name),
  );
  if (glide && position && positionedIn === shown) camera.move(position, glide);
  else frame(glide);
  if (place) focusOn(selected());
}

/** Changes to another variant, or to a newer drawing of this one, and stays on the same path. */
function redraw(sheet) {
  const name = place && pathOf(place.trail);
  const wanted = place ? { [place.inside ? "inside" : "call"]: name } : {};
  const switched = sheet.variant !== drawing.sheet.variant;
  const focused = drawing.itemAt(document.activeElement) ?? drawing.lostFocus;
  draw(sheet);
  display(locate(wanted, drawing).place);
  remember();
  notify(name && !place && lacking(name));
  camera.adapt();
  if (switched && place && !camera.fitted) frame(false);
  if (focused) focusOn(drawing.find({ [focused.type]: focused.id }));
  const { title, parameters, flops } = sheet.model;
  announce(`${title}: ${parameters.short} parameters, ${flops.short} FLOPs`);
}

/** Shows the steps that a closed box hides. */
function openBox(box) {
  fill(byId("inside-title"), box.title);
  fill(byId("steps"), parseSvg(drawing.sheet.insides[box.inside]));
  byId("inside").showModal();
}

/** Says above the poster why it is not what was asked for. */
function notify(...sentences) {
  const text = sentences.filter(Boolean).join(" ");
  fill(byId("notice-text"), prose(text));
  byId("notice").hidden = !text;
}
