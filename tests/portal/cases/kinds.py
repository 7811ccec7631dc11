"""Every kind of model, made by hand from the drawn-pneumonia one, so that its answers are known."""

from dataclasses import replace

import torch

from federation.data.tasks import TaskKind
from federation.methods import Reads, StrategyName
from federation.models.bundle import Bundle, Weights, load_bundle
from federation.models.card import Card
from federation.models.decision import DecisionRule
from federation.models.inputs import descriptor_width
from federation.models.lenses.neighbours import Neighbours
from federation.models.necks.base import NECK
from federation.models.necks.detector import Detector
from federation.models.network import Head, Spread
from federation.plan import RunPlan
from portal.registry import versions
from portal.registry.models import Task

RULE = DecisionRule(
    threshold=0.25, sensitivity=0.95, specificity=0.9, in_play_from=(0.1, 0.1), verdict_from=(0.9, 0.9)
)
#: What age (from -1 at birth to 1 at 120), a missing age, female and male add to the log-odds of pneumonia.
CLINICAL_WEIGHTS = (8.0, 0.0, -0.5, 0.5)


def make_live(bundle, hospital=None):
    task = bundle.card.plan.task
    Task.objects.get_or_create(name=task.name, defaults={"definition": task.model_dump(mode="json")})
    version = versions.register(bundle, hospital)
    versions.make_live(version)
    return version


def on_variables(base, reads=Reads.NOTHING):
    plan = _plan(base, f"variables-{reads}", strategy="logistic", reads=reads)
    head = _plain_head(CLINICAL_WEIGHTS)
    if reads is Reads.DEEP:
        image = base.weights.head
        spread = Spread(
            mean=torch.cat([image.spread.mean, head.spread.mean]),
            deviation=torch.cat([image.spread.deviation, head.spread.deviation]),
        )
        head = Head(spread=spread, weight=torch.cat([image.weight, head.weight], 1), bias=image.bias)
    return _bundle(base, _card(base, plan), head)


def on_edges(base):
    plan = _plan(base, "edges", strategy="knn", reads=Reads.EDGES)
    return _bundle(
        base, _card(base, plan), _plain_head(torch.linspace(-1, 1, descriptor_width(plan)).tolist())
    )


def by_neighbours(base):
    """Twelve centroids scattered about the two ends of the linear head's direction."""
    head = base.weights.head
    ends = torch.eye(2).repeat(6, 1)
    direction = torch.nn.functional.normalize(head.weight[1] - head.weight[0], dim=0)
    scatter = torch.randn(len(ends), len(direction), generator=torch.Generator().manual_seed(0))
    centroids = 20 * (ends[:, 1:] - ends[:, :1]) * direction + 0.2 * scatter
    lens = Neighbours(cosine=False, neighbours=3, centroids=centroids, votes=ends)
    voting = Head(spread=head.spread, weight=torch.eye(2), bias=torch.zeros(2), lens=lens)
    return _bundle(base, _card(base, _plan(base, "neighbours", strategy="knn", reads=Reads.DEEP)), voting)


def with_findings(base):
    """Effusion is absent and mass is a toss-up. Pneumonia and edema read the image, in opposite ways."""
    labels = ("effusion", "pneumonia", "mass", "edema")
    plan = _plan(base, "findings", {"kind": TaskKind.SEVERAL_LABELS, "labels": labels, "abnormal": labels})
    cards = {
        label: _card(base, plan.model_copy(update={"task": plan.task.finding_task(index)}))
        for index, label in enumerate(labels)
    }
    head = base.weights.head
    leaning = [head.scaled(0, torch.tensor([0, -6])), head, head.scaled(0)]
    heads = [*leaning, head.scaled(-0.01, torch.tensor([0, 3]))]
    return _bundle(base, Card.of_findings(plan, cards), *heads)


def detector(base):
    """Untrained, and with a threshold that any box passes."""
    plan = _plan(base, "boxes", {"kind": TaskKind.BOXES}).model_copy(
        update={"strategy": StrategyName.DETECTOR}
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        neck = Detector(2)
    neck.look_for(torch.tensor([False, True]))
    neck.threshold.zero_()
    bundle = _bundle(base, _card(base, plan), _plain_head([0, 1]))
    bundle.weights.backbone.update({NECK + name: each for name, each in neck.state_dict().items()})
    return bundle


def on_crops(base):
    return _bundle(base, _card(base, _plan(base, "crops", {"wants_crop": True})), base.weights.head)


def personal(base):
    return replace(base, card=base.card.model_copy(update={"is_personal": True}))


def _plan(base, name, task_fields=None, **recipe):
    task = base.card.plan.task.model_dump() | {"name": f"z-{name}", "title": f"Test of {name}"}
    return RunPlan(task=task | (task_fields or {}), architecture=base.card.plan.architecture, **recipe)


def _card(base, plan):
    return base.card.model_copy(update={"plan": plan, "decision": RULE})


def _plain_head(weights):
    blank = torch.zeros(len(weights))
    spread = Spread(mean=blank, deviation=blank + 1)
    return Head(
        spread=spread, weight=torch.stack([blank, blank + torch.tensor(weights)]), bias=torch.zeros(2)
    )


def _bundle(base, card, head, *further):
    heads = {str(position): each for position, each in enumerate(further, 1)}
    backbone = dict(base.weights.backbone)
    return Bundle(card, Weights(backbone=backbone, head=head, gate=base.weights.gate, further_heads=heads))


def make_all_live(task_name):
    """For a running portal, from the model that is live for this task."""
    base = load_bundle(Task.objects.get(name=task_name).live.folder)[1]
    for kind in (on_variables, with_findings, detector, on_crops):
        make_live(kind(base))
