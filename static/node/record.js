// What the archive says about one image, in words and in the viewer's units.
import { byId, element, fill, say } from "../cases/dom.js";
import { variableFields } from "../cases/variables.js";

const TONES = { quarantined: "warn", rejected: "bad" };

// The archive keeps a box as its label, centre and size, in shares of the image.
export function inPixels([label, x, y, width, height], scan) {
  const [left, top] = [Math.round((x - width / 2) * scan.width), Math.round((y - height / 2) * scan.height)];
  const [right, bottom] = [Math.round((x + width / 2) * scan.width), Math.round((y + height / 2) * scan.height)];
  return { label, x: left, y: top, width: right - left, height: bottom - top };
}

export function inShares({ label = 0, x, y, width, height }, scan) {
  return [label, (x + width / 2) / scan.width, (y + height / 2) / scan.height, width / scan.width, height / scan.height];
}

// The change that undoes this one, or null for pixels that were blacked out.
export function opposite(change, record, task) {
  const isPersons = record.origin === "person";
  if ("label" in change || "boxes" in change) {
    const label = isPersons ? record.label : null;
    return task.kind === "boxes" ? { boxes: isPersons ? record.boxes : null, label } : { label };
  }
  if ("region" in change) return { region: record.region };
  if ("state" in change) return { state: ["accepted", "rejected"].includes(record.state) ? record.state : null };
  if (!change.values) return null;
  return { values: Object.fromEntries(Object.keys(change.values).map((name) => [name, String(record.values[name] ?? "")])) };
}

export function showRecord(record, task, suggestion) {
  const hasFindings = task.kind === "several-labels";
  const isSuspect = suggestion && record.origin !== "person";
  byId("verdict").dataset.tone = TONES[record.state] ?? (record.trains ? "calm" : "plain");
  say(byId("standing"), `${record.state} · ${record.trains ? "trains" : "does not train"}`);
  say(byId("headline"), record.words);
  const lacksRegion = task.wants_crop && !record.region && "Draw the tumour region.";
  const notes = [...record.concerns, lacksRegion || (record.label === null && record.problem)];
  say(byId("suggestion"), isSuspect ? `Similar images suggest: ${suggestion}.` : "");
  fill(byId("caveats"), notes.filter(Boolean), (all) => all.map((note) => element("li", {}, note)));
  byId("accept").disabled = ["passed", "accepted"].includes(record.state);
  byId("reject").disabled = record.state === "rejected";
  for (const button of byId("labels").children) {
    button.ariaPressed = hasFindings ? Boolean((record.label >> button.value) & 1) : record.label === Number(button.value);
  }
  byId("confirm").disabled = record.label === null && !hasFindings;
  byId("confirm").lastElementChild.textContent = hasFindings && !record.label ? "No finding, next" : "Confirm, next";
  const pair = ([name, text]) => [element("dt", {}, name), element("dd", {}, text)];
  const measure = ([name, value]) => element("div", {}, ...pair([name, String(Number(value.toPrecision(3)))]));
  fill(byId("measures"), record.measures, (all) => all.map(measure));
  fill(byId("about"), record.about, (all) => all.flatMap(pair));
  byId("withdrawn-image").value = record.id;
}

export function showValues(record) {
  for (const field of variableFields(byId("values"))) field.value = record.values[field.dataset.variable] ?? "";
}
