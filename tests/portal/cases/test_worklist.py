import pytest

from federation.home import home
from federation.models.opinion import Opinion, Status
from portal.cases import views
from portal.cases.models import Case, Region
from portal.cases.summaries import summarise
from tests.portal.cases.uploads import drawn, picture_in


@pytest.fixture
def cases(live_model, send):
    """One case for each urgency, with the opinion that gives it."""
    live_model()
    opinions = {
        "abnormal": (Status.OPINION, "pneumonia", 0.95),
        "negative": (Status.OPINION, "normal", 0.001),
        "suspicious": (Status.UNCERTAIN, None, 0.6),
        "declined": (Status.DECLINED, None, None),
    }
    for reference, (status, label, score) in opinions.items():
        case = Case.objects.get(id=send(drawn(), reference=reference).json()["id"])
        probabilities = score and {"normal": 1 - score, "pneumonia": score}
        opinion = Opinion(status=status, label=label, probabilities=probabilities, abnormal_probability=score)
        Region.objects.filter(image__case=case).update(opinion_fields=opinion.model_dump(), score=score)
        summarise(case)
    return {case.reference: case for case in Case.objects.all()}


def listed(api, **query):
    return [case["reference"] for case in api.get("/api/v1/cases/", query).json()["results"]]


def test_urgent_cases_come_first_until_they_are_answered(cases, api):
    assert listed(api) == ["abnormal", "suspicious", "declined", "negative"]
    api.patch(f"/api/v1/cases/{cases['abnormal'].id}/", {"agrees": False}, format="json")
    assert listed(api) == ["suspicious", "declined", "negative", "abnormal"]
    assert listed(api, order="newest") == ["declined", "suspicious", "negative", "abnormal"]


def test_search_finds_references_notes_labels_and_names(cases, api):
    api.patch(f"/api/v1/cases/{cases['declined'].id}/", {"note": "Left lower lobe"}, format="json")
    assert listed(api, search="SUSPIC") == ["suspicious"]
    assert listed(api, search="lobe left") == ["declined"]
    assert listed(api, search="normal") == ["abnormal", "negative"]
    assert listed(api, search=str(cases["negative"])) == ["negative"]
    assert listed(api, search="%") == []


def test_only_the_clinicians_own_words_can_be_changed(cases, api):
    url = f"/api/v1/cases/{cases['abnormal'].id}/"
    for body in ({"label": "normal"}, {"note": "x" * 2001}, {"agrees": "perhaps"}):
        assert api.patch(url, body, format="json").status_code == 400


def test_the_page_is_paginated_and_keeps_text_as_text(cases, pages_as, clinician, monkeypatch):
    monkeypatch.setattr(views, "PAGE_SIZE", 3)
    Case.objects.filter(reference="negative").update(reference="<b>bold</b>")
    page = pages_as(clinician).get("/cases/", {"page": 2}).content.decode()
    assert "4 to 4 of 4" in page and "&lt;b&gt;bold" in page and "<b>" not in page


def test_the_upload_page_offers_samples_without_their_names(live_model, pages_as, clinician):
    browser = pages_as(clinician)
    assert b"No model is live yet" in browser.get("/cases/new/").content
    live_model()
    sample = home("samples", "xray-pneumonia") / "Roe.png"
    sample.write_bytes(drawn())
    try:
        page = browser.get("/cases/new/").content
        assert b"Synthetic 1" in page and b"Roe" not in page
        assert browser.get("/cases/samples/xray-pneumonia/0/").content == drawn()
        assert max(picture_in(browser.get("/cases/samples/xray-pneumonia/0/thumbnail/").content).shape) == 160
        assert browser.get("/cases/samples/xray-pneumonia/1/").status_code == 404
    finally:
        sample.unlink()


def test_admins_see_counts_and_no_words(cases, api, api_as, pages_as, admin, clinician, operator):
    for reference, agrees in (("abnormal", True), ("negative", True), ("suspicious", False)):
        api.patch(
            f"/api/v1/cases/{cases[reference].id}/", {"agrees": agrees, "note": "secret"}, format="json"
        )
    [week] = api_as(admin).get("/api/v1/agreement/").json()["results"]
    assert (week["hospital"], week["cases"], week["declined"]) == ("Hospital A", 4, 1)
    assert (week["agreement"], week["share_uncertain"]) == (2 / 3, 1 / 3)
    page = pages_as(admin).get("/agreement/").content.decode()
    assert "2 of 3" in page and "secret" not in page and "suspicious" not in page
    for user in (clinician, operator):
        assert api_as(user).get("/api/v1/agreement/").status_code == 403
        assert pages_as(user).get("/agreement/").status_code == 403
