"""What a hospital shows its detector in one round."""

from collections import defaultdict

import torch

from federation.evaluation.detection import as_rows
from federation.models.necks.detector import levelled
from federation.models.network import as_batch
from federation.node.samples import Sample
from federation.node.site import Site
from federation.plan import INPUT_SIZE
from federation.strategies.screening.crops import Scene, Views

#: Of the crops, those that are offered a lesion of one of the hospital's training patients.
_SHARE_TRANSPLANTED = 0.4
#: In pixels: the sides of a lesion that is plain to see and fits in a patch.
_SMALLEST, _LARGEST = 5, 36


class Scenes:
    def __init__(self, site: Site, round: int) -> None:
        self._cache, self._views = site.cache, Views(f"{site.plan.seed}/{round}")
        by_patient = defaultdict(list)
        for sample in filter(_can_donate, site.samples):
            by_patient[sample.patient].append(sample)
        self._donors = list(by_patient.values())

    def of(self, sample: Sample) -> Scene:
        views, random = self._views, self._views.random
        scene = views.crop(self._whole(sample))
        if self._donors and random.random() < _SHARE_TRANSPLANTED:
            scene = views.transplanted(scene, self._whole(random.choice(random.choice(self._donors))))
        return Scene(views.shaded(scene.image), scene.boxes)

    def _whole(self, sample: Sample) -> Scene:
        image = as_batch([self._cache.picture(sample.picture)])
        return Scene(levelled(image)[0], as_rows(sample.boxes) * torch.tensor([1, *[INPUT_SIZE] * 4]))


def _can_donate(sample: Sample) -> bool:
    sides = [side * INPUT_SIZE for box in sample.boxes for side in (box.width, box.height)]
    return len(sample.boxes) == 1 and min(sides) > _SMALLEST and max(sides) < _LARGEST
