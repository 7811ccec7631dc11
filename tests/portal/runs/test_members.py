import pytest

from portal.accounts.models import Role, User
from portal.runs.engine import advance_runs
from portal.runs.models import Phase, Run
from tests.portal.nodes import ProtocolNode
from tests.portal.runs.driving import TASK, pass_deadline, states, work_off


def cohort():
    return Run.objects.latest("id").model_version.card.cohort


@pytest.mark.parametrize("stage", ["offer", "mask", "reveal"])
@pytest.mark.parametrize("phase", ["releases", "moments"])
def test_a_run_goes_on_wherever_a_hospital_drops_out(api, start, nodes, phase, stage):
    url = start()
    work_off(nodes, until=(phase, stage))
    work_off(nodes[:3])
    pass_deadline()
    work_off(nodes[:3])
    assert api.get(url).json()["status"] == "finished"
    assert cohort().hospitals == (4 if (phase, stage) == ("moments", "reveal") else 3)


def test_a_hospital_that_joins_late_is_in_the_model(api, start, nodes):
    url = start(hospitals=[node.hospital.id for node in nodes[1:]])
    work_off(nodes, until=("temperature", "mask"))
    assert api.post(f"{url}add-hospital/", {"hospital": nodes[0].hospital.id}).status_code == 200
    work_off(nodes)
    assert states(api, url) == ["done"] * 4
    assert (cohort().hospitals, cohort().images) == (4, 120)


def test_an_operator_withdraws_their_own_hospital_and_no_other(api, api_as, pages_as, start, nodes):
    url = start()
    operator = User.objects.create(username="operator", role=Role.OPERATOR, hospital=nodes[3].hospital)
    assert api_as(operator).post(f"{url}withdraw/", {"hospital": nodes[0].hospital.id}).status_code == 404
    page = pages_as(operator).post(
        f"{url.removeprefix('/api/v1')}withdraw/", {"hospital": operator.hospital_id}
    )
    assert page.status_code == 302
    assert nodes[3].work is None
    work_off(nodes)
    assert (states(api, url), cohort().hospitals) == (["done"] * 3, 3)


def test_a_run_left_with_two_hospitals_waits_for_another_and_never_unmasks(api, start, nodes):
    url = start(hospitals=[node.hospital.id for node in nodes[1:]])
    api.post(f"{url}withdraw/", {"hospital": nodes[3].hospital.id})
    work_off(nodes)
    assert "add a hospital" in api.get(url).json()["error"]
    api.post(f"{url}add-hospital/", {"hospital": nodes[0].hospital.id})
    api.post(f"{url}resume/")
    work_off(nodes)
    assert cohort().hospitals == 3
    assert not Phase.objects.filter(stage="plain").exists()


def test_two_hospitals_must_each_consent(api, start, nodes):
    url = start(hospitals=[node.hospital.id for node in nodes[:2]])
    assert "reads each hospital's update" in api.get(url).json()["privacy"]
    for node in nodes[:2]:
        work_off(nodes)
        shown = api.get(url).json()
        assert shown["status"] == "paused"
        assert "has not agreed" in shown["hospitals"][1]["detail"]
        node.permissions = node.permissions.model_copy(update={"unmasked": True})
        api.post(f"{url}resume/")
    work_off(nodes)
    assert cohort().hospitals == 2


def test_peers_refuse_a_hospitals_new_key(api, start, nodes):
    start()
    work_off(nodes, until=("newcomers", "mask"))
    api.post(f"/api/v1/runs/{Run.objects.get().id}/cancel/")
    ProtocolNode().join(nodes[3].hospital, TASK.name)
    url = start()
    work_off(nodes[:3])
    advance_runs()
    assert ["key has changed" in each["detail"] for each in api.get(url).json()["hospitals"][:3]] == [
        True
    ] * 3


def test_weights_are_downloadable_only_while_every_contributor_agrees(api, api_as, clinician, start, nodes):
    start()
    work_off(nodes)
    address = f"/api/v1/models/{Run.objects.get().model_version_id}/weights/"
    for node in nodes:
        refused = api.get(address)
        assert refused.status_code == 403
        assert node.hospital.name in refused.text
        node.post("heartbeat", tasks=[TASK.name], shared_weights=[TASK.name])
    assert api.get(address).status_code == 200
    assert api_as(clinician).get(address).status_code == 403
    nodes[1].post("heartbeat", tasks=[TASK.name])
    assert api.get(address).status_code == 403
