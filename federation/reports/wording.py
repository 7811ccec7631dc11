"""The words that all exports share, so that they cannot disagree."""

import re

from federation.models.card import RESEARCH_NOTICE
from federation.models.opinion import Status
from federation.reports.marks import MARKS_EXPLAINED
from federation.reports.report import Ranked, Report
from federation.reports.values import CONTRIBUTIONS_EXPLAINED

SYNTHETIC_NOTICE = "Synthetic: made with drawn images for a demonstration. It says nothing about a patient."
UNVERIFIED = "Preliminary and unverified."
RANKS_SHOWN = 10

_ROUNDED_TO_CERTAINTY = re.compile(r"(?<![\d.,<>])(100|0)(\.0+)?%")
_STANDINGS = {
    Status.OPINION: "Second opinion",
    Status.UNCERTAIN: "Uncertain: no verdict",
    Status.DECLINED: "Declined: no verdict",
    Status.UNREADABLE: "Unreadable: no verdict",
}


def percent(probability: float) -> str:
    """No model is certain, so nothing rounds to 0% or 100%."""
    if probability < 0.01:
        return "<1%"
    return ">99%" if probability > 0.99 else f"{probability:.0%}"


def notices(report: Report) -> list[str]:
    return [RESEARCH_NOTICE, *[SYNTHETIC_NOTICE] * report.synthetic]


def notes(report: Report) -> list[str]:
    """Without the notices, which every export puts first."""
    kept = (note for note in report.notes if note.strip() and note not in notices(report))
    return [_ROUNDED_TO_CERTAINTY.sub(lambda match: percent(float(match[1]) / 100), note) for note in kept]


def standing(report: Report) -> str:
    if report.ranking or report.status is None:
        return "Ranking only: no verdict on the whole case"
    return _STANDINGS[report.status]


def scores(report: Report) -> list[Ranked]:
    """The top of the ranking, or else every label's probability; highest first."""
    rows = report.ranking or [
        Ranked(f"{label}: {report.calls[label]}" if label in report.calls else label, probability)
        for label, probability in (report.probabilities or {}).items()
    ]
    ordered = sorted(rows, key=lambda row: -row.score)
    return ordered[:RANKS_SHOWN] if report.ranking else ordered


def scores_title(report: Report) -> str:
    if report.ranking:
        return "Probability of being abnormal"
    return "Probability of each finding, judged apart" if report.calls else "Probabilities"


def lists(report: Report) -> dict[str, list[str]]:
    """The boxes and the clinical variables, as lines under their titles. What is absent has no title."""
    titled = {"Boxes": box_lines(report), "Clinical variables": variable_lines(report)}
    return {title: lines for title, lines in titled.items() if lines}


def box_lines(report: Report) -> list[str]:
    lines = [mark.words for mark in report.marks]
    return lines and [*lines, MARKS_EXPLAINED]


def variable_lines(report: Report) -> list[str]:
    is_weighed = any(each.contribution is not None for each in report.variables)
    return [*(each.words for each in report.variables), *[CONTRIBUTIONS_EXPLAINED] * is_weighed]


def coverage(report: Report) -> str:
    """How much of a series or field was judged; empty for a single image."""
    if not (report.ranking or report.skipped):
        return ""
    listed = f" The {RANKS_SHOWN} most suspicious are listed." * (len(report.ranking) > RANKS_SHOWN)
    return f"{len(report.ranking):,} ranked; {report.skipped:,} skipped and not assessed.{listed}"


def agreement(report: Report) -> str:
    sentences = []
    if report.diagnosis is not None:
        sentences.append(f"The clinician sees {', '.join(report.diagnosis) or 'none of these findings'}.")
    if report.agrees is not None:
        sentences.append("The clinician agrees." if report.agrees else "The clinician disagrees.")
    return " ".join(sentences) or "Not reviewed yet."
