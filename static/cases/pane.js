// One view of the stage's image. Panes share the stage's zoom and position, which links them.
import { element, say } from "./dom.js";
import { aspectOf, boxBetween, lengthText } from "./scan.js";

const INK = "#ffd166";
const MARK_INK = "#5ef2d6";
const SIDES = ["left", "right", "top", "bottom"];

export class Pane {
  // { caption, layer, box }, where the layer is a heatmap to be stretched over the box.
  content = {};

  constructor(stage) {
    this.stage = stage;
    this.canvas = element("canvas");
    this.caption = element("span", { className: "caption" });
    this.edges = SIDES.map((side) => element("span", { className: `edge at-${side}` }));
    this.frame = element("div", { className: "frame" }, this.canvas, ...this.edges);
    // The caption lies above the image, where it cannot hide a side marker.
    this.node = element("div", { className: "pane" }, this.caption, this.frame);
    this.resizes = new ResizeObserver(() => stage.redraw());
    this.resizes.observe(this.frame);
  }

  remove() {
    this.resizes.disconnect();
    this.node.remove();
  }

  // Screen pixels for one image pixel, across and down.
  get scale() {
    const { scan, view } = this.stage;
    const aspect = aspectOf(scan);
    const fit = Math.min(this.frame.clientWidth / scan.width, this.frame.clientHeight / (scan.height * aspect));
    return { x: fit * view.zoom, y: fit * view.zoom * aspect };
  }

  toImage({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const { scale, stage: { view } } = this;
    return { x: view.x + (clientX - left - width / 2) / scale.x, y: view.y + (clientY - top - height / 2) / scale.y };
  }

  #toScreen({ x, y }) {
    const { scale, stage: { view } } = this;
    return [this.frame.clientWidth / 2 + (x - view.x) * scale.x, this.frame.clientHeight / 2 + (y - view.y) * scale.y];
  }

  #rectangle(box) {
    return [...this.#toScreen(box), box.width * this.scale.x, box.height * this.scale.y];
  }

  draw() {
    const { scan, picture, outlines, marks, blackBoxes } = this.stage;
    const { caption, layer, box } = this.content;
    this.canvas.width = this.frame.clientWidth * devicePixelRatio;
    this.canvas.height = this.frame.clientHeight * devicePixelRatio;
    this.caption.textContent = caption ?? "Image";
    SIDES.forEach((side, index) => say(this.edges[index], scan?.edges?.[index]));
    if (!scan) return;
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(picture, ...this.#rectangle({ x: 0, y: 0, width: scan.width, height: scan.height }));
    if (layer) this.#drawLayer(pen, layer, box);
    for (const black of blackBoxes) pen.fillRect(...this.#rectangle(black));
    for (const outline of [...outlines, ...blackBoxes]) this.#outline(pen, outline);
    for (const mark of marks) this.#drawMark(pen, mark);
    this.#drawTools(pen);
    if (scan.spacing_mm) this.#drawScaleBar(pen);
  }

  #drawLayer(pen, layer, box) {
    pen.save();
    pen.globalAlpha = this.stage.opacity;
    if (this.stage.scan.is_colour) {
      // A stain fades as the map comes up, as in exports. This is saturate(1 - opacity), which Safari's canvas lacks.
      Object.assign(pen, { globalCompositeOperation: "saturation", fillStyle: "#808080" });
      pen.fillRect(...this.#rectangle(box));
      pen.globalCompositeOperation = "source-over";
    }
    pen.drawImage(layer, ...this.#rectangle(box));
    pen.restore();
  }

  #outline(pen, box) {
    const rectangle = this.#rectangle(box);
    pen.beginPath();
    pen.rect(...rectangle);
    stroke(pen, box.isChosen ? INK : "#dfe8f5", box.isChosen ? 2.5 : 1);
    if (box.text) write(pen, box.text, rectangle[0] + 3, rectangle[1] + (box.isNamedAbove ? -6 : 14));
  }

  // Dashed, unlike a region that someone drew, and named above the box, where the words hide none of it.
  #drawMark(pen, mark) {
    const [x, y, width, height] = this.#rectangle(mark);
    pen.beginPath();
    pen.rect(x, y, width, height);
    pen.setLineDash([7, 4]);
    stroke(pen, MARK_INK, 2);
    pen.setLineDash([]);
    write(pen, `${mark.number} ${mark.label}`, x, y - 6);
  }

  #drawTools(pen) {
    const { scan, ruler, sketch, view, showsCrosshair } = this.stage;
    const box = sketch && boxBetween(scan, sketch.from, sketch.to);
    if (box) this.#outline(pen, { ...box, isChosen: true });
    if (ruler) {
      const [from, to] = [this.#toScreen(ruler.from), this.#toScreen(ruler.to)];
      line(pen, from, to);
      for (const end of [from, to]) cross(pen, end, 4);
      write(pen, lengthText(scan, ruler.from, ruler.to), to[0] + 8, to[1] - 8);
    }
    if (showsCrosshair) cross(pen, this.#toScreen(view), 12);
  }

  #drawScaleBar(pen) {
    const perMillimetre = this.scale.x / this.stage.scan.spacing_mm[1];
    const longest = this.frame.clientWidth / 4 / perMillimetre;
    const power = 10 ** Math.floor(Math.log10(longest));
    const length = [5, 2, 1].map((digit) => digit * power).find((each) => each <= longest);
    if (!length) return;
    const y = this.frame.clientHeight - 10;
    line(pen, [10, y], [10 + length * perMillimetre, y], "#fff");
    write(pen, `${Number(length.toPrecision(1))} mm`, 10, y - 7);
  }
}

// Everything is edged in black, so that it shows on bone as well as on air.
function stroke(pen, colour, width) {
  Object.assign(pen, { strokeStyle: "#000", lineWidth: width + 2 }).stroke();
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
}

function line(pen, from, to, colour = INK) {
  pen.beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  stroke(pen, colour, 1.5);
}

function cross(pen, [x, y], size) {
  line(pen, [x - size, y], [x + size, y]);
  line(pen, [x, y - size], [x, y + size]);
}

function write(pen, text, x, y) {
  Object.assign(pen, { font: "600 13px system-ui", strokeStyle: "#000", lineWidth: 3, fillStyle: "#fff" });
  const room = pen.canvas.clientWidth;
  const left = x > room ? x : Math.min(x, room - pen.measureText(text).width - 4);
  pen.strokeText(text, left, y);
  pen.fillText(text, left, y);
}
