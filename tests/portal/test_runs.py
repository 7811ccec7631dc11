import pytest
import torch
from django.utils import timezone

from federation.data.tasks import built_in_task
from federation.messages import encode
from federation.models.bundle import load_bundle
from federation.node.archive import open_archive
from federation.progress import no_progress
from federation.protocol import Problem
from federation.simulation import Simulation
from portal.hospitals.models import Hospital
from portal.runs.engine import advance_runs
from portal.runs.models import Phase, Run
from tests.portal.nodes import ProtocolNode

TASK = built_in_task("xray-pneumonia")
QUICK = {"task": TASK.name, "architecture": "mobilenet"}


@pytest.fixture
def nodes(db, synthetic_folder, feature_cache):
    samples = open_archive(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples
    shares = [samples[0::2], samples[11::2], samples[1:11:2]]
    return [
        ProtocolNode().join(Hospital.objects.create(name=f"Hospital {name}"), TASK.name, share, feature_cache)
        for name, share in zip("XYZ", shares, strict=True)
    ]


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture
def start(api, nodes):
    def run(**settings):
        response = api.post("/api/v1/runs/", QUICK | settings, format="json")
        assert response.status_code == 201, response.json()
        advance_runs()
        return f"/api/v1/runs/{response.json()['id']}/"

    return run


def work_off(nodes):
    advance_runs()
    while working := [node for node in nodes if node.work]:
        for node in working:
            node.answer()
        advance_runs()


def states(api, run):
    return [member["state"] for member in api.get(run).json()["hospitals"]]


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
    assert [member["figures"]["1"] is None for member in shown["hospitals"]] == [False, False, True]


def test_past_the_deadline_a_quorum_goes_on_without_the_rest(api, start, nodes):
    url = start(quorum=2)
    late = nodes[2].work.assignment, encode(nodes[2].compute().tensors())
    nodes[0].answer()
    Phase.objects.update(deadline=timezone.now())
    assert not advance_runs(), "one answer is no quorum"
    assert states(api, url) == ["done", "waiting", "waiting"]
    work_off(nodes[:2])
    assert api.get(url).json()["status"] == "finished"
    assert states(api, url) == ["done", "done", "missed"]
    assert Run.objects.get().model_version.card.cohort.hospitals == 2
    assert nodes[2].send(*late).status_code == 409


def test_before_the_deadline_a_quorum_waits_and_the_page_says_for_whom(start, nodes, pages_as, admin):
    start(quorum=2)
    work_off(nodes[:2])
    assert "Waiting for Hospital Z." in pages_as(admin).get("/dashboard/").text


def test_failures_pause_the_run_and_resuming_asks_again(api, start, nodes):
    url = start(quorum=3)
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


def test_an_update_counts_once_and_only_from_its_own_hospital(start, nodes):
    start()
    assignment, data = nodes[0].work.assignment, encode(nodes[0].compute().tensors())
    assert nodes[1].send(assignment, data).status_code == 404
    assert nodes[1].client.get(f"/node/assignments/{assignment}/backbone").status_code == 404
    assert nodes[0].send(assignment, data, digest="0" * 64).status_code == 422
    assert [nodes[0].send(assignment, data).status_code for _ in range(2)] == [200, 200]
    assert nodes[0].send(assignment, encode(nodes[1].compute().tensors())).status_code == 409
    assert Run.objects.get().bytes_received == len(data)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda tensors: b"not tensors", "not a safetensors file"),
        (lambda tensors: encode(tensors | {"features/sums": tensors["features/sums"] * torch.nan}), "NaN"),
        (lambda tensors: encode(tensors | {"features/sums": torch.zeros(10**6)}), "larger than"),
    ],
)
def test_a_bad_update_is_rejected_and_the_round_goes_on(api, start, nodes, spoil, reason):
    url = start(quorum=2)
    response = nodes[2].send(nodes[2].work.assignment, spoil(nodes[2].compute().tensors()))
    assert response.status_code == 400
    work_off(nodes)
    shown = api.get(url).json()
    assert shown["status"] == "finished"
    assert reason in shown["hospitals"][2]["detail"]


def test_missing_pretrained_weights_fail_the_run_with_advice(api, start, tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_WEIGHTS", str(tmp_path))
    shown = api.get(start()).json()
    assert shown["status"] == "failed"
    assert "CONFERRA_WEIGHTS" in shown["error"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"task": "pap-cells"}, "No hospital's node serves pap-cells"),
        ({"quorum": 4}, "more than the run's 3 hospitals"),
        ({"fraction": 0}, "greater than 0"),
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
    assert (run.plan.rounds, run.plan.warm_start, run.plan.patience, run.quorum) == (7, False, None, 2)
