// Keeps the worklist equal to what a reload would show.
import { keepFresh } from "../socket.js";
import { byId } from "./dom.js";

const LEAST_GAP_MS = 1000;
const list = byId("worklist");

keepFresh("/cases/socket", async () => {
  try {
    const response = await fetch(location.href, { headers: { "X-Background": "1" } });
    if (response.redirected) return location.reload();
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("worklist");
    if (!fresh.isEqualNode(list)) {
      const focused = list.contains(document.activeElement) && document.activeElement.href;
      list.replaceChildren(...fresh.childNodes);
      [...list.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
    }
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
  await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
});
