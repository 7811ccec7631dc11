"""How often each method's peak falls in a tumour's box, beside chance (the pointing game).

python -m benchmarks.localisation --model DIR --data DIR [--images N]

The data folder has YOLO boxes for each image in labels/, under the image's name.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from explain.heatmaps import Heatmap, heatmap
from explain.methods import Method
from federation.data.folders import list_folder
from federation.imaging.files import read_file
from federation.imaging.reader import read_image
from federation.models.inference import Model
from portal.cases.subjects import subject_of

#: As a share of the image's side: one cell of a 16 x 16 map, since many tumours are smaller than that.
NEAR = 1 / 16


def boxes_of(image: Path, folder: Path) -> np.ndarray:
    """A row for each box: the centre's x and y, width and height, as shares of the image."""
    file = folder / "labels" / f"{image.stem}.txt"
    return np.array(file.read_text().split() if file.exists() else [], float).reshape(-1, 5)[:, 1:]


def covered(boxes: np.ndarray, height: int, width: int, margin: float) -> np.ndarray:
    rows, columns = (np.arange(height)[:, None] + 0.5) / height, (np.arange(width) + 0.5) / width
    inside = [
        (abs(columns - x) <= w / 2 + margin) & (abs(rows - y) <= h / 2 + margin) for x, y, w, h in boxes
    ]
    return np.logical_or.reduce(inside)


def hit(result: Heatmap, target: np.ndarray) -> float:
    """LIME's peak is a whole segment, so it earns the share of it that is on target."""
    return 0 if result.is_empty else float(target[result.values == result.values.max()].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--images", type=int, default=40)
    options = parser.parse_args()
    model = Model.load(options.model)
    entries = list_folder(options.data, model.task).entries
    boxed = [entry for entry in entries if len(boxes_of(entry.path, options.data))]
    chosen = random.Random(0).sample(boxed, min(options.images, len(boxed)))

    hits = defaultdict(list)
    for entry in tqdm(chosen, unit="image"):
        reading = model.read(read_image(read_file(entry.path)).scans[0])
        if reading.image is None:
            continue
        subject = subject_of(model, reading)
        height, width = subject.image.shape[2:]
        targets = [covered(boxes_of(entry.path, options.data), height, width, margin) for margin in (0, NEAR)]
        for method in Method:
            result = heatmap(subject, method, entry.label)
            hits[method.title_text].append([hit(result, target) for target in targets])
        hits["chance"].append([float(target.mean()) for target in targets])
    if not hits:
        parser.error("No image both has a box in labels/ and is accepted by the model.")

    judged = len(hits["chance"])
    print(
        f"{judged} images with a box, {model.card.plan.architecture}; {len(chosen) - judged} more declined\n"
    )
    print("| method | peak in the box | peak in or near it |\n|---|---|---|")
    for name, rows in hits.items():
        inside, near = np.mean(rows, axis=0)
        print(f"| {name} | {inside:.1%} | {near:.1%} |")


if __name__ == "__main__":
    main()
