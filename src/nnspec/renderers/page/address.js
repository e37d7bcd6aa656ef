// The address of a place: `#variant=t&call=backbone.b3` for a box, and `inside=` for a definition.

function addressOf(variant, place) {
  const fields = new URLSearchParams({ variant });
  if (place) fields.set(place.inside ? "inside" : "call", pathOf(place.trail));
  return `${location.href.split("#")[0]}#${fields}`;
}

function readAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** What an address names, and its place if it has one. `node` and `panel` take the SVG's ids. */
function locate({ call, inside, node, panel }, drawing) {
  const path = call ?? inside;
  if (path !== undefined) {
    const trail = drawing.paths.walk(path);
    return { name: path, place: trail && drawing.paths.placeAt(trail, call === undefined) };
  }
  const item = drawing.find({ node, panel });
  return { name: node ?? panel, place: item && drawing.paths.nearest(item) };
}
