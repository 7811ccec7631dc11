// Makes the page's #live region equal to what a reload would show.
const LEAST_GAP_MS = 400;
const region = document.getElementById("live");
const offline = document.getElementById("offline");

// Changes only what differs, so that focus, scrolling and a click in progress survive.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

export async function refreshLive() {
  try {
    const response = await fetch(location.href, { headers: { "X-Background": "1" } });
    if (response.redirected) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    morph(region, page.getElementById("live"));
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
  await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
}
