"""How the classical strategies see a hospital's training images."""

from torch import Tensor

from federation.data.splits import TRAINED_ON
from federation.messages import Message
from federation.models.network import Spread
from federation.node.samples import Sample
from federation.node.site import Site


class Scaling(Message):
    spread: Spread
    #: They make the labels weigh the same among the training images.
    class_weights: Tensor

    def of(self, site: Site) -> tuple[list[Sample], Tensor]:
        """The training images, and their standardised inputs."""
        samples = site.in_folds(TRAINED_ON)
        return samples, self.spread.standardise(site.inputs(samples))
