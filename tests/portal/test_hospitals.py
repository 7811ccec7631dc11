from datetime import timedelta

import pytest
from django.utils import timezone

from federation.protocol import VERSION_HEADER
from portal.hospitals.models import Hospital, Node
from portal.hospitals.nodes import issue_join_code
from tests.portal.nodes import ProtocolNode


def test_registering_gives_a_code_that_enrols_one_node(api_as, admin):
    created = api_as(admin).post("/api/v1/hospitals/", {"name": "St. <b>Example</b>"}).json()
    node = ProtocolNode()
    assert node.enrol(created["join_code"].lower().replace("-", " ")).json() == {
        "hospital": "St. <b>Example</b>"
    }
    assert "already used" in ProtocolNode().enrol(created["join_code"]).json()["detail"]
    assert node.enrol(created["join_code"]).status_code == 200, "a repeated enrolment must work"


def test_neither_code_nor_credential_is_stored(hospital):
    code, node = issue_join_code(hospital), ProtocolNode()
    assert code.replace("-", "") not in str(Hospital.objects.values().get()).replace("-", "")
    node.enrol(code)
    assert node.credential not in str(Node.objects.values().get())


def test_a_code_expires(hospital):
    code = issue_join_code(hospital)
    Hospital.objects.update(join_code_expires=timezone.now() - timedelta(seconds=1))
    assert "expired" in ProtocolNode().enrol(code).json()["detail"]


def test_an_empty_code_does_not_match_a_hospital_without_one(hospital):
    assert ProtocolNode().enrol("").status_code == 400


def test_a_new_node_replaces_the_old(hospital):
    old, new = ProtocolNode().join(hospital), ProtocolNode().join(hospital)
    assert (old.client.get("/node/work").status_code, new.client.get("/node/work").status_code) == (401, 200)


def test_an_operator_revokes_their_own_node_only(api_as, operator, hospital, other_hospital):
    own, other = ProtocolNode().join(hospital), ProtocolNode().join(other_hospital)
    api = api_as(operator)
    assert api.post(f"/api/v1/hospitals/{other_hospital.id}/revoke/").status_code == 404
    assert api.post(f"/api/v1/hospitals/{hospital.id}/revoke/").json()["node"] is None
    assert "revoked" in own.client.get("/node/work").json()["detail"]
    assert other.client.get("/node/work").status_code == 200
    assert [each["name"] for each in api.get("/api/v1/hospitals/").json()["results"]] == [hospital.name]


def test_another_protocol_version_is_a_clear_error(hospital):
    response = ProtocolNode().join(hospital).client.get("/node/work", headers={VERSION_HEADER: "99"})
    assert response.status_code == 426
    assert "this node speaks 99" in response.json()["detail"]


@pytest.mark.parametrize(("silence", "online"), [(1, True), (60, False)])
def test_a_silent_node_is_offline(api_as, admin, hospital, silence, online):
    ProtocolNode().join(hospital)
    Node.objects.update(last_seen=timezone.now() - timedelta(seconds=silence))
    assert api_as(admin).get(f"/api/v1/hospitals/{hospital.id}/").json()["node"]["online"] is online
