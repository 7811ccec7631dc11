"""Where a model's reading of an image meets the explanation methods, and their maps meet the image."""

from collections.abc import Callable

import numpy as np

from explain.heatmaps import Heatmap
from explain.overlays import blend
from explain.subject import Subject, no_pause
from federation.imaging.display import render
from federation.imaging.editing import Box
from federation.imaging.scan import Scan
from federation.models.inference import Model, Reading


def subject_of(model: Model, reading: Reading, pause: Callable[[], None] = no_pause) -> Subject:
    if reading.image is None or reading.stages is None:
        raise ValueError("A declined image has no opinion to explain.")
    network = model.network
    return Subject(
        image=reading.image,
        logits=network,
        maps=network.feature_maps(reading.stages),
        logits_from_maps=network.logits_from_maps,
        pause=pause,
        rough_logits=network.rough_logits,
    )


def overlaid(scan: Scan, heatmap: Heatmap, box: Box | None) -> np.ndarray:
    """The whole image in RGB, with the heatmap stretched back over the box that the model read."""
    picture = np.broadcast_to(np.atleast_3d(render(scan)), (scan.height, scan.width, 3)).copy()
    region = box.region_of(scan) if box else ...
    picture[region] = blend(picture[region], heatmap)
    return picture
