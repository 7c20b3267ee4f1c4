// The frame under the user's hand: mouse, pen and touch become strokes, zoom and pan.

import { byId } from "./dom.js";
import { Viewport } from "./viewport.js";

const MAX_POINTS = 20000; // the server's limit
const SNAP_PIXELS = 12; // on screen: a click this near a polygon's first corner closes it

export class Stage {
  /** `brush()` gives the tool, size, class and colour, or null. `finished` takes each stroke. */
  constructor(brush, finished) {
    this.brush = brush;
    this.finished = finished;
    this.node = byId("stage");
    this.viewport = new Viewport(this.node, byId("sheet"));
    this.pointers = new Map(); // each one that is down, with its latest event
    this.gesture = null; // "stroke", "corner" or "move"
    this.draft = this.hover = null;
    this.isPanning = this.isReady = false;

    const picture = byId("picture");
    picture.onload = () => {
      this.viewport.fit(picture.naturalWidth, picture.naturalHeight);
      byId("drawing").setAttribute(
        "viewBox",
        `0 0 ${picture.naturalWidth} ${picture.naturalHeight}`,
      );
      this.isReady = true;
    };
    this.node.onpointerdown = (event) => this.press(event);
    this.node.onpointermove = (event) => this.move(event);
    this.node.onpointerup = this.node.onpointercancel = (event) => this.release(event);
    this.node.onpointerleave = () => this.hoverAt(null);
    // Otherwise Chromium takes a quick stroke for a fling, and the next tap only ends that.
    this.node.addEventListener("touchmove", (event) => event.preventDefault());
    this.node.oncontextmenu = (event) => event.preventDefault();
    this.node.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    byId("finish-polygon").onclick = () => this.finishPolygon();
    byId("cancel-polygon").onclick = () => this.cancel();
    byId("zoom-in").onclick = () => this.viewport.zoomBy(1.5);
    byId("zoom-out").onclick = () => this.viewport.zoomBy(1 / 1.5);
    byId("zoom-fit").onclick = () => this.viewport.fit();
  }

  open(pictureAddress) {
    this.cancel();
    this.isReady = false; // or a stroke meant for the old picture would land on the new frame
    byId("picture").src = pictureAddress;
  }

  setPanning(isPanning) {
    this.isPanning = isPanning;
    this.node.classList.toggle("panning", isPanning);
  }

  /** Strokes that the picture of the mask does not show yet. */
  showPending(strokes) {
    byId("pending").replaceChildren(...strokes.map(shapeOf));
  }

  press(event) {
    if (event.target.closest("button")) return;
    const isPenDown = [...this.pointers.values()].some((other) => other.pointerType === "pen");
    if (isPenDown) return; // the hand that holds it
    document.activeElement.blur();
    this.node.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    if (this.pointers.size > 1 || this.isPanning || event.button !== 0) {
      if (this.gesture === "stroke") this.cancel(); // it was the first finger of two
      this.gesture = "move";
      return;
    }
    const brush = this.isReady && this.brush();
    if (!brush) return;
    this.gesture = brush.tool === "polygon" ? "corner" : "stroke";
    if (this.gesture === "stroke")
      this.draft = { ...brush, points: [this.viewport.toFrame(event)] };
    this.draw();
  }

