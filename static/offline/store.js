// The copies of models on this device, by task: a record in localStorage and a graph in a cache.
// A copy that has ended keeps only { task, title, ended }, which says why.
export const FORMAT = 1;
const PREFIX = "conferra-copy-";
const GRAPHS = "conferra-graphs";
// Clocks are corrected by this much in the ordinary way.
const CLOCK_SLACK_MS = 5 * 60_000;

const addressOf = (copy) => `/offline/graphs/${copy.sha256}`;

export function copyFor(task) {
  const copy = JSON.parse(localStorage.getItem(PREFIX + task));
  if (!copy || copy.format === FORMAT) return copy;
  return { task, title: copy.title, ended: "This copy belongs to another release of the page." };
}

export const copies = () =>
  Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).sort().map((key) => copyFor(key.slice(PREFIX.length)));

const save = (copy) => localStorage.setItem(PREFIX + copy.task, JSON.stringify({ ...copy, format: FORMAT }));

// The portal says how long is left, so the device's clock need not be right, only steady.
export function confirm(copy, secondsLeft) {
  save({ ...copy, seen: Date.now(), ends: Date.now() + 1000 * secondsLeft, isClockBack: false });
}

export const isUsable = (copy) => Boolean(copy) && !copy.ended && !copy.isClockBack;

export async function followClock(expired) {
  for (const { task } of copies()) {
    const [copy, now] = [copyFor(task), Date.now()];
    if (!copy || copy.ended) continue;
    if (now >= copy.ends) await end(copy, expired);
    else save({ ...copy, seen: Math.max(copy.seen, now), isClockBack: copy.isClockBack || now < copy.seen - CLOCK_SLACK_MS });
  }
}

export async function end({ task, title }, reason) {
  save({ task, title, ended: reason });
  await sweep();
}

export async function remove(task) {
  localStorage.removeItem(PREFIX + task);
  await sweep();
}

// Also between this browser's tabs, a graph is never swept before its record is written.
const withGraphs = (work) => navigator.locks.request(GRAPHS, async () => work(await caches.open(GRAPHS)));

export const sweep = () =>
  withGraphs(async (cache) => {
    const used = copies().map(addressOf);
    for (const request of await cache.keys()) if (!used.includes(new URL(request.url).pathname)) await cache.delete(request);
  });

export async function keep(copy, graph) {
  await withGraphs(async (cache) => {
    await cache.put(addressOf(copy), new Response(graph));
    confirm(copy, copy.seconds_left);
  });
  await sweep();
}

export async function graphOf(copy) {
  return (await caches.match(addressOf(copy), { cacheName: GRAPHS }))?.blob();
}
