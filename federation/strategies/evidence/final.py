"""What a node adds to the evaluation that ends a run."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from federation.data.splits import HELD_OUT
from federation.data.tasks import Task
from federation.evaluation.adversarial import AdversarySums, adversary_sums
from federation.evaluation.estimates import Record
from federation.evaluation.groups import group_sums
from federation.evaluation.metrics import figures
from federation.evaluation.own import MOST_RIVALS, ScoresKey, detail_of, fit_to_tell, gains_over
from federation.evaluation.performance import FinalSummary, fold_sums
from federation.evaluation.scored import Scored, numbered, sizes_by
from federation.evaluation.summary import Summary
from federation.node.samples import Sample
from federation.node.site import Site, labels_of
from federation.plan import MIN_PATIENTS
from federation.strategies.evidence.alone import train_alone
from federation.strategies.evidence.boxes import own_boxes
from federation.strategies.evidence.kept_scores import keep_scores, kept_scores


class Ending(Record):
    """Marks the evaluation that ends a run."""

    scores_key: ScoresKey
    #: Whether others took part, so that the model can be compared with this hospital's alone.
    has_peers: bool
    #: The keys of earlier versions, which each hospital compares the model with on its own patients.
    rivals: tuple[ScoresKey, ...] = Field(default=(), max_length=MOST_RIVALS)


def final_summary(
    site: Site, summary: Summary, logits: Tensor, folds: tuple[int, ...], ending: Ending
) -> FinalSummary:
    """`logits` are in the order of `HeldOutRequest.scores`."""
    samples = [sample for fold in folds for sample in site.in_folds([fold])]
    scored = Scored.of(site.plan.task, logits, labels_of(samples), [sample.patient for sample in samples])
    keep_scores(site, ending.scores_key, samples, scored.log_odds)
    update = _extended(summary, scored, samples, folds, _adversary(site))
    if summary.patients < MIN_PATIENTS:
        return update
    alone = replace(scored, logits=train_alone(site).held_out_logits(folds)) if ending.has_peers else None
    rivals = {key: gains_over(scored, kept_scores(site, key, samples)[0]) for key in ending.rivals}
    adversary = update.adversary.area()
    own = detail_of(ending.scores_key, scored, samples, update.folds.figures())
    further = {
        "boxes": own_boxes(site, samples),
        "adversary": adversary and round(adversary.value, 2),
        "alone": alone and fit_to_tell(figures(alone.summary()), own),
        "against_alone": alone and gains_over(scored, alone.log_odds),
        "against_rivals": {key: gains for key, gains in rivals.items() if gains},
    }
    return update.model_copy(update={"own": own.model_copy(update=further)})


def blank_final_summary(task: Task, summary: Summary, folds: tuple[int, ...]) -> FinalSummary:
    nobody = Scored.of(task, torch.empty(0, len(task.labels)), labels_of([]), [])
    return _extended(
        summary, nobody, [], folds, adversary_sums(nobody.logits, nobody.positive, nobody.patients)
    )


def _extended(
    summary: Summary,
    scored: Scored,
    samples: Sequence[Sample],
    folds: Sequence[int],
    adversary: AdversarySums,
) -> FinalSummary:
    fold_of = torch.tensor([sample.fold for sample in samples], dtype=torch.int64)
    return FinalSummary(
        **dict(summary),
        squares=sizes_by(scored.labels, len(scored.task.labels), scored.patients)[1],
        folds=fold_sums([scored.pick(fold_of == fold) for fold in folds]),
        groups=group_sums(scored, samples),
        adversary=adversary,
    )


def _adversary(site: Site) -> AdversarySums:
    # A trained backbone would tell its own training images from others, however alike the patients.
    features = site.under(site.pretrained(site.plan.architecture)).features(site.samples)
    is_held_out = torch.tensor([sample.fold in HELD_OUT for sample in site.samples], dtype=torch.bool)
    return adversary_sums(features, is_held_out, numbered([sample.patient for sample in site.samples]))