  move(event) {
    const last = this.pointers.get(event.pointerId);
    if (last) this.pointers.set(event.pointerId, event);
    if (last && this.gesture === "move") {
      const other = [...this.pointers.values()].find((each) => each !== event);
      const share = other ? 0.5 : 1;
      if (other)
        this.viewport.zoomBy(apart(event, other) / apart(last, other), between(last, other));
      this.viewport.panBy(
        share * (event.clientX - last.clientX),
        share * (event.clientY - last.clientY),
      );
    } else if (last && this.gesture === "stroke") {
      const steps = event.getCoalescedEvents?.() ?? [];
      for (const step of steps.length ? steps : [event]) this.extend(this.viewport.toFrame(step));
    }
    this.hoverAt(event.pointerType === "touch" ? null : this.viewport.toFrame(event));
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId)) return;
    const gesture = this.gesture;
    if (!this.pointers.size) this.gesture = null;
    if (gesture === "stroke") {
      if (event.type === "pointerup") this.finish();
      else this.cancel();
    } else if (gesture === "corner" && event.type === "pointerup") {
      this.addCorner(this.viewport.toFrame(event));
    }
  }

  scroll(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    // A pinch on a touchpad comes as small steps with Ctrl.
    const exponent = Math.max(-0.4, Math.min(0.4, -pixels / (event.ctrlKey ? 100 : 400)));
    this.viewport.zoomBy(Math.exp(exponent), event);
    this.hoverAt(this.viewport.toFrame(event));
  }

  extend(point) {
    if (distance(point, this.draft.points.at(-1)) >= 0.5) this.draft.points.push(point);
    if (this.draft.points.length === MAX_POINTS) {
      this.finished(this.draft);
      this.draft = { ...this.draft, points: [point] };
    }
  }

  /** A click on the first corner closes the polygon, and so does a second one on the last. */
  addCorner(point) {
    const corners = this.draft?.points ?? [];
    const isNear = (corner, pixels) => distance(point, corner) * this.viewport.scale < pixels;
    if (corners.length && (isNear(corners[0], SNAP_PIXELS) || isNear(corners.at(-1), 4))) {
      this.finishPolygon();
    } else {
      this.draft = { ...this.brush(), points: [...corners, point] };
      this.draw();
    }
  }

  get hasPolygon() {
    return this.draft?.tool === "polygon";
  }

  removeCorner() {
    if (!this.hasPolygon) return;
    this.draft.points.pop();
    if (this.draft.points.length) this.draw();
    else this.cancel();
  }

  finishPolygon() {
    if (this.hasPolygon && this.draft.points.length >= 3) this.finish();
  }

  finish() {
    const stroke = this.draft;
    this.cancel();
    this.finished(stroke);
  }

  cancel() {
    this.draft = this.gesture = null;
    this.draw();
  }

  hoverAt(point) {
    this.hover = point;
    this.draw();
  }

  draw() {
    const { draft, hover } = this;
    let shapes = draft ? [shapeOf(draft)] : [];
    if (this.hasPolygon) {
      const points = hover ? [...draft.points, hover] : draft.points;
      const pixel = 1 / this.viewport.scale;
      shapes = [
        svg("polygon", { points, fill: draft.color, "fill-opacity": 0.45 }),
        shapeOf({ color: draft.color, points, size: 2 * pixel }),
        ...draft.points.map(([cx, cy]) => svg("circle", { cx, cy, r: 4 * pixel, fill: "#fff" })),
      ];
    }
    byId("draft").replaceChildren(...shapes);
    byId("polygon-actions").hidden = !this.hasPolygon;
    byId("finish-polygon").disabled = !(draft?.points.length >= 3);
    const brush = hover && !this.isPanning && this.brush();
    const [cx, cy] = hover ?? [0, 0];
    const r = brush && brush.tool !== "polygon" ? brush.size / 2 : 0;
    setAttributes(byId("cursor"), { cx, cy, r });
  }
}

function shapeOf({ tool, points, size, color }) {
  if (tool === "polygon") return svg("polygon", { points, fill: color });
  const stroke = tool === "eraser" ? "#ffffff80" : color;
  return svg("polyline", {
    points: [points[0], ...points],
    fill: "none",
    stroke,
    "stroke-width": size,
  });
}

function svg(tag, attributes) {
  return setAttributes(document.createElementNS(byId("drawing").namespaceURI, tag), attributes);
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);
const apart = (one, other) =>
  Math.max(1, distance([one.clientX, one.clientY], [other.clientX, other.clientY]));
const between = (one, other) => ({
  clientX: (one.clientX + other.clientX) / 2,
  clientY: (one.clientY + other.clientY) / 2,
});
