"""Label tables' rows, kept as keyed hashes so that they can label images that arrive later."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable

from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.node.archive.matching import Found, Ids, Matcher
from federation.node.archive.records import GONE, Claim
from federation.node.archive.settling import settle
from federation.node.archive.store import Archive

_AMONG = "IN (SELECT value FROM json_each(?))"
_KEYS = "images.instance, images.series, images.study, images.accession, images.patient"


def for_image(claim: Claim, image: Found) -> Claim:
    """A row's claim on top of an earlier table's. Its patient is for an image that has none of its own."""
    earlier = Claim.load(image.listed)
    return claim._replace(
        values={**earlier.values, **claim.values},
        notes={**earlier.notes, **claim.notes},
        patient=None if image.knows_patient else claim.patient or earlier.patient,
    )


def keep(archive: Archive, task: Task, rows: Iterable[tuple[Ids, Claim]], all_studies: bool) -> None:
    """Within a transaction. These rows outrank those of earlier tables."""
    query = "SELECT coalesce(max(upload), 0) + 1 FROM table_rows WHERE task = ?"
    [upload] = archive.db.execute(query, [task.name]).fetchone()
    archive.db.executemany(
        "REPLACE INTO table_rows VALUES (?, ?, ?, ?, ?, ?, ?, '[]')",
        (
            [
                task.name,
                ids.given[ids.narrowest],
                json.dumps(ids),
                ids.patient,
                upload,
                all_studies,
                claim.dump(),
            ]
            for ids, claim in rows
        ),
    )


def apply_waiting(archive: Archive, task: Task, images: Collection[int] | None = None) -> None:
    """Label these images, or all, if no table has yet and a kept row means them."""
    if not archive.db.execute("SELECT 1 FROM table_rows WHERE task = ?", [task.name]).fetchone():
        return
    query = f"""SELECT images.id AS image, table_rows.rowid, table_rows.* FROM images
        CROSS JOIN table_rows ON key IN ({_KEYS}) AND +table_rows.task = images.task
        WHERE {"images.task = ?" if images is None else f"id {_AMONG}"} AND listed IS NULL AND state != ?"""
    which = task.name if images is None else json.dumps(list(images))
    with archive.transaction():
        matcher = Matcher(archive, task.name)
        meant: dict[int, dict[int, Found]] = {}
        rows_of = defaultdict(list)
        for row in archive.db.execute(query, [which, GONE]).fetchall():
            if row["rowid"] not in meant:
                meant[row["rowid"]] = _meant_by(archive, task, matcher, row)
            if row["image"] in meant[row["rowid"]]:
                rows_of[row["image"]].append(row)
        for image, rows in rows_of.items():
            row = max(rows, key=lambda each: each["upload"])
            claim = Claim.load(row["claim"])
            if all(
                Claim.load(r["claim"]).labels == claim.labels for r in rows if r["upload"] == row["upload"]
            ):
                _claim(archive, task, image, for_image(claim, meant[row["rowid"]][image]))
                archive.db.execute(
                    "UPDATE table_rows SET labelled = json_insert(labelled, '$[#]', ?) WHERE rowid = ?",
                    [image, row["rowid"]],
                )


def forget(archive: Archive, images: Collection[int], patients: Collection[str]) -> None:
    """Within a withdrawal's transaction, while the images still have their rows."""
    ids = json.dumps(list(images))
    keys = [
        key
        for row in archive.db.execute(f"SELECT {_KEYS} FROM images WHERE id {_AMONG}", [ids])
        for key in row
    ]
    archive.db.execute(
        f"DELETE FROM table_rows WHERE key {_AMONG} OR patient {_AMONG}",
        [json.dumps(keys), json.dumps(list(patients))],
    )
    archive.db.execute(f"DELETE FROM suspects WHERE image {_AMONG}", [ids])


def _meant_by(archive: Archive, task: Task, matcher: Matcher, row: sqlite3.Row) -> dict[int, Found]:
    try:
        found = matcher.images(Ids(*json.loads(row["ids"])), all_studies=row["all_studies"])
    except ConferraError:
        # The row has turned out to be ambiguous, and the order of arrival must not decide it.
        query = f"SELECT id, listed FROM images WHERE id {_AMONG} AND listed IS NOT NULL"
        for image, listed in archive.db.execute(query, [row["labelled"]]).fetchall():
            if Claim.load(listed).labels == Claim.load(row["claim"]).labels:
                _claim(archive, task, image, None)
        return {}
    return {image.id: image for image in found}


def release(archive: Archive, images: Collection[int], task: Task) -> None:
    """Within a transaction: a person's table has labelled these, so no kept row takes that back."""
    query = "SELECT rowid, labelled FROM table_rows WHERE task = ? AND labelled != '[]'"
    for row, labelled in archive.db.execute(query, [task.name]).fetchall():
        rest = [image for image in json.loads(labelled) if image not in images]
        archive.db.execute("UPDATE table_rows SET labelled = ? WHERE rowid = ?", [json.dumps(rest), row])


def _claim(archive: Archive, task: Task, image: int, claim: Claim | None) -> None:
    # No kept row names a withdrawn patient, so none of this can call for an erasure.
    archive.update(image, {"listed": claim and claim.dump()})
    settle(archive, task, image)
