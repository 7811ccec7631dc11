"""An image's state, label and patient, from everything that has been said about it."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from federation.data.boxes import Box
from federation.data.splits import fold_of
from federation.data.tasks import Task, TaskKind
from federation.errors import ConferraError
from federation.node.archive import pictures
from federation.node.archive.records import CONFLICT, GONE, Claim, Origin, Patient, State
from federation.node.archive.store import Archive
from federation.privacy.salt import salted

_FILES = "SELECT * FROM files WHERE image = ? AND NOT missing ORDER BY name = '', name, source"


def settle(archive: Archive, task: Task, image: int) -> str:
    """Within a transaction, after any change. A person outranks a table, a table a folder, a folder tags."""
    row = archive.db.execute("SELECT * FROM images WHERE id = ?", [image]).fetchone()
    files = archive.db.execute(_FILES, [image]).fetchall()
    if not files:
        archive.update(image, {"state": GONE, "trains": False})
        return GONE
    own, listed = Claim.load(row["own"]), Claim.load(row["listed"])
    filed, tagged = ([Claim.load(file[column]) for file in files] for column in ("claim", "tagged"))
    claims = [own, listed, *filed, *tagged]

    crop = next((Box(0, *claim.crop) for claim in claims if claim.crop and task.wants_crop), None)
    seen = _examined(archive, task, row, crop)
    label, origin, disputed = _label(task, own, listed, filed)
    checks = [check for check, _ in json.loads(seen["concerns"])] + [CONFLICT] * disputed
    state = row["decision"] or (State.QUARANTINED if checks else State.PASSED)
    is_ready = label is not None and (crop is not None or not task.wants_crop)
    boxes = _boxes(task, label, origin, claims)
    named = next((claim.patient for claim in claims if claim.patient), None)
    # An image with no id counts as a patient, under the name that the ledger has always given it.
    patient = named or Patient(salted(archive.salt, seen["picture"]), fold_of(seen["picture"]))
    derived = {
        "state": state,
        "label": label,
        "origin": origin,
        "trains": is_ready and state in (State.PASSED, State.ACCEPTED),
        "checks": "".join(f" {check} " for check in checks),
        "patient": patient.pseudonym,
        "fold": patient.fold,
        "has_patient_id": named is not None,
        "rules": pictures.rules_of(task),
        "name": files[0]["name"],
        "source": files[0]["source"],
        "problem": "" if is_ready else next((file["problem"] for file in files if file["problem"]), ""),
        "boxes": None if boxes is None else json.dumps(boxes),
        "crop": None if crop is None else json.dumps(crop),
    }
    archive.update(image, {**seen, **derived, **_values(task, claims)})
    pairs = [(listed.patient or file.patient, tags.patient) for file, tags in zip(filed, tagged, strict=True)]
    _note_patients(archive, image, [*pairs, *((file.patient, listed.patient) for file in filed)], patient)
    return state


def _examined(archive: Archive, task: Task, row: sqlite3.Row, crop: Box | None) -> Mapping[str, Any]:
    if row["examined"] == pictures.examination_key(task, crop):
        return {name: row[name] for name in ("picture", "concerns")}
    picture, columns = pictures.examine(pictures.scan_of(archive, row), task, crop, row["burned_in"])
    archive.add_picture(task.name, columns["picture"], picture)
    return columns


def _label(
    task: Task, own: Claim, listed: Claim, filed: Sequence[Claim]
) -> tuple[int | None, Origin | None, bool]:
    """The label, whose it is, and whether there is none because files disagree."""
    for origin, claims in ((Origin.PERSON, [own]), (Origin.TABLE, [listed]), (Origin.FOLDER, filed)):
        labels = {claim.label_in(task) for claim in claims} - {None}
        if len(labels) > 1:
            return None, None, True
        if labels:
            return labels.pop(), origin, False
    return None, None, False


def _boxes(
    task: Task, label: int | None, origin: Origin | None, claims: Sequence[Claim]
) -> tuple[Box, ...] | None:
    """Boxes that contradict the label are unknown, as they would teach a detector something false."""
    if task.kind is not TaskKind.BOXES or label is None:
        return None
    boxes = next((claim.boxes_in(task) for claim in claims if claim.boxes is not None), None)
    if task.labels[label] in task.abnormal:
        return boxes if any(box.label == label for box in boxes or ()) else None
    return boxes if origin is Origin.FOLDER else ()


def _values(task: Task, claims: Sequence[Claim]) -> dict[str, str]:
    values, notes = {}, []
    for variable in task.variables:
        claim = next((claim for claim in claims if variable.name in claim.values), Claim())
        if (value := claim.values.get(variable.name)) is not None:
            # The variable may have been defined anew since.
            with suppress(ConferraError):
                values[variable.name] = variable.parse(str(value))
        elif variable.name in claim.notes:
            notes.append(claim.notes[variable.name])
    return {"variables": json.dumps(values), "notes": json.dumps(notes)}


def _note_patients(
    archive: Archive, image: int, pairs: Sequence[tuple[Patient | None, Patient | None]], patient: Patient
) -> None:
    """An image whose row has left the table is still found, and withdrawn, by the id that it had."""
    names = [[each.pseudonym if each else "" for each in pair] for pair in pairs]
    rows = {(one, other) for pair in names for one, other in (pair, pair[::-1]) if one}
    if any(listed for listed, _ in names):
        archive.db.execute("DELETE FROM patients WHERE image = ?", [image])
    elif rows:
        archive.db.execute(
            """DELETE FROM patients WHERE image = ?1 AND NOT EXISTS
            (SELECT 1 FROM json_each(?2) WHERE value IN (patient, alias))""",
            [image, json.dumps([tagged for tagged, _ in rows])],
        )
    archive.db.executemany(
        "INSERT OR IGNORE INTO patients VALUES (?, ?, ?)",
        [(image, *row) for row in rows or [(patient.pseudonym, "")]],
    )
