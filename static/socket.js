const RETRY_MS = 2000;

// Calls `refresh` on every connect, nudge and close, and after `pollMs` without one, in case sockets are blocked.
// Calls never overlap, and nudges that arrive during one are answered by a single further call.
export function keepFresh(socketPath, refresh, pollMs = 5000) {
  let running = false;
  let again = false;
  let poll;

  async function run() {
    again = running;
    if (running) return;
    running = true;
    clearTimeout(poll);
    try {
      await refresh();
    } finally {
      running = false;
      if (again) run();
      else poll = setTimeout(run, pollMs);
    }
  }

  function connect() {
    const socket = new WebSocket(location.origin.replace("http", "ws") + socketPath);
    socket.onopen = socket.onmessage = run;
    socket.onclose = () => {
      setTimeout(connect, RETRY_MS);
      // The server closes a socket on logout or deletion, which the page should show at once.
      run();
    };
  }

  connect();
  poll = setTimeout(run, pollMs);
}
