"""Does hiding what a heatmap marks lower the score more than hiding as much elsewhere?"""

from dataclasses import dataclass

import numpy as np
import torch

from explain.filters import blur
from explain.heatmaps import Heatmap
from explain.subject import Subject

CONTROLS = 19


@dataclass(frozen=True)
class Faithfulness:
    #: The share of random placements that the map beat: 0.5 is chance, 1 is best.
    score: float
    better_than_chance: bool
    words: str


def faithfulness(subject: Subject, heatmap: Heatmap, label: int) -> Faithfulness:
    if heatmap.is_empty:
        return Faithfulness(0, False, "No region supports this label, so there is nothing to check.")
    marked = heatmap.values > max(np.quantile(heatmap.values, 0.85), 0)
    shifts = np.random.default_rng(0).integers(marked.shape, size=(CONTROLS, 2))
    hidden = blur(subject.image, 0.1)
    masks = (
        torch.from_numpy(np.roll(marked, shift, (0, 1))).to(hidden.device) for shift in [(0, 0), *shifts]
    )
    left = subject.evidence_for_each((hidden.where(mask, subject.image) for mask in masks), label)
    beaten = int((left[0] < left[1:]).sum())
    verdict = "Better than chance" if beaten == CONTROLS else "No better than chance"
    words = f"{verdict}: hiding these areas lowered the score more than {beaten} of {CONTROLS} random ones."
    return Faithfulness(beaten / CONTROLS, beaten == CONTROLS, words)
