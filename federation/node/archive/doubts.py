"""How strongly a model that never saw an image's patient disagrees with the image's label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.findings import as_bits, findings_of
from federation.data.splits import ALL_FOLDS, FOLDS
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.models.network import Spread
from federation.node.cache import Cache
from federation.node.keep import Keep
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone, Site, count_patients, labels_of
from federation.plan import RunPlan
from federation.progress import Progress
from federation.strategies.ridge import ridge, upper_triangle

MIN_PATIENTS = 20
#: Wrong labels call for a stronger ridge than right ones do.
_STRENGTH = 10.0
_BATCH = 256


class Doubt(NamedTuple):
    #: Among the samples.
    position: int
    #: As an Entry's label.
    suggested: int
    #: From 0.5, where the model cannot tell the label from its suggestion, to 1.
    score: float


def doubts(
    task: Task, samples: Sequence[Sample], backbone: GlobalBackbone, cache: Cache, progress: Progress
) -> list[Doubt]:
    """The images that the model would label otherwise, the surest first."""
    # No round is run here, so nothing is kept and no other backbone is asked for.
    site = Site(RunPlan(task=task), samples, backbone, cache, progress, Keep(Path()), lambda _: backbone)
    labels = labels_of(samples)
    folds = {sample.fold for sample in samples}
    if count_patients(samples) < MIN_PATIENTS or len(labels.unique()) < 2 or len(folds) < 2:
        raise ConferraError(
            f"Finding mislabels takes labelled images of {MIN_PATIENTS} patients, with two labels or more."
        )
    # Image x question x answer. Each finding is a question, and a task with one label has only one.
    given = _answers(labels, task)
    marks = functional.one_hot(given, 2 if findings_of(task) else len(task.labels)).float()
    logits = _calibrated(_held_out_scores(site, marks.flatten(1)).view_as(marks), given)

    def against(logits: Tensor) -> Tensor:
        return logits - logits.gather(2, given[..., None])

    # An answer must win with and without its prevalence, or every image with a rare label would be doubted.
    odds, answers = torch.minimum(against(logits), against(logits - (marks.sum(0) + 1).log())).max(2)
    answers, surest = answers.where(odds > 0, given), odds.amax(1)
    order = surest.argsort(descending=True, stable=True)[: int((surest > 0).sum())]
    return [Doubt(at, _label(answers[at], task), float(surest[at].sigmoid())) for at in order.tolist()]


def _answers(labels: Tensor, task: Task) -> Tensor:
    return labels[:, None] >> torch.arange(len(task.labels)) & 1 if findings_of(task) else labels[:, None]


def _label(answers: Tensor, task: Task) -> int:
    return as_bits(answers.nonzero().flatten().tolist()) if findings_of(task) else int(answers)


def _held_out_scores(site: Site, targets: Tensor) -> Tensor:
    """Of ridge regressions that each leave out a fold. Only one batch of features is in memory at a time."""
    sums = squares = torch.zeros((), dtype=torch.float64)
    for _, _, rows in _batches(site, "Computing features", torch.Tensor.double):
        sums, squares = sums + rows.sum(0), squares + rows.square().sum(0)
    spread = Spread.from_sums(torch.tensor(len(targets)), sums, squares)

    def design(rows: Tensor) -> Tensor:
        return functional.pad(spread.standardise(rows), (0, 1), value=1)

    size = len(spread.mean) + 1
    gram, cross = torch.zeros(FOLDS, size, size), torch.zeros(FOLDS, size, targets.shape[1])
    for fold, positions, rows in _batches(site, "Learning from the labels", design):
        gram[fold].addmm_(rows.T, rows)
        cross[fold].addmm_(rows.T, targets[positions])

    heads = []
    for fold in ALL_FOLDS:
        site.progress("Leaving out patients", fold, FOLDS)
        others = (gram.sum(0) - gram[fold]).take(upper_triangle(size))
        heads.append(ridge(others, cross.sum(0) - cross[fold], [_STRENGTH])[0])

    scores = torch.empty_like(targets)
    for fold, positions, rows in _batches(site, "Checking the labels", design):
        scores[positions] = rows @ heads[fold].T
    return scores


def _batches(
    site: Site, activity: str, prepare: Callable[[Tensor], Tensor]
) -> Iterator[tuple[int, list[int], Tensor]]:
    """A fold, positions among the samples, and what a head reads of those images."""
    done = 0
    for fold in ALL_FOLDS:
        members = [at for at, sample in enumerate(site.samples) if sample.fold == fold]
        for start in range(0, len(members), _BATCH):
            positions = members[start : start + _BATCH]

            def progress(_: str, within: int, of: int, before: int = done) -> None:
                site.progress(activity, before + within, len(site.samples))

            progress(activity, 0, len(positions))
            # A site remembers every feature that it has read.
            forgetful = replace(site, backbone=replace(site.backbone, known={}), progress=progress)
            features = forgetful.features([site.samples[at] for at in positions])
            yield fold, positions, prepare(site.backbone.module.head_inputs(features))
            done += len(positions)


def _calibrated(scores: Tensor, given: Tensor) -> Tensor:
    """Logits: a positive scale for each question and an offset for each answer, fitted to the labels."""
    log_scale = torch.zeros(scores.shape[1], 1, requires_grad=True)
    offset = torch.zeros(scores.shape[1:], requires_grad=True)
    optimiser = torch.optim.LBFGS([log_scale, offset], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = (scores * log_scale.exp() + offset).movedim(2, 1)
        # The penalty keeps both finite where labels are told apart perfectly, or one is never given.
        penalty = 0.05 * (log_scale.square().sum() + offset.square().sum())
        total = (functional.cross_entropy(logits, given, reduction="sum") + penalty) / len(given)
        total.backward()
        return total

    optimiser.step(loss)
    return (scores * log_scale.exp() + offset).detach()
