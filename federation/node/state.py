"""What a node remembers between starts."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from federation.errors import ConferraError
from federation.home import home, write_whole
from federation.privacy.identity import new_secret
from federation.privacy.ledger import Ledger
from federation.protocol import Permissions
from federation.stored import read_stored


def state_file(node_home: Path | None = None) -> Path:
    return (node_home or home()) / "node.json"


def state_lock() -> FileLock:
    """Held by whoever writes a file directly under the home."""
    return FileLock(home() / "node.lock", mode=0o600, is_singleton=True)


class NodeState(BaseModel):
    format: Literal[1] = 1
    url: str
    credential: str
    #: The node's signing and sealing keys are derived from this.
    secret: str
    #: Empty until the hub has confirmed the enrolment.
    hospital: str = ""
    ca_file: Path | None = None
    #: Task name to watched folder.
    folders: dict[str, Path] = {}
    tasks_without_folder: list[str] = []
    permissions: dict[str, Permissions] = {}

    @classmethod
    def new(cls, url: str) -> "NodeState":
        return cls(url=url, credential=secrets.token_urlsafe(32), secret=new_secret())

    @classmethod
    def stored(cls, node_home: Path | None = None) -> "NodeState | None":
        return read_stored(cls, state_file(node_home))

    @classmethod
    def load(cls) -> "NodeState":
        state = cls.stored()
        if state is None or not state.hospital:
            raise ConferraError("This node has not joined a hub. Run: conferra-node join URL CODE ...")
        return state

    def permissions_for(self, task: str) -> Permissions:
        return self.permissions.get(task, Permissions())

    @classmethod
    @contextmanager
    def changing(cls) -> Iterator["NodeState"]:
        """Saves at the end. No other process or thread changes the state meanwhile."""
        with state_lock():
            yield (state := cls.load())
            state.save()

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys([*self.folders, *self.tasks_without_folder]))

    @property
    def hub_key(self) -> str:
        """A run's number means something only to the hub that gave it."""
        return hashlib.sha256(self.credential.encode()).hexdigest()[:12]

    def check_serves(self, task: str) -> None:
        if task not in self.tasks:
            raise ConferraError(
                f"This node does not serve {task!r}. It serves: {', '.join(self.tasks) or 'no task'}."
            )

    def save(self, node_home: Path | None = None) -> None:
        write_whole(state_file(node_home), self.model_dump_json(indent=1).encode())


def open_ledger() -> Ledger:
    # SQLite does not wait its turn for a change of journal mode.
    with state_lock():
        return Ledger(home() / "ledger.sqlite3")


def report_file(task_name: str) -> Path:
    """Says which of a task's files were used and skipped. It names files, so it stays at the node."""
    return home("node", "reports") / f"{task_name}.txt"
