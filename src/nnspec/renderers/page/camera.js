// Pan and zoom. A point p of the sheet shows at p × zoom + (x, y) on the stage.

const MOST_ZOOM = 4;
const LEGIBLE = 0.85; // the least zoom for a jump: the smallest text is then 10 pixels
const EDGE = 20;
const TOOLBAR = 64; // the strip at the foot of the stage that the toolbar covers
const CLICK_SLACK = 5; // a press that moves further is a drag

class Camera {
  x = 0;
  y = 0;
  zoom = 1;
  size = { width: 1, height: 1 };
  top = EDGE; // more, while a control covers the top of the stage
  fitted = false; // a fitted sheet stays so when the stage changes size
  dragged = false;
  keep = () => null; // gives the area that should stay in sight when the stage changes size
  #lastRoom = null;
  #pointers = new Map();
  #pressed = null;

  constructor(stage, sheet, readout) {
    Object.assign(this, { stage, sheet, readout });
    stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    stage.addEventListener("pointerdown", (event) => this.#press(event));
    addEventListener("pointermove", (event) => this.#drag(event));
    addEventListener("pointerup", (event) => this.#release(event));
    addEventListener("pointercancel", (event) => this.#release(event));
    new ResizeObserver(() => this.#resized()).observe(stage);
  }

  get position() {
    return { x: this.x, y: this.y, zoom: this.zoom };
  }

  /** The part of the stage that nothing covers. */
  get room() {
    const width = Math.max(1, this.stage.clientWidth - 2 * EDGE);
    const height = Math.max(1, this.stage.clientHeight - this.top - TOOLBAR);
    return { width, height, x: EDGE + width / 2, y: this.top + height / 2 };
  }

  /** Goes as near to a position as leaves some of the sheet in sight. */
  move({ x, y, zoom }, glide = false) {
    const { clientWidth, clientHeight } = this.stage;
    this.x = clamp(x, 2 * EDGE - this.size.width * zoom, clientWidth - 2 * EDGE);
    this.y = clamp(y, 2 * EDGE - this.size.height * zoom, clientHeight - 2 * EDGE);
    this.zoom = zoom;
    this.fitted = false;
    const offset = `translate(${Math.round(this.x)}px, ${Math.round(this.y)}px)`;
    this.sheet.classList.toggle("gliding", glide);
    this.sheet.style.transform = `${offset} scale(${zoom})`;
    // Marks grow as the sheet shrinks, so that they still show from afar.
    this.sheet.style.setProperty("--weight", clamp(Math.round(1.2 / zoom) / 2, 1, 2.5));
    this.readout.textContent = `${Math.round(zoom * 100)}%`;
  }

  pan(right, down) {
    this.move({ x: this.x + right, y: this.y + down, zoom: this.zoom });
  }

  /** Zooms about a point of the stage, which stays still. */
  zoomTo(wanted, about = this.room, glide = false) {
    const zoom = clamp(wanted, Math.min(0.1, this.#zoomFor(this.size) / 2), MOST_ZOOM);
    const ratio = zoom / this.zoom;
    const x = about.x - (about.x - this.x) * ratio;
    this.move({ x, y: about.y - (about.y - this.y) * ratio, zoom }, glide);
  }

  fit(glide = true) {
    this.centre({ x: 0, y: 0, ...this.size }, this.#zoomFor(this.size), glide);
    this.fitted = true;
  }

  /** After the sheet has changed size. */
  adapt() {
    if (this.fitted) this.fit(false);
    else this.pan(0, 0); // brings a sheet that has shrunk back into sight
  }

  /** Shows an area at a size that can be read. If it is too large, then its top, above `start`. */
  show(area, start, glide = true) {
    const zoom = Math.max(this.#zoomFor(area), LEGIBLE);
    const width = Math.min(area.width, this.room.width / zoom);
    const height = Math.min(area.height, this.room.height / zoom);
    const x = clamp(start.x + (start.width - width) / 2, area.x, area.x + area.width - width);
    const y = Math.max(area.y, Math.min(start.y, start.y + start.height - height));
    this.centre({ x, y, width, height }, zoom, glide);
  }

  /** Whether all of an area is in sight. */
  sees(area, room = this.room) {
    const { zoom } = this;
    const within = (offset, start, length, middle, span) =>
      Math.abs(offset + (start + length / 2) * zoom - middle) <= (span - length * zoom) / 2 + 1;
    return (
      within(this.x, area.x, area.width, room.x, room.width) &&
      within(this.y, area.y, area.height, room.y, room.height)
    );
  }

  /** Pans to an area, unless it is in sight already. */
  reveal(area) {
    if (!this.sees(area)) this.centre(area, this.zoom);
  }

  /** Puts an area as near to the middle as it can go without baring the desk. */
  centre(area, zoom, glide = true) {
    const { room, size } = this;
    const offset = (start, length, whole, middle, span) => {
      const reach = Math.min(span / zoom, whole) / 2;
      return middle - clamp(start + length / 2, reach, whole - reach) * zoom;
    };
    const x = offset(area.x, area.width, size.width, room.x, room.width);
    const y = offset(area.y, area.height, size.height, room.y, room.height);
    this.move({ x, y, zoom }, glide);
  }

  #resized() {
    const [area, before] = [this.keep(), this.#lastRoom];
    this.#lastRoom = this.room;
    if (this.fitted) this.fit(false);
    else if (area && before && this.sees(area, before)) this.reveal(area);
  }

  #zoomFor({ width, height }) {
    return Math.min(1, this.room.width / width, this.room.height / height);
  }

  #point(event) {
    const { left, top } = this.stage.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
    const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) return this.pan(-across, -down);
    // A trackpad's pinch comes as small steps with Ctrl held.
    const step = clamp(down * (event.ctrlKey ? 0.01 : 0.002), -0.4, 0.4);
    this.zoomTo(this.zoom * Math.exp(-step), this.#point(event));
  }

  #press(event) {
    if (event.button === 2) return;
    this.#pressed = this.#point(event);
    this.#pointers.set(event.pointerId, this.#pressed);
    this.dragged = this.#pointers.size > 1;
  }

  #drag(event) {
    if (!this.#pointers.has(event.pointerId)) return;
    const point = this.#point(event);
    this.dragged ||= Math.hypot(point.x - this.#pressed.x, point.y - this.#pressed.y) > CLICK_SLACK;
    if (!this.dragged) return;
    const before = this.#grip();
    this.#pointers.set(event.pointerId, point);
    const after = this.#grip();
    this.stage.classList.add("dragging");
    this.pan(after.x - before.x, after.y - before.y);
    if (before.spread) this.zoomTo((this.zoom * after.spread) / before.spread, after);
  }

  #release(event) {
    this.#pointers.delete(event.pointerId);
    if (this.#pointers.size) return;
    this.stage.classList.remove("dragging");
    setTimeout(() => (this.dragged = false)); // after the click that ends the drag
  }

  /** The middle of the fingers, and how far apart they are. */
  #grip() {
    const [a, b = a] = this.#pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
  }
}
