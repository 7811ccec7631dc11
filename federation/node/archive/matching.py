"""Which of a task's images a table's row means. A row that could mean several things means nothing."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from federation.data.files import FileIndex
from federation.errors import ConferraError
from federation.node.archive.records import GONE, Claim
from federation.node.archive.store import Archive

NAMES = {
    "file": "file name",
    "instance": "instance UID",
    "series": "series UID",
    "study": "study UID",
    "accession": "accession number",
    "patient": "patient id",
}
_UID_AS_NAME = re.compile(r"(\d+(?:\.\d+){3,})(?:\.[A-Za-z]+)?")
_IN_THOUSANDS = re.compile(r"\d{1,3}([,.'\s]\d{3})+")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\W_]+(?=\d)")


class NoImageError(ConferraError):
    """The image may still arrive."""


class Ids(NamedTuple):
    """A row's ids as the archive hashes them, from the narrowest to the widest. Empty if it has none."""

    instance: str = ""
    series: str = ""
    study: str = ""
    accession: str = ""
    patient: str = ""
    #: Exact hashes of the accession number or, failing one, the patient id: as written, and run together.
    written: str = ""
    joined: str = ""

    @classmethod
    def of(cls, archive: Archive, keys: Mapping[str, str]) -> "Ids":
        cells, hashes = defaultdict(str, keys), archive.pseudonyms
        named = _UID_AS_NAME.fullmatch(posixpath.basename(cells["file"]))
        number = re.sub(r"^(\d+)\.0$", r"\1", cells["accession"] or cells["patient"])
        if _IN_THOUSANDS.fullmatch(number):
            number = _BETWEEN_DIGITS.sub("", number)
        return cls(
            hashes.uid(cells["instance"] or (named[1] if named else "")),
            hashes.uid(cells["series"]),
            hashes.uid(cells["study"]),
            hashes.accession(cells["accession"]),
            hashes.patient(cells["patient"]),
            archive.exact(number),
            archive.exact(_BETWEEN_DIGITS.sub("", number)),
        )

    @property
    def given(self) -> dict[str, str]:
        return {role: key for role, key in zip(self._fields, self, strict=True) if key and role in NAMES}

    @property
    def narrowest(self) -> str:
        return next(iter(self.given), "")


class Found(NamedTuple):
    id: int
    frame: int
    instance: str
    series: str
    study: str
    accession: str
    patient: str
    exact_accession: str
    exact_patient: str
    has_patient_id: bool
    label: int | None
    origin: str | None
    #: What an earlier table said.
    listed: str | None

    @property
    def knows_patient(self) -> bool:
        """From its tags or its folder."""
        return bool(self.has_patient_id) and not Claim.load(self.listed).patient


