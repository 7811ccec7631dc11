import pytest
import torch
from torch.nn import functional

from federation.strategies import calibration
from federation.strategies.calibration import TryMatrices, improve_matrices

RANDOM = torch.Generator().manual_seed(0)
LABELS = torch.arange(600) % 3
SCORES = (
    torch.randn(600, 3, generator=RANDOM) + torch.tensor([[1.0, 1, 0], [1, 1.5, 0], [0, 0, 3]])[LABELS]
).double()
FOLDS = torch.arange(600) // 300


def request():
    return TryMatrices.model_construct(
        folds=(0, 1), trials=torch.eye(3, 4).double().repeat(3, 1, 1, 1), smoothing=0.01, exchanges_left=5
    )


def loss(matrix, rows=slice(None)):
    logits = functional.pad(SCORES[rows], (0, 1), value=1) @ matrix.T
    return functional.cross_entropy(logits, LABELS[rows], reduction="sum", label_smoothing=0.01)


def test_the_sums_are_autograds_derivatives():
    ours, at = request().curvature(SCORES, LABELS, FOLDS), torch.eye(3, 4).double()
    assert ours.loss[0, 0].item() == pytest.approx(loss(at).item())
    torch.testing.assert_close(ours.gradient[0, 0], torch.func.grad(loss)(at))
    torch.testing.assert_close(
        ours.hessian[0, 0], torch.autograd.functional.hessian(loss, at).view(12, 12).float()
    )


def test_each_fit_reaches_the_optimum_of_its_own_folds():
    state = request()
    while isinstance(state, TryMatrices):
        state = improve_matrices(state, state.curvature(SCORES, LABELS, FOLDS))
    for matrix, rows in zip(state, (slice(None), FOLDS != 0, FOLDS != 1), strict=True):
        slope = torch.func.grad(loss)(matrix, rows) + calibration.PRIOR * (matrix - torch.eye(3, 4))
        assert slope.abs().max() < 1e-3
