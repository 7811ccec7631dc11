// An opinion and its image, in the reading room's viewer.
import { byId, element, say } from "../cases/dom.js";
import { Stage } from "../cases/stage.js";
import { showProbabilities, showVerdict } from "../cases/verdict.js";
import { fromBase64 } from "./bytes.js";

const EIGHT_BIT = { centre: 128, width: 256 };

export class Result {
  // { image, opinion, copy }
  shown = null;
  #stage = new Stage(byId("viewer"));

  constructor({ palette, colours }) {
    this.palette = new Uint32Array(fromBase64(palette).buffer);
    byId("ramp").style.backgroundImage = `linear-gradient(to right, ${colours.join(",")})`;
    byId("label").addEventListener("change", () => this.#explain());
    byId("opacity").addEventListener("input", () => this.#fade());
    byId("probabilities").addEventListener("click", ({ target }) => {
      if (!target.matches("button")) return;
      byId("label").value = target.value;
      this.#explain();
    });
    this.#fade();
  }

  show(shown) {
    const { image, opinion, copy } = (this.shown = shown);
    const caveats = copy.caveats.filter((caveat) => caveat !== opinion.words);
    showVerdict({ ...copy, caveats, status: opinion.status, statement: opinion.words, urgency: urgencyOf(opinion, copy), regions: [], unread: 0 });
    say(byId("model"), copy.model);
    byId("room").hidden = byId("clear").hidden = false;
    byId("explaining").hidden = !opinion.maps;
    byId("label").replaceChildren(...copy.labels.map((label) => element("option", { value: label, selected: label === opinion.explained }, label)));
    this.#stage.show({ ...image, is_colour: image.channels === 3, window: EIGHT_BIT, inverted: false });
    this.#stage.reset();
    this.#explain();
  }

  clear() {
    this.shown = null;
    byId("room").hidden = byId("clear").hidden = true;
    say(byId("headline"), "");
    this.#stage.show(null);
    this.#stage.picture.width = 0;
    this.#stage.setPanes([{}]);
  }

  #explain() {
    const { image, opinion, copy } = this.shown;
    const label = byId("label").value;
    const findings = copy.has_findings && opinion.probabilities && findingsOf(opinion);
    showProbabilities({}, { opinion: { ...opinion, findings } }, "", copy.abnormal, label);
    const map = opinion.maps?.get(label);
    byId("no-support").hidden = !map || map.some((value) => value > 0);
    const box = { x: 0, y: 0, width: image.width, height: image.height };
    this.#stage.setPanes([map ? { caption: `Class activation for ${label}`, layer: this.#layerOf(map), box } : {}]);
  }

  #layerOf(map) {
    const side = Math.sqrt(map.length);
    const colours = Uint32Array.from(map, (value) => this.palette[Math.round(255 * value)]);
    const canvas = element("canvas", { width: side, height: side });
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(colours.buffer), side), 0, 0);
    return canvas;
  }

  #fade() {
    this.#stage.opacity = byId("opacity").valueAsNumber;
    this.#stage.redraw();
  }
}

// These two only name, for the reading room's modules, what the graph has decided.
function urgencyOf({ status, called }, { abnormal }) {
  if (called.some((label) => abnormal.includes(label))) return "Abnormal";
  return { opinion: "No sign", uncertain: "No verdict", declined: "Not judged" }[status];
}

function findingsOf({ probabilities, called, labels_in_play: open }) {
  const names = new Set([...called, ...open, ...Object.keys(probabilities)]);
  const callOn = (name) => (called.includes(name) ? "suggested" : open.includes(name) ? "no verdict" : "no sign");
  return Object.fromEntries([...names].map((name) => [name, { call: callOn(name), probability: probabilities[name] }]));
}
