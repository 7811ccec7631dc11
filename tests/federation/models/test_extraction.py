from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch

from federation.models.architectures import ARCHITECTURES, Backbone, has_native_bfloat16
from federation.models.extraction import Extractor, _rounded
from federation.models.pretrained import pretrained_weights
from federation.plan import ArchitectureName

IMAGES = torch.rand(3, 3, 224, 224, generator=torch.Generator().manual_seed(0))
MIXED = [name for name, each in ARCHITECTURES.items() if each.extracts_mixed]
weights = cache(pretrained_weights)


def small(name):
    return Backbone.from_tensors(name, weights(name), pixels=80)


# VGG has nothing to fold.
@pytest.mark.parametrize("name", [name for name in ArchitectureName if name != "vgg16"])
def test_without_bfloat16_packing_changes_no_feature_and_no_weight(name, monkeypatch):
    monkeypatch.setattr("federation.models.extraction.has_native_bfloat16", lambda: False)
    backbone = small(name)
    expected = backbone(IMAGES[:1]).features()
    torch.testing.assert_close(Extractor(backbone)(IMAGES[:1]), expected, atol=1e-3, rtol=1e-3)
    assert backbone(IMAGES[:1]).features().equal(expected)


@pytest.mark.parametrize("name", MIXED)
def test_features_are_close_and_depend_neither_on_the_batch_nor_on_the_threads(name):
    backbone, threads = small(name), torch.get_num_threads()
    exact, alone = backbone(IMAGES[2:]).features(), Extractor(backbone)(IMAGES[2:])
    assert (alone - exact).norm() < 0.01 * exact.norm()
    torch.set_num_threads(2)
    try:
        together = Extractor(backbone)(IMAGES)
        with ThreadPoolExecutor() as later:
            assert later.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(together[2:], alone, atol=0 if has_native_bfloat16() else 1e-4, rtol=0)


def test_a_kernels_rounding_errors_cancel():
    kernels = torch.randn(8, 8, 3, 3, generator=torch.Generator().manual_seed(0))
    ours, nearest = (
        (each - kernels).sum((2, 3)) for each in (_rounded(kernels, torch.bfloat16), kernels.bfloat16())
    )
    assert ours.norm() < 0.5 * nearest.norm()


@pytest.mark.parametrize("name", [name for name, each in ARCHITECTURES.items() if each.trains_mixed])
def test_mixed_training_follows_the_exact_gradient_and_leaves_explanations_exact(name, monkeypatch):
    def run(backbone, is_native):
        monkeypatch.setattr("federation.models.architectures.has_native_bfloat16", lambda: is_native)
        return backbone(IMAGES[:1].clone().requires_grad_()).pooled()

    def gradient(backbone, is_native):
        each = torch.autograd.grad(run(backbone, is_native).square().sum(), list(backbone.parameters()))
        return torch.cat([part.flatten() for part in each])

    backbone = small(name)
    assert run(backbone, True).equal(run(backbone, False))
    mixed, exact = (gradient(backbone.requires_grad_(True), is_native) for is_native in (True, False))
    assert mixed.dtype is torch.float32 and not mixed.equal(exact)
    assert torch.cosine_similarity(mixed, exact, dim=0) > 0.9
