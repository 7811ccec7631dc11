// The boxes on a stage, which a pointer or the keyboard can add, move, resize and delete. All are in pixels.
import { byId, clamp, element, fill } from "../cases/dom.js";
import { boxBetween } from "../cases/scan.js";

const REACH_PIXELS = 10;
const SAVE_AFTER_MS = 400;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const cornersOf = ({ x, y, width, height }) => [
  { x, y }, { x: x + width, y }, { x: x + width, y: y + height }, { x, y: y + height },
];

export class Drawing {
  #boxes = [];
  #chosen = -1;
  #unsaved = null;
  #list = byId("drawn");

  // `names` maps the labels that a box may have to their names. Without it there is one box, the region.
  constructor(stage, names, save) {
    Object.assign(this, { stage, names, save });
    stage.grab = (point, scale) => this.#grab(point, scale);
    stage.addEventListener("box", ({ detail }) => this.#add(detail));
    this.#list.addEventListener("focusin", ({ target }) => this.#choose(Number(target.closest("li").dataset.index)));
    this.#list.addEventListener("click", ({ target }) => target.matches(".danger") && this.#remove(target.closest("li").dataset.index));
    this.#list.addEventListener("change", ({ target }) => this.#alter({ label: Number(target.value) }, true));
    this.#list.addEventListener("keydown", (event) => this.#nudge(event));
  }

  show(boxes, isOtherImage) {
    if (isOtherImage) this.#chosen = -1;
    if (this.#unsaved && !isOtherImage) return;
    this.#boxes = boxes;
    this.#draw();
  }

  // Saves now what the arrow keys have moved.
  flush() {
    if (!this.#unsaved) return;
    clearTimeout(this.#unsaved);
    this.#unsaved = null;
    this.save(this.#boxes);
  }

  chooseNext() {
    this.#list.children[(this.#chosen + 1) % this.#boxes.length]?.firstChild.focus();
  }

  removeChosen() {
    if (this.#boxes[this.#chosen]) this.#remove(this.#chosen);
  }

  #add(box) {
    const label = this.#boxes[this.#chosen]?.label ?? Number(Object.keys(this.names ?? {})[0]);
    this.#boxes = this.names ? [...this.#boxes, { ...box, label }] : [box];
    this.#chosen = this.#boxes.length - 1;
    this.#changed(true);
  }

  #remove(index) {
    if (this.#list.contains(document.activeElement)) this.stage.surface.focus();
    this.#boxes = this.#boxes.toSpliced(index, 1);
    this.#chosen = -1;
    this.#changed(true);
  }

  #choose(index) {
    this.#chosen = index;
    this.#draw();
  }

  #alter(changes, isFinished) {
    this.#boxes = this.#boxes.with(this.#chosen, { ...this.#boxes[this.#chosen], ...changes });
    this.#changed(isFinished);
  }

  #changed(isFinished) {
    clearTimeout(this.#unsaved);
    this.#unsaved = setTimeout(() => {});
    this.#draw();
    if (isFinished) this.flush();
  }

  #moved(box, across, down) {
    const { width, height } = this.stage.scan;
    return { x: clamp(Math.round(box.x + across), 0, width - box.width), y: clamp(Math.round(box.y + down), 0, height - box.height) };
  }

  #nudge(event) {
    const arrow = ARROWS[event.key];
    if (!arrow || !event.target.matches("li > :first-child")) return;
    event.preventDefault();
    const [box, { scan }] = [this.#boxes[this.#chosen], this.stage];
    const [across, down] = arrow.map((sign) => sign * (event.shiftKey ? 1 : Math.ceil(scan.width / 100)));
    const corner = { x: box.x + box.width + across, y: box.y + box.height + down };
    const isTurnedOver = corner.x < box.x || corner.y < box.y;
    this.#alter(event.altKey ? !isTurnedOver && boxBetween(scan, box, corner) : this.#moved(box, across, down));
    this.#unsaved = setTimeout(() => this.flush(), SAVE_AFTER_MS);
  }

  // While drawing, only a box's edge takes hold, so that another can begin inside it.
  #grab(point, scale) {
    if (!["pan", "box"].includes(this.stage.tool)) return null;
    const isWithin = (box, margin) =>
      Math.abs(point.x - box.x - box.width / 2) < box.width / 2 + margin / scale.x &&
      Math.abs(point.y - box.y - box.height / 2) < box.height / 2 + margin / scale.y;
    const isHit = (box) => isWithin(box, REACH_PIXELS) && (this.stage.tool === "pan" || !isWithin(box, -REACH_PIXELS));
    const [box] = this.#boxes.filter(isHit).sort((a, b) => a.width * a.height - b.width * b.height);
    if (!box) return null;
    this.#choose(this.#boxes.indexOf(box));
    // A small box must not be all corners.
    const reach = Math.min(REACH_PIXELS, (box.width * scale.x) / 3, (box.height * scale.y) / 3);
    const isNear = ({ x, y }) => Math.hypot((x - point.x) * scale.x, (y - point.y) * scale.y) < reach;
    const corner = cornersOf(box).findIndex(isNear);
    const fixed = corner >= 0 && cornersOf(box)[(corner + 2) % 4];
    const { scan } = this.stage;
    const placed = (to) => (fixed ? boxBetween(scan, fixed, to) : this.#moved(box, to.x - point.x, to.y - point.y));
    // A key may have brought up another image in the middle of the drag.
    return { move: (to) => scan === this.stage.scan && this.#boxes[this.#chosen] && this.#alter(placed(to)), drop: () => this.flush() };
  }

  #draw() {
    const nameOf = (box, index) => (this.names ? `${index + 1} ${this.names[box.label]}` : "Region");
    this.stage.outlines = this.#boxes.map((box, index) => ({ ...box, text: nameOf(box, index), isNamedAbove: true, isChosen: index === this.#chosen }));
    this.stage.redraw();
    fill(this.#list, this.#boxes.length, () => this.#boxes.map((_, index) => this.#row(index)));
    this.#boxes.forEach((box, index) => {
      const [button, select] = this.#list.children[index].children;
      button.textContent = `${nameOf(box, index)}: ${box.width} × ${box.height} at ${box.x}, ${box.y}`;
      button.ariaPressed = index === this.#chosen;
      select.value = box.label;
    });
  }

  #row(index) {
    const choices = Object.entries(this.names ?? {}).map(([value, name]) => element("option", { value }, name));
    const row = element(
      "li",
      {},
      element("button", { type: "button", className: "quiet" }),
      element("select", { ariaLabel: `Label of box ${index + 1}`, hidden: choices.length < 2 }, ...choices),
      element("button", { type: "button", className: "quiet danger" }, "Delete"),
    );
    row.dataset.index = index;
    return row;
  }
}
