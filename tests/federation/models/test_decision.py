import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from federation.data.tasks import built_in_task
from federation.evaluation.summary import summarise
from federation.models.decision import NO_VERDICT, DecisionRule

TASK = built_in_task("ct-lung")
RULE = DecisionRule(
    threshold=0.05, sensitivity=1, specificity=1, in_play_from=(0.1, 0.02, 0.1), verdict_from=(0.9, None, 0.9)
)


def patients(seed, count, separation):
    """Log-likelihoods, and so calibrated scores."""
    random = torch.Generator().manual_seed(seed)
    labels = torch.multinomial(torch.ones(3), count, replacement=True, generator=random)
    return separation * (torch.randn(count, 3, generator=random) + separation * torch.eye(3)[labels]), labels


def fitted(logits, labels):
    return DecisionRule.fit(TASK, summarise(TASK, logits, labels, torch.ones(len(labels), 2), len(labels)))


@pytest.mark.parametrize("separation", [1, 2, 3.5])
def test_on_new_patients_the_promises_hold(separation):
    rule = fitted(*patients(0, 6000, separation))
    logits, labels = patients(1, 6000, separation)
    new = logits.softmax(1)
    for label in range(3):
        assert rule.in_play(new)[labels == label, label].float().mean() > 0.935
    called = rule.leaning(TASK, new[labels != 0]) != 0
    assert float(called.float().mean()) == pytest.approx(rule.sensitivity, abs=0.015)
    assert rule.sensitivity >= 0.95
    verdicts = rule.verdict(TASK, new)
    right = (verdicts == labels)[verdicts != NO_VERDICT]
    assert right.sum() >= 0.95 * len(right)
    assert separation < 3 or len(right) > 0.85 * len(new)


def test_a_label_with_too_few_held_out_images_is_never_ruled_out():
    labels = torch.tensor([0] * 100 + [1] * 18 + [2] * 100)
    rule = fitted(9 * torch.eye(3)[labels], labels)
    assert rule.in_play(torch.tensor([0.9999, 0.00005, 0.00005])).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("probabilities", "verdict"),
    [
        ([0.97, 0.01, 0.02], 0),
        ([0.93, 0.01, 0.06], NO_VERDICT),  # Past the operating threshold, so no all-clear.
        ([0.96, 0.03, 0.01], NO_VERDICT),  # Benign is still in play.
        ([0.005, 0.99, 0.005], NO_VERDICT),  # Benign verdicts were never reliable.
        ([0.04, 0.01, 0.95], 2),
    ],
)
def test_verdicts(probabilities, verdict):
    assert RULE.verdict(TASK, torch.tensor(probabilities)) == verdict


@given(st.lists(st.floats(1e-6, 1), min_size=3, max_size=3))
def test_a_verdict_is_always_the_only_label_in_play(weights):
    probabilities = torch.tensor([weight**4 / sum(w**4 for w in weights) for weight in weights])
    verdict = RULE.verdict(TASK, probabilities)
    in_play = RULE.in_play(probabilities).nonzero()[:, 0].tolist()
    assert verdict == NO_VERDICT or (in_play == [verdict] and probabilities[verdict] >= 0.9)
