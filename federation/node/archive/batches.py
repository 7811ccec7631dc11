"""A folder's or zip's files into the archive: read on several cores, and stored a batch at a time."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from federation.data.boxes import Box
from federation.data.entries import Entry, Listing, Unready
from federation.data.tasks import Task
from federation.errors import UnreadableImageError
from federation.node.archive import intake, table_rows
from federation.node.archive.intake import Arrival
from federation.node.archive.reading import Reading, read
from federation.node.archive.records import WHOLE_IMAGE, Claim, Outcome, Receipt
from federation.node.archive.sources import Job, Trouble, storable
from federation.node.archive.store import Archive
from federation.node.samples import read_values

READERS = min(os.cpu_count() or 1, 8)
#: A batch ends at whichever comes first. A kill loses no more than one.
BATCH_FILES, BATCH_BYTES, BATCH_SECONDS = 128, 32 * 2**20, 1.0
#: Of the files being read at once. A larger one is read alone.
_AHEAD_BYTES = 64 * 2**20


class File(NamedTuple):
    stamp: str
    size: int
    #: Raises OSError if the file may well be readable next time.
    load: Callable[[], bytes]


class _Step(NamedTuple):
    arrival: Arrival
    #: None for a file that needs no reading.
    file: File | None
    is_news: bool = True


_Result = Reading | str | OSError | None


def file_key(archive: Archive, name: str) -> str:
    return archive.keyed("file", name)


def names_in(listing: Listing, folder: Path) -> Iterator[tuple[str, Entry | Unready]]:
    start = len(str(folder / "_")) - 1
    for entries in (listing.entries, listing.unready):
        for entry in entries:
            yield str(entry.path)[start:], entry


def import_listing(
    archive: Archive,
    task: Task,
    job: Job,
    listing: Listing,
    folder: Path,
    file_of: Callable[[str], File | None],
    replaces: bool,
) -> bool:
    """Returns whether every file was dealt with. `file_of` gives None for one that must wait."""
    total, is_whole = len(listing.entries) + len(listing.unready), True

    def steps() -> Iterator[_Step]:
        nonlocal is_whole
        for name, entry in names_in(listing, folder):
            if file := file_of(name):
                yield _step(archive, _arrival(archive, task, job, name, entry, file, replaces), file)
            else:
                is_whole = False

    done = 0
    job.progress("Reading images", done, total)
    for batch in _batched(_read_ahead(archive, task, steps())):
        if news := [(step, result) for step, result in batch if step.is_news]:
            with archive.transaction():
                receipts = [_store(archive, task, step.arrival, result) for step, result in news]
            for receipt in filter(None, receipts):
                job.count(receipt)
        job.tally.unchanged += sum(step.file is None for step, _ in batch)
        is_whole &= not any(isinstance(result, OSError) for _, result in batch)
        job.progress("Reading images", done := done + len(batch), total)
    _keep_troubles(archive, job.source, listing)
    table_rows.apply_waiting(archive, task)
    return is_whole


def _arrival(
    archive: Archive, task: Task, job: Job, name: str, entry: Entry | Unready, file: File, replaces: bool
) -> Arrival:
    values, notes = read_values(entry.variables, task) if entry.variables else ({}, {})
    boxes, crop, problem = None, None, ""
    if isinstance(entry, Unready):
        problem = storable(entry.reason)
    else:
        # A folder with no box files holds crops already.
        boxes, crop = entry.boxes, entry.crop or (WHOLE_IMAGE if task.wants_crop else None)
    patient = archive.patient(entry.patient) if entry.patient else None
    claim = Claim.of(task, entry.label, boxes=boxes, crop=crop, values=values, notes=notes, patient=patient)
    # The crop and the variables decide what is taken from the file.
    stamp = f"{file.stamp} {claim.crop or ''} {' '.join(variable.name for variable in task.variables)}"
    return Arrival(job.source, file_key(archive, name), storable(name), stamp, claim, problem, replaces)


def _step(archive: Archive, arrival: Arrival, file: File) -> _Step:
    query = "SELECT * FROM files WHERE source = ? AND key = ?"
    rows = archive.db.execute(query, [arrival.source, arrival.key]).fetchall()
    if not rows or rows[0]["stamp"] != arrival.stamp:
        return _Step(arrival, file)
    then, now = rows[0], arrival.for_frames(len(rows))
    is_same = then["claim"] == now.claim.dump() and (then["image"] is None or then["problem"] == now.problem)
    return _Step(arrival, None, is_news=bool(then["name"]) and (then["missing"] or not is_same))


def _read(archive: Archive, task: Task, file: File, claim: Claim) -> _Result:
    try:
        return read(archive, task, file.load(), Box(0, *claim.crop) if claim.crop else None)
    except UnreadableImageError as error:
        return error.__cause__ if isinstance(error.__cause__, OSError) else str(error)
    except OSError as error:
        return error


def _read_ahead(archive: Archive, task: Task, steps: Iterable[_Step]) -> Iterator[tuple[_Step, _Result]]:
    waiting: deque[tuple[_Step, Future[_Result]]] = deque()
    size = 0
    pool = ThreadPoolExecutor(READERS)
    try:
        for step in steps:
            if step.file is None:
                yield step, None
                continue
            size += step.file.size
            while waiting and (len(waiting) >= 8 * READERS or size > _AHEAD_BYTES):
                first, future = waiting.popleft()
                size -= first.file.size if first.file else 0
                yield first, future.result()
            waiting.append((step, pool.submit(_read, archive, task, step.file, step.arrival.claim)))
        while waiting:
            first, future = waiting.popleft()
            yield first, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batched(results: Iterable[tuple[_Step, _Result]]) -> Iterator[list[tuple[_Step, _Result]]]:
    batch, size, began = [], 0, time.monotonic()
    for step, result in results:
        batch.append((step, result))
        size += result.size if isinstance(result, Reading) else 0
        if len(batch) >= BATCH_FILES or size > BATCH_BYTES or time.monotonic() - began > BATCH_SECONDS:
            yield batch
            batch, size, began = [], 0, time.monotonic()
    yield batch


def _store(archive: Archive, task: Task, arrival: Arrival, result: _Result) -> Receipt | None:
    if result is None:
        intake.describe_again(archive, task, arrival)
        return None
    if not isinstance(result, OSError):
        return intake.store(archive, task, arrival, result)
    # A share that falters is no reason to lose the image that the file held before.
    reason = f"The file cannot be opened: {result.strerror}."
    query = "SELECT claim FROM files WHERE source = ? AND key = ? AND (image IS NOT NULL OR name = '')"
    claims = [claim for [claim] in archive.db.execute(query, [arrival.source, arrival.key])]
    # A new label or patient may be that of another image under the same name.
    if claims and claims[0] in ("", arrival.for_frames(len(claims)).claim.dump()):
        intake.describe_again(archive, task, arrival)
        return Receipt(Outcome.REFUSED, reason)
    return intake.store(archive, task, arrival._replace(stamp=""), reason)


def _keep_troubles(archive: Archive, source: int, listing: Listing) -> None:
    """Those that no file's own row tells of."""
    told, unmatched = {each.reason for each in listing.unready}, set(listing.unmatched)
    troubles = {
        Trouble.ROW_WITHOUT_IMAGE: listing.unmatched,
        Trouble.SKIPPED: [
            each for each in listing.skipped if each.reason not in told and each not in unmatched
        ],
        Trouble.NOTE: listing.notes,
    }
    with archive.transaction():
        query = "SELECT key FROM files WHERE source = ? AND name = ''"
        withdrawn = {key for [key] in archive.db.execute(query, [source])}
        archive.db.execute("DELETE FROM troubles WHERE source = ?", [source])
        archive.db.executemany(
            "INSERT INTO troubles VALUES (?, ?, ?, ?)",
            (
                (source, kind, storable(each.name), storable(each.reason))
                for kind, found in troubles.items()
                for each in found
                if file_key(archive, each.name) not in withdrawn
            ),
        )
