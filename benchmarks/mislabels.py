"""How many of the likeliest mislabels are wrong, once some of a set's labels have been changed at random."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.sets import print_header, print_row, sets_from_arguments
from federation.messages import digest_of, encode
from federation.models.pretrained import pretrained_weights
from federation.node.archive.doubts import doubts
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone
from federation.progress import no_progress

SHARES = (0.05, 0.1)
SEEDS = range(3)
TOP = 20


def with_wrong_labels(
    samples: Sequence[Sample], labels: int, wrong: set[int], draw: random.Random
) -> list[Sample]:
    def changed(sample: Sample) -> Sample:
        label = (sample.entry.label + draw.randrange(1, labels)) % labels
        return replace(sample, entry=replace(sample.entry, label=label))

    return [changed(sample) if at in wrong else sample for at, sample in enumerate(samples)]


def main() -> None:
    names = ("pap-cells", "xray-pneumonia", "xray-tuberculosis", "ct-lung", "ct-tumour-boxes")
    sets = sets_from_arguments(__doc__, *names)
    plan = sets[0].plan()
    weights = pretrained_weights(plan.architecture)
    backbone = GlobalBackbone.of(plan, plan.architecture, weights, digest_of(encode(weights)))
    print_header(
        "set",
        "images",
        "changed",
        f"first {TOP}",
        "first N",
        "whole list",
        "changes listed",
        "right suggestion",
    )
    for images in sets:
        task, samples = images.plan().task, images.train
        for share in SHARES:
            count, results = round(share * len(samples)), []
            for draw in map(random.Random, SEEDS):
                wrong = set(draw.sample(range(len(samples)), count))
                changed = with_wrong_labels(samples, len(task.labels), wrong, draw)
                ranked = doubts(task, changed, backbone, images.cache, no_progress)
                hits = [doubt.position in wrong for doubt in ranked]
                found = [doubt for doubt in ranked if doubt.position in wrong]
                mended = [doubt.suggested == samples[doubt.position].entry.label for doubt in found]
                precisions = [statistics.mean(hits[:top]) for top in (TOP, count, None)]
                results.append([*precisions, len(found) / count, statistics.mean(mended)])
            means = (f"{statistics.mean(column):.0%}" for column in zip(*results, strict=True))
            print_row(images.name, f"{len(samples):,}", f"{share:.0%} ({count})", *means)


if __name__ == "__main__":
    main()
