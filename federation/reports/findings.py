"""Tasks whose images may have several findings, each of which the model judges apart."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

from federation.models.opinion import Opinion, Status


class Call(StrEnum):
    SUGGESTED = "suggested"
    NO_VERDICT = "no verdict"
    NO_SIGN = "no sign"


def calls(opinion: Opinion) -> dict[str, Call]:
    """What is said of each finding, by call and then likeliest first. Empty for other tasks."""
    ranked = sorted((opinion.findings or {}).items(), key=lambda item: -(item[1].abnormal_probability or 0))
    return {name: call for call in Call for name, own in ranked if _call(name, own) is call}


def described(opinion: Opinion) -> dict[str, dict[str, Any]] | None:
    """For REST and `predict`."""
    if not opinion.findings:
        return None
    each = {name: (call, opinion.findings[name]) for name, call in calls(opinion).items()}
    return {
        name: {"call": call, "probability": own.abnormal_probability, "reason": own.reason}
        for name, (call, own) in each.items()
    }


def suggested(opinion: Opinion) -> list[str]:
    return [finding for finding, call in calls(opinion).items() if call is Call.SUGGESTED]


def matches(opinion: Opinion, diagnosis: Collection[str]) -> dict[str, bool]:
    """For each finding that has a verdict, whether a clinician who sees these findings agrees with it."""
    return {
        finding: (call is Call.SUGGESTED) == (finding in diagnosis)
        for finding, call in calls(opinion).items()
        if call is not Call.NO_VERDICT
    }


def _call(finding: str, own: Opinion) -> Call:
    if own.status is not Status.OPINION:
        return Call.NO_VERDICT
    return Call.SUGGESTED if own.label == finding else Call.NO_SIGN
