// Starts the page.

const message = JSON.parse(byId("message").textContent);

if ("live" in document.documentElement.dataset) {
  addEventListener("popstate", () => drawing && followLive());
  startLive(message);
} else {
  addEventListener("popstate", () => follow(true));
  data = message.data;
  document.body.classList.add("ready");
  const names = data.sheets.map((sheet) => sheet.variant);
  listVariants(names, (variant) => redraw(sheetOf(variant)));
  follow(false);
}
