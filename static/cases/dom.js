export const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so a user's words can never be markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// Writes only a change, so that a screen reader does not repeat a live region on every refresh.
export function say(node, text) {
  if (node.textContent !== (text ?? "")) node.textContent = text ?? "";
  node.hidden = !text;
}

// Rebuilds a node's children only when `data` has changed, so that focus and scrolling survive.
const lastData = new WeakMap();
export function fill(node, data, build) {
  const signature = JSON.stringify(data);
  if (lastData.get(node) === signature) return;
  lastData.set(node, signature);
  node.replaceChildren(...build(data));
}

// No model is certain, so nothing rounds to 0% or 100%.
export function percent(probability) {
  if (probability < 0.01) return "<1%";
  return probability > 0.99 ? ">99%" : `${Math.round(probability * 100)}%`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
