"""Can the holder of a model version tell whether an image trained it? The AUC of three attacks.

Models are trained on halves of the training patients, so each image is in three and out of three.
"""

import random

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from benchmarks.sets import ImageSet, print_header, print_row, sets_from_arguments
from federation.errors import ConferraError
from federation.models.architectures import ARCHITECTURES
from federation.models.gate import distances
from federation.node.site import labels_of
from federation.simulation import share_out

SPLITS = 3
SETTINGS: dict[str, dict[str, float]] = {
    "none": {},
    "`augment`": {"augment": True},
    "epsilon 8": {"epsilon": 8},
    "epsilon 3": {"epsilon": 3},
}


def halves(images: ImageSet) -> Tensor:
    """Model x image: whether it is trained on."""
    patients, rows = sorted({sample.patient for sample in images.train}), []
    for seed in range(SPLITS):
        half = set(random.Random(seed).sample(patients, len(patients) // 2))
        inside = torch.tensor([sample.patient in half for sample in images.train])
        rows += [inside, ~inside]
    return torch.stack(rows)


def signals(images: ImageSet, inside: Tensor, settings: dict[str, float]) -> Tensor:
    """How far the true label leads, and how close the gate finds the image, standardised for each model."""
    simulation = images.simulation(**settings)
    members = [sample for sample, trained in zip(images.train, inside, strict=True) if trained]
    bundle = simulation.train(share_out(members, 3, skew=None, seed=0))
    features, labels = simulation.features(bundle, images.train), labels_of(images.train)[:, None]
    logits = bundle.weights.head.logits(features)
    lead = logits.gather(1, labels)[:, 0] - logits.scatter(1, labels, -torch.inf).amax(1)
    closeness = -distances(features, bundle.weights.gate, ARCHITECTURES[simulation.plan.architecture])[:, 0]
    both = torch.stack([lead, closeness])
    return (both - both.mean(1, keepdim=True)) / both.std(1, keepdim=True)


def main() -> None:
    print_header("set", "patients in a model", "setting", "confidence", "gate", "with reference models")
    for images in sets_from_arguments(__doc__, "pap-cells", "xray-pneumonia", "xray-tuberculosis", "ct-lung"):
        inside, patients = halves(images), len({sample.patient for sample in images.train}) // 2
        for name, settings in SETTINGS.items():
            try:
                lead, closeness = torch.stack([signals(images, row, settings) for row in inside], dim=1)
            except ConferraError as error:
                print_row(images.name, patients, name, error, "", "")
                continue
            # The attacker's own models never saw the image, and show how easy it is anyway.
            outside = (~inside).float()
            expected = ((lead * outside).sum(0) - lead * outside) / (outside.sum(0) - outside)
            attacks = (lead, closeness, lead - expected)
            areas = [f"{roc_auc_score(inside.flatten(), score.flatten()):.2f}" for score in attacks]
            print_row(images.name, patients, name, *areas)


if __name__ == "__main__":
    main()
