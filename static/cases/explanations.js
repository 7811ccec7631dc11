// The choice of heatmaps, their legends and their faithfulness.
import { byId, element, fill, say } from "./dom.js";
import { drawThumbnail } from "./images.js";

function stateOf({ overlay, layer, hasFailed }) {
  if (hasFailed) return "failed";
  if (layer) return "ready";
  return overlay ? "working…" : "on request";
}

function checkOf({ overlay }) {
  if (!overlay.faithfulness) return "map unchecked";
  return overlay.faithfulness.better_than_chance ? "map beats chance" : "map no better than chance";
}

export function captionOf(map, label) {
  return `${map.method.title} for ${label} · ${map.layer ? checkOf(map) : map.hasFailed ? "failed" : "working…"}`;
}

// A map is { method, overlay, layer, hasFailed, isShown }, one for each method.
export function showExplanations(maps, region, picture) {
  for (const map of maps) {
    const button = byId("methods").querySelector(`[value=${map.method.name}]`);
    button.ariaPressed = map.isShown;
    button.dataset.state = stateOf(map);
    say(button.querySelector("small"), stateOf(map));
    drawThumbnail(button.querySelector("canvas"), map.layer && picture, region, map.layer);
  }
  const shown = maps.filter((map) => map.isShown);
  const signature = shown.map((map) => [map.method.name, stateOf(map), map.overlay?.faithfulness_words]);
  fill(byId("legends"), signature, () => shown.map(legend));
}

function legend(map) {
  const { method, overlay } = map;
  const title = element("h3", {}, method.title);
  if (map.hasFailed) {
    const retry = element("button", { type: "button", className: "quiet", value: method.name }, "Try again");
    return element("div", {}, title, element("p", { className: "problem" }, "This heatmap could not be made. ", retry));
  }
  if (!map.layer) return element("div", {}, title, element("p", { className: "muted" }, "Working on it…"));
  const ramp = element("span", { className: "ramp" });
  ramp.style.backgroundImage = `linear-gradient(to right, ${method.colours.join(",")})`;
  const [low, high] = method.is_signed ? ["against", "for"] : ["less", "more"];
  const isChance = overlay.faithfulness && !overlay.faithfulness.better_than_chance;
  return element(
    "div",
    {},
    title,
    element("p", { className: "scale" }, low, ramp, high),
    element("p", { className: "muted" }, method.legend),
    element("p", { className: `faithfulness${isChance ? " notice warning" : ""}` }, overlay.faithfulness_words),
  );
}
