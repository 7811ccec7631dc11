import re

import pytest
from django.test import Client

from portal.accounts.models import ApiToken, User

PASSWORD = "a long and unusual phrase"


def test_an_invitation_sets_a_password_once(pages_as, admin, hospital):
    page = pages_as(admin).post(
        "/people/", {"username": "reader", "role": "clinician", "hospital": hospital.id}
    )
    link = re.search(r"/password/[^<]+", page.text)[0]
    invited = Client()
    form = invited.get(link).url
    invited.post(form, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert User.objects.get(username="reader").check_password(PASSWORD)
    assert "already used" in Client().get(link, follow=True).text
    assert invited.post("/login/", {"username": "Reader", "password": PASSWORD}).status_code == 302


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"username": "x", "role": "clinician"}, "belong to a hospital"),
        ({"username": "ADMIN", "role": "admin"}, "taken"),
    ],
)
def test_a_bad_account_is_refused(pages_as, admin, fields, reason):
    assert reason in pages_as(admin).post("/people/", fields).text


def test_a_token_is_stored_hashed_and_works_until_revoked(pages_as, clinician, admin, client):
    token = re.search(r"conferra_[\w-]+", pages_as(clinician).post("/account/", {"name": "PACS"}).text)[0]
    assert token not in str(ApiToken.objects.values().get())
    headers, revoke = (
        {"Authorization": f"Bearer {token}"},
        f"/account/tokens/{ApiToken.objects.get().id}/revoke/",
    )
    assert pages_as(admin).post(revoke).status_code == 404
    assert client.get("/api/v1/tasks/", headers=headers).status_code == 200
    pages_as(clinician).post(revoke)
    assert client.get("/api/v1/tasks/", headers=headers).status_code == 401


def test_disabling_an_account_ends_its_sessions_and_tokens_for_good(pages_as, api_as, admin, clinician):
    pages, api = pages_as(clinician), api_as(clinician)
    pages_as(admin).post(f"/people/{clinician.id}/active/", {"active": "no"})
    pages_as(admin).post(f"/people/{clinician.id}/active/", {"active": "yes"})
    assert pages.get("/account/").status_code == 302
    assert api.get("/api/v1/tasks/").status_code == 401
