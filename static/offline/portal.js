// Every request that this page makes. No image ever reaches this module.
import { sha256 } from "./bytes.js";

const API = "/api/v1/offline/";
// A network that swallows requests must not hold up an opinion.
const PATIENCE_MS = 2500;
const LISTING_MS = 15_000;
const POLL_MS = 700;
// These requests must not keep a login alive.
const UNATTENDED = { "X-Background": "1" };

let csrfToken = "";

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;

// Null if the portal cannot be reached. A proxy's or a hotspot's page is no answer.
export async function standingOf(copy, patience = PATIENCE_MS) {
  const options = { headers: { "X-Lease": copy.lease }, credentials: "omit", signal: AbortSignal.timeout(patience) };
  const standing = await fetch("/offline/standing/", options).then((response) => response.json()).catch(() => null);
  return Number.isFinite(standing?.seconds_left) ? standing : null;
}

// The state is "open", "closed" to whoever is not logged in as a clinician, or "away".
export async function listOffers() {
  try {
    const response = await fetch(API, { headers: UNATTENDED, signal: AbortSignal.timeout(LISTING_MS) });
    if ([401, 403].includes(response.status)) return { state: "closed", offers: [] };
    const { offers, csrf_token } = await response.json();
    csrfToken = csrf_token;
    return { state: "open", offers: [...offers] };
  } catch {
    return { state: "away", offers: [] };
  }
}

async function request(address, options) {
  const response = await fetch(address, options);
  if (response.ok) return response;
  if (response.status === 401) throw new Error("Your login has ended. Log in again.");
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The portal answered with error ${response.status}. Try again later.`);
}

// `report` is told what is being done, and the share that is done.
export async function issueCopy(offer, report) {
  const headers = { ...UNATTENDED, "Content-Type": "application/json", "X-CSRFToken": csrfToken };
  for (;;) {
    const response = await request(API, { method: "POST", headers, body: JSON.stringify({ model: offer.model }) });
    const answer = await response.json();
    if (response.status === 201) return { ...answer, task: offer.task, title: offer.title };
    report(`The portal is preparing this model, once for everyone. ${answer.activity}…`, answer.percent / 100);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

export async function downloadGraph(copy, report) {
  const reader = (await request(`${API}${copy.model}/graph/`, { headers: UNATTENDED })).body.getReader();
  const graph = new Uint8Array(copy.size);
  for (let size = 0, piece; (piece = (await reader.read()).value) && size + piece.length <= copy.size; ) {
    graph.set(piece, size);
    size += piece.length;
    report(`Downloading ${megabytes(copy.size)}…`, size / copy.size);
  }
  if ((await sha256(graph)) !== copy.sha256) throw new Error("The download arrived damaged, and was not kept. Try again.");
  return graph;
}
