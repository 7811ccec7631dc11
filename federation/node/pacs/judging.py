"""A model's report on one image, or on all the images of a series."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from federation.data.synthetic import is_synthetic
from federation.data.tasks import Modality, Task
from federation.data.variables import Values
from federation.errors import UnreadableImageError
from federation.imaging.cells import cells_to_read
from federation.imaging.display import render
from federation.imaging.editing import Box, crop
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.models.inference import Model, Reading
from federation.models.opinion import Opinion, Status
from federation.models.rulings import UNFAMILIAR
from federation.node.pacs.overlays import overlays_of
from federation.node.pacs.tags import instance_number, tagged_values
from federation.reports import findings, ranking, values
from federation.reports.marks import marks_of
from federation.reports.report import Ranked, Report

NEEDS_REGION = "This model reads a crop around a finding, and a PACS sends no region. Mark one in the portal."
NO_CELLS = "No cell in this field lies apart from the others."
IMAGES_ONLY_RANKED = "No verdict on so many images: they are only ranked. A low score clears nothing."
FROM_TAGS = "Age and sex come from the DICOM tags. A PACS sends no other clinical variables."


@dataclass(frozen=True)
class _Part:
    """A whole image, a slice or a cell, as the model read it."""

    name: str
    file: Path
    scan: Scan
    box: Box
    given: Values
    reading: Reading


def no_verdict(key: str, task_title: str, status: Status, reason: str, version: str = "none") -> Report:
    return Report(
        case_id=key[:12],
        task_title=task_title,
        created=datetime.now().astimezone(),
        model_version=version,
        headline=reason,
        status=status,
        picture=np.zeros((1, 1), np.uint8),
    )


def report_on(key: str, files: Sequence[Path], model: Model) -> tuple[Report, Path]:
    """The report, and the file that it shows. Only that file and the one being read are in memory."""
    ranked: list[Ranked] = []
    skipped: Counter[Opinion] = Counter()
    lead = None
    for part in (part for file in files for part in _parts(file, model, skipped)):
        if (score := part.reading.opinion.abnormal_probability) is None:
            skipped[part.reading.opinion] += 1
            continue
        ranked.append(Ranked(part.name, score))
        if lead is None or score > (lead.reading.opinion.abnormal_probability or 0):
            lead = part
    if lead is None:
        [(opinion, _)] = skipped.most_common(1)
        report = no_verdict(key, model.task.title, opinion.status, opinion.reason or "", model.version)
        notes = [_received(files), *_skipped_words(skipped)] if len(files) > 1 else []
        return replace(report, notes=notes, synthetic=model.card.is_synthetic), files[0]
    report = _of_part(key, lead, model)
    # Other slices may be on their way, so even a single one gets no verdict.
    if model.task.modality is Modality.CT or _is_cell(lead) or len(ranked) + skipped.total() > 1:
        report = _as_ranking(report, lead, model, ranked, skipped, _received(files))
    return report, lead.file


def _parts(file: Path, model: Model, skipped: Counter[Opinion]) -> Iterator[_Part]:
    """Counts in `skipped` what never reaches the model."""
    task, data = model.task, file.read_bytes()
    try:
        scans = read_image(data).scans
    except UnreadableImageError as error:
        skipped[Opinion(status=Status.UNREADABLE, reason=str(error))] += 1
        return
    given, synthetic, number = tagged_values(data, model.plan), is_synthetic(data), instance_number(data)
    for frame, scan in enumerate(scans, 1):
        if task.wants_crop:
            skipped[_declined(NEEDS_REGION)] += 1
            continue
        name = _name(task, number, frame * (len(scans) > 1), scan)
        boxes = {name: Box(0, 0, scan.width, scan.height)}
        if (cells := cells_to_read(task, scan)) is not None:
            boxes = {f"{name}, cell at x {box.x}, y {box.y}": box for box in cells.boxes}
            if not boxes:
                skipped[_declined(NO_CELLS)] += 1
            elif cells.skipped:
                skipped[_declined(ranking.CELLS_SKIPPED)] += cells.skipped
        for title, box in boxes.items():
            reading = model.read(crop(scan, box), synthetic=synthetic, values=given)
            yield _Part(title, file, scan, box, given, reading)


def _of_part(key: str, part: _Part, model: Model) -> Report:
    opinion, card, task = part.reading.opinion, model.card, model.task
    is_box_at_odds = opinion.boxes and opinion.label not in (None, *task.abnormal)
    return replace(
        no_verdict(key, task.title, opinion.status, opinion.statement or opinion.reason or "", model.version),
        synthetic=card.is_synthetic,
        label=opinion.label,
        probabilities=opinion.probabilities,
        calls=findings.calls(opinion),
        marks=marks_of(opinion, task.labels, part.box) or (),
        variables=values.shown(model.plan, part.given, opinion),
        notes=[
            *[ranking.LOW_SCORE_WITH_BOX] * bool(is_box_at_odds),
            *[FROM_TAGS] * model.plan.uses_variables,
            *card.notes,
        ],
        picture=render(part.scan),
        has_burned_in_text=part.scan.facts.has_burned_in_text,
        overlays=overlays_of(model, part.reading, part.scan, part.box, _explained(opinion)),
    )


def _as_ranking(
    report: Report, lead: _Part, model: Model, ranked: list[Ranked], skipped: Counter[Opinion], received: str
) -> Report:
    opinion, task = lead.reading.opinion, model.task
    headline = ranking.SERIES_ONLY_RANKED if task.modality is Modality.CT else IMAGES_ONLY_RANKED
    if _is_cell(lead):
        declined = skipped.total() - skipped[_declined(ranking.CELLS_SKIPPED)]
        if ranking.is_no_field(declined, declined + len(ranked)):
            return no_verdict(report.case_id, task.title, Status.DECLINED, ranking.NOT_A_FIELD, model.version)
        headline = ranking.FIELD_ONLY_RANKED
    label = ranking.why_it_ranks(task, opinion.probabilities or {})
    return replace(
        report,
        status=None,
        label=None,
        probabilities=None,
        calls={},
        headline=f"{headline} {UNFAMILIAR}" if opinion.unfamiliar else headline,
        ranking=sorted(ranked, key=lambda row: -row.score),
        skipped=skipped.total(),
        overlays=overlays_of(model, lead.reading, lead.scan, lead.box, [label]),
        notes=[
            f"The pictures show {lead.name.lower()}, which ranks first.",
            received,
            *_skipped_words(skipped),
            *[ranking.VARIABLES_MISSING] * (len(lead.given) < len(values.asked_by(model.plan))),
            *report.notes,
        ],
    )


def _explained(opinion: Opinion) -> list[str]:
    """Every finding that is not ruled out, or else the one label that the portal would show."""
    if opinion.findings and opinion.labels_in_play:
        return opinion.labels_in_play
    return [opinion.explained_label] if opinion.explained_label else []


def _name(task: Task, number: int | None, frame: int, scan: Scan) -> str:
    """As a viewer shows it, since the PACS may hold more of the series than it sent."""
    noun, position = "Slice" if task.modality is Modality.CT else "Image", scan.facts.position_mm
    name = f"{noun} with no instance number" if number is None else f"{noun} {number}"
    return name + f", frame {frame}" * bool(frame) + ("" if position is None else f" at {position:g} mm")


def _is_cell(part: _Part) -> bool:
    return (part.box.width, part.box.height) != (part.scan.width, part.scan.height)


def _declined(reason: str) -> Opinion:
    return Opinion(status=Status.DECLINED, reason=reason)


def _received(files: Sequence[Path]) -> str:
    count = f"{len(files):,} file{'s' * (len(files) > 1)}"
    return f"This covers {count}, received together. The series may have more, which it does not cover."


def _skipped_words(skipped: Counter[Opinion]) -> list[str]:
    return [f"{count:,} skipped: {opinion.reason}" for opinion, count in skipped.most_common(5)]
