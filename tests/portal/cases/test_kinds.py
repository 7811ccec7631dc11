"""Detectors, models without gradients, crops and hospitals' own models, by REST and in `predict`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from django.core.management import call_command
from PIL import Image

from federation.data.synthetic import draw
from federation.errors import ConferraError
from federation.imaging.editing import Box
from federation.models.network import Network
from federation.models.opinion import FoundBox, Opinion
from federation.reports.marks import marks_of
from portal.cases import jobs
from portal.cases.models import Case, Overlay, Urgency
from portal.cases.summaries import caveats, summarise
from portal.registry import versions
from tests.dicom_files import make_dicom
from tests.portal.cases import kinds
from tests.portal.cases.uploads import drawn

FOUND = [
    FoundBox(label=1, x=0.95, y=0.5, width=0.2, height=0, score=0.4),
    FoundBox(label=1, x=0.25, y=0.5, width=0.1, height=0.2, score=0.8),
]
HEIGHT, WIDTH = draw("xray-pneumonia", "pneumonia", 7).pixels.shape
NEARLY_ALL = f"4,2,{WIDTH - 4},{HEIGHT - 2}"


@pytest.fixture
def predict(base_bundle, tmp_path, capsys):
    def run(kind, *options):
        if not (model := tmp_path / "model").exists():
            kind(base_bundle).save(model)
        (tmp_path / "film.png").write_bytes(drawn())
        call_command("predict", "--model", model, tmp_path / "film.png", *options, "--out", tmp_path)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in options else printed

    return run


def test_boxes_map_back_through_their_region_and_stay_inside_it():
    marks = marks_of(Opinion(status="uncertain", boxes=FOUND), ["none", "tumour"], Box(10, 20, 200, 100))
    assert [mark.words for mark in marks] == [
        "Box 1: tumour, score 0.80, 20 by 20 pixels at x 50, y 60.",
        "Box 2: tumour, score 0.40, 30 by 1 pixels at x 180, y 70.",
    ]


def test_a_detectors_boxes_are_the_same_everywhere(live, send, exported, predict, monkeypatch):
    monkeypatch.setattr(Network, "boxes", lambda self, stages: FOUND)
    case = send(drawn(), live(kinds.detector), region=NEARLY_ALL).json()
    best = case["boxes"][0]
    assert (best["x"], best["y"]) == (4 + round(0.2 * (WIDTH - 4)), 2 + round(0.4 * (HEIGHT - 2)))
    assert case["regions"][0]["boxes"] == case["boxes"] and best["words"] in exported(case)

    result = predict(kinds.detector, "--crop", NEARLY_ALL, "--json")
    assert result["boxes"] == case["boxes"]
    is_inked = np.ptp(np.array(Image.open(result["boxes_png"])), axis=2) > 0
    row = is_inked[best["y"] + best["height"] // 2]
    assert row[best["x"] - 2] and not row[best["x"] : best["x"] + best["width"]].any()


def test_a_box_on_a_negative_image_is_not_left_at_the_foot_of_the_worklist(live_model, send):
    live_model()
    case = Case.objects.get(id=send(drawn()).json()["id"])
    for boxes, urgency in (([], Urgency.NO_SIGN), (FOUND, Urgency.SUSPICIOUS)):
        opinion = Opinion(status="opinion", label="normal", boxes=boxes)
        case.regions.update(opinion_fields=opinion.model_dump())
        summarise(case)
        assert case.urgency == urgency
    assert any("drew a box" in sentence for sentence in caveats(case))


def test_a_model_without_gradients_gets_lime_alone(
    live, send, api, fetch, predict, work, pages_as, clinician
):
    case = send(drawn(), live(kinds.on_edges)).json()
    assert case["unavailable"].keys() == {"gradcam", "saliency", "smoothgrad", "integrated-gradients"}
    api.post(f"/api/v1/cases/{case['id']}/overlays/", {"methods": ["gradcam"]}, format="json")
    work(slow=True)
    assert list(Overlay.objects.values_list("method", "stage")) == [("lime", "done")]
    assert fetch(case["id"])["faithfulness"].keys() == {"lime"}
    room = pages_as(clinician).get(f"/cases/{case['id']}/").content.decode()
    assert "Only LIME applies" in room and "Grad-CAM" not in room
    assert "No gradcam. Only LIME applies" in predict(kinds.on_edges, "--explain=gradcam")


def test_one_crop_from_a_series_gets_a_verdict(live, send, api, exported, dicom_counts_as_drawn):
    frames = np.stack([draw("xray-pneumonia", label, 7).pixels for label in ("normal", "pneumonia")])
    case = send(
        make_dicom(frames, Modality="DX", WindowCenter=128, WindowWidth=256), live(kinds.on_crops)
    ).json()
    assert case["status"] == "declined" and "Draw a region" in case["reason"]

    def mark(number, box):
        url = f"/api/v1/cases/{case['id']}/images/{case['images'][number]['id']}/region/"
        return api.post(url, {"box": box}, format="json").json()

    assert "too small" in mark(1, "0,0,7,7")["reason"]
    one = mark(1, NEARLY_ALL)
    assert (one["kind"], one["ranked"], one["label"], one["skipped"]) == ("series", False, "pneumonia", [])
    assert any(line.endswith("at x 4, y 2 of slice 2.") for line in exported(one))
    two = mark(0, NEARLY_ALL)
    assert (two["ranked"], two["label"]) == (True, None)


def test_a_hospitals_own_model_serves_it_alone(
    base_bundle, live_model, send, fetch, hospital, other_clinician, api_as, pages_as, as_file
):
    own = kinds.make_live(kinds.personal(base_bundle), hospital.id)
    case = send(drawn()).json()
    assert case["model_version"] == own.id and any("hospital's own" in each for each in case["caveats"])

    def send_as_other():
        return api_as(other_clinician).post(
            "/api/v1/cases/", {"image": as_file(drawn()), "task": own.task_id}
        )

    assert send_as_other().status_code == 409
    assert b"No model is live yet" in pages_as(other_clinician).get("/cases/new/").content
    shared = live_model()
    assert send_as_other().json()["model_version"] == shared.id != own.id
    assert fetch(case["id"])["caveats"] == case["caveats"]


def test_an_own_model_counts_as_live(
    base_bundle, live_model, hospital, admin, api, api_as, pages_as, other_clinician, monkeypatch
):
    own, shared = kinds.make_live(kinds.personal(base_bundle), hospital.id), live_model()
    path = f"/api/v1/tasks/{own.task_id}/"
    assert api.get(path).json()["live_model"] == own.id
    assert api_as(other_clinician).get(path).json()["live_model"] == shared.id
    monkeypatch.setattr(jobs, "_warm", (warmed := []).append)
    jobs.warm_up()
    assert warmed == [shared.id, own.id]
    page = pages_as(admin).post(f"/tasks/{own.task_id}/roll-back/", follow=True).text
    assert f"go on using their own models: {hospital}." in page and "own models are live" in page


def test_a_model_without_verdicts_is_marked(base_bundle, hospital, admin, pages_as):
    card = kinds.personal(base_bundle).card
    versions.register(base_bundle)
    assert "gives no verdicts" not in pages_as(admin).get("/tasks/").text
    unchecked = {
        "decision": card.decision.model_copy(update={"verdict_from": (None, None)}),
        "evidence": card.evidence.model_copy(update={"patients": 0}),
    }
    versions.register(replace(base_bundle, card=card.model_copy(update=unchecked)), hospital.id)
    page = pages_as(admin).get("/tasks/").text
    assert "gives no verdicts" in page and "too few patients" in page


def test_predict_takes_one_patients_variables(predict, tmp_path):
    given = ["--variable", "age=75", "--variable", "Sex=male"]
    result = predict(kinds.on_variables, *given, "--explain=lime", "--json")
    assert (result["label"], result["overlays"], list(result["unavailable"])) == ("pneumonia", {}, ["lime"])
    assert "No verdict without" in predict(kinds.on_variables, *given[:2])
    for options, cause in (
        ([tmp_path / "another.png", *given], "one patient"),
        ([*given, *given], "twice"),
        (["--variable=height=2"], "only these clinical variables: age, sex"),
    ):
        with pytest.raises(ConferraError, match=cause):
            predict(kinds.on_variables, *options)


def test_predict_draws_every_suggested_finding(predict):
    result = predict(kinds.with_findings, "--explain=gradcam", "--json")
    drawn_for = {name: each["overlays"] for name, each in result["findings"].items() if "overlays" in each}
    assert list(drawn_for) == ["pneumonia", "edema"] and drawn_for["pneumonia"] == result["overlays"]
    assert drawn_for["edema"]["gradcam"].endswith("film-edema-gradcam.png")


def test_predict_asks_for_the_crop_that_a_model_needs(predict):
    assert "--crop" in predict(kinds.on_crops, "--json")["reason"]
    assert predict(kinds.on_crops, "--crop", NEARLY_ALL, "--json")["label"] == "pneumonia"
