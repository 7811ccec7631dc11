"""A folder into the archive, once or for as long as it is a task's watched folder."""

import errno
import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from federation.data.entries import Listing
from federation.data.files import Skipped, find_files
from federation.data.folders import survey_folder
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.home import home
from federation.imaging.limits import check_file_size
from federation.node.archive.batches import BATCH_FILES, File, file_key, import_listing, names_in
from federation.node.archive.pictures import rules_of
from federation.node.archive.records import SourceKind
from federation.node.archive.settling import settle
from federation.node.archive.sources import Job, Tally, importing, storable
from federation.node.archive.store import Archive
from federation.node.archive.tasks import as_stored
from federation.node.samples import stamp_of
from federation.progress import Progress, no_progress


def import_folder(archive: Archive, task: Task, folder: Path, progress: Progress = no_progress) -> Tally:
    """Its images stay when their files go. Importing it again adds only what is new."""
    task, folder = as_stored(archive, task), folder.absolute()
    names, unlisted = _walk(folder)
    if not names:
        raise ConferraError(f"The folder {folder} is empty.")
    with importing(archive, task, SourceKind.FOLDER, str(folder), progress) as job:
        listing = _survey(folder, task, names, unlisted)
        import_listing(archive, task, job, listing, folder, partial(_file, folder, 0), replaces=False)
    return job.tally


def sync(
    archive: Archive, task: Task, folder: Path | None, progress: Progress = no_progress, quiet_for: float = 0
) -> Tally:
    """Make the task's watched images those of this folder, or none.

    A file that changed within `quiet_for` seconds is left for the next time.
    """
    task = as_stored(archive, task)
    with importing(archive, task, SourceKind.WATCHED, "", progress) as job:
        if folder is not None:
            _follow(archive, task, job, folder.absolute(), quiet_for)
        elif archive.db.execute("SELECT name FROM sources WHERE id = ?", [job.source]).fetchone()[0]:
            _mark_missing(archive, task, job.source, set())
            with archive.transaction():
                archive.db.execute("DELETE FROM troubles WHERE source = ?", [job.source])
                job.note(name="", signature="")
    return job.tally


def _follow(archive: Archive, task: Task, job: Job, folder: Path, quiet_for: float) -> None:
    query = "SELECT name, signature FROM sources WHERE id = ?"
    last_folder, last_signature = archive.db.execute(query, [job.source]).fetchone()
    names, unlisted = _walk(folder)
    if not names and last_folder == storable(str(folder)) and _has_images(archive, job.source):
        raise ConferraError(
            f"The folder {folder} is empty, as if its share were not mounted, so nothing was removed. "
            f"If you emptied it, run: conferra-node unwatch --task {task.name}"
        )
    signature = _signature(folder, names, unlisted, task)
    if signature == last_signature:
        job.tally.unchanged = len(names)
        return
    # Half a table could end in half a patient id.
    if any(_file(folder, quiet_for, name) is None for name in names if name.casefold().startswith("labels.")):
        return
    listing = _survey(folder, task, names, unlisted)
    job.note(name=storable(str(folder)), signature="")
    # Nothing is known of the files below a subfolder that cannot be read.
    unseen = tuple(storable(skip.name) for skip in unlisted)
    present = {file_key(archive, name) for name, _ in names_in(listing, folder)}
    _mark_missing(archive, task, job.source, present, unseen)
    del present
    if import_listing(archive, task, job, listing, folder, partial(_file, folder, quiet_for), replaces=True):
        job.note(signature=signature)


def _walk(folder: Path) -> tuple[list[str], list[Skipped]]:
    if home("archive").resolve().is_relative_to(folder.resolve()) and not _is_hidden_in(folder):
        raise ConferraError(f"The folder {folder} holds the archive itself. Choose a folder of images only.")
    return find_files(folder)


def _survey(folder: Path, task: Task, names: list[str], unlisted: list[Skipped]) -> Listing:
    listing = survey_folder(folder, task, names)
    return replace(listing, skipped=listing.skipped + unlisted)


def _is_hidden_in(folder: Path) -> bool:
    return any(part.startswith(".") for part in home("archive").resolve().relative_to(folder.resolve()).parts)


def _signature(folder: Path, names: Sequence[str], unlisted: Sequence[Skipped], task: Task) -> str:
    """Tables and box files count too, so a folder with the same signature needs no listing."""
    digest, root = hashlib.sha256(f"{folder!r} {unlisted} {rules_of(task)}".encode()), f"{folder}/"
    for name in names:
        with suppress(OSError):
            digest.update(os.fsencode(f"{name}\0{stamp_of(os.stat(root + name))}\0"))  # noqa: PTH116
    return digest.hexdigest()


def _file(folder: Path, quiet_for: float, name: str) -> File | None:
    def load() -> bytes:
        check_file_size(status.st_size)
        data = path.read_bytes()
        if stamp_of(path.stat()) != stamp_of(status):
            raise OSError(errno.EBUSY, "It is still being written")
        return data

    path = folder / name
    try:
        status = path.stat()
    except OSError:
        return None
    # A share's clock may be ahead of ours.
    is_fresh = abs(time.time() - status.st_mtime) < quiet_for
    return None if is_fresh else File(stamp_of(status), status.st_size, load)


def _has_images(archive: Archive, source: int) -> bool:
    query = "SELECT 1 FROM files WHERE source = ? AND image IS NOT NULL AND NOT missing"
    return bool(archive.db.execute(query, [source]).fetchone())


def _mark_missing(
    archive: Archive, task: Task, source: int, present: set[str], unseen: tuple[str, ...] = ()
) -> None:
    """Their images leave training at once, but nothing is erased until a run begins."""
    query = "SELECT key, name FROM files WHERE source = ? AND NOT missing AND name != '' AND frame = 0"
    rows = archive.db.execute(query, [source])
    left = [key for key, name in rows if key not in present and not _is_below(name, unseen)]
    for start in range(0, len(left), BATCH_FILES):
        with archive.transaction():
            for key in left[start : start + BATCH_FILES]:
                query = "UPDATE files SET missing = 1 WHERE source = ? AND key = ? RETURNING image"
                for [image] in archive.db.execute(query, [source, key]).fetchall():
                    if image:
                        settle(archive, task, image)


def _is_below(name: str, places: tuple[str, ...]) -> bool:
    return any(name == place or name.startswith(f"{place.rstrip('/')}/") for place in places)
