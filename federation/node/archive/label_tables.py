"""Labelling a task's archived images from a table that came apart from them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from federation.data.columns import ROLES, Layout
from federation.data.files import Skipped
from federation.data.findings import findings_of
from federation.data.labels import label_reader, label_text, unknown_labels, with_mapped_labels
from federation.data.tables import Row, Table, read_table
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.node.archive import review, table_rows
from federation.node.archive.label_report import TableReport
from federation.node.archive.matching import Found, Ids, Matcher, NoImageError
from federation.node.archive.records import GONE, Claim, Origin
from federation.node.archive.store import Archive
from federation.node.archive.tasks import as_stored
from federation.node.samples import read_values
from federation.progress import Progress, no_progress

_FIRST_ROWS = 5
#: Other writers wait while this many images are labelled.
_AT_ONCE = 500


@dataclass(slots=True)
class _Group:
    """The rows that name the same thing. In a several-labels task each may add a finding."""

    ids: Ids
    file: str
    rows: list[Row] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)
    label: int | None = None
    #: Why it matches no image, and why it cannot be used.
    unmatched: str = ""
    refused: str = ""


def label_from_table(
    archive: Archive,
    task: Task,
    path: Path,
    *,
    name: str = "",
    mapping: Mapping[str, str] | None = None,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    all_studies: bool = False,
    write: bool = False,
    progress: Progress = no_progress,
) -> TableReport:
    """Without `write`, a preview. `columns` gives headings by role; an empty one leaves that role out."""
    if unknown := (columns or {}).keys() - set(ROLES):
        raise ConferraError(f"A column cannot be the {min(unknown)!r}. It can be: {', '.join(ROLES)}.")
    task = as_stored(archive, task)
    progress("Reading the table", 0, 1)
    table = read_table(path, Layout(findings_of(task), False, columns or {}), name, sheet)
    rows = with_mapped_labels(table.rows, mapping or {}, task)
    [newest] = archive.db.execute("SELECT coalesce(max(id), 0) FROM images").fetchone()
    groups = _matched(archive, task, rows, all_studies, progress)
    _read_labels(task, rows, groups)
    report = _blank_report(table, unknown_labels(rows, task), write)
    claims, kept = _claims(archive, task, table, groups, all_studies, report)
    covered = {image.id for group in groups for image in group.found}
    query = "SELECT id FROM images WHERE task = ? AND state != ? ORDER BY id"
    report.without_row = [
        each for [each] in archive.db.execute(query, [task.name, GONE]) if each not in covered
    ]
    if write:
        _write(archive, task, claims, progress)
        with archive.transaction():
            table_rows.release(archive, claims.keys(), task)
            # A patient may have been withdrawn, or an image have arrived, while this was at work.
            kept = [(ids, claim) for ids, claim in kept if not archive.is_barred(ids.patient)]
            table_rows.keep(archive, task, kept, all_studies)
            query = "SELECT id FROM images WHERE task = ? AND id > ?"
            arrived = [image for [image] in archive.db.execute(query, [task.name, newest])]
            table_rows.apply_waiting(archive, task, arrived)
    return report


def clear_tables(archive: Archive, task: Task, progress: Progress = no_progress) -> int:
    """Take back all that separate tables have said. Returns for how many images."""
    with archive.transaction():
        archive.db.execute("DELETE FROM table_rows WHERE task = ?", [task.name])
        archive.db.execute("UPDATE images SET listed = NULL WHERE task = ? AND state = ?", [task.name, GONE])
    query = "SELECT id FROM images WHERE task = ? AND listed IS NOT NULL"
    images = [image for [image] in archive.db.execute(query, [task.name])]
    _write(archive, task, dict.fromkeys(images), progress)
    return len(images)


def _matched(
    archive: Archive, task: Task, rows: Sequence[Row], all_studies: bool, progress: Progress
) -> list[_Group]:
    groups: dict[tuple[Ids, str], _Group] = {}
    matcher = Matcher(archive, task.name)
    has_narrower_keys = any(row.keys.keys() - {"patient"} for row in rows)
    for done, row in enumerate(rows):
        progress("Matching rows", done, len(rows))
        key = Ids.of(archive, row.keys), row.file
        if key not in groups:
            group = groups[key] = _Group(*key)
            try:
                if row.keys.keys() == {"patient"} and has_narrower_keys:
                    raise ConferraError(
                        "It names only the patient, though other rows name an image or study."
                    )
                group.found = matcher.images(*key, all_studies)
            except NoImageError as error:
                group.unmatched = str(error)
            except ConferraError as error:
                group.refused = str(error)
        groups[key].rows.append(row)
    contested = matcher.contested()
    for group in groups.values():
        if group.file in contested:
            group.found, group.refused = (
                [],
                "Its path ends like another row's, and only that end fits a file.",
            )
    return list(groups.values())


def _read_labels(task: Task, rows: Sequence[Row], groups: Sequence[_Group]) -> None:
    label_of, has_patients = label_reader(task, rows), any(row.patient for row in rows)
    groups_of = defaultdict(list)
    for group in groups:
        try:
            if (label := label_of(group.rows)) is None:
                raise ConferraError(_disagreement(group.rows, "labels"))
            if (
                has_patients
                and not group.ids.patient
                and not all(each.has_patient_id for each in group.found)
            ):
                # The image may be of a listed patient, and would land in another fold.
                raise ConferraError("The row has no patient, though other rows have one.")
            group.label = label
        except ConferraError as error:
            group.refused = group.refused or str(error)
        for image in () if group.refused else group.found:
            groups_of[image.id].append(group)
    for rivals in {tuple(map(id, each)): each for each in groups_of.values() if len(each) > 1}.values():
        labels, patients = {each.label for each in rivals}, {each.ids.patient for each in rivals} - {""}
        if len(labels) > 1 or len(patients) > 1:
            reason = _disagreement(
                [each.rows[0] for each in rivals], "labels" if len(labels) > 1 else "patients"
            )
            for group in rivals:
                group.refused = reason


def _disagreement(rows: Sequence[Row], about: str) -> str:
    lines = ", ".join(str(row.line) for row in rows[:5]) + " and more" * (len(rows) > 5)
    return f"Rows {lines} mean the same images, but give different {about}."


def _claims(
    archive: Archive,
    task: Task,
    table: Table,
    groups: Sequence[_Group],
    all_studies: bool,
    report: TableReport,
) -> tuple[dict[int, Claim | None], list[tuple[Ids, Claim]]]:
    """By image, and for images to come. It fills in the report."""

    def listed(rows: Iterable[Row], reason: str) -> list[Skipped]:
        return [Skipped(table.records.place(row.line), reason) for row in rows]

    claims: dict[int, Claim | None] = {}
    kept = []
    for group in groups:
        if group.refused or group.label is None:
            (report.unmatched if group.unmatched else report.refused).extend(
                listed(group.rows, group.unmatched or group.refused)
            )
            continue
        row = group.rows[0]
        values, notes = read_values(row.variables, task)
        claim = Claim.of(task, group.label, values=values, notes=notes, patient=archive.patient(row.patient))
        if archive.is_barred(group.ids.patient):
            report.refused += listed(group.rows, "Its patient has been withdrawn, and any image is erased.")
            claims |= {image.id: claim for image in group.found}
            continue
        report.notes += [note for problem in notes.values() for note in listed([row], problem)]
        if lasting := _lasting(group, all_studies):
            kept.append((lasting, claim))
        if group.unmatched:
            report.unmatched += listed(group.rows, group.unmatched)
            report.waiting += len(group.rows) if lasting else 0
        report.spread += len(group.found) > 1
        for image in group.found:
            if image.id not in claims:
                claims[image.id] = table_rows.for_image(claim, image)
                differs, is_persons = image.label not in (None, group.label), image.origin == Origin.PERSON
                report.by_label[label_text(group.label, task)] += 1
                report.changed += differs and not is_persons
                report.kept += differs and is_persons
    return claims, kept


def _lasting(group: _Group, all_studies: bool) -> Ids | None:
    """The ids by which the row may label images that arrive later."""
    ids = group.ids
    if not ids.narrowest or (group.file and not ids.instance):
        # The next export's IM0001 is another image.
        return None
    if ids.narrowest == "patient" and not all_studies:
        # The patient's next study may show something else.
        study = group.found[0].study if group.found else ""
        return ids._replace(study=study) if study else None
    return ids


def _blank_report(table: Table, unknown: dict[str, int], write: bool) -> TableReport:
    records = table.records
    return TableReport(
        written=write,
        sheet=records.sheet,
        columns={role: records.header[at] for role, at in table.columns.roles.items()},
        headings=records.header,
        first_rows=[
            cells + [""] * (len(records.header) - len(cells)) for _, cells in records.below[:_FIRST_ROWS]
        ],
        rows=len(table.rows),
        hidden_rows=records.hidden_rows,
        unknown_labels=unknown,
    )


def _write(archive: Archive, task: Task, claims: Mapping[int, Claim | None], progress: Progress) -> None:
    images = list(claims)
    for start in range(0, len(images), _AT_ONCE):
        progress("Labelling images", start, len(images))
        with archive.transaction():
            for image in images[start : start + _AT_ONCE]:
                # It may have been withdrawn, or have left its folder, meanwhile.
                if archive.db.execute(
                    "SELECT 1 FROM images WHERE id = ? AND state != ?", [image, GONE]
                ).fetchone():
                    review.set_table_claim(archive, task, image, claims[image])
