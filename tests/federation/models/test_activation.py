import numpy as np
import pytest
import torch

from explain.heatmaps import heatmap
from explain.methods import Method
from explain.subject import Subject
from federation.data.synthetic import draw
from federation.imaging.scan import Scan
from federation.models.activation import activation_map
from federation.models.bundle import load_bundle
from federation.models.inference import Model
from tests.portal.cases import kinds


@pytest.fixture(scope="module")
def base(synthetic_model):
    return load_bundle(synthetic_model())[1]


def read(bundle, **options):
    model = Model("test", bundle)
    return model, model.read(Scan(draw("xray-pneumonia", "pneumonia", 900).pixels), **options)


@pytest.mark.parametrize(
    "kind", [lambda base: base, kinds.with_findings, kinds.detector, kinds.by_neighbours]
)
def test_the_map_is_grad_cams(base, kind):
    model, reading = read(kind(base), synthetic=True)
    network, index = model.explainer(reading, 1)
    subject = Subject(reading.image, network, network.feature_maps(reading.stages), network.logits_from_maps)
    with torch.enable_grad():
        expected = heatmap(subject, Method.GRADCAM, index).values
    assert expected.max() == 1
    assert np.abs(activation_map(model, reading, 1) - expected).max() < 0.03


def test_there_is_no_map_of_a_declined_image_or_from_a_descriptor(base):
    assert activation_map(*read(base), 1) is None
    assert activation_map(*read(kinds.on_edges(base), synthetic=True), 1) is None
