// The login lasts while somebody uses the page. Once it has ended, the page leaves the screen.
const EVERY_MS = 15000;
// The console's login page sends its form with the same scripts.
const isLoggedOut = "loggedOut" in document.body.dataset;
let lastReport = Date.now();

export function leaveForLogin() {
  if (isLoggedOut) return;
  location.replace(`/login/?next=${encodeURIComponent(location.pathname)}`);
}

async function ask(headers) {
  const response = await fetch("/session/", { headers }).catch(() => null);
  if (response?.status === 401) leaveForLogin();
}

// Zooming or typing a note sends no request of its own.
export function reportActivity() {
  if (Date.now() - lastReport < EVERY_MS) return;
  lastReport = Date.now();
  ask({});
}

for (const name of ["pointerdown", "keydown", "wheel"]) {
  addEventListener(name, reportActivity, { capture: true, passive: true });
}
setInterval(() => ask({ "X-Background": "1" }), EVERY_MS);
