"""What a node remembers between starts."""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from federation.errors import ConferraError
from federation.home import home, write_whole
from federation.privacy.identity import new_secret
from federation.privacy.ledger import Ledger
from federation.protocol import Heartbeat, Permissions


def _state_file(node_home: Path | None = None) -> Path:
    return (node_home or home()) / "node.json"


class NodeState(BaseModel):
    format: Literal[1] = 1
    url: str
    credential: str
    #: The node's signing and sealing keys are derived from this.
    secret: str
    #: Empty until the hub has confirmed the enrolment.
    hospital: str = ""
    ca_file: Path | None = None
    #: Task name to training folder.
    folders: dict[str, Path] = {}
    permissions: dict[str, Permissions] = {}

    @classmethod
    def new(cls, url: str) -> "NodeState":
        return cls(url=url, credential=secrets.token_urlsafe(32), secret=new_secret())

    @classmethod
    def stored(cls, node_home: Path | None = None) -> "NodeState | None":
        try:
            return cls.model_validate_json(_state_file(node_home).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise ConferraError(f"{_state_file()} is damaged, or was written by a newer Conferra.") from error

    @classmethod
    def load(cls) -> "NodeState":
        state = cls.stored()
        if state is None or not state.hospital:
            raise ConferraError("This node has not joined a hub. Run: conferra-node join URL CODE ...")
        return state

    def permissions_for(self, task: str) -> Permissions:
        return self.permissions.get(task, Permissions())

    def heartbeat(self, activity: str = "", percent: int = 0) -> Heartbeat:
        shared = tuple(task for task, allowed in self.permissions.items() if allowed.weights)
        return Heartbeat(tasks=tuple(self.folders), shared_weights=shared, activity=activity, percent=percent)

    def save(self, node_home: Path | None = None) -> None:
        write_whole(_state_file(node_home), self.model_dump_json(indent=1).encode())


def open_ledger() -> Ledger:
    return Ledger(home() / "ledger.sqlite3")


def report_file(task_name: str) -> Path:
    """Says which of a task's files were used and skipped. It names files, so it stays at the node."""
    return home("node", "reports") / f"{task_name}.txt"
