from dataclasses import replace

import numpy as np
import pytest

from federation.data.synthetic import draw
from federation.data.tasks import built_in_task
from federation.imaging.scan import Facts, Scan, Window
from federation.models.gate import Gate
from federation.models.inference import Model
from federation.models.preprocessing import prepare


@pytest.fixture(scope="module")
def model(synthetic_model):
    return Model.load(synthetic_model())


def film(label="normal", seed=900, **facts):
    return Scan(draw("xray-pneumonia", label, seed).pixels, facts=Facts(**facts))


def test_new_images_get_right_verdicts_in_plain_words(model):
    given = {
        (label, model.read(film(label, seed), synthetic=True).opinion.statement)
        for label in model.task.labels
        for seed in range(900, 905)
    }
    assert {pair for pair in given if pair[1]} == {
        ("normal", "No sign of pneumonia; nothing else was assessed."),
        ("pneumonia", "Suggests pneumonia."),
    }


def test_a_model_that_can_never_give_a_verdict_does_not_call_a_clear_image_close(model, monkeypatch):
    decision = model.card.decision.model_copy(update={"verdict_from": (None, None)})
    monkeypatch.setattr(model, "card", model.card.model_copy(update={"decision": decision}))
    reason = model.read(film(), synthetic=True).opinion.reason
    assert "gives no verdicts" in reason and reason in model.card.caveats


@pytest.mark.parametrize(
    ("scan", "reason"),
    [
        (film(modality="MR"), "modality is MR"),
        (film(is_scout=True), "scout"),
        (film(body_part="HAND"), "body part HAND"),
        (Scan(np.full((200, 200), 90, np.uint8)), "blank"),
        (Scan(film().pixels[::16, ::16]), "too small"),
        (Scan(draw("pap-cells", "parabasal", 0).pixels), "in colour"),
        (Scan(draw("ct-lung", "normal", 0).pixels), "does not look like an X-ray"),
    ],
)
def test_what_the_model_cannot_judge_is_declined_without_probabilities(model, scan, reason):
    opinion = model.read(scan, synthetic=True).opinion
    assert (opinion.status, opinion.label, opinion.probabilities) == ("declined", None, None)
    assert reason in opinion.reason


def test_another_scanners_film_gets_no_verdict(model):
    grain = np.random.default_rng(0).normal(0, 7, film().pixels.shape)
    opinion = model.read(Scan((film().pixels + grain).clip(0, 255).astype(np.uint8)), synthetic=True).opinion
    assert (opinion.status, opinion.label, opinion.unfamiliar) == ("uncertain", None, True)
    assert set(opinion.labels_in_play) == set(opinion.probabilities)


def test_a_real_image_is_told_how_to_get_a_real_model(model):
    opinion = model.read(film()).opinion
    assert opinion.status == "declined"
    assert "--public pneumonia" in opinion.reason


def test_a_distance_that_is_not_a_number_does_not_pass_the_gate():
    gate = Gate(unfamiliar_from=1, wrong_kind_from=2)
    assert not gate.knows_kind(np.nan) and not gate.knows_source(np.nan)


def test_ct_is_seen_through_the_tasks_window_and_not_the_headers():
    values = np.linspace(-1350, 149, 224 * 224).reshape(224, 224).astype(np.int16)
    scan = Scan(values, Window(40, 400), facts=Facts(is_hounsfield=True))
    picture = prepare(scan, built_in_task("ct-lung"))
    assert (picture[0, 0], picture[112, 0], picture[-1, -1]) == (0, 128, 255)
    assert (prepare(replace(scan, window=Window(0, 1)), built_in_task("ct-lung")) == picture).all()
