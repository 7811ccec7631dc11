// Asks again while the page is in view and has not said that it is final.
import { refreshLive } from "../refresh.js";

const region = document.getElementById("live");

while (!region.hasAttribute("data-final")) {
  await new Promise((resolve) => setTimeout(resolve, Number(region.dataset.every)));
  // A refresh would wipe a form's refusal before it is read.
  if (!document.hidden && !region.querySelector("[aria-busy=true], .refusal")) await refreshLive();
}
