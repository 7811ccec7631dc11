// Keeps the copies on this device in step with the portal. Event: "change".
import { downloadGraph, issueCopy, listOffers, megabytes, standingOf } from "./portal.js";
import * as store from "./store.js";

// Each renewal is a line in the audit log.
const RENEW_AFTER_MS = 24 * 3600_000;
const UNHURRIED_MS = 20_000;

export class Library extends EventTarget {
  state = "asking";
  offers = [];
  // By task: { activity, share } while it is being fetched, and why that failed.
  progress = new Map();
  problems = new Map();

  constructor(sentences) {
    super();
    this.sentences = sentences;
  }

  // Null unless the copy may give an opinion now.
  async usable(task) {
    await this.#check(task);
    this.#tell();
    const copy = store.copyFor(task);
    return store.isUsable(copy) ? copy : null;
  }

  async refresh() {
    await store.followClock(this.sentences.expired);
    this.#tell();
    const [listing] = await Promise.all([listOffers(), ...store.copies().map(({ task }) => this.#check(task, UNHURRIED_MS))]);
    Object.assign(this, listing);
    for (const copy of this.state === "open" ? store.copies() : []) {
      const offer = this.offers.find(({ task }) => task === copy.task);
      // A clinician of another hospital may have logged in, for whom another model is live.
      if (!copy.ended && copy.model !== offer?.model) await store.end(copy, this.sentences.replaced);
      if (offer && !offer.obstacle && !this.problems.has(copy.task) && isDue(store.copyFor(copy.task))) this.fetch(offer);
    }
    this.#tell();
  }

  async fetch(offer) {
    const { task } = offer;
    if (this.progress.has(task)) return;
    const report = (activity, share) => {
      this.progress.set(task, { activity, share });
      this.#tell();
    };
    this.problems.delete(task);
    report("Asking the portal…", 0);
    let copy;
    try {
      copy = await issueCopy(offer, report);
      if (copy.format !== store.FORMAT) throw new Error("This page is older than the portal. Reload it.");
      if (await store.graphOf(copy)) store.confirm(copy, copy.seconds_left);
      else await store.keep(copy, await downloadGraph(copy, report));
    } catch (error) {
      this.problems.set(task, explain(error, copy));
    }
    this.progress.delete(task);
    this.#tell();
  }

  async remove(task) {
    this.problems.delete(task);
    await store.remove(task);
    this.#tell();
  }

  async #check(task, patience) {
    const asked = store.copyFor(task);
    if (!asked || asked.ended) return;
    const standing = await standingOf(asked, patience);
    const isKept = await store.graphOf(asked);
    // It may have been removed or renewed meanwhile.
    if (store.copyFor(task)?.lease === asked.lease) {
      if (standing?.reason) await store.end(asked, standing.reason);
      else if (!isKept) await store.end(asked, "The browser cleared this model from its storage.");
      else if (standing) store.confirm(asked, standing.seconds_left);
    }
    await store.followClock(this.sentences.expired);
  }

  #tell() {
    this.dispatchEvent(new Event("change"));
  }
}

function isDue(copy) {
  if (copy?.ended) return !navigator.connection?.saveData;
  return Boolean(copy) && copy.ends - Date.now() < 1000 * copy.seconds_left - RENEW_AFTER_MS;
}

function explain(error, copy) {
  if (error.name === "QuotaExceededError") return `This device has no room for the model's ${megabytes(copy.size)}. Free some space, or remove another model.`;
  return error instanceof TypeError ? "The connection to the portal was lost. Try again." : error.message;
}
