"""What the headings of a label table mean."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from federation.data.records import HEADER_WITHIN_LINES, ChoiceNeededError
from federation.data.spelling import NO_FINDING, label_key, means_no_finding, squeezed
from federation.errors import ConferraError

#: What a row can name images by, from the narrowest to the widest.
KEYS = ("file", "instance", "series", "study", "accession", "patient")
ROLES = (*KEYS, "label")

# Each pattern is matched against a heading in lower case with only its letters and digits left.
_SPELLINGS = {
    "file": re.compile(r"(file|image|img)(file)?(s|name|path|id|index)?|path|fname"),
    "label": re.compile(r"(class|finding)?labels?|class(name)?|category|diagnosis|finding|target"),
    "findings": re.compile(
        r"(class|finding)?labels?|class(name|es)?|category|diagnos[ie]s|(finding|target)s?"
    ),
    "patient": re.compile(
        r"(patient|subject|participant)(s|id|identifier|no|nr|num|number|code)?|patid|pid|mrn"
    ),
    "instance": re.compile(r"(sop|image)?instanceuid|(sop|image)uid|sopinstance(id)?"),
    "series": re.compile(r"series(instance)?uid"),
    # A bare "study" is mostly a description, and a "study id" a trial's number for the patient.
    "study": re.compile(r"study(instance)?uid"),
    "accession": re.compile(r"accession(no|nr|num|number|id)?|acc(no|nr|num|number)?"),
}
_PATIENT_WORDS = ("patient", "subject", "participant", "person", "pseudonym")
_IDENTIFIER_WORDS = {"id", "uid", "identifier", "pt", "pat", "subj", "case", "name", "mrn", "nhs", "record"}
_CLINICAL_WORDS = re.compile(
    r"(?<![a-z])(patients?)?(age|sex|gender|weight|height|size|position|orientation|history|status|type)\b"
)


@dataclass(frozen=True)
class Columns:
    """Positions in a row."""

    #: By role. There is no label if each finding has a column.
    roles: dict[str, int]
    variables: dict[str, int]
    #: The column of each finding, and perhaps of NO_FINDING.
    marks: dict[str, int]


@dataclass(frozen=True)
class Layout:
    """What to look for in a header."""

    #: The labels of a several-labels task.
    findings: Sequence[str] = ()
    #: A table in a folder names files. One that stands alone may name images by any of KEYS.
    in_folder: bool = True
    #: Headings that someone chose, by role. An empty one says that no column has that role.
    chosen: Mapping[str, str] = field(default_factory=dict)

    def lack(self, cells: Sequence[str]) -> str:
        """Why a table cannot be read, given the row that is most like a header."""
        if self._is_keyed(cells) and len(cells) > 1 and not self.findings and "label" not in self.chosen:
            remedy = "Give that heading to the one" if self.in_folder else "Say which column it is"
            return f"has no column headed 'label'. {remedy} that holds the labels."
        return f"has no header in its first {HEADER_WITHIN_LINES} lines. It needs {self._needs}"

    @property
    def _needs(self) -> str:
        if self.in_folder:
            return "a line that names a file column and a label column, such as 'file,label,patient'."
        chosen = "".join(f" One must be headed {heading!r}." for heading in self.chosen.values() if heading)
        return (
            "a line that names a label column, and a column of file names, SOP instance UIDs, series UIDs, "
            f"study UIDs, accession numbers or patient ids.{chosen}"
        )

    def is_header(self, cells: Sequence[str]) -> bool:
        labelled = self._candidates(cells, "label") or _mark_columns(cells, self.findings)
        return bool(labelled) and self._is_keyed(cells)

    def _is_keyed(self, cells: Sequence[str]) -> bool:
        return any(self._candidates(cells, key) for key in (("file",) if self.in_folder else KEYS))

    def columns(self, cells: Sequence[str], where: str) -> Columns:
        """Of a row for which `is_header` holds."""
        names = ["_".join(re.findall(r"[^\s_-]+", cell)).casefold() for cell in cells]
        for name, count in Counter(names).items():
            if name and count > 1:
                raise ConferraError(
                    f"{where}: {count} columns are headed {name!r}. Rename or remove the others."
                )
        for role, heading in self.chosen.items():
            if heading and not self._candidates(cells, role):
                raise ChoiceNeededError(f"{where}: no column is headed {heading!r}.", cells)
        marks = {} if self.chosen.get("label") else _mark_columns(cells, self.findings)
        lacking = [finding for finding in self.findings if finding not in marks]
        if lacking and not self._candidates(cells, "label"):
            raise ConferraError(f"{where}: there is no column for these findings: {', '.join(lacking)}.")
        wanted = ["file", "patient"] if self.in_folder else list(KEYS)
        if lacking or not self.findings:
            wanted, marks = [*wanted, "label"], {}
        roles = {
            role: self._column_for(role, cells, where) for role in wanted if self._candidates(cells, role)
        }
        taken = {*roles.values(), *marks.values()}
        return Columns(roles, {name: at for at, name in enumerate(names) if name and at not in taken}, marks)

    def _candidates(self, cells: Sequence[str], role: str) -> list[int]:
        keys = [label_key(cell) for cell in cells]
        if role in self.chosen:
            return [at for at, key in enumerate(keys) if key and key == label_key(self.chosen[role])]
        spelling = _SPELLINGS["findings" if role == "label" and self.findings else role]
        spoken_for = set(map(label_key, self.chosen.values()))
        fitting = (at for at, cell in enumerate(cells) if spelling.fullmatch(squeezed(cell)))
        return [at for at in fitting if keys[at] not in spoken_for]

    def _column_for(self, role: str, cells: Sequence[str], where: str) -> int:
        candidates = self._candidates(cells, role)
        best = [at for at in candidates if squeezed(cells[at]) == role] or candidates
        if len(best) > 1:
            headings = " and ".join(repr(cells[at]) for at in best)
            raise ChoiceNeededError(
                f"{where}: {headings} could each be the {role} column. Head one of them {role!r}.", cells
            )
        return best[0]


def may_identify_patients(heading: str) -> bool:
    """Whether a heading that is no known spelling of "patient" could still mean it."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
    if _CLINICAL_WORDS.search(" ".join(words)):
        return False
    return any(
        word in _IDENTIFIER_WORDS
        or word.removesuffix("id") in _IDENTIFIER_WORDS
        or any(known in word for known in _PATIENT_WORDS)
        # Typing slips, and the word in other languages (paciente, paziente).
        or get_close_matches(word, _PATIENT_WORDS, cutoff=0.8)
        for word in words
    )


def _mark_columns(cells: Sequence[str], findings: Sequence[str]) -> dict[str, int]:
    by_key = {label_key(finding): finding for finding in findings}
    keys = [label_key(cell.strip().strip('"')) for cell in cells] if findings else []
    marks = {by_key[key]: at for at, key in enumerate(keys) if key in by_key}
    nothing = [at for at, key in enumerate(keys) if means_no_finding(key)]
    return marks | {NO_FINDING: nothing[0]} if marks and nothing else marks
