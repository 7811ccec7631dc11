// The clinician's own part of a case: answer, note, reference, exports and deletion.
import { formOf, request } from "./api.js";
import { byId, element, say } from "./dom.js";

const fields = () => [byId("reference"), byId("note")];

// `attempt` shows an action's error, and `change` sends a request that answers with the case.
export function bindRecord(caseId, attempt, change) {
  async function save(answer = {}) {
    const edited = fields().filter((field) => field.value !== field.defaultValue);
    const typed = Object.fromEntries(edited.map((field) => [field.id, field.value]));
    say(byId("saved"), "");
    await change("", { method: "PATCH", json: { ...typed, ...answer } });
    say(byId("saved"), "Saved.");
  }

  for (const button of byId("answers").children) {
    const answer = () => ({ agrees: button.ariaPressed === "true" ? null : button.value === "true" });
    button.addEventListener("click", () => attempt(() => save(answer())));
  }
  byId("record").addEventListener("input", () => say(byId("saved"), "Not saved yet."));
  byId("record").addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(save);
  });

  byId("exports").addEventListener("click", ({ target }) => {
    if (target.tagName !== "BUTTON") return;
    const options = target.value === "pdf" ? {} : { method: "POST", form: formOf({ original: byId("original").files[0] }) };
    attempt(async () => download(await request(`${caseId}/${target.value}/`, options)));
  });

  byId("delete").addEventListener("click", () => {
    if (!confirm("Delete this case, its images and its note for good?")) return;
    attempt(async () => {
      await request(`${caseId}/`, { method: "DELETE" });
      location.replace("/cases/");
    });
  });
}

export function showRecord(theCase) {
  say(byId("case-name"), theCase.reference || theCase.file);
  for (const button of byId("answers").children) button.ariaPressed = String(theCase.agrees) === button.value;
  for (const field of fields()) {
    // What is being typed survives a refresh.
    if (field.value === field.defaultValue && field.value !== theCase[field.id]) field.value = theCase[field.id];
    field.defaultValue = theCase[field.id];
  }
}

async function download(response) {
  const name = response.headers.get("Content-Disposition").split('"')[1];
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
