"""From a file's bytes to all that the archive stores of it. It touches no database, so threads share it."""

import hashlib
from collections.abc import Mapping
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from federation.data.boxes import Box
from federation.data.synthetic import is_synthetic
from federation.data.tasks import Task
from federation.imaging.deidentify import deidentify
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.imaging.storage import dump_scan
from federation.node.archive.pictures import SCAN_SUFFIX, examine
from federation.node.archive.records import Claim
from federation.node.archive.store import Archive
from federation.node.dicom_variables import tagged_cells
from federation.node.samples import read_values


class Frame(NamedTuple):
    #: A keyed hash, the same in every task and file format.
    pixels: str
    copy: bytes
    suffix: str
    picture: np.ndarray
    columns: Mapping[str, Any]


class Reading(NamedTuple):
    frames: list[Frame]
    #: The patient, age and sex that the file's tags give.
    tagged: Claim

    @property
    def size(self) -> int:
        return sum(len(frame.copy) + frame.picture.nbytes for frame in self.frames)


def read(archive: Archive, task: Task, data: bytes, crop: Box | None = None) -> Reading:
    image = read_image(data)
    copy = deidentify(data, image, archive.pseudonyms)
    is_dicom, several = image.scans[0].facts.is_dicom, len(image.scans) > 1
    cells = tagged_cells(BytesIO(data), True, accession="AccessionNumber") if is_dicom else {}
    shared = {
        "frames": len(image.scans),
        "synthetic": is_synthetic(data),
        "burned_in": copy.burned_in,
        "instance": copy.instance_uid,
        "series": copy.series_uid,
        "study": copy.study_uid,
        "accession": copy.accession,
        "exact_patient": archive.exact(image.patient_id),
        "exact_accession": archive.exact(cells.pop("accession", "")),
    }
    frames = []
    for number, scan in enumerate(image.scans):
        picture, examined = examine(scan, task, None if several else crop, copy.burned_in)
        own = {"modality": scan.facts.modality, "position": scan.facts.position_mm, "frame": number}
        columns = shared | examined | own | {"width": scan.width, "height": scan.height}
        # Apart, a frame opens without the hundreds of others being decoded.
        stored = (dump_scan(scan), SCAN_SUFFIX) if several else (copy.data, copy.suffix)
        frames.append(Frame(_pixels_key(archive, scan), *stored, picture, columns))
    values, notes = read_values(cells, task) if cells else ({}, {})
    return Reading(
        frames, Claim.of(task, values=values, notes=notes, patient=archive.patient(image.patient_id))
    )


def _pixels_key(archive: Archive, scan: Scan) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(scan.pixels).data).hexdigest()
    return archive.keyed("pixels", f"{scan.pixels.shape} {digest}")
