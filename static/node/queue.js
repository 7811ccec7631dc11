// The images that a person works through. Neighbours are fetched ahead, so that a key shows the next at once.
import { requestUrl } from "../cases/api.js";
import { scanFrom } from "../cases/scan.js";

const [BEHIND, AHEAD] = [1, 3];

export class Queue {
  #loading = new Map();
  // Changes go one after another, and a record is read only after those before it.
  #changes = Promise.resolve();

  constructor(ids, position) {
    Object.assign(this, { ids, position });
  }

  get id() {
    return this.ids[this.position];
  }

  // Resolves to { record, scan }.
  load() {
    const near = this.ids.slice(Math.max(this.position - BEHIND, 0), this.position + AHEAD + 1);
    for (const id of this.#loading.keys()) if (!near.includes(id)) this.#loading.delete(id);
    for (const id of [this.id, ...near]) {
      if (this.#loading.has(id)) continue;
      this.#loading.set(id, this.#fetch(id));
      this.#loading.get(id).catch(() => this.forget(id));
    }
    return this.#loading.get(this.id);
  }

  forget(id) {
    this.#loading.delete(id);
  }

  // Resolves to the image's new record.
  change(id, json) {
    const answer = this.#changes.then(async () => (await requestUrl(`/images/${id}`, { method: "POST", json })).json());
    this.#changes = answer.catch(() => {});
    this.#loading.get(id)?.then(async (loaded) => (loaded.record = await answer)).catch(() => {});
    return answer;
  }

  async #fetch(id) {
    const [record, scan] = await Promise.all([
      this.#changes.then(async () => (await requestUrl(`/images/${id}`)).json()),
      requestUrl(`/images/${id}/pixels`).then(scanFrom),
    ]);
    return { record, scan };
  }
}
