// An image under a clinician's hands: its window, zoom and measurements, shown in one or more panes.
// Events: "box" when one has been drawn, "point" for a click, "step" to move through a stack.
import { clamp } from "./dom.js";
import { followKeys, followPointers } from "./gestures.js";
import { Pane } from "./pane.js";
import { boxBetween, paint } from "./scan.js";
import { bindTools, showTools } from "./tools.js";

const ZOOM_RANGE = [0.5, 60];

export class Stage extends EventTarget {
  scan = null;
  picture = document.createElement("canvas");
  panes = [];
  view = { x: 0, y: 0, zoom: 1 };
  tool = "pan";
  opacity = 1;
  outlines = [];
  // A detector's boxes.
  marks = [];
  blackBoxes = [];
  ruler = null;
  sketch = null;
  isStack = false;
  showsCrosshair = false;
  isInverted = false;
  // Given where a drag begins and the pane's scale, it may answer { move(point), drop() } and so take the drag.
  grab = () => null;
  // Null until the clinician sets one, which then holds for every slice.
  #chosenWindow = null;
  #isPainted = false;
  #frame = null;

  constructor(root) {
    super();
    this.root = root;
    this.surface = root.querySelector(".panes");
    this.setPanes([{}]);
    followPointers(this);
    followKeys(this);
    bindTools(this);
  }

  get window() {
    return this.#chosenWindow ?? this.scan.window;
  }

  show(scan) {
    if (scan === this.scan) return;
    const isSameSize = scan?.width === this.scan?.width && scan?.height === this.scan?.height;
    Object.assign(this, { scan, ruler: null, sketch: null });
    if (scan && !isSameSize) this.fit();
    this.#repaint();
  }

  setPanes(contents) {
    while (this.panes.length > contents.length) this.panes.pop().remove();
    while (this.panes.length < contents.length) {
      this.panes.push(new Pane(this));
      this.surface.append(this.panes.at(-1).node);
    }
    this.surface.dataset.panes = contents.length;
    contents.forEach((content, index) => (this.panes[index].content = content));
    this.redraw();
  }

  setTool(tool) {
    Object.assign(this, { tool, sketch: null, showsCrosshair: false });
    this.redraw();
  }

  setWindow(window) {
    this.#chosenWindow = window && { centre: window.centre, width: Math.max(window.width, 1) };
    this.#repaint();
  }

  // In shares of the width, so that it feels the same at any bit depth.
  nudgeWindow(wider, higher) {
    const { centre, width } = this.window;
    this.setWindow({ centre: centre + higher * Math.max(width, 16), width: width * Math.exp(2 * wider) });
  }

  invert() {
    this.isInverted = !this.isInverted;
    this.#repaint();
  }

  fit() {
    this.view = { x: this.scan.width / 2, y: this.scan.height / 2, zoom: 1 };
    this.redraw();
  }

  reset() {
    Object.assign(this, { isInverted: false, ruler: null, sketch: null });
    this.setWindow(null);
    this.fit();
  }

  // With room around the box, so that its neighbours show.
  zoomTo(box) {
    const zoom = Math.min(this.scan.width / box.width, this.scan.height / box.height) / 2.5;
    this.view = { x: box.x + box.width / 2, y: box.y + box.height / 2, zoom: clamp(zoom, 1, ZOOM_RANGE[1]) };
    this.redraw();
  }

  zoomBy(factor, fixed = this.view) {
    const zoom = clamp(this.view.zoom * factor, ...ZOOM_RANGE);
    const pull = 1 - this.view.zoom / zoom;
    this.view.zoom = zoom;
    this.panBy((fixed.x - this.view.x) * pull, (fixed.y - this.view.y) * pull);
  }

  panBy(across, down) {
    this.view.x = clamp(this.view.x + across, 0, this.scan.width);
    this.view.y = clamp(this.view.y + down, 0, this.scan.height);
    this.redraw();
  }

  get isDrawingTool() {
    return this.tool === "ruler" || this.tool === "box";
  }

  draft(from, to) {
    this[this.tool === "ruler" ? "ruler" : "sketch"] = { from, to };
    this.redraw();
  }

  finishDraft() {
    const box = this.sketch && boxBetween(this.scan, this.sketch.from, this.sketch.to);
    this.sketch = null;
    if (box) this.tell("box", box);
    this.redraw();
  }

  tell(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }

  // The picture through the current window. It is repainted only when someone looks.
  currentPicture() {
    if (!this.#isPainted) paint(this.picture, this.scan, this.window, this.scan.inverted !== this.isInverted);
    this.#isPainted = true;
    return this.picture;
  }

  redraw() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (this.scan) this.currentPicture();
      for (const pane of this.panes) pane.draw();
      showTools(this);
    });
  }

  #repaint() {
    this.#isPainted = false;
    this.redraw();
  }
}
