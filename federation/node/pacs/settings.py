"""Who may send images to this node, what for, and where answers go. A running node follows the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from federation.errors import ConferraError
from federation.home import home, write_whole
from federation.node.pacs.tls import Tls
from federation.node.state import NodeState
from federation.stored import read_stored

LOOPBACK = "127.0.0.1"


class Purpose(StrEnum):
    ARCHIVE = "archive"
    OPINION = "opinion"


class Inbox(BaseModel):
    """What happens to images that are sent to one of the node's AE titles."""

    task: str
    purpose: Purpose


class Sender(BaseModel):
    title: str
    #: An IP address, or a network such as 10.1.2.0/24.
    address: str

    def is_calling(self, title: str, address: str) -> bool:
        return title == self.title and ip_address(address) in ip_network(self.address)


class Destination(BaseModel):
    title: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.title} at {self.host}:{self.port}"


class Settings(BaseModel):
    format: Literal[1] = 1
    address: str = LOOPBACK
    port: int = 11112
    #: By the AE title that a sender calls.
    inboxes: dict[str, Inbox] = {}
    senders: list[Sender] = []
    answers_to: Destination | None = None
    #: The pause after which a series counts as complete.
    series_seconds: int = 20
    #: For both directions.
    tls: Tls | None = None

    @property
    def missing(self) -> str:
        """Why the receiver is off. Empty once it is set up."""
        if not self.inboxes:
            return "No AE title is set up to receive images."
        return "" if self.senders else "No sender is allowed yet."

    @property
    def unreachable(self) -> str:
        """Empty unless a sender is allowed that cannot get through."""
        is_remote = any(not ip_network(sender.address).is_loopback for sender in self.senders)
        is_shut_in = is_remote and ip_address(self.address).is_loopback
        return "The receiver listens on this machine only, so other senders cannot reach it." * is_shut_in

    def titles_for(self, purpose: Purpose) -> dict[str, str]:
        """The task of each AE title that has this purpose."""
        return {title: inbox.task for title, inbox in self.inboxes.items() if inbox.purpose is purpose}


def load() -> Settings:
    return read_stored(Settings, _file()) or Settings()


def listen_on(address: str, port: int | str) -> None:
    try:
        address = str(ip_address(LOOPBACK if address.strip() == "localhost" else address.strip()))
    except ValueError:
        raise ConferraError(f"{address!r} is not an IP address. 0.0.0.0 stands for all of them.") from None
    with _changing() as settings:
        settings.address, settings.port = address, _port(port)


def add_inbox(title: str, task: str, purpose: Purpose) -> None:
    title = _title(title)
    NodeState.load().check_serves(task)
    inbox = Inbox(task=task, purpose=purpose)
    with _changing() as settings:
        if inbox.purpose is Purpose.OPINION and settings.answers_to is None:
            raise ConferraError("First set where opinions go. On the command line, that is `pacs answer-to`.")
        # Senders would go on calling it, and images meant for an opinion could end up in training.
        if settings.inboxes.setdefault(title, inbox) != inbox:
            raise ConferraError(f"{title} is in use for something else. Remove it first.")


def remove_inbox(title: str) -> None:
    with _changing() as settings:
        if settings.inboxes.pop(title.strip(), None) is None:
            raise ConferraError(f"This node has no AE title {title!r}.")


def allow_sender(title: str, address: str = LOOPBACK) -> None:
    try:
        network = ip_network(LOOPBACK if address.strip() == "localhost" else address.strip())
    except ValueError:
        raise ConferraError(f"{address!r} is not an IP address, or a network such as 10.1.2.0/24.") from None
    sender = Sender(title=_title(title), address=str(network[0] if network.num_addresses == 1 else network))
    with _changing() as settings:
        if sender not in settings.senders:
            settings.senders.append(sender)


def remove_sender(title: str) -> None:
    """At all of its addresses."""
    with _changing() as settings:
        kept = [sender for sender in settings.senders if sender.title != title.strip()]
        if kept == settings.senders:
            raise ConferraError(f"No sender is called {title!r}.")
        settings.senders = kept


def answer_to(title: str, host: str, port: int | str) -> None:
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", host.strip()):
        raise ConferraError(f"{host!r} is not a host name or an IP address.")
    with _changing() as settings:
        settings.answers_to = Destination(title=_title(title), host=host.strip(), port=_port(port))


def wait_for_series(seconds: int | str) -> None:
    if not re.fullmatch(r"[0-9]{1,4}", str(seconds).strip()) or not 1 <= int(seconds) <= 3600:
        raise ConferraError(f"{seconds!r} is not a number of seconds from 1 to 3600.")
    with _changing() as settings:
        settings.series_seconds = int(seconds)


def use_tls(tls: Tls | None) -> None:
    if tls:
        tls.context(as_server=True)
    with _changing() as settings:
        settings.tls = tls


def _file() -> Path:
    return home() / "pacs.json"


@contextmanager
def _changing() -> Iterator[Settings]:
    with FileLock(_file().with_suffix(".lock")):
        yield (settings := load())
        write_whole(_file(), settings.model_dump_json(indent=1).encode())


def _title(written: str) -> str:
    title = written.strip()
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise ConferraError(f"{written!r} is not an AE title: 1 to 16 ASCII characters, with no backslash.")
    return title


def _port(written: int | str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", str(written).strip()) or not 0 < int(written) < 2**16:
        raise ConferraError(f"{written!r} is not a port from 1 to 65535.")
    return int(written)
