"""Who gets a copy and when it ends. tests/e2e/offline has real exports."""

import shutil
import time
from zipfile import ZipFile

import pytest
from django.conf import settings

from federation.models.bundle import load_bundle
from federation.models.portable.description import DESCRIPTION_FILE, GRAPH_FILE, Description
from portal.audit.models import Entry
from portal.console.backups.writing import write_backup
from portal.hospitals.models import Node
from portal.offline import graphs, leases
from portal.registry import versions
from portal.runs.engine import advance_runs
from portal.runs.models import Assignment, Run
from tests.e2e.processes import wait_for
from tests.portal.cases import kinds
from tests.portal.nodes import ProtocolNode

TASK = "xray-pneumonia"
OFFLINE = "/api/v1/offline/"


@pytest.fixture
def version(live_model):
    version = live_model()
    (folder := graphs.folder_of(version)).mkdir(parents=True)
    (folder / GRAPH_FILE).write_bytes(b"graph")
    (folder / DESCRIPTION_FILE).write_text(Description(sha256="", size=5, sentences=[]).model_dump_json())
    yield version
    shutil.rmtree(folder.parent)


@pytest.fixture
def api(api_as, clinician):
    return api_as(clinician)


@pytest.fixture
def standing(client, api, version):
    lease = api.post(OFFLINE, {"model": version.id}).json()["lease"]
    return lambda suffix="": client.get("/offline/standing/", headers={"X-Lease": lease + suffix}).json()


def test_a_copy_is_audited_and_stands_without_a_login(api, version, standing):
    assert api.get(f"{OFFLINE}{version}/graph/").status_code == 200
    entries = Entry.objects.filter(actor="clinician", subject__endswith=version.id)
    assert [entry.action for entry in entries] == ["issued", "exported"]
    assert standing() == {"seconds_left": pytest.approx(leases.SECONDS, abs=600), "reason": ""}
    assert standing("x") == {"seconds_left": 0, "reason": "The portal does not know this copy."}


def test_every_hospital_that_trained_it_must_allow_it(api, api_as, admin, other_hospital, version, standing):
    ProtocolNode().join(other_hospital)
    plan = {"task": TASK, "architecture": "mobilenet", "hospitals": [other_hospital.id]}
    assert api_as(admin).post("/api/v1/runs/", plan, format="json").status_code == 201
    advance_runs()
    Assignment.objects.update(state="received")
    Run.objects.update(model_version=version)
    shutil.rmtree(settings.PORTAL_HOME / "runs")
    [offer] = api.get(OFFLINE).json()["offers"]
    assert f"allow --task {TASK} --weights`: Hospital B" in offer["obstacle"]
    for refused in (api.post(OFFLINE, {"model": version.id}), api.get(f"{OFFLINE}{version}/graph/")):
        assert (refused.status_code, refused.json()["detail"]) == (403, offer["obstacle"])
    assert "no longer allows" in standing()["reason"]
    Node.objects.update(shared_weights=[TASK])
    assert not standing()["reason"]


def test_a_hospitals_own_model_takes_the_place_of_the_shared_one(
    api, api_as, hospital, other_clinician, version, standing
):
    own = kinds.make_live(kinds.personal(load_bundle(version.folder)[1]), hospital.id)
    assert [offer["model"] for offer in api.get(OFFLINE).json()["offers"]] == [own.id]
    assert api.get(f"{OFFLINE}{version}/graph/").status_code == 409
    assert api_as(other_clinician).post(OFFLINE, {"model": own.id}).status_code == 404
    assert standing()["reason"] == leases.REPLACED


def test_a_copy_ends_with_its_account_its_release_or_its_time(clinician, standing, monkeypatch):
    monkeypatch.setattr(leases, "edition", lambda: "another")
    assert "upgraded" in standing()["reason"]
    versions.roll_back(TASK)
    assert standing()["reason"] == leases.REPLACED
    clinician.reset_password()
    assert "password was changed" in standing()["reason"]
    later = time.time() + leases.SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert standing() == {"seconds_left": 0, "reason": leases.EXPIRED}


def test_a_model_that_needs_the_portal_is_not_exported(api, version):
    cropping = kinds.make_live(kinds.on_crops(load_bundle(version.folder)[1]))
    refused = api.post(OFFLINE, {"model": cropping.id})
    assert refused.status_code == 409 and "needs the portal" in refused.json()["detail"]


def test_an_exporter_that_dies_leaves_nothing_and_is_tried_again(api, version, monkeypatch):
    shutil.rmtree(graphs.folder_of(version))
    (stale := graphs.folder_of(version).with_name(f"{version}-older")).mkdir()
    monkeypatch.setattr(graphs, "EXPORT_SECONDS", 0)
    for _ in range(2):
        wait_for(lambda: api.post(OFFLINE, {"model": version.id}).json().get("detail") == graphs.FAILED)
        assert not list(stale.parent.iterdir())


@pytest.mark.django_db(transaction=True)
def test_a_backup_leaves_graphs_out(version, tmp_path):
    assert write_backup(tmp_path / "backup.zip") == []
    names = ZipFile(tmp_path / "backup.zip").namelist()
    assert f"models/{version}/model.json" in names and not any("graph" in name for name in names)
