"""A zip into the archive. Only its tables and box files are unpacked to the disk, and briefly."""

import posixpath
import threading
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from federation.data.entries import Listing
from federation.data.folders import survey_folder
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.home import is_disk_full, remove
from federation.imaging.zips import ZipLimits, open_zip, unpack
from federation.node.archive.batches import File, import_listing
from federation.node.archive.records import SourceKind
from federation.node.archive.sources import Tally, importing, scratch_folder
from federation.node.archive.store import Archive, DiskFullError
from federation.node.archive.tasks import as_stored
from federation.progress import Progress, no_progress

LIMITS = ZipLimits(files=500_000, unpacked_bytes=2**41, index_bytes=128 * 2**20)
#: Of all tables and box files together.
MAX_TEXT_BYTES = 256 * 2**20
_TABLES = (".csv", ".tsv", ".xlsx")
_TEXTS = (*_TABLES, ".txt", ".yaml")


def import_zip(
    archive: Archive, task: Task, path: Path, progress: Progress = no_progress, name: str = ""
) -> Tally:
    """`name` stands for a path that means nothing, such as an upload's."""
    task = as_stored(archive, task)
    try:
        file = path.open("rb")
    except OSError as error:
        raise ConferraError(f"{path} cannot be opened: {error.strerror}.") from error
    with file:
        zipped, found = open_zip(file, LIMITS)
        if "[Content_Types].xml" in zipped.namelist():
            raise ConferraError("This is an Office file, not a zip of images. Give it as a label table.")
        members, one_at_a_time = _by_name(found, task), threading.Lock()

        def file_of(member_name: str) -> File:
            def load() -> bytes:
                with one_at_a_time:
                    return unpack(zipped, member)

            member = members[member_name]
            return File(f"{member.file_size} {member.CRC}", member.file_size, load)

        with zipped, importing(archive, task, SourceKind.ZIP, name or str(path.absolute()), progress) as job:
            scratch = scratch_folder(archive, job.source)
            listing = _survey(zipped, members, scratch, task)
            import_listing(archive, task, job, listing, scratch, file_of, replaces=False)
    return job.tally


def _by_name(members: list[ZipInfo], task: Task) -> dict[str, ZipInfo]:
    """Paths from the folder that was zipped. None leads out of it."""
    names = [posixpath.normpath("/" + each.filename.replace("\\", "/")).lstrip("/") for each in members]
    prefix = "".join(f"{part}/" for part in _wrapping(names, task) if part)
    by_name = {name.removeprefix(prefix): each for name, each in zip(names, members, strict=True)}
    if len(by_name) < len(members):
        raise ConferraError("The zip holds several files of the same path. Create it again.")
    return by_name


def _wrapping(names: list[str], task: Task) -> list[str]:
    """The folders around all files, short of a class folder. An export too may be named after the disease."""
    folders = {posixpath.dirname(name) for name in names}
    around = posixpath.commonpath(folders).split("/")
    inner = {part for folder in folders for part in folder.split("/")[len(around) :]}
    has_table = any(name.casefold().endswith(_TABLES) for name in names)
    if has_table or any(task.label_index(part) is not None for part in inner):
        return around
    classes = [at for at, part in enumerate(around) if task.label_index(part) is not None]
    return around[: classes[-1]] if classes else around


def _survey(zipped: ZipFile, members: Mapping[str, ZipInfo], scratch: Path, task: Task) -> Listing:
    texts = [name for name in members if name.casefold().endswith(_TEXTS)]
    if sum(members[name].file_size for name in texts) > MAX_TEXT_BYTES:
        raise ConferraError(f"The zip's tables and text files exceed {MAX_TEXT_BYTES // 2**20} MB.")
    try:
        remove(scratch)
        for name in texts:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(unpack(zipped, members[name], any_kind=True))
        return survey_folder(scratch, task, sorted(members))
    except OSError as error:
        if is_disk_full(error):
            raise DiskFullError from error
        raise ConferraError(f"A text file in the zip cannot be unpacked: {error.strerror}.") from error
    finally:
        remove(scratch)
