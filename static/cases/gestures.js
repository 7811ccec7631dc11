// What the mouse, fingers and arrow keys do on a stage.
const CLICK_PIXELS = 4;
const WHEEL_STEP = 50;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
const between = (a, b) => ({ clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 });

export function followPointers(stage) {
  const { surface } = stage;
  const paneAt = (event) => stage.scan && stage.panes.find((pane) => pane.node.contains(event.target));
  const pointers = new Map();
  let drag = null;
  let wheeled = 0;

  function pan(pane, from, to) {
    stage.panBy((from.clientX - to.clientX) / pane.scale.x, (from.clientY - to.clientY) / pane.scale.y);
  }

  surface.addEventListener("pointerdown", (event) => {
    const pane = paneAt(event);
    if (!pane) return;
    surface.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    // As in most viewers, the middle button always pans and the right one sets the window.
    const tool = pointers.size > 1 ? "pinch" : [stage.tool, "pan", "window"][event.button];
    drag?.held?.drop();
    drag = { pane, tool, start: event, from: pane.toImage(event), hasMoved: tool === "pinch" };
    drag.held = tool !== "pinch" && !event.button && stage.grab(drag.from, pane.scale);
    Object.assign(stage, { sketch: null, showsCrosshair: false });
  });

  surface.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last || !stage.scan) return;
    pointers.set(event.pointerId, event);
    const { pane, tool } = drag;
    drag.hasMoved ||= apart(drag.start, event) > CLICK_PIXELS;
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    if (other) {
      stage.zoomBy(apart(event, other) / (apart(last, other) || 1), pane.toImage(between(event, other)));
      pan(pane, between(last, other), between(event, other));
    } else if (drag.held) {
      if (drag.hasMoved) drag.held.move(pane.toImage(event));
    } else if (tool === "window") {
      stage.nudgeWindow((event.clientX - last.clientX) / 400, (event.clientY - last.clientY) / 400);
    } else if (tool === "ruler" || tool === "box") {
      if (drag.hasMoved) stage.draft(drag.from, pane.toImage(event));
    } else {
      pan(pane, last, event);
    }
  });

  function release(event) {
    if (!pointers.delete(event.pointerId)) return;
    drag.held?.drop();
    drag.held = null;
    if (event.type === "pointercancel") stage.setTool(stage.tool);
    else if (drag.hasMoved) stage.finishDraft();
    else if (drag.tool === "pan") stage.tell("point", drag.from);
  }
  surface.addEventListener("pointerup", release);
  surface.addEventListener("pointercancel", release);
  surface.addEventListener("contextmenu", (event) => event.preventDefault());

  surface.addEventListener(
    "wheel",
    (event) => {
      const pane = paneAt(event);
      if (!pane) return;
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 20 : 1);
      if (!stage.isStack || event.ctrlKey) return stage.zoomBy(Math.exp(-pixels / 400), pane.toImage(event));
      wheeled += pixels;
      if (Math.abs(wheeled) < WHEEL_STEP) return;
      stage.tell("step", Math.sign(wheeled));
      wheeled = 0;
    },
    { passive: false },
  );
}

// Without a pointer, the arrows move the image under a crosshair, and Enter sets each end of a line or box.
export function followKeys(stage) {
  let anchor = null;

  stage.surface.addEventListener("keydown", (event) => {
    const step = { PageUp: -1, PageDown: 1 }[event.key];
    if (!step || !stage.isStack) return;
    event.preventDefault();
    stage.tell("step", step);
  });

  stage.surface.addEventListener("keydown", (event) => {
    const arrow = ARROWS[event.key];
    const isEnter = event.key === "Enter" && stage.isDrawingTool;
    if (!stage.scan || event.altKey || event.ctrlKey || event.metaKey || !(arrow || isEnter)) return;
    event.preventDefault();
    if (!stage.showsCrosshair) anchor = null;
    stage.showsCrosshair = stage.isDrawingTool;
    const here = () => ({ x: stage.view.x, y: stage.view.y });
    if (arrow && stage.tool === "window") {
      stage.nudgeWindow(arrow[0] / 25, arrow[1] / 25);
    } else if (arrow) {
      const { scale } = stage.panes[0];
      const step = event.shiftKey ? 2 : 20;
      stage.panBy((arrow[0] * step) / scale.x, (arrow[1] * step) / scale.y);
    } else if (anchor) {
      anchor = null;
      stage.finishDraft();
    } else {
      anchor = here();
    }
    if (anchor) stage.draft(anchor, here());
  });
}
