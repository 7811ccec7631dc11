"""Every strategy, from a run over real nodes to an explained opinion."""

import time
from contextlib import contextmanager

import pytest

from federation.data.folders import list_folder, write_share
from federation.data.synthetic import draw, synthetic_png, write_synthetic_set
from federation.data.tasks import Task, built_in_task
from federation.messages import size_of
from federation.methods import METHODS, ArchitectureName, StrategyName
from federation.models.pretrained import pretrained_weights
from federation.node.state import NodeState
from federation.protocol import Permissions
from tests.federation.strategies.quick import quick

TUMOURS = built_in_task("ct-tumour-boxes")
FINDINGS = Task.model_validate(
    built_in_task("xray-findings").model_dump()
    | {"name": "two-findings", "labels": ("mass", "effusion"), "abnormal": ("mass", "effusion")}
)


@pytest.fixture(scope="module")
def admin(demo, tmp_path_factory):
    """The demo's nodes, with two more tasks and their operators' consent to everything."""
    api, homes = demo.api("admin"), sorted((demo.home / "demo" / "nodes").iterdir())
    assert api.post("tasks/", json=FINDINGS.model_dump(mode="json")).status_code == 201
    for task in (TUMOURS, FINDINGS):
        folder = tmp_path_factory.mktemp(task.name)
        write_synthetic_set(task, folder / "all", images=150, seed=1)
        entries = list_folder(folder / "all", task).entries
        for number, home in enumerate(homes):
            write_share(entries[number :: len(homes)], task, folder / home.name)
            state = NodeState.stored(home)
            state.folders[task.name] = folder / home.name
            state.permissions[task.name] = Permissions(unmasked=True)
            state.save(home)

    def served():
        return [each["node"]["tasks"] for each in api.get("hospitals/").json()["results"]]

    demo.process.wait_until(lambda: all(FINDINGS.name in tasks for tasks in served()))
    return api


def finished_run(demo, admin, task, **settings):
    started = admin.post("runs/", json={"task": task.name, **settings})
    assert started.status_code == 201, started.text

    def ended():
        # Each look costs the portal time that the run could use.
        time.sleep(0.2)
        run = admin.get(f"runs/{started.json()['id']}/").json()
        return run["status"] != "running" and run

    run = demo.process.wait_until(ended)
    admin.post(f"runs/{run['id']}/cancel/")
    assert run["status"] == "finished", (run["error"], run["hospitals"])
    return run


@contextmanager
def judged_case(clinician, task, pixels, **fields):
    """Deleted afterwards, or the portal would go on working at its heatmaps."""
    posted = clinician.post(
        "cases/", data={"task": task.name, **fields}, files={"image": synthetic_png(pixels)}
    )
    assert posted.status_code == 201, posted.text
    assert posted.json()["probabilities"], posted.json()["reason"]
    yield posted.json()
    clinician.delete(f"cases/{posted.json()['id']}/").raise_for_status()


def explained_case(demo, role, task, pixels, **fields):
    def explained():
        case = clinician.get(f"cases/{posted['id']}/").json()
        return case["overlays"].get("lime") and case

    with demo.api(role) as clinician, judged_case(clinician, task, pixels, **fields) as posted:
        case = demo.process.wait_until(explained, 60)
        assert clinician.get(case["overlays"]["lime"]).content.startswith(b"\x89PNG")
    return case


@pytest.mark.parametrize("strategy", list(map(str, StrategyName)))
def test_a_strategy_trains_a_model_that_goes_live(demo, admin, strategy):
    """Masks would triple the exchanges; test_catalogue.py takes every strategy through them."""
    run = finished_run(demo, admin, TUMOURS, **quick(strategy), secure_aggregation=False)
    slice_ = draw(TUMOURS.name, "tumour", 901).pixels
    assert (run["model_version"] is None) == (strategy == "fedproto")
    if shared := run["model_version"]:
        assert admin.post(f"models/{shared}/make-live/").status_code == 200
        values = {"values": '{"age": 70, "sex": "male"}'} if strategy == "logistic" else {}
        case = explained_case(demo, "clinician", TUMOURS, slice_, **values)
        assert case["model_version"] == shared
        assert ("gradcam" in case["overlays"]) == (run["plan"]["reads"] == "deep")
        assert (case["boxes"] is not None) == (strategy == "detector")

    is_personal = METHODS[strategy].is_personal or strategy == "analytic"
    assert len(run["personal_versions"]) == 3 * is_personal
    if is_personal:
        [own] = [
            at for at in run["personal_versions"] if demo.api("clinician").get(f"models/{at}/").is_success
        ]
        assert admin.post(f"models/{own}/make-live/").status_code == 200
        assert explained_case(demo, "clinician", TUMOURS, slice_)["model_version"] == own
        with judged_case(demo.api("other_clinician"), TUMOURS, slice_) as elsewhere:
            assert elsewhere["model_version"] != own
        assert admin.post(f"models/{own}/retire/").status_code == 200


def test_compressed_rounds_spare_the_nodes_the_downloads(demo, admin):
    run = finished_run(demo, admin, TUMOURS, **quick("fedavg") | {"rounds": 2, "pixels": 32}, compress=True)
    whole = 3 * size_of(pretrained_weights(ArchitectureName.EDGE))
    # The edge network comes whole at the start and, rounded, at the end. Each round would add another.
    assert run["bytes_sent"] < 3 * whole


def test_a_network_is_fine_tuned_on_several_findings(demo, admin):
    run = finished_run(demo, admin, FINDINGS, **quick("fedprox"))
    admin.post(f"models/{run['model_version']}/make-live/")
    case = explained_case(demo, "clinician", FINDINGS, draw("xray-pneumonia", "normal", 901).pixels)
    assert case["findings"].keys() == set(FINDINGS.labels)
