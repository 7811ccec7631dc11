"""Heartbeats out and nudges in, on a thread of their own so that long work never looks like an outage."""

import threading
import time
from contextlib import suppress

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from federation.errors import ConferraError
from federation.node.client import Hub
from federation.node.state import NodeState
from federation.protocol import HEARTBEAT_SECONDS, Heartbeat

PROGRESS_SECONDS = 0.5
POLL_SECONDS = 1
LONGEST_SOCKET_RETRY_SECONDS = 60


class Link:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._activity, self._percent = "", 0
        #: Set whenever there is a reason to ask the hub for work.
        self.news = threading.Event()
        threading.Thread(target=self._keep_up, name="link", daemon=True).start()

    def report(self, activity: str, done: int = 0, total: int = 1) -> None:
        self._activity, self._percent = activity, 100 * done // total

    def _heartbeat(self) -> Heartbeat:
        # Read each time, so that `add-task` takes effect in a running node.
        return NodeState.load().heartbeat(self._activity, self._percent)

    def _keep_up(self) -> None:
        retry_seconds = POLL_SECONDS
        while True:
            began = time.monotonic()
            with suppress(OSError, WebSocketException, ConferraError):
                self._use_socket()
            held = time.monotonic() - began > HEARTBEAT_SECONDS
            retry_seconds = POLL_SECONDS if held else min(2 * retry_seconds, LONGEST_SOCKET_RETRY_SECONDS)
            self._poll_for(retry_seconds)

    def _use_socket(self) -> None:
        hub = self._hub
        address = f"ws{hub.url.removeprefix('http')}/node/socket"
        with connect(
            address, additional_headers=hub.headers, ssl=hub.tls, proxy=True if hub.tls else None
        ) as socket:
            self.news.set()
            sent, sent_at = None, 0.0
            while True:
                heartbeat = self._heartbeat()
                if heartbeat != sent or time.monotonic() - sent_at > HEARTBEAT_SECONDS:
                    socket.send(heartbeat.model_dump_json())
                    sent, sent_at = heartbeat, time.monotonic()
                with suppress(TimeoutError):
                    socket.recv(PROGRESS_SECONDS)
                    self.news.set()

    def _poll_for(self, seconds: int) -> None:
        for _ in range(seconds // POLL_SECONDS):
            # The work loop meets the same error, and reports it.
            with suppress(ConferraError):
                self._hub.heartbeat(self._heartbeat())
            self.news.set()
            time.sleep(POLL_SECONDS)
