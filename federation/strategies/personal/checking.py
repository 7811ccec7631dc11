"""A hospital calibrates and measures its own model, by the steps that the hub takes for a shared one."""

from collections.abc import Sequence
from dataclasses import replace

from federation.data.splits import HELD_OUT
from federation.evaluation.summary import summarise
from federation.messages import digest_of, digest_of_tensors
from federation.models.bundle import Bundle, Weights
from federation.models.card import Calibration, Card, Cohort, Evidence
from federation.models.decision import HIGHEST_THRESHOLD, DecisionRule
from federation.models.gate import Gate, distances
from federation.models.network import Head
from federation.node.samples import Sample
from federation.node.site import Site, count_patients, labels_of, patients_by_label
from federation.plan import MIN_CELL, MIN_PATIENTS
from federation.strategies import assessment
from federation.strategies.base import Memory, Result, Step
from federation.strategies.calibration import choose_temperature
from federation.strategies.census import Census, Counts, log_prevalence, overall_spread
from federation.strategies.gradient.training import training_samples


def checked(site: Site, head: Head) -> Bundle:
    """Of the site's backbone, whose tensors are left out, and a head that never saw the held-out fold."""
    # At once, so that the progress shown does not jump about.
    site.features(site.samples)
    for_gate = replace(site, samples=gate_samples(site.samples, digest_of_tensors(head.tensors())))
    cohort = rounded_cohort(Counts.of(site.plan, site.samples))
    memory = Memory(cohort=cohort, features=Census().respond(for_gate).features, head=head.pick(None))
    start = Step(round=0, request=Census(), backbone={}, memory=memory)
    if shortfall := _shortfall(site, for_gate):
        return _without_verdicts(site, start, shortfall)
    step: Step | Result = start.then(choose_temperature(start, start.head.pick(None), HELD_OUT))
    while isinstance(step, Step):
        step = assessment.advance(site.plan, step, step.request.respond(site))
    assert step.shared is not None
    return step.shared


def gate_samples(samples: Sequence[Sample], salt: str) -> list[Sample]:
    """Without a third of the patients, who differ from model to model and are unknown to the hub.

    The gate holds a mean of features. Were it everyone's, the census less the hospitals' gates would be the
    features of a hospital too small for a model, and two runs' gates would give those of one new patient.
    """
    patients = sorted(
        {sample.patient for sample in samples},
        key=lambda name: digest_of(f"{salt}{name}".encode(errors="replace")),
    )
    kept = set(patients[max(MIN_CELL, len(patients) // 3) :])
    return [sample for sample in samples if sample.patient in kept]


def rounded_cohort(counts: Counts) -> Cohort:
    """In steps of MIN_CELL. No label rounds to none, or the model would assume that it never occurs."""

    def rounded(count: int) -> int:
        return max(MIN_CELL, MIN_CELL * round(count / MIN_CELL))

    by_label, images = tuple(map(rounded, counts.images.sum(0).tolist())), int(counts.images.sum())

    def in_proportion(count: int) -> int:
        return MIN_CELL * round(count / images * sum(by_label) / MIN_CELL)

    return Cohort(
        hospitals=1,
        patients=rounded(int(counts.patients)),
        images_by_label=by_label,
        images_without_patient=in_proportion(int(counts.images_without_patient)),
        colour_images=in_proportion(int(counts.colour_images)),
        # A single drawing makes the model a synthetic one.
        synthetic_images=rounded(int(counts.synthetic_images)) if counts.synthetic_images else 0,
    )


def _shortfall(site: Site, for_gate: Site) -> str:
    """What the held-out patients lack for a calibration, if anything."""
    held_out = site.in_folds(HELD_OUT)
    if count_patients(held_out) < MIN_PATIENTS:
        return f"fewer than {MIN_PATIENTS} of this hospital's patients were held out"
    patients = zip(site.plan.task.labels, patients_by_label(site.plan, held_out), strict=True)
    if scarce := [label for label, count in patients if count < MIN_CELL]:
        return (
            f"fewer than {MIN_CELL} of this hospital's held-out patients are labelled {' or '.join(scarce)}"
        )
    if not training_samples(for_gate):
        return "too few of this hospital's patients were trained on"
    return ""


def _without_verdicts(site: Site, step: Step, shortfall: str) -> Bundle:
    """Uncalibrated and unmeasured, and every label stays in play."""
    task, labels = site.plan.task, len(site.plan.task.labels)
    head, spread = step.head.pick(0).scaled(1, log_prevalence(step.cohort)), overall_spread(step.features)
    # Most of these images made the gate, and lie nearer than new ones do: it errs towards declining.
    levels = distances(site.features(site.samples), spread, site.backbone.module.architecture)
    summary = summarise(task, head.logits(site.inputs(site.samples)), labels_of(site.samples), levels, 0)
    card = Card(
        plan=site.plan,
        cohort=step.cohort,
        calibration=Calibration(expected_error=None),
        decision=DecisionRule(
            threshold=HIGHEST_THRESHOLD,
            sensitivity=None,
            specificity=None,
            in_play_from=(0,) * labels,
            verdict_from=(None,) * labels,
        ),
        gate=Gate.fit(summary.distances, task.modality),
        evidence=Evidence(loss=0, accuracy=0, patients=0, confusion=((0,) * labels,) * labels),
        why_no_verdicts=f"This model gives no verdicts, and its probabilities are unchecked: {shortfall}.",
    )
    return Bundle(card, Weights(backbone={}, head=head, gate=spread))
