"""A model's whole opinion as one module with no branch on the image."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from federation.data.tasks import Modality
from federation.imaging.cells import MIN_FIELD_SIDE
from federation.models import looks, objections, rulings
from federation.models.activation import class_activations
from federation.models.gate import distances
from federation.models.inference import Model
from federation.models.opinion import Status
from federation.models.rulings import Ruling, Sentence
from federation.plan import INPUT_SIZE

#: Another machine's arithmetic must never earn a verdict that the portal withholds. So the graph decides as
#: if the likeliest label's logit were this much lower, and the gate's distances this share longer.
LOGIT_MARGIN = 0.04
GATE_MARGIN = 0.004

FIELD = (
    "This is a whole field, and only the portal can split it into cells. Use the portal, or give one cell."
)


class Answer(NamedTuple):
    #: An index into `Judge.sentences`.
    sentence: Tensor
    #: These four have an entry for each of the task's labels, and mean nothing for a declined image.
    probabilities: Tensor
    called: Tensor
    in_play: Tensor
    maps: Tensor
    unfamiliar: Tensor
    #: For checking an export.
    logits: Tensor
    distances: Tensor


class Judge(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.card = model, model.card
        self.networks = nn.ModuleList(model.networks)
        self.example = (
            torch.zeros(3, INPUT_SIZE, INPUT_SIZE, dtype=torch.uint8),
            torch.ones(3).long(),
            torch.tensor(False),
        )
        # A network works out on its first call what it keeps for all later ones, and a trace may not.
        self(*self.example)

    @property
    def sentences(self) -> list[Sentence]:
        picture, shape, is_synthetic = self.example
        reasons = self._objections(picture.float(), shape, is_synthetic, torch.tensor(0))
        findings = list(self.card.findings)
        ruled = rulings.findings_sentences(findings) if findings else rulings.sentences(self.card)
        return [*(Sentence(Status.DECLINED, reason) for reason in reasons), *ruled]

    def forward(self, picture: Tensor, shape: Tensor, is_synthetic: Tensor) -> Answer:
        """From the prepared picture, 3 x H x W, and the height, width and channels that it had before."""
        model, picture = self.model, picture.float()
        stages = model.backbone(picture[None] / 255)
        levels = distances(stages.features(), model.gate_spread, model.backbone.architecture)[0]
        source, kind = levels * (1 + GATE_MARGIN)
        unfamiliar = ~self.card.gate.knows_source(source)
        logits = torch.cat([network.logits(stages) for network in model.networks])
        maps = torch.cat([class_activations(network, stages) for network in model.networks])
        probabilities = logits.softmax(1).flatten()
        if self.card.findings:
            # Each finding's head has two labels, of which the second is the finding.
            probabilities, maps = probabilities[1::2], maps[1::2]
        ruling = self._rule(logits, unfamiliar)
        raised = list(self._objections(picture, shape, is_synthetic, kind).values())
        # The first of equal values wins.
        first = torch.stack([each.float() for each in raised] + [torch.ones(())]).argmax()
        sentence = torch.where(first < len(raised), first, len(raised) + ruling.sentence)
        return Answer(
            sentence, probabilities, ruling.called, ruling.in_play, maps, unfamiliar, logits, levels
        )

    def _objections(
        self, picture: Tensor, shape: Tensor, is_synthetic: Tensor, kind: Tensor
    ) -> objections.Objections:
        task, picture, shape = self.card.plan.task, picture.permute(1, 2, 0), shape.float()
        is_field = (shape[2] == 3) & (shape[:2].max() >= MIN_FIELD_SIDE)
        return {
            **objections.to_origin(self.card, is_synthetic),
            **({FIELD: is_field} if task.modality is Modality.PAP else {}),
            looks.TOO_SMALL: looks.is_too_small(shape[:2].min(), task),
            looks.BLANK: looks.is_blank(picture),
            **objections.to_colour(self.card, picture),
            objections.wrong_kind(task): ~self.card.gate.knows_kind(kind),
        }

    def _rule(self, logits: Tensor, unfamiliar: Tensor) -> Ruling:
        is_likeliest = torch.arange(logits.shape[1]) == logits.argmax(1, keepdim=True)
        wary = (logits - LOGIT_MARGIN * is_likeliest).softmax(1)
        cards = self.card.findings.values() or [self.card]
        each = [rulings.rule(card, wary[index], unfamiliar) for index, card in enumerate(cards)]
        if not self.card.findings:
            return each[0]
        called = torch.stack([ruling.called[1] for ruling in each])
        in_play = torch.stack([ruling.in_play.any() for ruling in each])
        return rulings.rule_on_findings(called, in_play, unfamiliar)
