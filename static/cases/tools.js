// The controls of templates/cases/parts/tools.html and readout.html.
import { say } from "./dom.js";
import { lengthText } from "./scan.js";

const ZOOM_STEP = 1.4;

function windowOf(preset) {
  const [centre, width] = preset.split(" ").map(Number);
  return { centre, width };
}

export function bindTools(stage) {
  const { root } = stage;
  const actions = {
    "zoom-in": () => stage.zoomBy(ZOOM_STEP),
    "zoom-out": () => stage.zoomBy(1 / ZOOM_STEP),
    invert: () => stage.invert(),
    reset: () => stage.reset(),
  };
  root.addEventListener("click", (event) => {
    const { tool, action } = event.target.closest("button")?.dataset ?? {};
    if (tool) stage.setTool(tool);
    // A tool chosen by keyboard is used by keyboard.
    if (tool && !event.detail) stage.surface.focus();
    if (stage.scan) actions[action]?.();
  });
  root.addEventListener("change", ({ target }) => {
    if (!stage.scan) return;
    if (target.name === "preset") {
      stage.setWindow(target.value ? windowOf(target.value) : null);
    } else if (["centre", "width"].includes(target.name) && Number.isFinite(target.valueAsNumber)) {
      stage.setWindow({ ...stage.window, [target.name]: target.valueAsNumber });
    }
  });
}

export function showTools(stage) {
  const { root, scan, ruler } = stage;
  for (const button of root.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === stage.tool;
  root.querySelector("[data-action=invert]").ariaPressed = stage.isInverted;
  stage.surface.dataset.using = stage.tool;
  if (!scan) return;
  for (const name of ["centre", "width"]) {
    const input = root.querySelector(`[name=${name}]`);
    if (input !== document.activeElement) input.value = Math.round(stage.window[name]);
  }
  const presets = root.querySelector("[name=preset]");
  presets.hidden = !scan.is_hounsfield;
  const isCurrent = ({ centre, width }) => centre === stage.window.centre && width === stage.window.width;
  const preset = [...presets.options].find(({ value }) => isCurrent(windowOf(value)));
  presets.value = stage.window === scan.window ? "" : (preset?.value ?? "custom");
  say(root.querySelector(".measured"), ruler && `Ruler: ${lengthText(scan, ruler.from, ruler.to)}`);
  const side = { L: "Left side", R: "Right side" }[scan.laterality];
  const unoriented = !scan.edges && !scan.is_colour && "Left and right are not recorded";
  const facts = [scan.modality, scan.view, side, unoriented, `${scan.width} × ${scan.height}`];
  say(root.querySelector(".scan-facts"), [...facts, `zoom ${stage.view.zoom.toFixed(1)}×`].filter(Boolean).join(" · "));
}
