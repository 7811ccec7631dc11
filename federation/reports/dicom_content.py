"""The content tree of the structured report."""

import unicodedata

import numpy as np
from highdicom.sr import (
    ContainerContentItem,
    ContentItem,
    ContentSequence,
    ImageContentItem,
    NumContentItem,
    ScoordContentItem,
    TextContentItem,
)
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from federation.reports import wording
from federation.reports.dicom_study import Source
from federation.reports.findings import Call
from federation.reports.marks import MARKS_EXPLAINED, Mark
from federation.reports.report import Ranked, Report

#: For what the standard has no code for. PS3.16 keeps designators that start with 99 for private use.
PRIVATE_SCHEME = "99CONFERRA"


def content_tree(report: Report, source: Source | None) -> ContainerContentItem:
    is_ranking = bool(report.ranking)
    scored = _private("RANKED", "Ranked slice or cell") if is_ranking else _private("LABEL", "Possible label")
    lines = [
        *((_private("NOTICE", "Notice"), notice) for notice in wording.notices(report)),
        (codes.DCM.AlgorithmName, "Conferra"),
        (codes.DCM.AlgorithmVersion, report.model_version),
        (_private("CASE", "Case"), report.case_id),
        (_private("TASK", "Task"), report.task_title),
        (_private("STATUS", "Status"), wording.standing(report)),
        (codes.DCM.Conclusion, report.headline),
        *((codes.DCM.Finding, label) for label in _findings(report)),
    ]
    remarks = [
        (codes.DCM.Comment, MARKS_EXPLAINED if report.marks else ""),
        *((_private("VARIABLE", "Clinical variable"), line) for line in wording.variable_lines(report)),
        *((codes.DCM.Comment, note) for note in [wording.coverage(report), *wording.notes(report)]),
        *((_private("HEATMAP", "Heatmap"), f"{each.title}. {each.faithfulness}") for each in report.overlays),
        (_private("REVIEW", "Clinician's review"), wording.agreement(report)),
        (_private("NOTE", "Clinician's note"), report.clinician_note),
    ]
    items = [
        *_texts(lines),
        *(_score(scored, row) for row in wording.scores(report)),
        *(_box(mark, source) for mark in report.marks),
        *_texts(remarks),
    ]
    if source:
        items.append(_image(source, "CONTAINS"))
    root = ContainerContentItem(_private("REPORT", "Research second opinion"), is_content_continuous=False)
    root.ContentSequence = ContentSequence(items)
    return root


def plain(text: str) -> str:
    """Without the control characters that DICOM's text types forbid."""
    lines = (
        "".join(" " if unicodedata.category(char) in ("Cc", "Cs") else char for char in line)
        for line in text.splitlines()
    )
    return "\r\n".join(lines).strip()


def _private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


def _texts(lines: list[tuple[Code, str]]) -> list[ContentItem]:
    return [TextContentItem(name, plain(text), "CONTAINS") for name, text in lines if plain(text)]


def _findings(report: Report) -> list[str]:
    if report.ranking:
        return []
    suggested = [label for label, call in report.calls.items() if call is Call.SUGGESTED]
    return suggested or [report.label or ""]


def _image(source: Source, relationship: str) -> ContentItem:
    name = codes.DCM.SourceOfMeasurement
    return ImageContentItem(name, source.sop_class, source.sop_instance, relationship_type=relationship)


def _box(mark: Mark, source: Source | None) -> ContentItem:
    item = TextContentItem(_private("BOX", "Box"), plain(mark.words), "CONTAINS")
    # Coordinates must name their image. Without a frame number, a viewer would draw them on every frame.
    if source and source.is_one_frame:
        left, top, right, bottom = mark.x, mark.y, mark.x + mark.width, mark.y + mark.height
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], float)
        outline = ScoordContentItem(
            codes.DCM.ImageRegion, "POLYLINE", corners, relationship_type="HAS PROPERTIES"
        )
        outline.ContentSequence = ContentSequence([_image(source, "SELECTED FROM")])
        item.ContentSequence = ContentSequence([outline])
    return item


def _score(name: Code, row: Ranked) -> ContentItem:
    item = TextContentItem(name, plain(row.name), "CONTAINS")
    # Viewers print the number as it is, and no model is certain.
    percent = min(max(round(100 * float(row.score), 1), 0.1), 99.9)
    probability = NumContentItem(
        codes.DCM.Probability, percent, codes.UCUM.Percent, relationship_type="HAS PROPERTIES"
    )
    item.ContentSequence = ContentSequence([probability])
    return item
