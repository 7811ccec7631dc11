"""Time and peak memory of `conferra-node import`, with one kill on the way, and the speed of searches."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from federation.data.tasks import built_in_task
from federation.imaging.display import to_png
from federation.node.archive import folders, search
from federation.node.archive.records import State
from federation.node.archive.store import Archive, open_archive
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.progress import no_progress

TASK = built_in_task("xray-pneumonia")


def synthetic_files(images: int) -> Iterator[tuple[str, bytes]]:
    """Squares of random grey, 64 pixels a side, and a table with two images a patient."""
    random, rows = np.random.default_rng(0), ["file,label,patient,age"]
    for number in range(images):
        name = f"{number // 1000}/synthetic-{number:06}.png"
        rows.append(f"{name},{TASK.labels[number // 2 % 2]},P{number // 2},{20 + number // 2 % 60}")
        yield name, to_png(random.integers(50, 200, (8, 8), np.uint8).repeat(8, 0).repeat(8, 1))
    yield "labels.csv", "\n".join(rows).encode()


def write_source(place: Path, kind: str, images: int) -> Path:
    if kind == "zip":
        with zipfile.ZipFile(place / "images.zip", "w") as packed:
            for name, data in synthetic_files(images):
                packed.writestr(name, data)
        return place / "images.zip"
    for name, data in synthetic_files(images):
        (place / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (place / "images" / name).write_bytes(data)
    return place / "images"


def run_import(archive: Archive, source: Path, kill_at: float) -> tuple[float, float]:
    """Processor seconds and peak megabytes. Needs Linux."""
    command = [sys.executable, "-m", "federation.node", "import", "--task", TASK.name, str(source)]
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # The child's own ru_maxrss would start from this process's.
        status = Path(f"/proc/{process.pid}/status").read_text().split()
        peak = int(status[status.index("VmHWM:") + 1]) * 1024 / 1e6 if "VmHWM:" in status else peak
        if (archive.db.execute("SELECT max(id) FROM images").fetchone()[0] or 0) >= kill_at:
            process.kill()
        time.sleep(0.1)
    return ended[2].ru_utime + ended[2].ru_stime, peak


def processor_ms(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def measure_import(place: Path, kind: str, images: int) -> None:
    archive, source, began = open_archive(), write_source(place, kind, images), time.monotonic()
    seconds, peaks = zip(*(run_import(archive, source, at) for at in (images / 2, np.inf)), strict=True)
    stored, copies = search.count(archive, TASK), len(list(archive.folder.glob("copies/*/*")))
    print(
        f"{kind} of {images:,}, killed halfway: {stored:,} images, {copies:,} copies, "
        f"peak {max(peaks):.0f} MB, {time.monotonic() - began:.0f} s, {sum(seconds):.0f} s of processor time"
    )
    if not stored == copies == images:
        sys.exit("Images were lost or doubled.")
    for name, work in {
        "counts": lambda: search.counts(archive, TASK),
        "last page": lambda: search.find(archive, TASK, search.Query(State.PASSED), offset=images - 100),
        "patient or path": lambda: search.find(archive, TASK, search.Query(text="P1234")),
    }.items():
        print(f"  {name}: {processor_ms(work):.0f} ms", flush=True)


def compare_with_reading(place: Path, folder: Path, task_name: str) -> None:
    task, archive = built_in_task(task_name), open_archive()
    plain = processor_ms(lambda: read_folder(folder, task, Cache(place / "cache"), no_progress))
    first, again = (processor_ms(lambda: folders.sync(archive, task, folder)) for _ in range(2))
    images = search.count(archive, task)
    print(
        f"{images:,} images, processor ms each: {plain / images:.2f} to read without the archive, "
        f"{first / images:.2f} to archive, {again / images:.3f} to sync again"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", nargs="+", type=int, default=[5000, 50000])
    parser.add_argument("--kinds", nargs="+", choices=["folder", "zip"], default=["folder", "zip"])
    parser.add_argument("--data", type=Path, help="time this training folder instead")
    parser.add_argument("--task", default=TASK.name, help="of --data")
    options = parser.parse_args()
    cases = [(kind, images) for kind in options.kinds for images in options.images]
    for kind, images in cases[:1] if options.data else cases:
        with tempfile.TemporaryDirectory() as place:
            os.environ["CONFERRA_HOME"] = f"{place}/home"
            if options.data:
                compare_with_reading(Path(place), options.data, options.task)
            else:
                measure_import(Path(place), kind, images)


if __name__ == "__main__":
    main()
