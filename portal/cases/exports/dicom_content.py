"""The content tree of the structured report."""

import unicodedata

from highdicom.sr import (
    ContainerContentItem,
    ContentItem,
    ContentSequence,
    ImageContentItem,
    NumContentItem,
    TextContentItem,
)
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from portal.cases.exports import wording
from portal.cases.exports.dicom_study import Source
from portal.cases.exports.report import Ranked, Report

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
        (codes.DCM.Finding, "" if is_ranking else report.label or ""),
    ]
    remarks = [
        *((codes.DCM.Comment, note) for note in [wording.coverage(report), *wording.notes(report)]),
        *((_private("HEATMAP", "Heatmap"), f"{each.title}. {each.faithfulness}") for each in report.overlays),
        (_private("REVIEW", "Clinician's review"), wording.agreement(report)),
        (_private("NOTE", "Clinician's note"), report.clinician_note),
    ]
    items = [*_texts(lines), *(_score(scored, row) for row in wording.scores(report)), *_texts(remarks)]
    if source:
        items.append(
            ImageContentItem(
                codes.DCM.SourceOfMeasurement,
                source.sop_class,
                source.sop_instance,
                relationship_type="CONTAINS",
            )
        )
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


def _score(name: Code, row: Ranked) -> ContentItem:
    item = TextContentItem(name, plain(row.name), "CONTAINS")
    # Viewers print the number as it is, and no model is certain.
    percent = min(max(round(100 * float(row.score), 1), 0.1), 99.9)
    probability = NumContentItem(
        codes.DCM.Probability, percent, codes.UCUM.Percent, relationship_type="HAS PROPERTIES"
    )
    item.ContentSequence = ContentSequence([probability])
    return item
