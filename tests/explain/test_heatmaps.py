"""Toy networks whose maps can be worked out by hand."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.nn import functional

from explain import integrated_gradients, saliency
from explain.heatmaps import Heatmap, heatmap
from explain.methods import Method
from explain.overlays import blend
from explain.subject import BATCH, Subject, log_odds

every_method = pytest.mark.parametrize("method", Method)


def on_maps(maps, head, size):
    def logits_from_maps(maps):
        return maps.mean((2, 3)) @ torch.tensor(head).T

    return Subject(torch.zeros(1, 3, *size), None, torch.tensor([maps]), logits_from_maps)


def test_log_odds_are_against_all_other_labels():
    logits = torch.tensor([[0.2, 0.5, 0.3]]).log() + 7
    assert [log_odds(logits, label).exp().item() for label in range(3)] == pytest.approx([1 / 4, 1, 3 / 7])


def test_gradcam_weighs_channels_by_the_head_and_drops_the_negative():
    subject = on_maps([[[4.0, 2], [1, 0]], [[0, 1], [3, 1]]], [[2.0, 0], [1, 1]], (2, 2))
    assert heatmap(subject, Method.GRADCAM, 0).values.tolist() == [[1, 0.25], [0, 0]]
    assert heatmap(subject, Method.GRADCAM, 1).values.tolist() == [[0, 0], [1, 0.5]]


def test_gradcam_is_upsampled_bilinearly():
    subject = on_maps([[[0.0, 1]]], [[1.0], [0]], (1, 4))
    assert heatmap(subject, Method.GRADCAM, 0).values.tolist() == [[0, 0.25, 0.75, 1]]


def test_saliency_follows_the_strongest_channel_unless_the_image_is_grey(toy):
    weights = torch.tensor([[1.0, 2], [-3, 1], [2, 1]]).view(1, 3, 1, 2)
    grey, colour = torch.full((1, 3, 1, 2), 0.5), torch.linspace(0, 1, 6).view(1, 3, 1, 2)
    assert saliency.sensitivity(toy(colour, weights), colour, 0).tolist() == [[[3, 2]]]
    assert saliency.sensitivity(toy(grey, weights), grey, 0).tolist() == [[[0, 4]]]


@pytest.mark.parametrize(("tint", "empty"), [((1, 1, 1), 0), ((1, 0.5, 0.8), 1)])
def test_integrated_gradients_give_each_pixel_its_share_of_the_rise(tint, empty, toy, spot):
    image, weights = spot[0] * torch.tensor(tint).view(3, 1, 1), spot[1]
    linear = toy(image, weights)
    cubic = replace(linear, logits=lambda images: linear.logits(images**3))
    expected = (weights * (image**3 - empty)).sum(1)[0]
    torch.testing.assert_close(integrated_gradients.shares(cubic, 0), expected)


@every_method
def test_a_map_stays_aligned_on_a_non_square_image(method, toy, spot):
    image, weights = (functional.interpolate(planes, scale_factor=3) for planes in spot)
    result = heatmap(toy(image, weights), method, 0)
    assert result.values.shape == (180, 270)
    assert result.values.max() == 1
    tall = blend(np.zeros((600, 180), np.uint8), result).sum(axis=2)
    rows, columns = np.nonzero(tall == tall.max())
    assert 80 < rows.mean() < 220
    assert 124 < columns.mean() < 152


@every_method
def test_a_model_that_ignores_the_image_gives_an_empty_map(method, toy, spot):
    subject = toy(spot[0], 0)
    subject = replace(subject, logits=lambda images: toy(spot[0], 0).logits(images) + torch.tensor([3.3, 0]))
    result = heatmap(subject, method, 0)
    assert result.is_empty
    assert not result.values.any()


@pytest.mark.parametrize("method", [Method.GRADCAM, Method.INTEGRATED_GRADIENTS, Method.LIME])
def test_evidence_against_a_label_is_not_shown_as_support(method, toy, spot):
    values = heatmap(toy(*spot), method, 1).values
    assert values.max() < 0.02
    assert values.min() == (-1 if method.is_signed else 0)


@every_method
def test_the_model_sees_small_grey_batches_each_after_a_pause(method, toy, spot):
    events = []
    subject = toy(*spot, pause=lambda: events.append("pause"))

    def watched(images):
        assert events[-1] == "pause"
        assert len(images) <= BATCH
        torch.testing.assert_close(images, images[:, :1].expand_as(images))
        events.extend(["image"] * len(images))
        return subject.logits(images)

    heatmap(replace(subject, logits=watched), method, 0)
    passes = {"gradcam": 0, "saliency": 1, "smoothgrad": 12, "integrated-gradients": 16, "lime": 64}
    assert events.count("image") == passes[method]


@every_method
def test_only_lime_uses_the_rough_model(method, toy, spot):
    subject = replace(toy(*spot), rough_logits=toy(spot[0], 0).logits)
    assert heatmap(subject, method, 0).is_empty == (method is Method.LIME)


@every_method
def test_explaining_leaves_the_subject_and_the_global_generators_alone(method, toy, spot):
    subject = toy(*spot)
    torch_state, numpy_state = torch.get_rng_state(), repr(np.random.get_state()[1:3])
    with torch.no_grad():
        assert not heatmap(subject, method, 0).is_empty
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert repr(np.random.get_state()[1:3]) == numpy_state
    assert not (subject.image.requires_grad or subject.maps.requires_grad)


@pytest.mark.parametrize("label", [-1, 2])
def test_a_label_that_the_model_lacks_is_refused(label, toy, spot):
    with pytest.raises(ValueError, match="has 2 labels"):
        heatmap(toy(*spot), Method.GRADCAM, label)


@pytest.mark.parametrize("value", [np.nan, -0.5, 2])
def test_a_heatmap_cannot_hold_values_out_of_range(value):
    with pytest.raises(ValueError, match="must lie in"):
        Heatmap(Method.GRADCAM, np.full((2, 2), value, np.float32))


def test_a_heatmap_survives_storage():
    original = Heatmap.scaled(Method.LIME, np.array([[1, -4, 0], [2, 3, 1]]).T)
    copy = Heatmap.from_bytes(original.to_bytes())
    assert copy.method is Method.LIME
    assert copy.values.tolist() == [[0.25, 0.5], [-1, 0.75], [0, 0.25]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"junk", "not a stored heatmap"),
        (safetensors.numpy.save({"weights": np.zeros(1)}), "not a stored heatmap"),
        (safetensors.numpy.save({"version": np.array([2])}), "format 2"),
    ],
    ids=["junk", "other tensors", "later format"],
)
def test_other_data_is_not_read_as_a_heatmap(data, message):
    with pytest.raises(ValueError, match=message):
        Heatmap.from_bytes(data)


def test_drawing_does_not_import_torch_nor_gradcam_lime():
    script = (
        "import sys, explain.overlays; assert 'torch' not in sys.modules;"
        "import explain.gradcam, explain.faithfulness; assert not {'lime', 'skimage'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
