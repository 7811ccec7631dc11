"""A task's protocol: how its images must have been taken."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from federation.data.spelling import LenientEnum

BodyPart = Annotated[
    str, StringConstraints(strip_whitespace=True, to_upper=True, pattern=r"^[A-Za-z]{2,16}$")
]


class View(LenientEnum):
    PA = "PA"
    AP = "AP"
    LATERAL = "lateral"
    OBLIQUE = "oblique"
    DECUBITUS = "decubitus"


class Acquisition(BaseModel):
    """The only part of a task that can change once the task exists."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    body_parts: tuple[BodyPart, ...] = Field(
        default=(), max_length=50, description="DICOM body parts to accept, such as CHEST; any if empty."
    )
    views: tuple[View, ...] = Field(
        default=(), max_length=len(View), description="X-ray views to accept; any if none is chosen."
    )
    thinnest_slice_mm: float | None = Field(
        default=None, gt=0, le=100, title="Thinnest slice (mm)", description="For CT; no limit if empty."
    )
    thickest_slice_mm: float | None = Field(
        default=None, gt=0, le=100, title="Thickest slice (mm)", description="For CT; no limit if empty."
    )

    @model_validator(mode="after")
    def _check_slices(self) -> Self:
        if self.thickest_slice_mm and (self.thinnest_slice_mm or 0) > self.thickest_slice_mm:
            raise ValueError("The thinnest slice is thicker than the thickest.")
        return self

    @property
    def slice_range(self) -> str:
        """In words; empty if any thickness will do."""
        thinnest, thickest = self.thinnest_slice_mm, self.thickest_slice_mm
        if thinnest and thickest:
            return f"{thinnest:g} to {thickest:g} mm"
        return f"at least {thinnest:g} mm" if thinnest else f"at most {thickest:g} mm" if thickest else ""
