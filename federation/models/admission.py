"""Whether an image may train without a person looking at it first."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from federation.data.tasks import Modality, Task
from federation.imaging import quality
from federation.imaging.scan import Scan
from federation.models.suitability import Check, Concern, unsuitabilities

__all__ = ["Check", "Concern", "Examination", "examine", "rules_key"]

#: Raised whenever a measure or a limit changes, so that archives examine their images again.
_RULES_VERSION = 1


class Limits(NamedTuple):
    least_contrast: float
    most_noise: float
    most_blur: float
    least_uniformity: float
    most_saturation: float
    #: The share of the picture that counts as one side. The top third of a CT slice can be all air.
    rim: float


#: Chosen on the training parts of the public sets; benchmarks/screening.py measures them.
LIMITS = {
    Modality.XRAY: Limits(50, 6, 5, 0.45, 0.4, rim=1 / 3),
    Modality.CT: Limits(35, 10, 4.5, 0.65, 0.5, rim=0.48),
    Modality.PAP: Limits(25, 5, 5, 0.42, 0.7, rim=1 / 3),
}


@dataclass(frozen=True)
class Examination:
    #: Contrast, noise, blur, uniformity and saturation.
    measures: dict[str, float]
    #: The image passes if there are none.
    concerns: list[Concern]


def examine(scan: Scan, picture: np.ndarray, task: Task, burned_in: str = "") -> Examination:
    """`picture` is `prepare(scan, task)`, and `burned_in` is that of the file's de-identified copy."""
    concerns = [Concern(Check.BURNED_IN_TEXT, burned_in)] if burned_in else []
    concerns += unsuitabilities(scan, picture, task)
    limits, grey = LIMITS[task.modality], _unstretched_grey(scan, picture)
    measures = {
        "contrast": quality.contrast(grey),
        "noise": round(quality.noise(grey), 2),
        "blur": round(quality.blur(grey), 2),
        "uniformity": round(quality.uniformity(grey, limits.rim), 2),
        "saturation": round(quality.saturation(grey), 2),
    }
    # A crop may rightly be flat, smooth, lopsided or all edge. Of a blank there is no more to say.
    if not task.wants_crop and all(concern.check is not Check.BLANK for concern in concerns):
        concerns += _faults(limits, **measures)
    return Examination(measures, concerns)


def _unstretched_grey(scan: Scan, picture: np.ndarray) -> np.ndarray:
    """What the network sees, but no larger than the scan: a small image is not blurred for being small."""
    grey = Image.fromarray(picture).convert("L")
    size = min(scan.width, grey.width), min(scan.height, grey.height)
    return np.asarray(grey.resize(size, Image.Resampling.BICUBIC))


def _faults(
    limits: Limits, contrast: float, noise: float, blur: float, uniformity: float, saturation: float
) -> Iterator[Concern]:
    if contrast < limits.least_contrast:
        yield Concern(
            Check.CONTRAST,
            f"The image is flat: {contrast:g} grey levels, where {limits.least_contrast:g} are needed.",
        )
    if noise > limits.most_noise:
        yield Concern(
            Check.NOISE,
            f"The image is noisy: {noise:g} grey levels, where the limit is {limits.most_noise:g}.",
        )
    if blur > limits.most_blur:
        yield Concern(
            Check.BLUR, f"The image is blurred: it scores {blur:g}, where the limit is {limits.most_blur:g}."
        )
    if uniformity == 0:
        yield Concern(Check.UNIFORMITY, "One side of the image is blank.")
    elif uniformity < limits.least_uniformity:
        yield Concern(
            Check.UNIFORMITY,
            f"The image is shaded: one side is {uniformity:.0%} as bright as the other, "
            f"and {limits.least_uniformity:.0%} is needed.",
        )
    if saturation > limits.most_saturation:
        yield Concern(
            Check.SATURATION,
            f"The image is washed out: {saturation:.0%} is white, "
            f"where the limit is {limits.most_saturation:.0%}.",
        )


def rules_key(task: Task) -> str:
    """An examination holds for as long as this stays the same."""
    rules = task.model_dump_json(exclude={"name", "title", "kind", "labels", "abnormal", "variables"})
    return hashlib.sha256(f"{_RULES_VERSION} {rules}".encode()).hexdigest()[:16]
