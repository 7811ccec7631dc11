"""Does hiding what a heatmap marks do more to the score than hiding the same shapes elsewhere?

Shuffled pixels would be an unfair control: a network reacts to speckle and to a patch quite
differently, wherever they are. So each control is the map itself, slid to another place.
"""

from dataclasses import dataclass

import numpy as np
import torch

from explain.heatmaps import Heatmap
from explain.hiding import painted_over
from explain.subject import Subject

#: The shares of the image that are hidden, strongest pixels first.
DEPTHS = (0.1, 0.25)
#: The map's own, and the controls'.
PLACEMENTS = 12
#: In deviations of the controls: Student's one-sided 95% prediction limit from 11 values.
MARGIN = 1.89
#: In log-odds. Anything less may be rounding.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Faithfulness:
    #: The share of the controls that the map beat: 0.5 is chance and 1 is best.
    score: float
    better_than_chance: bool
    words: str


def faithfulness(subject: Subject, heatmap: Heatmap, label: int) -> Faithfulness:
    """Tests what the map shows for the label, not what it shows against it."""
    if heatmap.is_empty:
        return Faithfulness(0, False, "No region supports this label, so there is nothing to check.")
    own, *controls = _evidence_left(subject, heatmap.values, label)
    leads = np.array(controls) - own
    beaten, tied = int((leads > NEGLIGIBLE).sum()), int((abs(leads) <= NEGLIGIBLE).sum())
    score = (beaten + tied / 2) / len(leads)
    test = "Hiding the marked areas left this label's score lower than hiding the same shapes elsewhere"
    test += f" in {beaten} of {len(leads)} tries"
    warning = "No better than chance: do not rely on this map."
    if beaten < len(leads):
        return Faithfulness(score, False, f"{warning} {test}.")
    if leads.mean() < MARGIN * leads.std(ddof=1):
        return Faithfulness(score, False, f"{warning} {test}, but narrowly.")
    return Faithfulness(score, True, f"Better than chance. {test}.")


def _evidence_left(subject: Subject, values: np.ndarray, label: int) -> np.ndarray:
    """The log-odds, averaged over the depths, for each placement. The map's own comes first."""
    strongest = [(values >= np.quantile(values, 1 - depth)) & (values > 0) for depth in DEPTHS]
    masks = (np.roll(marked, shift, axis=(0, 1)) for shift in _shifts(*values.shape) for marked in strongest)
    images = (painted_over(subject.image, torch.from_numpy(mask).to(subject.image.device)) for mask in masks)
    return subject.evidence_for_each(images, label).view(PLACEMENTS, len(DEPTHS)).mean(dim=1).numpy()


def _shifts(height: int, width: int) -> list[tuple[int, int]]:
    """A lattice that wraps round the image, so that no control lands almost on the map, as drawn ones can.

    It looks the same from each of its points, so a map placed at random wins one time in PLACEMENTS.
    """
    return [(step * height // PLACEMENTS, 5 * step * width // PLACEMENTS) for step in range(PLACEMENTS)]
