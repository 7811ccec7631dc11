from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from explain.faithfulness import MARGIN, PLACEMENTS, faithfulness
from explain.filters import blur
from explain.heatmaps import Heatmap
from explain.hiding import painted_over
from explain.methods import Method


def bump(row, column):
    rows, columns = np.ogrid[:60, :90]
    return Heatmap.scaled(Method.GRADCAM, np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 200))


def test_a_map_on_what_the_model_reads_is_better_than_chance(toy, spot):
    result = faithfulness(toy(*spot), bump(15, 69), 0)
    assert (result.score, result.better_than_chance) == (1, True)
    assert result.words.startswith("Better than chance.")
    assert "11 of 11" in result.words


def test_a_map_elsewhere_is_said_to_be_no_better_than_chance(toy, spot):
    result = faithfulness(toy(*spot), bump(45, 20), 0)
    assert result.score < 0.5
    assert not result.better_than_chance
    assert result.words.startswith("No better than chance")


def test_a_map_on_evidence_against_the_label_scores_nothing(toy, spot):
    assert faithfulness(toy(*spot), bump(15, 69), 1).score == 0


def test_a_narrow_win_is_not_enough(toy, spot):
    subject = toy(*spot)
    # Each placement leaves a little more than the one before, so the map's own is lowest by a step.
    steps = iter(range(100))
    ladder = replace(subject, logits=lambda images: torch.tensor([[next(steps), 0.0] for _ in images]))
    result = faithfulness(ladder, bump(15, 69), 0)
    assert (result.score, result.better_than_chance) == (1, False)
    assert result.words.endswith("but narrowly.")


def test_a_map_that_marks_everything_is_exactly_chance(toy, spot):
    result = faithfulness(toy(*spot), Heatmap.scaled(Method.GRADCAM, np.ones((60, 90))), 0)
    assert (result.score, result.better_than_chance) == (0.5, False)


def test_an_empty_map_is_not_put_to_the_model(toy, spot):
    subject = replace(toy(*spot), logits=None)
    result = faithfulness(subject, Heatmap.scaled(Method.LIME, -np.ones((60, 90))), 0)
    assert not result.better_than_chance
    assert "No region supports" in result.words


@pytest.mark.parametrize("smoothness", [0.005, 0.03, 0.1])
def test_random_maps_rarely_pass_however_smooth(smoothness, toy):
    random = torch.Generator().manual_seed(0)
    image = torch.rand(1, 3, 36, 48, generator=random)
    linear = toy(image, torch.rand(image.shape, generator=random))
    # Like a network, it responds to texture, so speckled deletion affects it most.
    subject = replace(linear, logits=lambda images: linear.logits((images - images.roll(1, -1)).square()))
    noises = blur(torch.randn(100, 36, 48, generator=random), smoothness).numpy()
    results = [faithfulness(subject, Heatmap.scaled(Method.LIME, noise), 0) for noise in noises]
    assert np.mean([result.better_than_chance for result in results]) <= 1 / PLACEMENTS
    assert np.mean([result.score for result in results]) == pytest.approx(0.5, abs=0.15)


def test_the_margin_is_students_prediction_limit():
    controls = PLACEMENTS - 1
    assert stats.t.ppf(0.95, controls - 1) * np.sqrt(1 + 1 / controls) == pytest.approx(MARGIN, abs=0.005)


def test_painting_over_leaves_no_trace_of_what_was_hidden(spot):
    image, weights = spot
    painted = painted_over(image, weights[0, 0] > 0)
    torch.testing.assert_close(painted, torch.full_like(image, 0.2), atol=1e-3, rtol=0)
