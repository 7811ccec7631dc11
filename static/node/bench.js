// Reviewing and labelling, one image after another. Every change is saved at once, and can be undone.
import { askForBoxes } from "../cases/blackout.js";
import { byId, say } from "../cases/dom.js";
import { bindShortcuts } from "../cases/shortcuts.js";
import { Stage } from "../cases/stage.js";
import { Drawing } from "./drawing.js";
import { Queue } from "./queue.js";
import { inPixels, inShares, opposite, showRecord, showValues } from "./record.js";

const setup = JSON.parse(byId("setup").textContent);
const { task } = setup;
const hasFindings = task.kind === "several-labels";
const hasBoxes = task.kind === "boxes";
const stage = new Stage(byId("viewer"));
const queue = new Queue(setup.ids, setup.position);
const boxNames = hasBoxes ? Object.fromEntries(task.abnormal.map((name) => [task.labels.indexOf(name), name])) : null;
const drawing = byId("drawn") && new Drawing(stage, boxNames, saveDrawn);
const undoable = [];
// The image on the screen. Null while one loads, so that no key can label an image that nobody has seen.
let record = null;
let unanswered = 0;

function show(isOtherImage = false) {
  byId("position").textContent = `${(queue.position + 1).toLocaleString("en")} of ${queue.ids.length.toLocaleString("en")}`;
  byId("previous").disabled = queue.position === 0;
  byId("next").disabled = queue.position === queue.ids.length - 1;
  byId("undo").disabled = !undoable.length;
  byId("details").inert = !record;
  byId("room").dataset.image = record?.id ?? "";
  if (!record) return;
  showRecord(record, task, setup.suggestions[record.id]);
  if (isOtherImage) showValues(record);
  const drawn = hasBoxes ? (record.boxes ?? []) : [record.region].filter(Boolean);
  drawing?.show(drawn.map((box) => inPixels(box, stage.scan)), isOtherImage);
}

async function goTo(position) {
  drawing?.flush();
  // Leaving a field saves it, which must happen while its image is still the current one.
  if (byId("values")?.contains(document.activeElement)) document.activeElement.blur();
  queue.position = position;
  record = null;
  const slow = setTimeout(() => !record && clear("Loading the image…"), 150);
  try {
    const loaded = await queue.load();
    if (position !== queue.position) return;
    stage.show(loaded.scan);
    stage.reset();
    record = loaded.record;
    say(byId("image-state"), "");
    history.replaceState(null, "", location.href.replace(/\/images\/(\d+\/)?/, `/images/${record.id}/`));
    show(true);
  } catch (error) {
    if (position === queue.position) clear(`The image could not be loaded. ${error.message}`);
  } finally {
    clearTimeout(slow);
  }
}

function clear(why) {
  stage.show(null);
  say(byId("image-state"), why);
  for (const id of ["standing", "headline"]) say(byId(id), "");
  show();
}

function step(by) {
  if (queue.ids[queue.position + by] !== undefined) goTo(queue.position + by);
}

// The page goes on at once, and comes back to the image if the change is refused.
async function save(change, { andGoOn = false, isUndo = false } = {}) {
  if (!record) return;
  const [{ id }, { position }] = [record, queue];
  const undo = { position, change: opposite(change, record, task) };
  if (!isUndo && undo.change) undoable.push(undo);
  // A key that comes before the answer builds on this change.
  if (!isUndo) record = { ...record, ...change, values: { ...record.values, ...change.values } };
  if (!isUndo && ("label" in change || change.boxes)) record.origin = "person";
  const answer = queue.change(id, change);
  const isLast = position === queue.ids.length - 1;
  unanswered++;
  if (andGoOn && !isLast) step(1);
  try {
    const fresh = await answer.finally(() => unanswered--);
    if (record?.id === id && !unanswered) record = fresh;
    const what = "state" in change ? fresh.state : "values" in change ? "values saved" : fresh.words;
    byId("saved").textContent = `Image ${position + 1}: ${what}${isUndo ? " again" : ""}.${andGoOn && isLast ? " That was the last." : ""}`;
    show();
  } catch (error) {
    if (undoable.includes(undo)) undoable.splice(undoable.indexOf(undo), 1);
    queue.forget(id);
    say(byId("problem"), `Image ${position + 1} was not changed. ${error.message}`);
    await goTo(position);
  }
}

function saveDrawn(boxes) {
  const shares = boxes.map((box) => inShares(box, stage.scan));
  save(hasBoxes ? { boxes: shares } : { region: shares[0] ?? null });
}

function chooseLabel(index) {
  if (hasFindings) return save({ label: (record.label ?? 0) ^ (1 << index) });
  const needsDrawing = hasBoxes ? index in boxNames && !record.boxes?.length : task.wants_crop && !record.region;
  save({ label: index }, { andGoOn: !needsDrawing });
  if (needsDrawing) stage.setTool("box");
}

function accept() {
  const question = "This image may have burned-in text. Accept it as it is, with nothing in it that names the patient?";
  if (!record.has_text || confirm(question)) save({ state: "accepted" }, { andGoOn: record.state === "quarantined" });
}

async function blackOut() {
  const { id } = record;
  const answer = await askForBoxes(stage.scan);
  if (!answer || record?.id !== id) return;
  await save({ black_out: answer.boxes.map((box) => box.split(",").map(Number)) });
  queue.forget(id);
  await goTo(queue.position);
}

async function undo() {
  drawing?.flush();
  const { position, change } = undoable.at(-1);
  await goTo(position);
  if (!record || queue.position !== position) return;
  undoable.pop();
  await save(change, { isUndo: true });
  if (record) showValues(record);
}

function onButton(id, action) {
  byId(id).addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button || !record) return;
    say(byId("problem"), "");
    action(Number(button.value));
  });
}

byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
onButton("labels", chooseLabel);
onButton("confirm", () => save({ label: record.label ?? 0 }, { andGoOn: true }));
onButton("accept", accept);
onButton("reject", () => save({ state: "rejected" }, { andGoOn: true }));
onButton("black-out", blackOut);
onButton("undo", undo);
byId("values")?.addEventListener("submit", (event) => event.preventDefault());
byId("values")?.addEventListener("change", ({ target }) => {
  say(byId("problem"), "");
  save({ values: { [target.dataset.variable]: target.value } });
});
// A key that is held down must not decide on image after image.
const mayRepeat = (event) => event.key.length > 1 || "bn[]+=-".includes(event.key) || event.target.matches("input");
addEventListener("keydown", (event) => event.repeat && !mayRepeat(event) && event.stopPropagation(), true);
addEventListener("beforeunload", (event) => {
  drawing?.flush();
  if (unanswered) event.preventDefault();
});
bindShortcuts({
  escape: () => stage.setTool("pan"),
  ...(drawing && { e: () => drawing.chooseNext(), delete: () => drawing.removeChosen(), backspace: () => drawing.removeChosen() }),
});
if (drawing) stage.setTool("box");
goTo(queue.position);
