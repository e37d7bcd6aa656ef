// Saves the poster as it was drawn, without the page's marks.

const PNG_SCALE = 2;
const CANVAS_SIDE = 16384; // the most that every desktop browser allows
const CANVAS_AREA = 8192 * 8192;

/** The sheet's SVG with the fonts put back, which is the file that `nnspec render` writes. */
function standalone(sheet) {
  return sheet.svg.replace("<style>\n", (opening) => opening + byId("fonts").textContent);
}

function downloadSvg(sheet) {
  save(new Blob([standalone(sheet)], { type: "image/svg+xml" }), `${sheet.name}.svg`);
}

async function downloadPng(sheet) {
  const { width, height } = sheet;
  const scale = Math.min(
    PNG_SCALE,
    CANVAS_SIDE / Math.max(width, height),
    Math.sqrt(CANVAS_AREA / (width * height)),
  );
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(standalone(sheet))}`;
  await image.decode();
  const size = { width: Math.floor(width * scale), height: Math.floor(height * scale) };
  const canvas = element("canvas", size);
  canvas.getContext("2d")?.drawImage(image, 0, 0, size.width, size.height);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve));
  if (blob) save(blob, `${sheet.name}.png`);
  else alert("This browser cannot make so large a PNG. Download the SVG instead.");
}

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  announce(`Downloading ${name}`);
}
