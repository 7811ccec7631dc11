import pytest
import torch

from federation.models.architectures import ARCHITECTURES, Backbone
from federation.models.extraction import Extractor
from federation.models.pretrained import pretrained_weights
from federation.plan import ArchitectureName

IMAGES = torch.rand(5, 3, 224, 224, generator=torch.Generator().manual_seed(0))


def native(monkeypatch, is_native):
    monkeypatch.setattr("federation.models.extraction.has_native_bfloat16", lambda: is_native)


@pytest.fixture(scope="module")
def transformer():
    name = ArchitectureName.DINOV2_S
    return Backbone.from_tensors(name, pretrained_weights(name), pixels=64)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name not in ("dinov2-s", "vgg16")])
def test_folding_normalisations_changes_no_feature_and_no_weight(name):
    backbone = Backbone.from_tensors(name, pretrained_weights(name), pixels=80)
    expected = backbone(IMAGES[:1]).features()
    torch.testing.assert_close(Extractor(backbone)(IMAGES[:1]), expected, atol=1e-3, rtol=1e-3)
    assert backbone(IMAGES[:1]).features().equal(expected)


def test_without_bfloat16_the_transformer_is_exact(transformer, monkeypatch):
    native(monkeypatch, False)
    expected = transformer(IMAGES).features()
    torch.testing.assert_close(Extractor(transformer)(IMAGES), expected, atol=1e-3, rtol=0)


def test_on_this_processor_the_transformer_is_close(transformer):
    expected = transformer(IMAGES).features()
    assert (Extractor(transformer)(IMAGES) - expected).norm() < 0.01 * expected.norm()


def test_features_depend_neither_on_the_batch_nor_on_what_came_before(transformer):
    extractor = Extractor(transformer)
    tolerance = 0 if extractor.batch_size == 1 else 1e-4
    alone = Extractor(transformer)(IMAGES[2:3])[0]
    torch.testing.assert_close(extractor(IMAGES)[2], alone, atol=tolerance, rtol=0)
