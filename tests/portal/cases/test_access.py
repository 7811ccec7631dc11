import pytest
from rest_framework.test import APIClient

from portal.accounts.models import Role, User
from portal.cases.models import Case
from tests.portal.cases.uploads import drawn

ENDPOINTS = [
    ("get", "", None),
    ("patch", "", {"agrees": True}),
    ("get", "images/{image}/pixels/", None),
    ("get", "overlays/{overlay}/", None),
    ("get", "overlays/{overlay}/layer/", None),
    ("post", "overlays/", {"methods": ["smoothgrad"]}),
    ("get", "pdf/", None),
    ("post", "structured-report/", {}),
    ("post", "secondary-capture/", {}),
    ("post", "images/{image}/region/", {"box": "0,0,99,99"}),
    ("post", "images/{image}/black-out/", {"boxes": ["0,0,9,9"]}),
    ("delete", "", None),
]


@pytest.fixture
def case(live_model, send, fetch, work):
    live_model()
    case_id = send(drawn(), reference="ward 7").json()["id"]
    work()
    return fetch(case_id)


def path_in(case, path):
    return path.format(image=case["images"][0]["id"], overlay=case["explanations"][0]["id"])


def test_only_the_hospitals_clinicians_reach_a_case(case, api_as, hospital, other_clinician, admin, operator):
    colleague = api_as(User.objects.create(username="colleague", role=Role.CLINICIAN, hospital=hospital))
    strangers = [
        (api_as(other_clinician), 404),
        (api_as(admin), 403),
        (api_as(operator), 403),
        (APIClient(), 401),
    ]
    for method, path, body in ENDPOINTS:
        url = f"/api/v1/cases/{case['id']}/{path_in(case, path)}"
        for client, status in strangers:
            assert getattr(client, method)(url, body, format="json").status_code == status, url
        assert getattr(colleague, method)(url, body, format="json").status_code in (200, 202, 204), url


def test_another_cases_parts_cannot_be_reached_through_ones_own(case, api_as, other_clinician, as_file):
    stranger = api_as(other_clinician)
    own = stranger.post("/api/v1/cases/", {"image": as_file(drawn()), "task": "xray-pneumonia"}).json()
    for method, path, body in (endpoint for endpoint in ENDPOINTS if "{" in endpoint[1]):
        url = f"/api/v1/cases/{own['id']}/{path_in(case, path)}"
        assert getattr(stranger, method)(url, body, format="json").status_code == 404, url
    foreign_region = {"region": case["regions"][0]["id"]}
    assert stranger.post(f"/api/v1/cases/{own['id']}/overlays/", foreign_region).status_code == 404
    assert [each["id"] for each in stranger.get("/api/v1/cases/").json()["results"]] == [own["id"]]


def test_only_clinicians_list_and_upload(case, api_as, admin, operator):
    for user in (admin, operator):
        assert not Case.objects.visible_to(user).exists()
        assert api_as(user).get("/api/v1/cases/").status_code == 403
        for path in ("", "batch/", "preview/"):
            assert api_as(user).post(f"/api/v1/cases/{path}").status_code == 403


def test_pages_follow_the_same_rule(case, pages_as, client, clinician, other_clinician, admin, operator):
    room = f"/cases/{case['id']}/"
    for page in (room, "/cases/"):
        assert b"ward 7" in pages_as(clinician).get(page).content
    assert pages_as(other_clinician).get(room).status_code == 404
    assert b"ward 7" not in pages_as(other_clinician).get("/cases/").content
    for page in (room, "/cases/", "/cases/new/", "/cases/samples/ct-lung/0/"):
        assert [pages_as(user).get(page).status_code for user in (admin, operator)] == [403, 403]
        assert client.get(page).status_code == 302
