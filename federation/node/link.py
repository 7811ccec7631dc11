"""Heartbeats out and nudges in, on a thread of their own so that long work never looks like an outage."""

import sqlite3
import threading
import time
from contextlib import suppress
from typing import Self

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from federation.errors import ConferraError
from federation.node import activity, approvals, counts
from federation.node.approvals import Standing
from federation.node.client import Hub
from federation.node.state import NodeState, open_ledger
from federation.privacy.ledger import Ledger
from federation.protocol import HEARTBEAT_SECONDS, MOST_TASKS, Heartbeat

PROGRESS_SECONDS = 0.5
POLL_SECONDS = 1
LONGEST_SOCKET_RETRY_SECONDS = 60


def heartbeat_of(state: NodeState, ledger: Ledger) -> Heartbeat:
    runs = approvals.active(state)[:MOST_TASKS]
    return Heartbeat(
        tasks=tuple(state.tasks),
        shared_weights=tuple(task for task, allowed in state.permissions.items() if allowed.weights),
        undecided_runs=tuple(each.run for each in runs if each.standing is Standing.WAITING),
        refused_runs=tuple(each.run for each in runs if each.standing is Standing.REFUSED),
        counts=counts.told(ledger, state),
    )


class Link:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._activity = activity.Activity(running=True, doing="Starting")
        self._closed = threading.Event()
        self._publishing = threading.Thread(target=self._publish, daemon=True)
        self._last: Heartbeat | None = None
        #: Set whenever there is a reason to ask the hub for work.
        self.news = threading.Event()

    def __enter__(self) -> Self:
        self._publishing.start()
        threading.Thread(target=self._keep_up, name="link", daemon=True).start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._closed.set()
        self._publishing.join()
        with suppress(sqlite3.Error):
            activity.publish(activity.Activity(trouble=str(error or "")))

    def report(self, doing: str, done: int = 0, total: int = 1) -> None:
        self._activity.doing, self._activity.percent = doing, min(100, 100 * done // max(total, 1))

    def note(self, run: int | None = None, trouble: str = "") -> None:
        """For the operator only."""
        self._activity.run, self._activity.trouble = run, trouble

    def _publish(self) -> None:
        """Apart from the heartbeats, which a hub that is down can hold up for minutes."""
        shown, shown_at = None, 0.0
        while not self._closed.is_set():
            if self._activity != shown or time.monotonic() - shown_at > HEARTBEAT_SECONDS:
                shown, shown_at = self._activity.model_copy(), time.monotonic()
                with suppress(sqlite3.Error):
                    activity.publish(shown)
            self._closed.wait(PROGRESS_SECONDS)

    def _heartbeat(self, ledger: Ledger) -> Heartbeat:
        # Read each time, so that commands and the console take effect in a running node.
        heartbeat = heartbeat_of(NodeState.load(), ledger)
        if heartbeat != self._last:
            self._last = heartbeat
            self.news.set()
        now = self._activity
        return heartbeat.model_copy(update={"activity": now.doing, "percent": now.percent})

    def _keep_up(self) -> None:
        retry_seconds, ledger = POLL_SECONDS, open_ledger()
        while not self._closed.is_set():
            began = time.monotonic()
            with suppress(OSError, WebSocketException, ConferraError, sqlite3.Error):
                self._use_socket(ledger)
            held = time.monotonic() - began > HEARTBEAT_SECONDS
            retry_seconds = POLL_SECONDS if held else min(2 * retry_seconds, LONGEST_SOCKET_RETRY_SECONDS)
            self._poll_for(retry_seconds, ledger)

    def _use_socket(self, ledger: Ledger) -> None:
        hub = self._hub
        address = f"ws{hub.url.removeprefix('http')}/node/socket"
        with connect(
            address, additional_headers=hub.headers, ssl=hub.tls, proxy=True if hub.tls else None
        ) as socket:
            self.news.set()
            sent, sent_at = None, 0.0
            while not self._closed.is_set():
                heartbeat = self._heartbeat(ledger)
                if heartbeat != sent or time.monotonic() - sent_at > HEARTBEAT_SECONDS:
                    hub.log.heartbeat(heartbeat)
                    socket.send(heartbeat.model_dump_json())
                    sent, sent_at = heartbeat, time.monotonic()
                with suppress(TimeoutError):
                    socket.recv(PROGRESS_SECONDS)
                    self.news.set()

    def _poll_for(self, seconds: int, ledger: Ledger) -> None:
        for _ in range(seconds // POLL_SECONDS):
            if self._closed.is_set():
                return
            # The work loop meets the same error, and reports it.
            with suppress(ConferraError, sqlite3.Error):
                self._hub.heartbeat(self._heartbeat(ledger))
            self.news.set()
            self._closed.wait(POLL_SECONDS)
