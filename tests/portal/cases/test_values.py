import json
import math

import pytest

from federation.methods import Reads
from federation.reports.values import Given
from portal.audit.models import Entry
from portal.cases.models import Case, Overlay
from tests.portal.cases import kinds
from tests.portal.cases.uploads import drawn


@pytest.fixture
def correct(api):
    return lambda case, values: api.put(
        f"/api/v1/cases/{case['id']}/values/", {"values": values}, format="json"
    )


def log_odds(case):
    return math.log(case["probabilities"]["pneumonia"] / case["probabilities"]["normal"])


def test_values_decide_the_opinion_and_take_the_place_of_heatmaps(live, send, api, work, exported):
    case = send(drawn(), live(kinds.on_variables), values='{"age": 75, "sex": "M"}').json()
    assert (case["label"], case["values"]) == ("pneumonia", {"age": 75, "sex": "male"})
    assert log_odds(case) == pytest.approx(8 * 0.25 + 0.5)
    assert case["contributions"] == pytest.approx({"age": 2, "sex": 0.5})
    assert "Age: 75 years (multiplies the odds of pneumonia by 7.4)." in exported(case)

    asked = api.post(f"/api/v1/cases/{case['id']}/overlays/", {"methods": ["lime"]}, format="json")
    assert asked.status_code == 202 and "only the clinical variables" in asked.json()["unavailable"]["lime"]
    assert not Overlay.objects.exists()


def test_a_missing_value_withholds_the_verdict_until_it_is_corrected(live, send, correct, patch):
    case = send(drawn(), live(kinds.on_variables), values='{"age": 12, "sex": ""}').json()
    assert (case["status"], case["label"]) == ("uncertain", None) and "Sex" in case["reason"]
    assert [each["value"] for each in case["variables"]] == ["12 years", None]
    assert [bool(each["effect"]) for each in case["variables"]] == [True, False]
    patch(case, agrees=True)
    assert correct(case, {"age": "12"}).json()["agrees"] is True

    case = correct(case, {"age": 12, "sex": "female"}).json()
    assert (case["label"], case["agrees"]) == ("normal", None)
    assert log_odds(case) == pytest.approx(8 * -0.8 - 0.5)
    assert case["variables"][0]["effect"] == "multiplies the odds of normal by over 100"


def test_a_joined_model_adds_the_values_to_the_image_and_redraws(live, live_model, send, correct, api):
    live_model()
    alone = send(drawn()).json()
    joined = send(drawn(), live(kinds.on_variables, Reads.DEEP), values='{"age": 60, "sex": "male"}').json()
    assert log_odds(joined) == pytest.approx(log_odds(alone) + 0.5, abs=1e-3)
    assert joined["unavailable"] == {} and api.get(joined["overlays"]["gradcam"]).status_code == 200
    assert correct(joined, {"age": 61, "sex": "male"}).json()["overlays"]["gradcam"]
    assert api.get(joined["overlays"]["gradcam"]).status_code == 404


def test_values_reach_neither_the_audit_log_nor_the_worklist(live, send, correct, api, caplog):
    case = send(drawn(), live(kinds.on_variables), values='{"age": 97.125, "sex": "female"}').json()
    assert Case.objects.get().values["age"] == 90 and case["variables"][0]["value"] == "90 years or over"
    correct(case, {"age": 63.125, "sex": "female"})
    refusal = correct(case, {"age": 163.125})
    assert refusal.status_code == 400 and "Age must be a number" in refusal.json()["detail"]
    seen = f"{list(Entry.objects.values('subject', 'detail'))} {caplog.text} {refusal.json()}"
    assert "clinical variables" in seen and ".125" not in seen and "female" not in seen
    assert "female" not in api.get("/api/v1/cases/").content.decode()


def test_bad_values_store_nothing(live, live_model, send, send_batch):
    task = live(kinds.on_variables)
    for values in ({"agee": 5}, {"age": -1}, {"age": True}, {"age": [5]}, {"sex": "x"}, [5], None):
        assert send(drawn(), task, values=json.dumps(values)).status_code == 400, values
    assert send(drawn(), task, values="age=5").status_code == 400
    assert "several patients" in send_batch([drawn()], task, values='{"age": 5}').json()["values"][0]
    live_model()
    assert "reads no clinical variables" in send(drawn(), values='{"age": 5}').json()["detail"]
    assert not Case.objects.exists()


@pytest.mark.parametrize(
    ("contribution", "words"),
    [
        (None, "Age: 5 years."),
        (0.04, "Age: 5 years (makes little difference)."),
        (-math.log(2), "Age: 5 years (divides the odds of mass by 2.0)."),
        (math.log(12.4), "Age: 5 years (multiplies the odds of mass by 12)."),
        (1e6, "Age: 5 years (multiplies the odds of mass by over 100)."),
    ],
)
def test_a_contribution_is_told_as_a_factor(contribution, words):
    assert Given("age", "Age", "5 years", contribution, "mass").words == words
