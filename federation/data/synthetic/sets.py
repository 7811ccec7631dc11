"""Drawings by task and label, singly or as a training folder."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from federation.data.staging import staged_folder
from federation.data.synthetic.canvas import Drawing
from federation.data.synthetic.cells import draw_cell
from federation.data.synthetic.ct import draw_slice
from federation.data.synthetic.png import synthetic_png
from federation.data.synthetic.xray import draw_chest
from federation.data.tables import TABLE_NAME, write_table
from federation.data.tasks import BUILT_IN_TASKS, Task
from federation.errors import ConferraError

_PAINTERS: dict[str, Callable[[str, np.random.Generator], Drawing]] = {
    "xray-pneumonia": draw_chest,
    "ct-lung": draw_slice,
    "pap-cells": draw_cell,
}
SYNTHETIC_TASKS: tuple[str, ...] = tuple(_PAINTERS)
_LESION_COLUMNS = ("lesion_x", "lesion_y", "lesion_width", "lesion_height")


def draw(task_name: str, label: str, seed: int) -> Drawing:
    """The seed is the patient: on X-ray and CT, its drawings under two labels differ only in the lesion."""
    if task_name not in _PAINTERS:
        raise ConferraError(
            f"There are synthetic images for {', '.join(_PAINTERS)}, but not for {task_name}."
        )
    task = BUILT_IN_TASKS[task_name]
    if (index := task.label_index(label)) is None:
        raise ConferraError(f"{task_name} has no label {label!r}. Its labels: {', '.join(task.labels)}.")
    return _PAINTERS[task_name](task.labels[index], np.random.default_rng(seed % 2**64))


def write_synthetic_set(task: Task, folder: Path, images: int, seed: int) -> None:
    """Fill a new or empty folder with drawings, balanced over the labels, each of its own patient."""
    if images < 1:
        raise ConferraError(f"A synthetic set needs at least one image, not {images}.")
    rows = []
    with staged_folder(folder) as staging:
        for position in range(images):
            label = task.labels[position % len(task.labels)]
            identity = hashlib.sha256(f"{task.name} {seed} {position}".encode()).hexdigest()[:16]
            drawing = draw(task.name, label, int(identity, 16))
            name = f"synthetic-{label}/{position:05d}.png"
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_bytes(synthetic_png(drawing.pixels))
            row = {"file": name, "label": label, "patient": f"synthetic-{identity}", "synthetic": "yes"}
            box = map(str, drawing.lesion or [""] * len(_LESION_COLUMNS))
            rows.append(row | dict(zip(_LESION_COLUMNS, box, strict=True)))
        write_table(staging / TABLE_NAME, rows)
