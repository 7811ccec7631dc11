// A key presses the control that names it in data-keys, so the two cannot drift apart.
import { byId } from "./dom.js";

const TURNED_OFF = "conferra.shortcuts-off";

// `others` maps keys that have no control to functions.
export function bindShortcuts(others) {
  const toggle = byId("shortcuts-on");
  toggle.checked = !localStorage.getItem(TURNED_OFF);
  toggle.addEventListener("change", () => localStorage.setItem(TURNED_OFF, toggle.checked ? "" : "yes"));
  byId("show-help").addEventListener("click", () => byId("help").showModal());

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, select, input:not([type=range], [type=checkbox])");
    if (isTyping || !toggle.checked || event.ctrlKey || event.metaKey || event.altKey) return;
    const dialog = document.querySelector("dialog[open]");
    const key = event.key.toLowerCase();
    const controls = [...(dialog ?? byId("room")).querySelectorAll("[data-keys]")];
    const control = controls.find((each) => each.dataset.keys.split(" ").includes(key) && each.offsetParent);
    const action = control ? () => control.click() : !dialog && others[key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
