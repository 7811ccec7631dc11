// The dialog in which a clinician covers burned-in text, before an upload or on a stored case.
import { boxText } from "./api.js";
import { byId, count, say } from "./dom.js";
import { Stage } from "./stage.js";

const dialog = byId("blackout");
const stage = new Stage(dialog);

function setBoxes(boxes) {
  stage.blackBoxes = boxes;
  stage.redraw();
  byId("blackout-apply").disabled = byId("blackout-undo").disabled = !boxes.length;
  byId("blackout-apply").textContent = boxes.length ? `Black out ${count(boxes.length, "area")}` : "Black out";
}

stage.addEventListener("box", ({ detail }) => setBoxes([...stage.blackBoxes, detail]));
byId("blackout-undo").addEventListener("click", () => setBoxes(stage.blackBoxes.slice(0, -1)));

// Resolves to { boxes, everyImage }, or to null if cancelled. `others` words the offer to repeat the boxes.
export function askForBoxes(scan, others = "") {
  say(byId("blackout-others"), others);
  byId("blackout-every").parentElement.hidden = !others;
  byId("blackout-every").checked = false;
  dialog.returnValue = "";
  dialog.showModal();
  stage.show(scan);
  stage.reset();
  stage.setTool("box");
  setBoxes([]);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const everyImage = byId("blackout-every").checked;
      resolve(dialog.returnValue === "apply" ? { boxes: stage.blackBoxes.map(boxText), everyImage } : null);
      stage.show(null);
    };
  });
}
