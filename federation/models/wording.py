"""Verdicts in a clinician's words."""

import re
from collections.abc import Sequence

from federation.data.tasks import Modality
from federation.plan import Reads, RunPlan

NO_FINDING = "no finding"


def statement(plan: RunPlan, label: str) -> str:
    task = plan.task
    if plan.reads is Reads.NOTHING:
        suggest = (
            f"suggest {label}" if label in task.abnormal else f"do not suggest {' or '.join(task.abnormal)}"
        )
        return f"The clinical variables alone {suggest}; the image was not assessed."
    thing = {Modality.PAP: "{} change", Modality.CT: "{} findings"}.get(task.modality, "{}")
    if label in task.abnormal:
        return f"Suggests {thing.format(label)}."
    negative = f"No sign of {thing.format(' or '.join(task.abnormal))}; nothing else was assessed."
    several_normals = len(task.labels) - len(task.abnormal) > 1
    return f"Looks {label}. {negative}" if several_normals else negative


def filled(sentence: str, **lists: Sequence[str]) -> str:
    """With labels in place of each {name}. Unlike `format`, it leaves a label's own braces alone."""
    return re.sub(rf"{{({'|'.join(lists)})}}", lambda slot: ", ".join(lists[slot[1]]), sentence)
