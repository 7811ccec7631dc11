"""Where a model's reading of an image meets the explanation methods."""

from collections.abc import Callable

from explain.subject import Subject, no_pause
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
    )
