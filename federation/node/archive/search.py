"""Finding and counting a task's images."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from federation.data.findings import from_bits
from federation.data.tasks import Task, TaskKind
from federation.node.archive.records import GONE, Image, Origin, State
from federation.node.archive.sources import storable
from federation.node.archive.store import Archive

_BY_TEXT = """id IN (
    SELECT image FROM patients WHERE patient IN (:pseudonym, :lower)
    UNION SELECT id FROM images WHERE accession = :accession AND accession != ''
    UNION SELECT id FROM images WHERE study IN (:uid, :text) AND study != ''
    UNION SELECT id FROM images WHERE series IN (:uid, :text) AND series != ''
    UNION SELECT id FROM images WHERE instance IN (:uid, :text) AND instance != ''
    UNION SELECT image FROM files WHERE name LIKE :pattern ESCAPE '\\' AND NOT missing
)"""


@dataclass(frozen=True)
class Query:
    state: State | None = None
    #: An index into the task's labels. In a several-labels task, a finding that the image has.
    label: int | None = None
    unlabelled: bool = False
    #: A check that the image failed.
    reason: str = ""
    modality: str = ""
    source: int | None = None
    #: A patient id, accession number or UID, real or pseudonymous, or part of a file's path.
    text: str = ""
    #: A pseudonym, as in an Image.
    patient: str = ""
    series: str = ""
    origin: Origin | None = None


@dataclass(frozen=True)
class Counts:
    by_state: dict[State, int]
    #: The images that are not rejected, by the name of each label or finding.
    by_label: dict[str, int]
    #: The quarantined images, by each check that they failed.
    by_reason: dict[str, int]
    unlabelled: int
    training: int
    #: Of the images that train.
    patients: int


def image(archive: Archive, image_id: int) -> Image:
    return Image.of(archive.row(image_id))


def find(
    archive: Archive,
    task: Task,
    query: Query | None = None,
    offset: int = 0,
    limit: int = 50,
    after: int | None = None,
    before: int | None = None,
) -> list[Image]:
    """In order of arrival, or one series by position. `before` gives those nearest to that image."""
    rows = (
        archive.db.execute("SELECT * FROM images WHERE id = ?", [each]).fetchone()
        for each in ids(archive, task, query, offset, limit, after, before)
    )
    return [Image.of(row) for row in rows if row and row["state"] != GONE]


def ids(
    archive: Archive,
    task: Task,
    query: Query | None = None,
    offset: int = 0,
    limit: int = -1,
    after: int | None = None,
    before: int | None = None,
) -> list[int]:
    where, values = _where(archive, task, query or Query())
    keys = ["coalesce(position, 0)", "id"] if query and query.series else ["id"]
    for side, anchor in ((">", after), ("<", before)):
        if anchor is not None:
            at = f"SELECT {', '.join(keys)} FROM images WHERE id = {anchor:d}" if keys[1:] else f"{anchor:d}"
            where += f" AND ({', '.join(keys)}) {side} ({at})"
    order = ", ".join(key if before is None else f"{key} DESC" for key in keys)
    page = {"limit": min(limit, 2**62), "offset": min(offset, 2**62)}
    rows = archive.db.execute(
        f"SELECT id FROM images WHERE {where} ORDER BY {order} LIMIT :limit OFFSET :offset", values | page
    )
    return [each for [each] in rows][:: 1 if before is None else -1]


def count(archive: Archive, task: Task, query: Query | None = None) -> int:
    where, values = _where(archive, task, query or Query())
    return archive.db.execute(f"SELECT count(*) FROM images WHERE {where}", values).fetchone()[0]


def counts(archive: Archive, task: Task) -> Counts:
    states, labels = dict.fromkeys(State, 0), dict.fromkeys(task.labels, 0)
    reasons: Counter[str] = Counter()
    unlabelled = training = 0
    for state, label, trains, checks, number in archive.db.execute(
        """SELECT state, label, trains, checks, count(*) FROM images WHERE task = ? AND state != ?
        GROUP BY state, label, trains, checks""",
        [task.name, GONE],
    ):
        states[State(state)] += number
        training += trains * number
        if state == State.QUARANTINED:
            reasons.update(dict.fromkeys(checks.split(), number))
        if state != State.REJECTED and label is None:
            unlabelled += number
        elif state != State.REJECTED:
            for index in from_bits(label) if task.kind is TaskKind.SEVERAL_LABELS else [label]:
                labels[task.labels[index]] += number
    query = "SELECT count(DISTINCT patient) FROM images WHERE task = ? AND trains"
    patients = archive.db.execute(query, [task.name]).fetchone()[0]
    return Counts(states, labels, dict(reasons.most_common()), unlabelled, training, patients)


def _where(archive: Archive, task: Task, query: Query) -> tuple[str, dict[str, Any]]:
    text = storable(query.text).strip()
    has_label = "label >> :label & 1" if task.kind is TaskKind.SEVERAL_LABELS else "label = :label"
    conditions = {
        f"task = :task AND state != '{GONE}'": True,
        "state = :state": query.state,
        has_label: query.label is not None,
        "label IS NULL": query.unlabelled,
        # Nobody needs to label what is rejected.
        f"state != '{State.REJECTED}'": query.unlabelled and not query.state,
        "instr(checks, ' ' || :reason || ' ')": query.reason,
        "modality = upper(:modality)": query.modality,
        "origin = :origin": query.origin,
        "id IN (SELECT id FROM images WHERE series = :series AND series != '')": query.series,
        "id IN (SELECT image FROM patients WHERE patient = :patient)": query.patient,
        "id IN (SELECT image FROM files WHERE source = :source AND NOT missing)": query.source is not None,
        _BY_TEXT: text,
    }
    values = vars(query) | {
        "task": task.name,
        "text": text,
        "lower": text.lower(),
        "pseudonym": archive.pseudonyms.patient(text),
        "accession": archive.pseudonyms.accession(text),
        "uid": archive.pseudonyms.uid(text),
        "pattern": "%{}%".format(re.sub(r"[%_]", r"\\\g<0>", text[:1000].replace("\\", "/"))),
    }
    return " AND ".join(condition for condition, applies in conditions.items() if applies), values
