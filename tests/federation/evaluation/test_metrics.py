import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from federation.data.tasks import built_in_task
from federation.evaluation.metrics import calibration_error, figures
from federation.evaluation.summary import summarise
from federation.rounds import Total

TASK = built_in_task("ct-lung")


def results(seed, images=300):
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(images) % 3
    return torch.randn(images, 3, generator=random) * 2 + 2 * torch.eye(3)[labels], labels


def summary_of(logits, labels):
    return summarise(TASK, logits, labels, torch.ones(len(labels), 2), len(labels))


@given(st.integers(0, 1000))
def test_figures_agree_with_scikit_learn(seed):
    logits, labels = results(seed)
    ours, probabilities = figures(summary_of(logits, labels)), logits.double().softmax(1)
    assert ours.accuracy == pytest.approx(metrics.accuracy_score(labels, logits.argmax(1)))
    assert ours.loss == pytest.approx(metrics.log_loss(labels, probabilities))
    assert ours.auc == pytest.approx(
        metrics.roc_auc_score(labels, probabilities, multi_class="ovr"), abs=0.002
    )


@given(st.integers(0, 300))
def test_summaries_add_up_to_the_pooled_one(cut):
    logits, labels = results(0)
    total = Total(summary_of(logits[:cut], labels[:cut]))
    total.add(summary_of(logits[cut:], labels[cut:]).tensors())
    torch.testing.assert_close(total.message().tensors(), summary_of(logits, labels).tensors())


def test_calibration_error_by_hand():
    """Four images at 85% of which two are right, and one at 95% that is right."""
    probabilities = torch.tensor([[0.85, 0.1, 0.05]] * 4 + [[0.95, 0.03, 0.02]])
    summary = summary_of(probabilities.log(), torch.tensor([0, 0, 1, 2, 0]))
    assert calibration_error(summary) == pytest.approx((4 * 0.35 + 0.05) / 5)


def test_auc_is_unknown_with_one_label():
    assert figures(summary_of(torch.zeros(4, 3), torch.zeros(4, dtype=torch.int64))).auc is None
