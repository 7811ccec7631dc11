import pytest
import torch

from explain.subject import Subject
from federation.data.synthetic import draw
from federation.imaging.scan import Scan
from federation.models.inference import Model
from portal.cases.subjects import subject_of


@pytest.fixture
def toy():
    """A subject whose label 0 has the log-odds `sum(weights * image)`, against one rival."""

    def subject(image, weights, **options):
        def logits(images):
            evidence = (images * weights).sum((1, 2, 3))
            return torch.stack([evidence, torch.zeros_like(evidence)], dim=1)

        def logits_from_maps(maps):
            return maps.sum((2, 3))

        shares = (image * weights).sum(1, keepdim=True)
        maps = torch.cat([shares, torch.zeros_like(shares)], dim=1)
        return Subject(image, logits, maps, logits_from_maps, **options)

    return subject


@pytest.fixture
def spot():
    """A grey 60 x 90 image with a bright square at the upper right, and weights that read only that."""
    weights = torch.zeros(1, 3, 60, 90)
    weights[..., 8:22, 62:76] = 0.01
    return torch.where(weights > 0, 0.9, 0.2), weights


@pytest.fixture(scope="session")
def model(synthetic_model):
    return Model.load(synthetic_model("xray-pneumonia", "mobilenet"))


@pytest.fixture(scope="session")
def pneumonia(model):
    """A drawn film that the model has not seen, as a subject, and the drawing."""

    def film(seed):
        drawing = draw("xray-pneumonia", "pneumonia", seed)
        return subject_of(model, model.read(Scan(drawing.pixels), synthetic=True)), drawing

    return film
