"""Whether an image may train without a person looking at it first."""

from dataclasses import dataclass

import numpy as np

from federation.data.tasks import Task
from federation.imaging.scan import Scan
from federation.messages import digest_of
from federation.models.suitability import Check, Concern, unsuitabilities

__all__ = ["Check", "Concern", "Examination", "examine", "rules_key"]

#: Raised whenever a measure or a limit changes, so that archives examine their images again.
_RULES_VERSION = 1


@dataclass(frozen=True)
class Examination:
    #: Contrast, noise, blur and uniformity.
    measures: dict[str, float]
    #: The image passes if there are none.
    concerns: list[Concern]


def examine(scan: Scan, picture: np.ndarray, task: Task, burned_in: str = "") -> Examination:
    """`picture` is `prepare(scan, task)`, and `burned_in` is that of the file's de-identified copy."""
    concerns = [Concern(Check.BURNED_IN_TEXT, burned_in)] if burned_in else []
    concerns += unsuitabilities(scan, picture, task)
    return Examination({"contrast": float(picture.std())}, concerns)


def rules_key(task: Task) -> str:
    """An examination holds for as long as this stays the same."""
    rules = task.model_dump_json(exclude={"name", "title", "kind", "labels", "abnormal", "variables"})
    return digest_of(f"{_RULES_VERSION} {rules}".encode())[:16]
