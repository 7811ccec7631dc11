// Sends forms by script, so that a refusal is shown beside what was typed, and a file goes in pieces.
import "../base.js";
import { requestUrl } from "../cases/api.js";
import { element } from "../cases/dom.js";
import { reportActivity } from "../session.js";

// Only a file's ending is sent, since its name often names a patient.
async function upload(file, bar) {
  const json = { suffix: file.name.split(".").pop().toLowerCase(), size: file.size };
  const { token, piece } = await (await requestUrl("/uploads/", { method: "POST", json })).json();
  for (let offset = 0; offset < file.size; offset += piece) {
    Object.assign(bar, { max: file.size, value: offset });
    await requestUrl(`/uploads/${token}/${offset}`, { method: "PUT", form: file.slice(offset, offset + piece) });
    reportActivity();
  }
  bar.removeAttribute("value");
  return token;
}

async function send(form, submitter, bar) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form, submitter)) {
    if (!(value instanceof File)) fields.append(name, value);
    else if (value.name) fields.append(name, await upload(value, bar));
  }
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  const { next } = await (await requestUrl(url, { method: "POST", form: fields })).json();
  location.assign(next);
}

// data-confirm-if names the tick that makes data-question worth asking.
function isConfirmed(form, submitter) {
  const { confirmIf, question } = { ...form.dataset, ...submitter?.dataset };
  return !form.elements[confirmIf]?.checked || confirm(question);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  if (!isConfirmed(form, submitter)) return;
  form.ariaBusy = "true";
  form.querySelector(".refusal")?.remove();
  const bar = element("progress", { className: "sending", ariaLabel: "Working" });
  (submitter ?? form.lastElementChild).after(bar);
  try {
    await send(form, submitter, bar);
  } catch (error) {
    // An earlier "Saved." would seem to be about this form.
    for (const notice of document.querySelectorAll("main > .notice.success")) notice.remove();
    const refusal = element("p", { className: "notice error refusal", role: "alert" }, error.message);
    (submitter?.closest(".bulk") ?? form).append(refusal);
    refusal.scrollIntoView({ block: "nearest" });
  }
  bar.remove();
  form.ariaBusy = "false";
});

document.addEventListener("change", ({ target }) => {
  // These act on what the form showed at first.
  for (const button of target.form?.querySelectorAll("[data-until-changed]") ?? []) button.disabled = true;
  if (target.matches("[data-ticks]")) {
    for (const box of target.form.querySelectorAll(`[name=${target.dataset.ticks}]`)) box.checked = target.checked;
  }
});
