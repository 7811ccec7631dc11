"""Which images to fetch. A server may ignore a filter, so what it returns is checked here too."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from federation.errors import ConferraError
from federation.node.pacs.dates import span_of


@dataclass(frozen=True)
class Query:
    """As typed. What is empty does not filter, but for the modality, which is then the task's."""

    modality: str = ""
    since: str = ""
    until: str = ""
    body_part: str = ""
    patient: str = field(default="", repr=False)
    accession: str = field(default="", repr=False)


class Filters:
    def __init__(self, query: Query, task_modalities: Collection[str]) -> None:
        self._modalities = sorted(set(re.findall(r"\w+", query.modality.upper())) or task_modalities)
        self._first = f"{span_of(query.since)[0]:%Y%m%d}" if query.since.strip() else ""
        self._last = f"{span_of(query.until)[1]:%Y%m%d}" if query.until.strip() else ""
        if self._last and self._first > self._last:
            raise ConferraError("The first date lies after the last one.")
        exact = {
            "BodyPartExamined": query.body_part.strip().upper(),
            "PatientID": query.patient.strip(),
            "AccessionNumber": query.accession.strip(),
        }
        self._exact = {keyword: value for keyword, value in exact.items() if value}
        if any(re.search(r"[*?]", value) for value in self._exact.values()):
            raise ConferraError("Filters match exactly, so they cannot hold * or ?.")

    @property
    def searches(self) -> list[dict[str, str]]:
        """One for each modality, since not every server takes a list."""
        dates = {"StudyDate": f"{self._first}-{self._last}"} if self._first or self._last else {}
        return [self._exact | dates | {"Modality": modality} for modality in self._modalities]

    def admit(self, value_of: Callable[[str], str], *, if_absent: bool) -> bool:
        """A search result may lack an attribute that the image itself has."""
        checks = [
            (value.casefold() == wanted.casefold(), value)
            for keyword, wanted in self._exact.items()
            for value in [value_of(keyword).strip()]
        ]
        checks.append(((modality := value_of("Modality").upper()) in self._modalities, modality))
        if self._first or self._last:
            day = re.sub(r"\D", "", value_of("StudyDate"))
            checks.append((self._first <= day <= (self._last or day), day))
        return all(matches if value else if_absent for matches, value in checks)
