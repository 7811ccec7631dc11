import { byId, element, fill, say } from "../cases/dom.js";
import { Library } from "./library.js";
import { showModels } from "./models.js";
import { read, stopEngine } from "./reader.js";
import { Result } from "./result.js";
import { copies, copyFor, isUsable, sweep } from "./store.js";

const REFRESH_MS = 60_000;
const GONE = "This model can no longer be used, so its opinion is not shown. The list of models says why.";

const setup = JSON.parse(byId("setup").textContent);
const library = new Library(setup);
const result = new Result(setup);
// Only the answer to the latest question is shown.
let question = 0;
let lastUse = Date.now();
// It stays chosen while its model is away, or the next image would be judged for another task.
let chosenTask = "";

const stands = (copy) => isUsable(copyFor(copy.task)) && copyFor(copy.task).sha256 === copy.sha256;

function clear(problem = "") {
  question++;
  result.clear();
  byId("working").hidden = true;
  say(byId("unreadable"), problem);
}

async function ask(files) {
  if (files.length !== 1) return clear("Give one image at a time.");
  if (!byId("task").value) return clear("Choose a task first.");
  clear();
  const asked = question;
  lastUse = Date.now();
  byId("working").hidden = false;
  try {
    const copy = await library.usable(byId("task").value);
    if (asked !== question) return;
    const answer = copy && (await read(files[0], copy, setup.reading));
    if (asked !== question) return;
    if (!answer || !stands(copy)) return clear(GONE);
    byId("working").hidden = true;
    result.show({ ...answer, copy });
  } catch (error) {
    if (asked === question) clear(error.message);
  }
}

function show() {
  showModels(library);
  const usable = copies().filter(isUsable).map(({ task, title }) => [task, title]);
  chosenTask ||= usable[0]?.[0] ?? "";
  const choices = usable.some(([task]) => task === chosenTask) ? usable : [["", "Choose a task"], ...usable];
  fill(byId("task"), choices, () => choices.map(([value, title]) => element("option", { value, selected: value === chosenTask }, title)));
  if (result.shown && !stands(result.shown.copy)) clear(GONE);
  if (!usable.length) stopEngine();
  byId("asking").hidden = !usable.length;
}

function refresh() {
  // As in the portal, a patient's image does not stay on a screen that nobody uses.
  if (Date.now() - lastUse > setup.idle_minutes * 60_000) clear();
  if (!document.hidden) library.refresh().catch(fail);
}

const fail = (error) => say(byId("trouble"), `This browser does not let the page keep its files, so it cannot work offline. ${error.message}`);

async function install() {
  const { serviceWorker } = navigator;
  let wasControlled = Boolean(serviceWorker.controller);
  serviceWorker.addEventListener("controllerchange", () => {
    const isBusy = result.shown || !byId("working").hidden || library.progress.size;
    if (wasControlled && !isBusy) location.reload();
    byId("updated").hidden = !wasControlled;
    wasControlled = true;
  });
  const registration = (await serviceWorker.getRegistration()) ?? (await serviceWorker.register("/offline/service-worker.js"));
  // Without a network this fails, and the kept release stays.
  const update = () => registration.update().catch(() => {});
  addEventListener("online", update);
  document.addEventListener("visibilitychange", update);
  if (registration.active) update();
  registration.installing?.addEventListener("statechange", ({ target }) => {
    if (target.state === "redundant" && !registration.active) fail(new Error("Check the connection and the free space, then reload."));
  });
}

function start() {
  library.addEventListener("change", show);
  byId("choose").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", ({ target }) => {
    if (target.files.length) ask([...target.files]);
    target.value = "";
  });
  // An opinion must never stand under another task's name.
  byId("task").addEventListener("change", ({ target }) => {
    chosenTask = target.value;
    clear();
    show();
  });
  byId("clear").addEventListener("click", () => {
    clear();
    byId("choose").focus();
  });
  byId("reload").addEventListener("click", () => location.reload());
  byId("models").addEventListener("click", ({ target }) => {
    const task = target.closest("li")?.dataset.task;
    if (target.value === "Remove") library.remove(task);
    if (target.value !== "Download") return;
    navigator.storage.persist?.();
    library.fetch(library.offers.find((offer) => offer.task === task));
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    if (!byId("asking").hidden) ask([...event.dataTransfer.files]);
  });
  for (const name of ["pointerdown", "keydown", "wheel"]) addEventListener(name, () => (lastUse = Date.now()), { capture: true, passive: true });
  for (const name of ["online", "offline"]) addEventListener(name, refresh);
  addEventListener("storage", show);
  document.addEventListener("visibilitychange", refresh);
  setInterval(refresh, REFRESH_MS);
  refresh();
  return Promise.all([install(), sweep()]);
}

if (navigator.serviceWorker && navigator.locks && globalThis.OffscreenCanvas) start().catch(fail);
else say(byId("trouble"), "This page needs HTTPS and a current browser, outside a private window.");
