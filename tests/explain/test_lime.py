from dataclasses import replace

import numpy as np
import pytest
import torch

from explain import lime
from explain.hiding import washed_out


@pytest.mark.parametrize("segments", [1, 5, lime.MOST_SEGMENTS])
def test_the_design_is_orthogonal_and_holds_every_samples_complement(segments):
    signs = np.where(lime.design(segments, seed=3), 1, -1)
    assert np.array_equal(signs.T @ signs, len(signs) * np.eye(segments))
    assert np.array_equal(signs[: lime.SAMPLE_PAIRS], -signs[lime.SAMPLE_PAIRS :])


def test_another_seed_asks_about_other_samples():
    first, second = ({row.tobytes() for row in lime.design(lime.MOST_SEGMENTS, seed)} for seed in (0, 1))
    assert len(first & second) == 2  # All shown, and all hidden.


def test_a_busy_picture_is_merged_down_to_segments_numbered_from_zero():
    tiles = np.random.default_rng(0).random((9, 9, 3)).repeat(24, axis=0).repeat(24, axis=1)
    assert np.unique(lime.segment(tiles)).tolist() == list(range(lime.MOST_SEGMENTS))


def test_a_hidden_segment_is_a_quarter_of_the_way_from_its_own_mean_to_the_images():
    image = torch.tensor([0, 0.4, 0.6, 1]).expand(1, 3, 1, 4)
    hidden = washed_out(image, torch.tensor([[0, 0, 1, 1]]))
    torch.testing.assert_close(hidden, torch.tensor([0.275, 0.275, 0.725, 0.725]).expand_as(image))


def test_weights_are_the_segments_effects_over_their_widths_even_when_pairs_interact(toy):
    random = torch.Generator().manual_seed(0)
    image = torch.rand(1, 3, 5, 6, generator=random).repeat_interleave(20, 2).repeat_interleave(20, 3)
    weights = torch.randn(image.shape, generator=random) / 10
    linear = toy(image, weights)
    segments = lime.segment(image[0].permute(1, 2, 0).double().numpy())
    hidden = washed_out(image, torch.from_numpy(segments))
    halfway = linear.logits((image + hidden) / 2)
    # Even about the halfway image, so it is made of pair interactions and has no main effect.
    bent = replace(linear, logits=lambda images: (y := linear.logits(images)) + (y - halfway).square())

    effects = np.bincount(segments.ravel(), (weights * (image - hidden)).sum(1).ravel())
    assert effects.min() < 0 < effects.max()
    ridge_shrinkage = 16 / 17
    widths = np.sqrt(np.bincount(segments.ravel()))
    found = lime.attribute(bent, 0).numpy() * widths[segments]
    np.testing.assert_allclose(found, ridge_shrinkage * effects[segments], atol=1e-3)