class Matcher:
    def __init__(self, archive: Archive, task: str) -> None:
        self._db, self._task = archive.db, task
        #: By archived name, the paths that fit it only once their leading folders are dropped.
        self._shortened: dict[str, set[str]] = defaultdict(set)

    def images(self, ids: Ids, file: str = "", all_studies: bool = False) -> list[Found]:
        """By the row's narrowest key. The wider ones must agree, and never stand in for it."""
        role, others = "file", ids.given
        found = self._by_file(file, ids) if file else []
        if found and _UID_AS_NAME.fullmatch(posixpath.basename(file)):
            # A file may be named after any UID.
            others.pop("instance")
        if not found and (ids.instance or (ids.narrowest and not file)):
            role = ids.narrowest
            found = self._by(role, others.pop(role))
            if role in ("accession", "patient"):
                found = _spelt_alike(found, role, ids)
        if not found:
            named = NAMES["file" if file else role]
            raise NoImageError(f"No image has this {named}." if file or ids.given else "It names no image.")
        for other, key in others.items():
            if not (found := [image for image in found if self._may_have(image, other, key)]):
                raise ConferraError(f"The image with this {NAMES[role]} has another {NAMES[other]}.")
        _refuse_ambiguous(found, role, all_studies)
        return found

    def contested(self) -> set[str]:
        """Of the paths asked for, such as p1/IM1 and p2/IM1 where the archive has just IM1."""
        return {path for paths in self._shortened.values() if len(paths) > 1 for path in paths}

    def _may_have(self, image: Found, role: str, key: str) -> bool:
        if role != "patient":
            return getattr(image, role) in ("", None, key)
        query = "SELECT 1 FROM patients WHERE image = ? AND patient = ?"
        return not image.knows_patient or bool(self._db.execute(query, [image.id, key]).fetchone())

    def _by(self, role: str, key: str) -> list[Found]:
        if role == "patient":
            return self._where("id IN (SELECT image FROM patients WHERE patient = ?)", key)
        return self._where(f"{role} = ? AND {role} != ''", key)

    def _where(self, condition: str, key: str) -> list[Found]:
        # The plus keeps SQLite from walking through all of the task's images.
        query = (
            f"SELECT {', '.join(Found._fields)} FROM images WHERE {condition} AND +task = ? AND state != ?"
        )
        return [Found(*row) for row in self._db.execute(query, [key, self._task, GONE])]

    def _by_file(self, written: str, ids: Ids) -> list[Found]:
        names = self._index.fitting(posixpath.normpath(written)) or self._ending(written)
        if len(names) > 1:
            # Every series of an export has an IM0001.
            among = self._by(ids.narrowest, ids.given[ids.narrowest]) if ids.given else []
            if found := [each for each in among if any(name in names for name in self._names[each.id])]:
                return found
            raise ConferraError(
                f"The name fits {len(names)} files. Give the path within their folder or zip."
            )
        images = [image for name in names for image in self._images[name]]
        return self._where("id IN (SELECT value FROM json_each(?))", json.dumps(images))

    def _ending(self, written: str) -> Collection[str]:
        names = self._index.ending(posixpath.normpath(written))
        for name in names:
            self._shortened[name].add(written)
        return names

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        query = """SELECT image, files.name FROM files JOIN images ON images.id = image
            WHERE task = ? AND NOT missing AND files.name != ''"""
        names = defaultdict(list)
        for image, name in self._db.execute(query, [self._task]):
            names[image].append(name)
        return names

    @cached_property
    def _images(self) -> dict[str, list[int]]:
        images = defaultdict(list)
        for image, names in self._names.items():
            for name in names:
                images[name].append(image)
        return images

    @cached_property
    def _index(self) -> FileIndex:
        return FileIndex(self._images)


def _spelt_alike(found: list[Found], role: str, ids: Ids) -> list[Found]:
    """A pseudonym unites 007 and 7, which is wanted, but also 1-23 and 12-3."""
    spellings = {getattr(image, f"exact_{role}") or "" for image in found} - {""}
    if same := spellings & {ids.written} or spellings & {ids.joined}:
        return [image for image in found if getattr(image, f"exact_{role}") not in spellings - same]
    if len(spellings) > 1 or (spellings and ids.written != ids.joined):
        raise ConferraError(
            f"Images have a similar {NAMES[role]}, but not this one. Write it as the PACS does."
        )
    return found


def _refuse_ambiguous(found: list[Found], role: str, all_studies: bool) -> None:
    what = f"The {NAMES[role]} fits"
    if role in ("file", "instance"):
        if len({image.frame for image in found}) < len(found):
            raise ConferraError(f"{what} {len(found)} different images.")
    elif role != "patient" and len(patients := {each.patient for each in found if each.has_patient_id}) > 1:
        raise ConferraError(f"{what} images of {len(patients)} patients. Add a patient column.")
    elif not all_studies and len(studies := {image.study or image.id for image in found}) > 1:
        raise ConferraError(
            f"{what} {len(studies)} studies. Say which by a narrower key, or choose to label all studies."
        )
