"""Files on their way from the browser. They name patients, so none is kept longer than it is needed."""

import secrets
import shutil
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from federation.errors import ConferraError
from federation.home import home, remove

PIECE_BYTES = 4 * 2**20
UNUSED_SECONDS, SWEEP_SECONDS = 3600, 60
_SPARE_BYTES = 2**28


@dataclass
class _Upload:
    path: Path
    size: int
    last_used: float = field(default_factory=time.monotonic)


class Uploads:
    def __init__(self) -> None:
        self._uploads: dict[str, _Upload] = {}
        self._lock = threading.Lock()

    def begin(self, suffix: str, size: int) -> str:
        if size < 1:
            raise ConferraError("The file is empty.")
        folder = home("console", "uploads")
        if size + _SPARE_BYTES > shutil.disk_usage(folder).free:
            raise ConferraError("The node's disk has no room for this file.")
        token = secrets.token_hex(16)
        path = folder / token / f"upload.{suffix if suffix.isalnum() and len(suffix) < 9 else 'bin'}"
        path.parent.mkdir(mode=0o700)
        path.touch(mode=0o600)
        with self._lock:
            self._uploads[token] = _Upload(path, size)
        threading.Thread(target=self._expire, args=[token], name="upload", daemon=True).start()
        return token

    def add(self, token: str, offset: int, piece: bytes) -> None:
        upload = self._find(token)
        if offset != upload.path.stat().st_size or offset + len(piece) > upload.size:
            raise ConferraError("A part of the file went missing. Send it again.")
        with upload.path.open("ab") as file:
            file.write(piece)

    def path(self, token: str) -> Path:
        upload = self._find(token)
        if upload.path.stat().st_size != upload.size:
            raise ConferraError("The file has not arrived whole. Send it again.")
        return upload.path

    def take(self, token: str) -> Path:
        """The file no longer expires: the caller discards it."""
        path = self.path(token)
        with self._lock:
            self._uploads.pop(token, None)
        return path

    def drop(self, token: str) -> None:
        with self._lock:
            if upload := self._uploads.pop(token, None):
                discard(upload.path)

    def _expire(self, token: str) -> None:
        """Not left to the next request, which may be weeks away."""
        while (upload := self._uploads.get(token)) and time.monotonic() - upload.last_used < UNUSED_SECONDS:
            time.sleep(SWEEP_SECONDS)
        self.drop(token)

    def _find(self, token: str) -> _Upload:
        with self._lock:
            if token not in self._uploads:
                raise ConferraError("The uploaded file is no longer kept. Send it again.")
            self._uploads[token].last_used = time.monotonic()
            return self._uploads[token]


def discard(path: Path) -> None:
    remove(path.parent)


def discard_all() -> None:
    remove(home("console", "uploads"))
