// The slices or cells of a case in order of suspicion, and the stack's score profile.
import { byId, element, fill, percent, say } from "./dom.js";
import { drawThumbnail } from "./images.js";

const scoreOf = (region) => region.opinion?.abnormal_probability ?? null;

export function nameOf(theCase, region) {
  const slice = `Slice ${theCase.images.findIndex((image) => image.id === region.image) + 1}`;
  if (region.origin === "whole") return slice;
  const cell = `${region.origin === "cell" ? "Cell" : "Region"} ${theCase.regions.indexOf(region) + 1}`;
  return theCase.kind === "series" ? `${slice}, ${cell.toLowerCase()}` : cell;
}

function labelOf(region) {
  if (region.origin === "whole") return region.opinion.unfamiliar ? "unfamiliar" : "";
  return region.opinion.label ?? (region.opinion.unfamiliar ? "unfamiliar" : "uncertain");
}

export function showRanking(theCase, chosen, picture) {
  const list = byId("ranking");
  const ranked = theCase.regions.filter((region) => scoreOf(region) !== null);
  const hadFocus = list.contains(document.activeElement);
  fill(list, [theCase.images.length, ranked.map((region) => region.id)], () => ranked.map((region) => row(theCase, region)));
  ranked.forEach((region, index) => {
    const button = list.children[index].firstChild;
    const isChosen = region.id === chosen.id;
    if (isChosen && button.ariaCurrent !== "true") reveal(list, button);
    // One tab stop for the whole list, which may have a thousand rows.
    button.tabIndex = isChosen || (index === 0 && scoreOf(chosen) === null) ? 0 : -1;
    button.ariaCurrent = isChosen;
    if (isChosen && hadFocus) button.focus({ preventScroll: true });
    const thumbnail = button.querySelector("canvas");
    if (thumbnail && picture && !thumbnail.dataset.drawn) {
      drawThumbnail(thumbnail, picture, region);
      thumbnail.dataset.drawn = "yes";
    }
  });
}

function row(theCase, region) {
  const button = element(
    "button",
    { type: "button", value: region.id },
    theCase.kind === "field" && element("canvas", { width: 96, height: 96 }),
    element("span", {}, nameOf(theCase, region), element("small", {}, labelOf(region))),
    element("strong", {}, percent(scoreOf(region))),
  );
  return element("li", {}, button);
}

// Not scrollIntoView, which would also move the page on a phone.
function reveal(list, button) {
  const [outer, inner] = [list.getBoundingClientRect(), button.getBoundingClientRect()];
  const beyond = (before, after) => Math.min(before, 0) || Math.max(after, 0);
  list.scrollBy(beyond(inner.left - outer.left, inner.right - outer.right), beyond(inner.top - outer.top, inner.bottom - outer.bottom));
}

export function showStack(theCase, chosen) {
  const index = theCase.images.findIndex((image) => image.id === chosen.image);
  const position = theCase.images[index].position_mm;
  const text = `Slice ${index + 1} of ${theCase.images.length}${position === null ? "" : ` · ${position} mm`}`;
  Object.assign(byId("slice"), { max: theCase.images.length - 1, value: index, ariaValueText: text });
  say(byId("slice-text"), text);

  // Regions come highest first, so reversed the highest of each image is the one that stays.
  const scores = new Map(theCase.regions.toReversed().map((region) => [region.image, scoreOf(region)]));
  const canvas = byId("profile");
  const step = canvas.width / theCase.images.length;
  const pen = canvas.getContext("2d");
  pen.reset();
  theCase.images.forEach((image, place) => {
    const score = scores.get(image.id);
    if (score === null) return;
    const height = Math.max(score * canvas.height, 3);
    pen.fillStyle = place === index ? "#ffd166" : "#6cc4ff";
    pen.fillRect(place * step, canvas.height - height, Math.max(step * 0.85, 1), height);
  });
}
