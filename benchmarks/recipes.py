"""Other recipes than the default, on patient-wise folds of the training images. No test image is scored."""

from collections.abc import Iterator
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import views
from benchmarks.folds import Folds
from benchmarks.sets import ImageSet, print_header, print_row, sets_from_arguments
from federation.evaluation.scored import numbered
from federation.node.site import Site, labels_of
from federation.strategies.augmentation import SecondViews

#: The images of each set, for attempts that need no new features and for those that do.
MANY, FEW = 1000, 300
_WIDTH = 384

#: A name, and held-out logits: of the plain images, then perhaps of the shifted ones.
Attempts = Iterator[tuple[str, Tensor]]


def other_heads(site: Site, folds: Folds) -> Attempts:
    features, means = site.features(site.samples), site.inputs(site.samples)
    patients = numbered([sample.patient for sample in site.samples])
    for name, inputs in {
        "the default": means,
        "class tokens too": features,
        "without block 2": means[:, _WIDTH:],
        "blocks 8, 10 and 12 only": means[:, 3 * _WIDTH :],
    }.items():
        yield name, folds.logits([inputs], [inputs])
    yield "ridge down to 0.1", folds.logits([means], [means], strengths=(0.1, 0.3, 1, 3))
    yield "patients weigh alike", folds.logits([means], [means], weights=1 / patients.bincount()[patients])


def other_features(site: Site, folds: Folds) -> Attempts:
    def seen_as(view: views.View) -> Tensor:
        return views.features(view, site.samples, site.cache)

    means, second = site.inputs(site.samples), SecondViews.of(site).inputs(site.samples)
    shown = [means, seen_as(views.shifted)]
    yield "the default", folds.logits([means], shown)
    yield "`augment`", folds.logits([means, second], shown)
    yield "augmented views only", folds.logits([second], shown)
    pooled = zip(("deviations", "maxima", "central means"), seen_as(views.poolings).chunk(3, 1), strict=True)
    for name, inputs in {
        **{f"{name} too": torch.cat([means, more], dim=1) for name, more in pooled},
        "308 pixels": seen_as(views.enlarged),
        "ResNet-50": seen_as(views.resnet50),
        "ConvNeXt-T": seen_as(views.convnext),
    }.items():
        yield name, folds.logits([inputs], [inputs])
    tuned = views.fine_tuned(seen_as(views.last_inputs), means, folds)
    yield "an epoch on the last block", folds.calibrated(tuned[None, None])


def figures_of(images: ImageSet, size: int) -> dict[str, tuple[float, list[float]]]:
    """By attempt, its accuracy, and its losses as ratios to the default's."""
    samples = sorted(images.train, key=lambda sample: sample.picture)[:size]
    folds = Folds(labels_of(samples), torch.tensor([sample.fold for sample in samples]))
    attempts = other_heads if size == MANY else other_features
    figures, usual = {}, None
    for name, logits in attempts(images.simulation().site(samples), folds):
        losses = torch.stack([functional.cross_entropy(each, folds.labels) for each in logits])
        usual = losses if usual is None else usual
        accuracy = (logits[0].argmax(1) == folds.labels).double().mean()
        figures[name] = float(accuracy), (losses / usual[: len(losses)]).tolist()
    return figures


def main() -> None:
    sets = sets_from_arguments(__doc__, "pap-cells", "xray-pneumonia", "xray-tuberculosis", "ct-lung")
    print_header("recipe", "images a set", *(images.name for images in sets), "loss", "loss when shifted")
    for size in (MANY, FEW):
        by_set = [figures_of(images, size) for images in sets]
        for name in by_set[0]:
            accuracies, ratios = zip(*(figures[name] for figures in by_set), strict=True)
            losses = [f"{fmean(each):.2f}" for each in zip(*ratios, strict=True)]
            print_row(name, f"{size:,}", *(f"{each:.1%}" for each in accuracies), *[*losses, ""][:2])


if __name__ == "__main__":
    main()
