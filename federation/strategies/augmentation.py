"""A second view of every image, so that a head learns to ignore framing and contrast.

Every image has one. Views of only a part would be cheaper, but the difference between the census and the
moments would then describe that part alone, which may be fewer patients than any total may describe.
"""

import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from federation.node.samples import Sample
from federation.node.site import GlobalBackbone, Site
from federation.plan import INPUT_SIZE

#: The least share of each side that a view keeps.
LEAST_SIDE = 0.7
#: Ends the name of the views' features in the cache. Change it when the views change.
_CACHED_AS = "view-1"


def second_view(image: Tensor, picture: str) -> Tensor:
    """A crop of 3 x H x W, mirrored half the time, at a gamma of 0.7 to 1.4.

    The picture's hash decides, so neither the hospital nor the run changes an image's part of the sums.
    """
    draw = random.Random(picture)
    for axis in (1, 2):
        side = round(INPUT_SIZE * draw.uniform(LEAST_SIDE, 1))
        image = image.narrow(axis, draw.randint(0, INPUT_SIZE - side), side)
    view = functional.interpolate(image[None], INPUT_SIZE, mode="bicubic")[0].clamp(0, 1)
    return (view.flip(2) if draw.random() < 0.5 else view).pow(2 ** draw.uniform(-0.5, 0.5))


class SecondViews(Site):
    @classmethod
    def of(cls, site: Site) -> Site:
        key = site.backbone.cache_key
        backbone = GlobalBackbone(site.backbone.module, key and f"{key}-{_CACHED_AS}")
        return cls(**vars(site.under(backbone)))

    def images(self, samples: Sequence[Sample]) -> Tensor:
        pairs = zip(super().images(samples), samples, strict=True)
        return torch.stack([second_view(image, sample.picture) for image, sample in pairs])
