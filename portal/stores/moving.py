"""From a home's disk into the bucket."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from federation.errors import ConferraError
from federation.home import remove
from portal.storage import store
from portal.stores import joining
from portal.stores.disk import Disk


def move_into_bucket() -> Iterator[tuple[int, int]]:
    """Yields how many files are done, and of how many. After an interruption it carries on."""
    home = settings.PORTAL_HOME
    # The scans and versions go last: while any is left, the portal does not start.
    folders = [home / "runs", home.parent / "samples", home / "scans", home / "models"]
    files = [file for folder in folders for file in sorted(folder.rglob("[!.]*")) if _is_whole(file, folder)]
    with joining.explaining_outage():
        joining.refuse_versioning()
        joining.claim(moving_from=Disk())
        # From here on the portal does not start without the bucket either.
        remove(joining.mark_file())
        for done, file in enumerate(files, 1):
            copy_checked(file, file)
            file.unlink()
            yield done, len(files)
    # Graphs are made again when they are asked for.
    for folder in (home / "graphs", *folders):
        remove(folder)


def _is_whole(file: Path, folder: Path) -> bool:
    return file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts)


def copy_checked(source: Path, path: Path) -> None:
    """Stores a local file as `path`, and reads it back."""
    from portal.stores.bucket import Bucket

    bucket = store()
    assert isinstance(bucket, Bucket)
    bucket.add_file(source, path)
    with bucket.local(path) as copy:
        if _digest(copy) != _digest(source):
            raise ConferraError(f"The bucket gave back other bytes for {path.name}. The original is kept.")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
