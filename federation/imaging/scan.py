"""One image in memory, whatever file it came from."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from federation.errors import ConferraError

Plane = Literal["axial", "coronal", "sagittal", "oblique"]
Laterality = Literal["L", "R", ""]


@dataclass(frozen=True)
class Window:
    """DICOM's linear window (PS3.3 C.11.2.1.2.1): `low` and below is black, `high` and above is white."""

    centre: float
    width: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.centre) and math.isfinite(self.width) and self.width >= 1):
            raise ConferraError("A window needs a finite centre and a width of at least 1.")

    @classmethod
    def between(cls, low: float, high: float) -> Self:
        return cls(centre=(float(low) + float(high) + 1) / 2, width=float(high) - float(low) + 1)

    @property
    def low(self) -> float:
        return self.centre - self.width / 2

    @property
    def high(self) -> float:
        return self.centre + self.width / 2 - 1


#: Shows 8-bit values as they are.
EIGHT_BIT = Window.between(0, 255)


class Edges(NamedTuple):
    """The patient's direction (L, R, A, P, H or F) at each edge of the image."""

    left: str
    right: str
    top: str
    bottom: str


class Facts(BaseModel):
    """All that is kept of a file's header. A field belongs here only if it cannot identify anyone."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    is_dicom: bool = False
    modality: str = ""
    body_part: str = ""
    view: str = ""
    laterality: Laterality = ""
    edges: Edges | None = None
    is_scout: bool = False
    plane: Plane | None = None
    has_burned_in_text: bool = False
    is_hounsfield: bool = False
    #: Between rows, then between columns.
    spacing_mm: tuple[float, float] | None = None
    #: Measured at the detector, so anatomy is somewhat smaller than a ruler says.
    spacing_at_detector: bool = False
    #: Along the slice's normal; sorts a series.
    position_mm: float | None = None
    slice_thickness_mm: float | None = None


@dataclass(frozen=True, eq=False)
class Scan:
    #: (H, W) grey in modality units, or (H, W, 3) uint8.
    pixels: np.ndarray
    #: As the viewer first shows it.
    window: Window = EIGHT_BIT
    #: Higher values are darker. Applied once, after the window.
    inverted: bool = False
    facts: Facts = field(default_factory=Facts)

    def __post_init__(self) -> None:
        is_rgb = self.pixels.shape[2:] == (3,) and self.pixels.dtype == np.uint8
        if not (self.pixels.size and (self.pixels.ndim == 2 or is_rgb)):
            raise ValueError(
                f"Expected (H, W) or (H, W, 3) uint8 pixels, not {self.pixels.shape} {self.pixels.dtype}."
            )

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def is_colour(self) -> bool:
        return self.pixels.ndim == 3


@dataclass(frozen=True)
class ImageFile:
    #: One for each frame or page; never empty.
    scans: tuple[Scan, ...]
    # These two identify someone. They group files in memory and are never stored or printed.
    patient_id: str = field(default="", repr=False)
    series_uid: str = field(default="", repr=False)
