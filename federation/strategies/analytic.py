"""Class-balanced ridge regression on frozen features, solved from sums (Fed3R, Fanì et al. 2024).

Sums add up to those of the pooled images, so the result does not depend on how the hospitals differ.
Beyond the paper, the sums are kept per fold, which cross-validates the ridge strength by patient.
"""

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import ALL_FOLDS, FOLDS
from federation.messages import Message, Tensors
from federation.models.network import Head, Spread
from federation.node.site import Site, labels_of
from federation.plan import RunPlan
from federation.strategies import assessment
from federation.strategies.augmentation import SecondViews
from federation.strategies.base import Memory, Request, Result, Step, Strategy
from federation.strategies.calibration import choose_temperature
from federation.strategies.census import Census, CensusUpdate, Counts, class_weights, head_spread
from federation.strategies.ridge import ridge, upper_triangle

#: With rarer labels or more hospitals, rounding to 32 bits would begin to tell against the weakest ridge.
_COARSEST = 50_000


class MomentsUpdate(Message):
    """Z is the standardised features with a last column of ones, W the class weights, Y one-hot labels."""

    counts: Counts
    #: Fold x the upper triangle of ZᵀWZ.
    gram: Tensor
    #: Fold x ZᵀWY.
    cross: Tensor


class Moments(Request):
    name = "moments"
    activity = "Summing weighted features"

    spread: Spread
    class_weights: Tensor
    images: int

    def respond(self, site: Site) -> MomentsUpdate:
        update = self.blank(site.plan)
        views = [site, SecondViews.of(site)] if site.plan.is_augmented else [site]
        # All at once, so that the progress shown does not start again with each fold.
        views[-1].features(site.samples)
        for fold in ALL_FOLDS:
            site.progress(self.activity, fold, FOLDS)
            if samples := site.in_folds([fold]):
                labels = labels_of(samples).repeat(len(views))
                rows = torch.cat([self.spread.standardise(view.features(samples)) for view in views])
                design = functional.pad(rows, (0, 1), value=1)
                weighted = (design * (self.class_weights[labels, None] / len(views))).T
                torch.take(weighted @ design, upper_triangle(design.shape[1]), out=update.gram[fold])
                update.cross[fold] = weighted @ functional.one_hot(labels, len(self.class_weights)).float()
        return update.model_copy(update={"counts": Counts.of(site.plan, site.samples)})

    def blank(self, plan: RunPlan) -> MomentsUpdate:
        size = len(self.spread.mean) + 1
        return MomentsUpdate(
            counts=Counts.of(plan, []),
            gram=torch.zeros(FOLDS, size * (size + 1) // 2),
            cross=torch.zeros(FOLDS, size, len(self.class_weights)),
        )

    def bounds(self, plan: RunPlan, hospitals: int) -> dict[str, float]:
        if plan.is_augmented:  # The census did not see the views, so nothing limits their squares.
            return {}
        # A standardised feature's squares add up to the number of images, unless those have changed.
        heaviest = float(self.class_weights.max())
        return {"gram": 2 * heaviest * self.images} if heaviest * hospitals**1.5 < _COARSEST else {}


class Analytic(Strategy):
    def begin(self, pretrained: Tensors) -> Step:
        return Step(round=1, request=Census(), backbone=pretrained, memory=Memory())

    def advance(self, step: Step, total: Message) -> Step | Result:
        match total:
            case CensusUpdate():
                return ask_for_moments(self.plan, step, total)
            case MomentsUpdate():
                return solve(self.plan, step, total)
        return assessment.advance(self.plan, step, total)

    def welcome(self, step: Step) -> Step:
        return self.begin(step.backbone)


def ask_for_moments(plan: RunPlan, step: Step, total: CensusUpdate) -> Step:
    cohort = total.counts.cohort(plan)
    spread = head_spread(plan, total.features)
    request = Moments(spread=spread, class_weights=class_weights(cohort), images=cohort.images)
    return step.then(request, features=total.features)


def solve(plan: RunPlan, step: Step, total: MomentsUpdate) -> Step:
    """Only heads come out of here: the second moments could tell who was in the training set."""
    assert isinstance(step.request, Moments)
    gram, cross = total.gram.sum(0), total.cross.sum(0)
    everyone = ridge(gram, cross)
    held_out = torch.stack([ridge(gram - total.gram[f], cross - total.cross[f]) for f in ALL_FOLDS], dim=1)
    heads, fold_heads = (
        Head(spread=step.request.spread, weight=solved[..., :-1], bias=solved[..., -1])
        for solved in (everyone, held_out)
    )
    step = step.then(step.request, cohort=total.counts.cohort(plan), head=heads)
    return step.then(choose_temperature(step, fold_heads, ALL_FOLDS))
