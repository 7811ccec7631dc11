"""How well a detector finds the boxes of a site's images."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from federation.evaluation.detection import DetectionEvidence, Matches, detection_evidence, match
from federation.evaluation.own import BoxFigures
from federation.evaluation.thinning import thinned_with_boxes
from federation.models.necks.base import Neck
from federation.models.necks.detector import Detector
from federation.node.samples import Sample
from federation.node.site import Site, count_patients
from federation.plan import MIN_PATIENTS
from federation.strategies.screening.rounds import few_at_a_time

#: Boxes that score less count neither for nor against the average precision.
LEAST_SCORE = 0.05


@torch.no_grad()
def matches_on(site: Site, detector: Neck, samples: Sequence[Sample]) -> Matches:
    assert isinstance(detector, Detector)
    known = [sample for sample in samples if sample.boxes_known]
    images = (
        (detector.boxes(candidates, LEAST_SCORE), sample.boxes)
        for batch in few_at_a_time(site, known)
        for candidates, sample in zip(detector(site.images(batch)).candidates, batch, strict=True)
    )
    return match(len(site.plan.task.labels), images, count_patients(known))


def detection_on(site: Site) -> DetectionEvidence | None:
    """Of the site's model on all its images, at the model's threshold. None without a detector or boxes."""
    detector = site.backbone.module.neck
    if not isinstance(detector, Detector) or not any(sample.boxes for sample in site.samples):
        return None
    return detection_evidence(matches_on(site, detector, site.samples), round(float(detector.threshold), 3))


def own_boxes(site: Site, held_out: Sequence[Sample]) -> tuple[BoxFigures, ...]:
    """Thinned, since even rounded ratios of a few boxes give their counts away. Empty if too few are left."""
    told = thinned_with_boxes([sample for sample in held_out if sample.boxes_known])
    is_enough = count_patients([sample for sample in told if sample.boxes]) >= MIN_PATIENTS
    found = detection_on(replace(site, samples=told)) if is_enough else None
    return tuple(BoxFigures(**dict(each)).rounded(2) for each in found.figures) if found else ()
