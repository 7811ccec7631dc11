"""Each measure as Markdown rows: what is measured, Conferra's figure, the peer's, their ratio, the target."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.peers import learning
from benchmarks.peers.idle import a_round, flower_rounds, our_rounds
from benchmarks.peers.jobs import Job
from benchmarks.peers.learner import accuracies_in_one_process
from benchmarks.peers.learning import Cells
from benchmarks.peers.rivals import flare_round_seconds, on_flower

Rows = Iterator[tuple[str, str, str, str, str]]
GOOD_ACCURACY = 0.95
#: Flower's server would take some 16 GB for 50 clients.
MOST_FOR_FLOWER = 20


def _compared(ours: float, theirs: float | None, shape: str) -> tuple[str, str, str]:
    if theirs is None:
        return shape.format(ours), "", ""
    return shape.format(ours), shape.format(theirs), f"{ours / theirs:.3f}"


def round_time(options: Namespace) -> Rows:
    for nodes in options.nodes or ([4] if options.quick else [4, 10, 20]):
        ours = our_rounds(options.data, nodes, options.rounds)
        theirs = options.flower and flower_rounds(options.flower, nodes, options.rounds)
        for name, figure, target in (("", "seconds", "0.333"), (", the hub's CPU", "hub_cpu", "")):
            cells = _compared(a_round(ours, figure), a_round(theirs, figure) if theirs else None, "{:.2f} s")
            yield f"a round with no training, {nodes} nodes{name}", *cells, target
        if options.flare:
            seconds = flare_round_seconds(options.flare, Job([[]] * nodes, options.rounds))
            cells = _compared(a_round(ours, "seconds"), seconds, "{:.2f} s")
            yield f"the same round against NVIDIA FLARE, {nodes} nodes", *cells, ""


def memory(options: Namespace) -> Rows:
    sizes = options.nodes or ([4] if options.quick else [4, 20, 50])
    for nodes in sizes:
        ours, theirs = our_rounds(options.data, nodes, options.rounds)[-1].peak_megabytes, None
        if options.flower and nodes <= MOST_FOR_FLOWER:
            theirs = flower_rounds(options.flower, nodes, options.rounds)[-1].peak_megabytes
        target = "0.125" if nodes == 20 else "flat"
        yield f"the hub's peak memory, {nodes} nodes", *_compared(ours, theirs, "{:,.0f} MB"), target
    if not (options.quick or options.nodes):
        marks = our_rounds(options.data, sizes[0], 100)
        peaks = " / ".join(f"{marks[after - 1].peak_megabytes:,.0f}" for after in (10, 50, 100))
        yield f"the same after 10 / 50 / 100 rounds, {sizes[0]} nodes", f"{peaks} MB", "", "", "flat"


def _our_runs(options: Namespace) -> tuple[learning.Trained, float, int]:
    settings = {"architecture": "edge", "pixels": 64} if options.quick else {}
    return learning.first_and_second_run(Cells(options.data), **settings)


def time_to_model(options: Namespace) -> Rows:
    ours, theirs, ratio = _our_runs(options)[0], "", ""
    if options.flower:
        rounds, pixels = (2, 64) if options.quick else (options.flower_rounds, 224)
        marks, accuracies = on_flower(options.flower, Cells(options.data).flower_job(rounds, pixels))
        print("Flower by round:", *(f"{each:.1%}" for each in accuracies), file=sys.stderr)
        capped = [min(each, GOOD_ACCURACY) for each in accuracies]
        best = capped.index(max(capped))
        seconds = marks[best + 1].seconds - marks[0].seconds
        theirs = f"{seconds:.1f} s, {accuracies[best]:.1%} in round {best + 1} of {rounds}"
        ratio = f"{ours.seconds / seconds:.3f}"
    yield "from images to a model", f"{ours.seconds:.1f} s, {ours.accuracy:.1%}", theirs, ratio, "0.2, at 95%"


def retraining(options: Namespace) -> Rows:
    first, seconds, images = _our_runs(options)
    name = f"retraining on {images:,} images, against the first run on {first.images:,}"
    yield name, *_compared(seconds, first.seconds, "{:.1f} s"), "0.1"


def throughput(options: Namespace) -> Rows:
    from benchmarks.peers.throughput import rows

    for name, ours, plain in rows(options.data, options.quick):
        yield f"{name}, against a plain loop", *_compared(ours, plain, "{:.1f} images/s"), "2 or more"


def round_bytes(options: Namespace) -> Rows:
    marks = options.flower and flower_rounds(options.flower, learning.HOSPITALS, options.rounds)
    theirs = a_round(marks, "bytes_moved") / 1e6 if marks else None
    runs = learning.compressed_runs(Cells(options.data), 2 if options.quick else options.rounds, options.seed)
    for name, (moved, accuracy) in runs.items():
        ours, *rest = _compared(moved / 1e6, theirs, "{:,.0f} MB")
        target = "" if "exact" in name else "0.25"
        yield f"bytes a round, {name}", f"{ours}, {accuracy:.1%}", rest[0], rest[1], target
    # Without masks, the minimum counts hold back too much of such skewed shares.
    moved = a_round(our_rounds(options.data, learning.HOSPITALS, 2, compress=True), "bytes_moved")
    yield "bytes a round, plain, compressed", *_compared(moved / 1e6, theirs, "{:,.0f} MB"), "0.25"


def tuning(options: Namespace) -> Rows:
    job = Cells(options.data).tuning_job(rounds=4, pixels=96)
    for frozen, rate in ((True, 5e-4), (True, 1.5e-4), (False, 5e-4)):
        tried = accuracies_in_one_process(replace(job, frozen_batchnorm=frozen, learning_rate=rate))
        name = f"held-out accuracy, rate {rate:g}, BatchNorm {'frozen' if frozen else 'trained'}"
        yield name, "", " ".join(f"{each:.1%}" for each in tried), "", ""


MEASURES = {
    "round": round_time,
    "memory": memory,
    "time": time_to_model,
    "retraining": retraining,
    "throughput": throughput,
    "bytes": round_bytes,
}
