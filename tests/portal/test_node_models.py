"""What a node may download outside a run."""

from federation.messages import digest_of
from federation.models.bundle import load_bundle
from portal.audit.models import Action, Entry
from portal.runs.engine import advance_runs
from portal.runs.models import Assignment, Run
from tests.portal.cases import kinds
from tests.portal.nodes import ProtocolNode

TASK = "xray-pneumonia"
LIVE = f"/node/tasks/{TASK}/live"


def test_a_hospital_gets_its_own_model_and_no_other_does(live_model, hospital, other_hospital):
    shared = live_model()
    own = kinds.make_live(kinds.personal(load_bundle(shared.folder)[1]), hospital.id)
    nodes = [ProtocolNode().join(each) for each in (hospital, other_hospital)]
    assert [node.client.get(LIVE).json()["version"] for node in nodes] == [own.id, shared.id]


def test_weights_leave_only_while_contributors_agree(live_model, api_as, admin, hospital, other_hospital):
    version, contributor, asker = (
        live_model(),
        ProtocolNode().join(hospital),
        ProtocolNode().join(other_hospital),
    )
    plan = {"task": TASK, "architecture": "mobilenet", "hospitals": [hospital.id]}
    api_as(admin).post("/api/v1/runs/", plan, format="json")
    advance_runs()
    assert digest_of(asker.client.get("/node/pretrained/mobilenet").content) == contributor.work.backbone
    Assignment.objects.update(state=Assignment.State.RECEIVED)
    version.runs.add(Run.objects.get())

    for shared, status in (([], 409), ([TASK], 200), ([], 409)):
        contributor.post("heartbeat", tasks=[TASK], shared_weights=shared)
        paths = (LIVE, f"{LIVE}/model.json", f"{LIVE}/weights.safetensors")
        assert {asker.client.get(path).status_code for path in paths} == {status}
    assert other_hospital.name in Entry.objects.get(action=Action.EXPORTED).detail
