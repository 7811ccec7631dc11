"""The phase that counts images and sums their features, for standardising, weighting and the gate."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from federation.data.splits import ALL_FOLDS, FOLDS
from federation.errors import ConferraError
from federation.messages import Message
from federation.models.architectures import ARCHITECTURES
from federation.models.card import Cohort
from federation.models.inputs import DESCRIBED, descriptor_width
from federation.models.network import Spread
from federation.node.samples import Sample
from federation.node.site import Site, count_patients
from federation.plan import MIN_CELL, MIN_PATIENTS, RunPlan
from federation.strategies.base import FeatureSums, Request


class Counts(Message):
    hospitals: Tensor
    patients: Tensor
    #: Fold x label.
    images: Tensor
    images_without_patient: Tensor
    colour_images: Tensor
    synthetic_images: Tensor

    @classmethod
    def of(cls, plan: RunPlan, samples: Sequence[Sample]) -> "Counts":
        cells, labels = Counter((s.fold, s.entry.label) for s in samples), range(len(plan.task.labels))
        return cls(
            hospitals=torch.tensor(int(bool(samples))),
            patients=torch.tensor(count_patients(samples)),
            images=torch.tensor([[cells[fold, label] for label in labels] for fold in ALL_FOLDS]),
            images_without_patient=torch.tensor(sum(not sample.has_patient_id for sample in samples)),
            colour_images=torch.tensor(sum(sample.colour for sample in samples)),
            synthetic_images=torch.tensor(sum(sample.synthetic for sample in samples)),
        )

    def cohort(self, plan: RunPlan) -> Cohort:
        counts = dict(self) | {"images_by_label": self.images.sum(0)}
        cohort = Cohort.model_validate({name: tensor.tolist() for name, tensor in counts.items()})
        # A label in one fold only is scored by heads that never saw it, and would be calibrated backwards.
        folds = zip(plan.task.labels, self.images.count_nonzero(0), strict=True)
        if scarce := [label for label, count in folds if count < 2]:
            raise ConferraError(
                f"Too few patients are labelled {' or '.join(scarce)} to learn from some and test on others. "
                f"That takes two groups of {MIN_CELL}, and more when hospitals or patients have left. "
                "Add a hospital that has some, or define a task without that label."
            )
        if cohort.patients < MIN_PATIENTS:
            raise ConferraError(f"The hospitals have fewer than {MIN_PATIENTS} patients in all.")
        return cohort


class CensusUpdate(Message):
    counts: Counts
    features: FeatureSums
    #: No columns, unless the head reads a descriptor.
    descriptors: FeatureSums


class Census(Request):
    name = "census"
    activity = "Computing features"

    def respond(self, site: Site) -> CensusUpdate:
        return _census(site.plan, site.samples, site.features(site.samples), site.descriptors(site.samples))

    def blank(self, plan: RunPlan) -> CensusUpdate:
        descriptors = torch.empty(0, descriptor_width(plan))
        return _census(plan, [], torch.empty(0, ARCHITECTURES[plan.architecture].features), descriptors)


def _census(plan: RunPlan, samples: Sequence[Sample], features: Tensor, descriptors: Tensor) -> CensusUpdate:
    return CensusUpdate(
        counts=Counts.of(plan, samples),
        features=_sums(samples, features),
        descriptors=_sums(samples, descriptors),
    )


def _sums(samples: Sequence[Sample], features: Tensor) -> FeatureSums:
    folds = torch.tensor([sample.fold for sample in samples], dtype=torch.int64)
    by_fold = [features[folds == fold].double() for fold in ALL_FOLDS]
    return FeatureSums(
        images=folds.bincount(minlength=FOLDS)[:, None],
        sums=torch.stack([rows.sum(0) for rows in by_fold]),
        squares=torch.stack([rows.square().sum(0) for rows in by_fold]),
    )


def overall_spread(features: FeatureSums) -> Spread:
    return Spread.from_sums(features.images.sum(0), features.sums.sum(0), features.squares.sum(0))


def spreads_without_each_fold(features: FeatureSums) -> Spread:
    images, sums, squares = (
        rows.sum(0) - rows for rows in (features.images, features.sums, features.squares)
    )
    return Spread.from_sums(images, sums, squares)


def head_spread(plan: RunPlan, features: FeatureSums) -> Spread:
    return overall_spread(features).pick(slice(ARCHITECTURES[plan.architecture].head_features))


def input_spread(plan: RunPlan, total: CensusUpdate) -> Spread:
    """Of what the head reads of an image. Variables are not summed here: a rare value would show."""
    return overall_spread(total.descriptors) if plan.reads in DESCRIBED else head_spread(plan, total.features)


def log_prevalence(cohort: Cohort) -> Tensor:
    """Heads are trained as if all labels were equally common; adding this puts the real mix back."""
    return torch.tensor(cohort.prevalence).log()


def class_weights(cohort: Cohort) -> Tensor:
    """Every label weighs the same in all, and the average image weighs 1."""
    return 1 / (torch.tensor(cohort.prevalence) * len(cohort.prevalence))
