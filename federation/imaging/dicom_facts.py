"""The few facts that are taken from a DICOM header. Text passes only as a word of a closed vocabulary."""

from collections.abc import Callable

import numpy as np

from federation.imaging.dicom_tags import FrameTags
from federation.imaging.scan import Edges, Facts, Laterality, Plane
from federation.imaging.spellings import body_part_in, view_in
from federation.imaging.vocabulary import MODALITIES

_SCOUT_TYPES = {"LOCALIZER", "SCOUT", "TOPOGRAM", "SURVIEW", "SCANOGRAM"}
_MAYBE_RADIOGRAPHS = {"CR", "DX", "RG", "OT", "SC", ""}
_MAX_THICKNESS_MM = 1000
_OPPOSITE = {"L": "R", "R": "L", "A": "P", "P": "A", "H": "F", "F": "H"}
_SIDES: dict[str, Laterality] = {"L": "L", "LEFT": "L", "R": "R", "RIGHT": "R"}
# Indexed by the patient's x, y and z axes.
_POSITIVE_DIRECTIONS = "LPH"
_PLANES: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
# A gantry tilts by up to 30 degrees, and those slices are still read as axial.
_MIN_ALIGNMENT = np.cos(np.radians(31))


def read_facts(tags: FrameTags) -> Facts:
    modality = code if (code := tags.code("Modality")) in MODALITIES else ""
    is_scout = not _SCOUT_TYPES.isdisjoint(tags.codes("ImageType") + tags.codes("FrameType"))
    side = tags.code("FrameLaterality") or tags.code("ImageLaterality") or tags.code("Laterality")
    axes = _axes(tags)
    edges = _edges(tags, axes)
    thickness = next(iter(tags.numbers("SliceThickness")), 0)
    normal = None if axes is None else np.cross(*axes)
    in_patient, at_detector = _spacing(tags, "PixelSpacing"), _spacing(tags, "ImagerPixelSpacing")
    return Facts(
        is_dicom=True,
        modality=modality,
        body_part=_first_term(tags, body_part_in, "BodyPartExamined", "AnatomicRegionSequence"),
        view=_view(tags, modality, edges),
        laterality=_SIDES.get(side, ""),
        edges=edges,
        is_scout=is_scout,
        plane=None if normal is None else _plane(normal),
        has_burned_in_text=tags.code("BurnedInAnnotation") == "YES",
        is_hounsfield=modality == "CT" and not is_scout and _rescales_to_hounsfield(tags),
        spacing_mm=in_patient or at_detector,
        # Equal values mean that nobody corrected for magnification (PS3.3 10.7.1.1).
        spacing_at_detector=at_detector is not None and in_patient in (None, at_detector),
        position_mm=None if normal is None else _position(tags, normal),
        slice_thickness_mm=round(thickness, 3) if 0 < thickness < _MAX_THICKNESS_MM else None,
    )


def _first_term(tags: FrameTags, term_in: Callable[[str], str], *keywords: str) -> str:
    return next(filter(None, (term_in(" ".join(tags.texts(keyword))) for keyword in keywords)), "")


def _view(tags: FrameTags, modality: str, edges: Edges | None) -> str:
    """Many radiographs leave ViewPosition empty and give their view in another way."""
    stated = _first_term(tags, view_in, "ViewPosition", "ViewCodeSequence")
    if stated or modality not in _MAYBE_RADIOGRAPHS:
        return stated
    described = _first_term(tags, view_in, "SeriesDescription")
    is_side_on = edges is not None and {edges.left, edges.top}.isdisjoint("LR")
    return described or ("LATERAL" if is_side_on else "")


def _rescales_to_hounsfield(tags: FrameTags) -> bool:
    unit = tags.code("RescaleType") or "HU"
    return (
        tags.code("PhotometricInterpretation").startswith("MONOCHROME")
        and bool(tags.numbers("RescaleIntercept"))
        and unit.startswith(("HU", "HOUNSFIELD"))
    )


def _spacing(tags: FrameTags, keyword: str) -> tuple[float, float] | None:
    spacing = tags.numbers(keyword)
    return (spacing[0], spacing[1]) if len(spacing) == 2 and min(spacing) > 0 else None


def _axes(tags: FrameTags) -> np.ndarray | None:
    """Unit vectors in the patient's frame: rightwards in the image, then downwards."""
    cosines = tags.numbers("ImageOrientationPatient")
    if len(cosines) != 6 or max(map(abs, cosines)) > 1.01:
        return None
    axes = np.reshape(cosines, (2, 3))
    return axes if np.allclose(axes @ axes.T, np.eye(2), atol=0.02) else None


def _direction(axis: np.ndarray) -> str:
    nearest = int(np.abs(axis).argmax())
    letter = _POSITIVE_DIRECTIONS[nearest]
    return letter if axis[nearest] > 0 else _OPPOSITE[letter]


def _edges(tags: FrameTags, axes: np.ndarray | None) -> Edges | None:
    if axes is None:
        letters = [code[:1] for code in tags.codes("PatientOrientation")]
    else:
        letters = [_direction(axis) for axis in axes]
    if len(letters) != 2 or not all(letter in _OPPOSITE for letter in letters):
        return None
    right, bottom = letters
    return Edges(left=_OPPOSITE[right], right=right, top=_OPPOSITE[bottom], bottom=bottom)


def _plane(normal: np.ndarray) -> Plane:
    alignment = np.abs(normal)
    return _PLANES[int(alignment.argmax())] if alignment.max() >= _MIN_ALIGNMENT else "oblique"


def _position(tags: FrameTags, normal: np.ndarray) -> float | None:
    corner = tags.numbers("ImagePositionPatient")
    # Rounded, because a coordinate's full digits could be matched against the hospital's archive.
    return round(float(normal @ corner), 2) if len(corner) == 3 else None
