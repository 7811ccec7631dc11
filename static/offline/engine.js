// The worker that reads a file and runs the model's graph on it. The graph makes every decision.
import { sha256 } from "./bytes.js";
import { Refusal } from "./containers.js";
import { decode } from "./decoding.js";
import * as ort from "./vendor/onnxruntime-web/ort.wasm.bundle.min.mjs";

const MOST_THREADS = 4;
const OUTPUTS = ["sentence", "probabilities", "called", "in_play", "maps", "unfamiliar"];

ort.env.wasm.numThreads = crossOriginIsolated ? Math.min(MOST_THREADS, navigator.hardwareConcurrency) : 1;

// The page starts another worker for another model.
let session;

async function load(graph, expected) {
  const bytes = new Uint8Array(await graph.arrayBuffer());
  if ((await sha256(bytes)) !== expected) throw new Refusal("The model on this device is damaged. Remove it and download it again.");
  return ort.InferenceSession.create(bytes, { logSeverityLevel: 3 });
}

async function read({ file, rules, graph, expected }) {
  const image = await decode(file, rules);
  session ??= await load(graph, expected);
  const inputs = {
    pixels: new ort.Tensor("uint8", image.pixels, [image.height, image.width, image.channels]),
    is_synthetic: new ort.Tensor("bool", [image.isSynthetic], []),
  };
  const outputs = await session.run(inputs, OUTPUTS);
  return { image, answer: Object.fromEntries(OUTPUTS.map((name) => [name, outputs[name].data])) };
}

addEventListener("message", async ({ data }) => {
  try {
    const result = await read(data);
    postMessage(result, [result.image.pixels.buffer]);
  } catch (error) {
    if (error instanceof Refusal) return postMessage({ refusal: error.message });
    console.error(error);
    postMessage({});
  }
});
