import pytest
import torch

from federation.calls import SEALED, STAMP
from federation.messages import encode
from portal.runs.engine import advance_runs
from portal.runs.models import Run
from tests.portal.runs.driving import work_off


def test_an_update_counts_once_and_only_from_its_own_hospital(start, nodes):
    start()
    assignment, data = nodes[0].work.assignment, encode(nodes[0].compute().tensors)
    assert nodes[1].send(assignment, data).status_code == 404
    assert nodes[1].client.get(f"/node/assignments/{assignment}/backbone").status_code == 404
    assert nodes[0].send(assignment, data, digest="0" * 64).status_code == 422
    assert [nodes[0].send(assignment, data).status_code for _ in range(2)] == [200, 200]
    assert nodes[0].send(assignment, encode(nodes[1].compute().tensors)).status_code == 409
    assert Run.objects.get().bytes_received == len(data)


def with_stamp(tensors, change):
    return encode(tensors | {STAMP: tensors[STAMP] + torch.tensor(change)})


@pytest.mark.parametrize(
    ("stage", "spoil", "reason"),
    [
        ("plain", lambda tensors: b"not tensors", "not a safetensors file"),
        ("plain", lambda tensors: encode(tensors | {"features/sums": tensors["features/sums"] / 0}), "NaN"),
        ("plain", lambda tensors: encode(tensors | {"features/sums": torch.zeros(10**6)}), "larger than"),
        ("plain", lambda tensors: with_stamp(tensors, [0, -1, 0]), "an earlier exchange"),
        ("mask", lambda tensors: with_stamp(tensors, [-1, 0, 0]), "another hospital's"),
        ("mask", lambda tensors: encode(tensors | {SEALED: tensors[SEALED][1:]}), "wrong shape"),
        ("offer", lambda tensors: encode(tensors | {"keys": tensors["keys"].flip(0)}), "not signed"),
    ],
)
def test_a_bad_update_is_rejected_and_the_round_goes_on(api, start, nodes, stage, spoil, reason):
    for node in nodes:
        node.permissions = node.permissions.model_copy(update={"unmasked": True})
    url = start(secure_aggregation=stage != "plain")
    work_off(nodes, until=("census", stage))
    response = nodes[3].send(nodes[3].work.assignment, spoil(nodes[3].compute().tensors))
    assert response.status_code == 400
    work_off(nodes)
    shown = api.get(url).json()
    assert shown["status"] == "finished"
    assert reason in shown["hospitals"][3]["detail"]


def spoil_a_total(nodes):
    work_off(nodes, until=("census", "mask"))
    tensors = nodes[0].compute().tensors
    tensors[SEALED][100] ^= 1
    assert nodes[0].send(nodes[0].work.assignment, encode(tensors)).status_code == 200
    work_off(nodes, until=("census", "reveal"))
    for node in nodes:
        node.answer()
    advance_runs()


def test_a_bad_total_is_thrown_away_and_three_pause_the_run(api, start, nodes, pages_as, admin):
    url = start()
    spoil_a_total(nodes)
    assert "does not match its checksum" in pages_as(admin).get("/dashboard/").text
    assert api.get(url).json()["status"] == "running"
    spoil_a_total(nodes)
    spoil_a_total(nodes)
    assert "3 totals were thrown away" in api.get(url).json()["error"]
    api.post(f"{url}resume/")
    work_off(nodes)
    assert api.get(url).json()["status"] == "finished"
