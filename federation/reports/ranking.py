"""A series or a field gets no verdict: its slices or cells are ranked."""

from collections.abc import Mapping

from federation.data.tasks import Task

SERIES_ONLY_RANKED = "No verdict on a series: its slices are only ranked. A low score clears nothing."
FIELD_ONLY_RANKED = "No verdict on a field: its cells are only ranked. A low score clears nothing."
NOT_A_FIELD = "Most of what was found in this image does not look like the cells that the model knows."
CELLS_SKIPPED = "Cells that overlap, clump or are cut off by the edge."
VARIABLES_MISSING = "Clinical variables are missing, so the scores may be far off."
LOW_SCORE_WITH_BOX = "The image as a whole scores low, yet the model drew a box. Look at it."


def is_no_field(declined: int, patches: int) -> bool:
    """A photo breaks into dozens of patches, and one of them may pass for a cell."""
    return 2 * declined > patches


def why_it_ranks(task: Task, probabilities: Mapping[str, float]) -> str:
    """The label that a slice's overlay shows."""
    return max(task.abnormal, key=probabilities.__getitem__)
