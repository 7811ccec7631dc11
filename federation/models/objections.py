"""A model's own reasons to decline an image on sight, for arrays and tensors alike."""

from federation.data.tasks import Task
from federation.models.card import Card
from federation.models.looks import COLOUR_FROM, Array, colourfulness
from federation.models.suitability import KIND_NAMES

#: Each reason with whether it applies. Which reasons are listed depends on the model alone.
Objections = dict[str, Array]

NEEDS_REAL_MODEL = (
    "This model was trained on synthetic images and cannot judge a real one. To get a real model, run "
    "`conferra demo --public pneumonia` or `conferra demo --data DIR --task TASK`."
)
#: The share of a cohort from which it counts as all grey or all colour.
NEARLY_ALL = 0.98


def to_origin(card: Card, is_synthetic: Array) -> Objections:
    if card.is_synthetic:
        return {NEEDS_REAL_MODEL: ~is_synthetic}
    return {"This is a synthetic image, and the model was trained on real ones.": is_synthetic}


def to_colour(card: Card, picture: Array) -> Objections:
    """Between the two limits, as with a slightly tinted export, the gate decides."""
    colour_share, unlike = card.cohort.colour_images / card.cohort.images, wrong_kind(card.plan.task)
    if colour_share >= NEARLY_ALL:
        return {f"{unlike} It is grey, and they are in colour.": colourfulness(picture) < COLOUR_FROM / 2}
    if colour_share <= 1 - NEARLY_ALL:
        return {f"{unlike} It is in colour, and they are grey.": colourfulness(picture) > COLOUR_FROM * 4}
    return {}


def wrong_kind(task: Task) -> str:
    return f"This does not look like {KIND_NAMES[task.modality]} of the kind that the model knows."
