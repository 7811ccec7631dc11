from datetime import timedelta

import pytest
from django.utils import timezone

from federation.protocol import Problem
from portal.runs.engine import advance_runs
from portal.runs.models import Run
from tests.portal.runs.driving import TASK, pass_deadline, states, work_off

EDGE = {"architecture": "edge", "pixels": 64}


def tell(node, **fields):
    assert node.post("heartbeat", tasks=[TASK.name], **fields).status_code == 200


@pytest.fixture
def undecided(start, nodes):
    """A run that has its quorum, and waits for the last hospital's operator."""
    url = start(**EDGE)
    tell(nodes[3], undecided_runs=[Run.objects.get().id])
    work_off(nodes[:3])
    return url


def test_a_run_waits_past_its_deadline_for_an_operator(undecided, api, nodes, pages_as, admin):
    pass_deadline()
    advance_runs()
    assert states(api, undecided) == ["done"] * 3 + ["waiting for approval"]
    run, hospital, pages = Run.objects.get(), nodes[3].hospital.id, pages_as(admin)
    assert api.get(f"/api/v1/hospitals/{hospital}/").json()["node"]["waiting_for_approval"] == [run.id]
    for path in ("/dashboard/", f"/runs/{run.id}/", f"/hospitals/{hospital}/"):
        assert f"conferra-node approve {run.id}" in pages.get(path).text
    assert "goes on without the undecided" in pages.get(f"/runs/{run.id}/").text

    tell(nodes[3])
    advance_runs()
    assert run.open_phase().seconds_left > run.deadline_seconds - 60
    work_off(nodes, until=("census", "offer"))
    assert run.open_phase().assignments.count() == 4


def test_a_run_that_needs_the_undecided_does_not_promise_to_go_on(start, nodes, pages_as, admin):
    start(**EDGE, quorum=4)
    tell(nodes[3], undecided_runs=[run := Run.objects.get().id])
    assert "It needs 4 hospitals." in pages_as(admin).get(f"/runs/{run}/").text


def test_it_goes_on_without_an_operator_who_never_decides(undecided, api, nodes):
    Run.objects.update(created=timezone.now() - timedelta(hours=25))
    work_off(nodes[:3], until=("census", "offer"))
    assert states(api, undecided) == ["waiting"] * 3 + ["not asked"]


def test_a_hospital_that_refuses_is_not_asked_in_later_rounds(start, api, nodes):
    url = start(**EDGE, strategy="fedavg", rounds=1, warm_start=False)
    nodes[3].post(f"assignments/{nodes[3].work.assignment}/failure", problem=Problem.DECLINED)
    tell(nodes[3], refused_runs=[Run.objects.get().id])
    work_off(nodes[:3], until=("train", "offer"))
    assert nodes[3].work is None
    assert states(api, url)[3] == "refused"


def test_counts_are_shown_under_their_labels(api, nodes, pages_as, admin):
    tell(nodes[0], counts={TASK.name: [1200, None], "not-served": [10]})
    tell(nodes[1], counts={TASK.name: [10, 10, 10]})
    told = [each["node"]["counts"] for each in api.get("/api/v1/hospitals/").json()["results"]]
    assert told[:2] == [{TASK.name: dict(zip(TASK.labels, [1200, None], strict=True))}, {TASK.name: None}]
    for path in ("/hospitals/", f"/hospitals/{nodes[0].hospital.id}/", "/runs/new/"):
        assert f"{TASK.labels[0]}: about 1,200" in pages_as(admin).get(path).text
