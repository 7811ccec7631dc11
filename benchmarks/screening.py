"""How many sound images the quality checks pass, how many degraded ones they catch, and what they cost.

python -m benchmarks.screening --data DIR [--part train]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.degradations import FAULTS, degraded
from benchmarks.sets import print_header, print_row
from federation.data.folders import list_folder
from federation.data.synthetic import SYNTHETIC_TASKS, draw
from federation.data.tasks import BUILT_IN_TASKS, Task
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.models.admission import examine
from federation.models.preprocessing import prepare

SETS = ("xray-pneumonia", "xray-tuberculosis", "ct-lung", "ct-tumour-boxes", "pap-cells")
DRAWINGS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="has TASK/train and TASK/test for each task")
    parser.add_argument("--part", default="test", choices=("train", "test"))
    parser.add_argument("--degrade", type=int, default=99, help="images of each set that get each fault")
    options = parser.parse_args()
    print_header("images", "passed", *FAULTS, "ms an image")
    for name in SETS:
        task = BUILT_IN_TASKS[name]
        entries = list_folder(options.data / name / options.part, task).entries
        scans = (read_image(entry.path.read_bytes()).scans[0] for entry in entries)
        _measure(name, task, scans, len(entries), options.degrade)
    for name in SYNTHETIC_TASKS:
        task = BUILT_IN_TASKS[name]
        labels = np.resize(task.labels, DRAWINGS)
        drawn = (Scan(draw(name, label, seed).pixels) for seed, label in enumerate(labels))
        _measure(f"synthetic {name}", task, drawn, DRAWINGS, options.degrade)


def _measure(name: str, task: Task, scans: Iterable[Scan], count: int, to_degrade: int) -> None:
    random = np.random.default_rng(0)
    chosen = set(random.permutation(count)[:to_degrade])
    passed, seconds, caught = 0, 0.0, Counter[str]()
    for position, scan in enumerate(scans):
        picture = prepare(scan, task)
        start = time.process_time()
        passed += not examine(scan, picture, task).concerns
        seconds += time.process_time() - start
        for fault in FAULTS if position in chosen else ():
            faulty = Scan(degraded(scan.pixels, fault, random))
            caught[fault] += bool(examine(faulty, prepare(faulty, task), task).concerns)
    shares = (f"{caught[fault] / len(chosen):.0%}" for fault in FAULTS)
    print_row(name, f"{passed:,} of {count:,}", *shares, f"{1000 * seconds / count:.1f}")


if __name__ == "__main__":
    main()
