"""From probabilities to what is said. Tensors choose among sentences, here and in an exported graph."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from federation.models.card import Card
from federation.models.decision import NO_VERDICT
from federation.models.opinion import Opinion, Status, ranked_labels
from federation.models.wording import NO_FINDING, filled, statement

UNFAMILIAR = (
    "This image is unlike those the model was trained on (another scanner, protocol or patient group), "
    "so its probabilities may be far off."
)


class Sentence(NamedTuple):
    status: Status
    #: {called} and {in_play} stand for labels, likeliest first.
    text: str


class Ruling(NamedTuple):
    #: An index into `sentences` or `findings_sentences`.
    sentence: Tensor
    #: For each label, whether there is a verdict for it, and whether it is undecided.
    called: Tensor
    in_play: Tensor


def sentences(card: Card) -> list[Sentence]:
    return [
        *(Sentence(Status.OPINION, statement(card.plan, label)) for label in card.plan.task.labels),
        Sentence(Status.UNCERTAIN, card.why_never_sure or "Too close to call. Still in play: {in_play}."),
        Sentence(Status.UNCERTAIN, UNFAMILIAR),
    ]


def rule(card: Card, probabilities: Tensor, unfamiliar: Tensor) -> Ruling:
    labels = torch.arange(len(probabilities))
    verdict = torch.where(unfamiliar, NO_VERDICT, card.decision.verdict(card.plan.task, probabilities))
    # Coverage holds only for images like the held-out ones, so an unfamiliar image rules nothing out.
    in_play = card.decision.in_play(probabilities) | unfamiliar
    runner_up = labels == probabilities.masked_fill(in_play, -1).argmax()
    in_play = in_play | (runner_up & (in_play.sum() == 1))
    is_open = verdict == NO_VERDICT
    return Ruling(
        torch.where(is_open, len(labels) + unfamiliar.long(), verdict), labels == verdict, in_play & is_open
    )


def findings_sentences(findings: Sequence[str]) -> list[Sentence]:
    return [
        Sentence(Status.OPINION, f"No sign of {', '.join(findings)}; nothing else was assessed."),
        Sentence(Status.UNCERTAIN, "Too close to call. Not ruled out: {in_play}."),
        Sentence(Status.OPINION, "Suggests {called}."),
        Sentence(Status.OPINION, "Suggests {called}. Not ruled out: {in_play}."),
        Sentence(Status.UNCERTAIN, UNFAMILIAR),
    ]


def rule_on_findings(called: Tensor, in_play: Tensor, unfamiliar: Tensor) -> Ruling:
    """A verdict if any finding is called, or if every one is ruled out."""
    sentence = 2 * called.any().long() + in_play.any().long()
    return Ruling(torch.where(unfamiliar, 4, sentence), called, in_play)


def opinion_of(card: Card, probabilities: Tensor, unfamiliar: bool) -> Opinion:
    by_label = dict(zip(card.plan.task.labels, probabilities.tolist(), strict=True))
    ruling = rule(card, probabilities, torch.tensor(unfamiliar))
    abnormal = sum(by_label[label] for label in card.plan.task.abnormal)
    return _worded(ruling, sentences(card), by_label, abnormal_probability=abnormal, unfamiliar=unfamiliar)


def of_all_findings(findings: Mapping[str, Opinion]) -> Opinion:
    probabilities = {name: opinion.abnormal_probability or 0 for name, opinion in findings.items()}
    unfamiliar = any(opinion.unfamiliar for opinion in findings.values())
    ruling = rule_on_findings(
        torch.tensor([opinion.label == name for name, opinion in findings.items()]),
        torch.tensor([opinion.label is None for opinion in findings.values()]),
        torch.tensor(unfamiliar),
    )
    return _worded(
        ruling,
        findings_sentences(list(findings)),
        probabilities,
        abnormal_probability=max(probabilities.values()),
        unfamiliar=unfamiliar,
        findings=dict(findings),
    )


def _worded(
    ruling: Ruling, choices: list[Sentence], probabilities: dict[str, float], **rest: object
) -> Opinion:
    called, in_play = (
        ranked_labels(dict(compress(probabilities.items(), flags.tolist())))
        for flags in (ruling.called, ruling.in_play)
    )
    status, text = choices[int(ruling.sentence)]
    text = filled(text, called=called, in_play=in_play)
    said = (
        {"label": (*called, NO_FINDING)[0], "statement": text}
        if status is Status.OPINION
        else {"reason": text}
    )
    return Opinion.model_validate(
        {"status": status, "probabilities": probabilities, "labels_in_play": called + in_play, **said, **rest}
    )
