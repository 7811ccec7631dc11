// A case's scans and heatmap layers, fetched once and kept while there is room.
import { request } from "./api.js";
import { scanFrom } from "./scan.js";

const MAX_SCAN_PIXELS = 100e6;
const MAX_LAYERS = 200;

// `get` never waits. It gives what is there, and `onLoad` is called when there is more.
class Shelf {
  #entries = new Map();

  constructor(room, onLoad) {
    Object.assign(this, { room, onLoad });
  }

  get(key, size, load) {
    const entry = this.#entries.get(key) ?? this.#start(size, load);
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    let used = [...this.#entries.values()].reduce((sum, each) => sum + each.size, 0);
    for (const [oldKey, old] of this.#entries) {
      if (used <= this.room || old === entry) break;
      this.#entries.delete(oldKey);
      used -= old.size;
    }
    return entry;
  }

  forgetFailures() {
    for (const [key, entry] of this.#entries) if (entry.error) this.#entries.delete(key);
  }

  #start(size, load) {
    const entry = { size, value: null, error: null };
    load()
      .then((value) => (entry.value = value), (error) => (entry.error = error))
      .then(this.onLoad);
    return entry;
  }
}

export class CaseImages {
  constructor(caseId, onLoad) {
    this.caseId = caseId;
    this.scans = new Shelf(MAX_SCAN_PIXELS, onLoad);
    this.layers = new Shelf(MAX_LAYERS, onLoad);
  }

  scan(image) {
    const load = () => request(`${this.caseId}/images/${image.id}/pixels/`).then(scanFrom);
    return this.scans.get(`${image.id} ${image.times_blacked_out}`, image.width * image.height, load);
  }

  // Large images are left out: they would push the one on the screen off the shelf.
  prefetch(images) {
    for (const image of images) if (image.width * image.height < MAX_SCAN_PIXELS / 20) this.scan(image);
  }

  layer(overlay) {
    return this.layers.get(overlay.id, 1, async () => {
      const response = await request(`${this.caseId}/overlays/${overlay.id}/layer/`);
      return createImageBitmap(await response.blob());
    });
  }

  forgetFailures() {
    this.scans.forgetFailures();
    this.layers.forgetFailures();
  }
}

export function drawThumbnail(canvas, picture, box, layer) {
  const scale = Math.min(canvas.width / box.width, canvas.height / box.height);
  const [width, height] = [box.width * scale, box.height * scale];
  const place = [(canvas.width - width) / 2, (canvas.height - height) / 2, width, height];
  const pen = canvas.getContext("2d");
  pen.reset();
  if (!picture) return;
  pen.drawImage(picture, box.x, box.y, box.width, box.height, ...place);
  pen.globalAlpha = 0.7;
  if (layer) pen.drawImage(layer, ...place);
}
