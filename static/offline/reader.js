// The page's side of the worker, and the graph's answer in the portal's words.
import { graphOf } from "./store.js";

const FAILED = "This device could not read the image or run the model, perhaps for lack of memory. Close other pages and try again, or use the portal.";

let engine = null;

export function stopEngine() {
  engine?.worker.terminate();
  engine?.settle({});
  engine = null;
}

// One file at a time.
export async function read(file, copy, rules) {
  const graph = await graphOf(copy);
  if (!graph) throw new Error("The browser has cleared this model from its storage. Download it again.");
  if (engine?.sha256 !== copy.sha256 || engine.isBusy) stopEngine();
  engine ??= { sha256: copy.sha256, worker: new Worker(new URL("engine.js", import.meta.url), { type: "module" }) };
  const used = Object.assign(engine, { isBusy: true });
  const { image, answer, refusal } = await new Promise((settle) => {
    used.settle = settle;
    used.worker.onmessage = ({ data }) => settle(data);
    used.worker.onerror = () => settle({});
    used.worker.postMessage({ file, rules, graph, expected: copy.sha256 });
  });
  used.isBusy = false;
  if (answer) return { image, opinion: worded(answer, image, copy) };
  if (!refusal && used === engine) stopEngine();
  throw new Error(refusal ?? FAILED);
}

function worded(answer, { width, height }, { labels, sentences }) {
  const [status, sentence] = sentences[Number(answer.sentence[0])];
  const ranked = [...labels.keys()].sort((a, b) => answer.probabilities[b] - answer.probabilities[a]);
  const [called, inPlay] = [answer.called, answer.in_play].map((flags) => ranked.filter((index) => flags[index]).map((index) => labels[index]));
  const slots = { called: called.join(", "), in_play: inPlay.join(", "), width, height };
  const words = sentence.replace(/\{(called|in_play|width|height)\}/g, (_, name) => slots[name]);
  if (status === "declined") return { status, words, called: [] };
  const area = answer.maps.length / labels.length;
  return {
    status,
    words,
    called,
    labels_in_play: inPlay,
    unfamiliar: Boolean(answer.unfamiliar[0]),
    probabilities: Object.fromEntries(ranked.map((index) => [labels[index], answer.probabilities[index]])),
    maps: new Map(labels.map((label, index) => [label, answer.maps.subarray(index * area, (index + 1) * area)])),
    explained: [...called, ...inPlay, labels[ranked[0]]][0],
  };
}
