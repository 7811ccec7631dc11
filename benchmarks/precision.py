"""How far opinions move when a model is trained on a node's fast features, and not on exact ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchmarks.sets import ImageSet, print_header, print_row, sets_from_arguments
from federation.models.architectures import ARCHITECTURES
from federation.models.extraction import Extractor
from federation.models.gate import distances
from federation.models.inference import Model
from federation.models.opinion import Opinion
from federation.node.samples import Sample
from federation.node.site import Site
from federation.plan import ArchitectureName
from federation.simulation import share_out

HOSPITALS = 10


def exact_features(site: Site, samples: Sequence[Sample]) -> Tensor:
    return torch.cat([site.backbone.module(site.images([sample])).features() for sample in samples])


def fast_features(site: Site, samples: Sequence[Sample]) -> Tensor:
    extractor = Extractor(site.backbone.module)
    return torch.cat([extractor(site.images([sample])) for sample in samples])


def judged(
    images: ImageSet, name: ArchitectureName, trained_on: Tensor, tested_on: Tensor
) -> tuple[list[Opinion], Tensor]:
    """Each test image's opinion, and its distances as shares of the gate's two limits."""
    simulation = images.simulation(architecture=name)
    pictures = [sample.picture for sample in images.train]
    simulation.site([]).backbone.known.update(zip(pictures, trained_on, strict=True))
    model = Model("", simulation.train(share_out(images.train, HOSPITALS, None, 0)))
    limits = torch.tensor([model.card.gate.unfamiliar_from, model.card.gate.wrong_kind_from])
    opinions = [
        model.judge(features, images.cache.picture(sample.picture))
        for sample, features in zip(images.test, tested_on, strict=True)
    ]
    return opinions, distances(tested_on, model.gate_spread, model.backbone.architecture) / limits


def compare(images: ImageSet, name: ArchitectureName) -> None:
    site = images.simulation(architecture=name).site([])
    exact, fast = exact_features(site, images.train), fast_features(site, images.train)
    mixed, tested_on = exact.clone(), exact_features(site, images.test)
    half = {each.picture for share in share_out(images.train, HOSPITALS, None, 0)[::2] for each in share}
    rows = [row for row, sample in enumerate(images.train) if sample.picture in half]
    mixed[rows] = fast[rows]
    before, gate_before = judged(images, name, exact, tested_on)
    for hospitals, features in (("all", fast), ("half", mixed)):
        after, gate_after = judged(images, name, features, tested_on)
        pairs = list(zip(before, after, strict=True))
        moved = torch.tensor(
            [
                max(abs(value - new.probabilities[label]) for label, value in old.probabilities.items())
                for old, new in pairs
                if old.probabilities and new.probabilities
            ]
        )
        print_row(
            f"`{name}`, `{images.name}`",
            hospitals,
            f"{moved.mean():.4f} / {moved.max():.4f}",
            f"{(gate_after / gate_before - 1).abs().max():.1%}",
            f"{sum((old.label is None) != (new.label is None) for old, new in pairs)} of {len(pairs)}",
            sum(len({old.label, new.label} - {None}) > 1 for old, new in pairs),
        )


def main() -> None:
    sets = sets_from_arguments(__doc__, "pap-cells", "xray-tuberculosis")
    print_header(
        "network and set",
        "hospitals in bfloat16",
        "probability moved, mean / most",
        "gate distance moved, most",
        "verdict given or withheld anew",
        "verdict for another label",
    )
    for images in sets:
        for name in (name for name, each in ARCHITECTURES.items() if each.extracts_mixed):
            compare(images, name)


if __name__ == "__main__":
    main()
