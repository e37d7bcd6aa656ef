// A live page holds one variant, and follows the server's events for it. docs/page.md lists them.

let events = null;
let takenAs = null; // the stream that brought the poster on show
let followsAddress = true; // the next poster opens where the address says

/** Asks the server for a variant, now and after every save. */
function listen(variant) {
  events?.close();
  events = new EventSource(variant ? `events?${new URLSearchParams({ variant })}` : "events");
  events.onopen = () => showConnection(true);
  events.onerror = () => showConnection(false);
  events.onmessage = (event) => receive(JSON.parse(event.data));
}

function showConnection(open) {
  byId("connection").textContent = open ? "Live" : "Disconnected";
  byId("connection").classList.toggle("connected", open);
  byId("offline").hidden = open;
  document.body.classList.toggle("offline", !open);
}

function receive(message) {
  if (message.draft) return showDraft(message.draft);
  const { problems = [], error, variants = [], broken = [], wanted } = message;
  listVariants(variants, listen, broken);
  if (message.data) take(message.data);
  const stale = Boolean(drawing) && (message.stale || !message.data);
  const outcome = drawing ? stale && "Showing the last good poster" : "No poster yet";
  showProblems(error ? [{ severity: "error", message: error }, ...problems] : problems, outcome);
  document.body.classList.toggle("stale", stale);
  for (const control of document.querySelectorAll("header :is(button, input, select)")) {
    control.disabled = !drawing;
  }
  if (!drawing) return;
  showVariant(data.variant);
  if (wanted && wanted !== data.variant) {
    const reason = variants.includes(wanted)
      ? `The variant \`${wanted}\` has errors`
      : `The spec has no variant \`${wanted}\``;
    notify(`${reason}, so this is \`${data.variant}\`.`);
  }
}

function take(fresh) {
  const same = !drawing?.svg.ariaBusy && JSON.stringify(fresh) === JSON.stringify(data);
  if (!same) data = fresh;
  document.documentElement.dataset.theme = data.theme;
  document.body.classList.add("ready");
  if (followsAddress) follow(false);
  else if (!same) redraw(data.sheets[0]);
  else if (takenAs !== events.url) notify(""); // the reader has settled for the variant on show
  [followsAddress, takenAs] = [false, events.url];
}

/** The new picture, which comes a moment before all that is known of it. */
function showDraft({ svg, width, height }) {
  if (!drawing) return;
  drawing.draft(svg);
  document.body.classList.remove("stale");
  camera.size = { width, height };
  camera.adapt();
}

function startLive(message) {
  const { variant } = readAddress();
  listen(variant);
  if (!variant || variant === message.data?.variant) receive(message);
}

/** After back, forward or a link. */
function followLive() {
  const variant = variantAskedFor();
  followsAddress = Boolean(variant) && variant !== data.variant;
  if (followsAddress) listen(variant);
  else follow(true);
}
