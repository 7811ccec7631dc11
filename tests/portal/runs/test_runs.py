import pytest
import torch

from federation.messages import encode
from federation.models.bundle import load_bundle
from federation.protocol import Problem
from federation.simulation import Simulation
from portal.hospitals.models import Hospital
from portal.runs.engine import advance_runs
from portal.runs.models import Run
from tests.portal.runs.driving import QUICK, TASK, pass_deadline, states, work_off


def test_a_run_gives_the_model_that_simulate_does_and_leaves_no_update_behind(
    api, start, nodes, feature_cache
):
    url = start()
    work_off(nodes)
    shown, run = api.get(url).json(), Run.objects.get()
    assert (shown["status"], shown["error"]) == ("finished", "")
    simulated = Simulation(run.plan, feature_cache).train([node.samples for node in nodes])
    torch.testing.assert_close(
        load_bundle(run.model_version.folder)[1].weights.tensors(), simulated.weights.tensors()
    )
    assert not run.folder.exists()
    assert not run.model_version.is_live
    assert [member["figures"]["1"] is None for member in shown["hospitals"]] == [False, False, False, True]


def test_past_the_deadline_a_quorum_goes_on_without_the_rest(api, start, nodes):
    url = start(quorum=2)
    assert api.get(url).json()["quorum"] == 3, "masks need three"
    late = nodes[3].work.assignment, encode(nodes[3].compute().tensors)
    work_off(nodes[:2])
    pass_deadline()
    assert not advance_runs(), "two answers are no quorum"
    assert states(api, url) == ["done", "done", "waiting", "waiting"]
    nodes[2].answer()
    advance_runs()
    assert nodes[3].send(*late).status_code == 409
    work_off(nodes)
    assert api.get(url).json()["status"] == "finished"
    assert states(api, url) == ["done", "done", "done", "missed"]
    assert Run.objects.get().model_version.card.cohort.hospitals == 3


def test_before_the_deadline_a_quorum_waits_and_the_page_says_for_whom(start, nodes, pages_as, admin):
    start()
    work_off(nodes[:3])
    assert "Waiting for Hospital Z." in pages_as(admin).get("/dashboard/").text


def test_failures_pause_the_run_and_resuming_asks_again(api, start, nodes):
    url = start(quorum=4)
    nodes[0].post(f"assignments/{nodes[0].work.assignment}/failure", problem=Problem.NO_IMAGES)
    work_off(nodes)
    shown = api.get(url).json()
    assert (shown["status"], shown["hospitals"][0]["detail"]) == ("paused", Problem.NO_IMAGES)
    assert api.post(f"{url}resume/").json()["status"] == "running"
    work_off(nodes)
    assert api.get(url).json()["status"] == "finished"


def test_pause_resume_and_cancel(api, start, nodes):
    url = start()
    assert api.post(f"{url}resume/").status_code == 409
    assert api.post(f"{url}pause/").json()["status"] == "paused"
    assert nodes[0].work.paused
    for node in nodes:
        node.answer()
    assert not advance_runs()
    api.post(f"{url}resume/")
    assert advance_runs()
    assert api.post(f"{url}cancel/").json()["status"] == "cancelled"
    advance_runs()
    assert nodes[0].work is None
    assert not Run.objects.get().folder.exists()
    assert api.post(f"{url}cancel/").status_code == 409


def test_missing_pretrained_weights_fail_the_run_with_advice(api, start, tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_WEIGHTS", str(tmp_path))
    shown = api.get(start()).json()
    assert shown["status"] == "failed"
    assert "CONFERRA_WEIGHTS" in shown["error"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"task": "pap-cells"}, "No hospital's node serves pap-cells"),
        ({"quorum": 5}, "more than the run's 4 hospitals"),
        ({"fraction": 0}, "greater than 0"),
        ({"strategy": "krum", "epsilon": 3}, "Differential privacy works with"),
        ({"strategy": "hybrid", "hybrid_of": ["fedavg"]}, "Give at least 2."),
        ({"round": 3}, "no such field"),
        ({"strategy": "magic"}, "not a valid choice"),
    ],
)
def test_a_run_that_cannot_work_is_refused(api, nodes, settings, reason):
    response = api.post("/api/v1/runs/", QUICK | settings, format="json")
    assert response.status_code == 400
    assert reason in response.text


def test_the_form_starts_a_run_and_keeps_what_was_typed(pages_as, admin, nodes):
    form = QUICK | {"strategy": "fedavg", "warm_start": "False", "patience": "", "rounds": "7", "quorum": "9"}
    refused = pages_as(admin).post("/runs/new/", form).text
    assert "more than the run" in refused
    assert 'value="7"' in refused
    assert pages_as(admin).post("/runs/new/", form | {"quorum": ""}).status_code == 302
    run = Run.objects.get()
    assert (run.plan.rounds, run.plan.warm_start, run.plan.patience, run.quorum) == (7, False, None, 3)


def test_a_task_has_one_run_at_a_time(api, start):
    start()
    response = api.post("/api/v1/runs/", QUICK, format="json")
    assert response.status_code == 409
    assert "has not ended" in response.text


def test_the_centre_is_chosen_among_the_runs_hospitals(pages_as, admin, nodes):
    *members, outsider = Hospital.objects.order_by("id").values_list("id", flat=True)
    form = QUICK | {
        "strategy": "hflm",
        "architecture": "mobilenet",
        "pixels": "",
        "hospitals": members,
        "local_architectures": ["edge"],
        "neighbours": 9,
    }
    pages = pages_as(admin)
    assert "one of the run&#x27;s hospitals" in pages.post("/runs/new/", form | {"centre": outsider}).text
    page = pages.post("/runs/new/", form | {"centre": members[1]}, follow=True).text
    assert f"Settings: local_architectures edge; centre {members[1]}." in page
    assert "Each operator must approve that" in page


def test_the_form_begins_with_a_served_task_and_knows_what_suits_each(pages_as, admin, nodes):
    page = pages_as(admin).get("/runs/new/")
    assert f'value="{TASK.name}" selected' in page.text
    assert page.text.count('name="hybrid_of"') == 4
    able = page.context["choices"]["strategies"]
    assert [name for name in able if "detector" in able[name]] == ["ct-tumour-boxes"]
    assert "moon" in able[TASK.name] and "moon" not in able["xray-findings"]
