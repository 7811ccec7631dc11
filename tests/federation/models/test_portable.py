"""The module that is traced, against the model. tests/e2e/offline runs the graph itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from federation.data.synthetic import draw
from federation.data.tasks import Modality
from federation.imaging.scan import Scan
from federation.methods import Reads
from federation.models.bundle import load_bundle
from federation.models.inference import Model
from federation.models.network import as_batch
from federation.models.portable.description import why_not_portable
from federation.models.portable.judge import FIELD, GATE_MARGIN, LOGIT_MARGIN, Judge
from federation.models.preprocessing import prepare
from federation.models.wording import filled
from tests.portal.cases import kinds

FILM = Scan(draw("xray-pneumonia", "pneumonia", 900).pixels)


@pytest.fixture(scope="module")
def base(synthetic_model):
    return load_bundle(synthetic_model("xray-pneumonia", "edge"))[1]


def judged(model, scan=FILM):
    judge, labels = Judge(model), model.task.labels
    picture = (as_batch([prepare(scan, model.task)])[0] * 255).round()
    answer = judge(picture, torch.tensor(np.atleast_3d(scan.pixels).shape), torch.tensor(True))
    ranked = answer.probabilities.argsort(descending=True, stable=True).tolist()
    lists = {name: [labels[i] for i in ranked if getattr(answer, name)[i]] for name in ("called", "in_play")}
    status, text = judge.sentences[answer.sentence]
    return status, filled(text, **lists), answer


@pytest.mark.parametrize("kind", [kinds.with_findings, kinds.by_neighbours])
@pytest.mark.parametrize("label", ["normal", "pneumonia"])
def test_other_kinds_of_model_say_what_the_portal_says(base, kind, label):
    model, scan = Model("test", kind(base)), Scan(draw("xray-pneumonia", label, 901).pixels)
    status, words, answer = judged(model, scan)
    opinion = model.read(scan, synthetic=True).opinion
    assert (status, words) == (opinion.status, opinion.statement or opinion.reason)
    assert answer.probabilities.tolist() == pytest.approx(list(opinion.probabilities.values()), abs=1e-4)


@pytest.mark.parametrize(
    ("spare", "status"), [(LOGIT_MARGIN / 2, "uncertain"), (LOGIT_MARGIN * 2, "opinion")]
)
def test_a_verdict_that_rounding_could_undo_is_left_to_the_portal(base, spare, status):
    head = base.weights.head.scaled(0, torch.tensor([0, np.log(9) + spare]))
    card = base.card.model_copy(update={"decision": kinds.RULE})
    model = Model("test", replace(base, card=card, weights=base.weights.model_copy(update={"head": head})))
    assert model.read(FILM, synthetic=True).opinion.status == "opinion"
    assert judged(model)[0] == status


def test_an_image_at_the_edge_of_the_gate_counts_as_unfamiliar(base):
    model = Model("test", base)
    edge = float(judged(model)[2].distances[0]) * (1 + GATE_MARGIN / 2)
    model.card = base.card.model_copy(
        update={"gate": base.card.gate.model_copy(update={"unfamiliar_from": edge})}
    )
    assert not model.read(FILM, synthetic=True).opinion.unfamiliar
    assert judged(model)[2].unfamiliar


def test_a_pap_field_is_never_judged_as_one_cell(base):
    plan = base.card.plan.model_copy(
        update={"task": base.card.plan.task.model_copy(update={"modality": Modality.PAP})}
    )
    model = Model("test", replace(base, card=base.card.model_copy(update={"plan": plan})))
    field = np.tile(draw("pap-cells", "parabasal", 0).pixels, (9, 9, 1))
    assert judged(model, Scan(field[:300, :640]))[1] == FIELD
    assert judged(model, Scan(field[:300, :639]))[1] != FIELD


def test_a_model_that_needs_more_than_pixels_says_so(base):
    needy = (
        kinds.on_variables(base, Reads.DEEP),
        kinds.on_edges(base),
        kinds.detector(base),
        kinds.on_crops(base),
    )
    for bundle, words in zip(needy, ("variables", "edges", "boxes", "region"), strict=True):
        assert words in why_not_portable(bundle.card.plan)
