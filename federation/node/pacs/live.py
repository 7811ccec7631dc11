"""The node's copy of a task's live model, held only as long as the hub vouches for it."""

import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from federation.errors import ConferraError
from federation.home import home, is_disk_full, remove, write_whole
from federation.models.bundle import CARD_FILE, WEIGHTS_FILE
from federation.models.inference import Model
from federation.node.client import Hub, HubUnreachableError, ShutOutError, WorkRefusedError
from federation.node.pacs import journal

#: How long a model is used without the hub's word that it is still live and may still be held.
TRUSTED_HOURS = 24
#: How often the hub is asked while no images come, and while it does not answer.
ASK_SECONDS = 30
#: Each download is an entry in the hub's audit log.
DOWNLOAD_AGAIN_SECONDS = 300

UNCONFIRMED = f"The hub has not confirmed a model in the last {TRUSTED_HOURS} hours."


class _Confirmation(BaseModel):
    format: Literal[1] = 1
    version: str
    time: float


class LiveModel:
    def __init__(self, hub: Hub, task: str) -> None:
        self._hub, self._task = hub, task
        self._folder = home("pacs", "models") / task
        self._file = self._folder / "confirmed.json"
        self._model: Model | None = None
        self._why_none, self._noted = UNCONFIRMED, ""
        self._ask_at, self._is_hub_down = 0.0, False
        self._download_at: dict[str, float] = {}

    def for_an_answer(self) -> Model | str:
        """The model, or why there is none. The hub is asked first, so that a rollback counts at once."""
        if not self._is_hub_down:
            self._ask_at = 0
        self.follow()
        return self._model or self._why_none

    def follow(self) -> None:
        if time.monotonic() < self._ask_at:
            return
        try:
            version, self._is_hub_down = self._hub.live_version(self._task), False
        except HubUnreachableError:
            self._is_hub_down = True
            self._keep_if_recent()
        except (WorkRefusedError, ShutOutError) as refusal:
            self._drop(str(refusal))
        else:
            self._hold(version)
        self._ask_at = time.monotonic() + ASK_SECONDS
        words = f"Version {self._model.version}." if self._model else f"None. {self._why_none}"
        if words != self._noted:
            journal.note(f"Model for {self._task}", words)
            self._noted = words

    def _hold(self, version: str) -> None:
        if not self._load(version):
            self._drop("The live model could not be downloaded from the hub.")
            if time.monotonic() < self._download_at.get(version, 0) or not self._download(version):
                return
        write_whole(self._file, _Confirmation(version=version, time=time.time()).model_dump_json().encode())

    def _download(self, version: str) -> bool:
        try:
            self._folder.mkdir(mode=0o700)
            for name in (CARD_FILE, WEIGHTS_FILE):
                self._hub.download_live(self._task, self._folder / name)
        except (ConferraError, OSError) as error:
            self._drop("The node's disk has no room for it." if is_disk_full(error) else self._why_none)
        if not self._load(version):
            self._drop(self._why_none)
            self._download_at = {version: time.monotonic() + DOWNLOAD_AGAIN_SECONDS}
        return self._model is not None

    def _keep_if_recent(self) -> None:
        try:
            confirmed = _Confirmation.model_validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            self._drop(self._why_none)
            return
        # A clock that was set back must not lengthen the time.
        is_recent = -60 < time.time() - confirmed.time < TRUSTED_HOURS * 3600
        if not (is_recent and self._load(confirmed.version)):
            self._drop(UNCONFIRMED)

    def _load(self, version: str) -> bool:
        """A version's name is a hash of its two files, and loading checks them against it."""
        if self._model is None:
            try:
                self._model = Model.load(self._folder)
            except ConferraError:
                return False
        return self._model.version == version

    def _drop(self, why: str) -> None:
        self._model, self._why_none = None, why
        remove(self._folder)


def held_models() -> list[Path]:
    """A folder for each task, named after it."""
    return list(home("pacs", "models").iterdir())
