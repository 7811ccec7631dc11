import pytest

from federation.models.bundle import CARD_FILE, Bundle, load_bundle
from portal.registry import versions
from portal.registry.models import Task

FRACTURE = {
    "name": "wrist",
    "title": "Wrist fracture",
    "modality": "xray",
    "labels": ["intact", "broken"],
    "abnormal": ["broken"],
}


@pytest.fixture
def register(db, synthetic_model):
    def version(population, **figures):
        bundle = load_bundle(synthetic_model())[1]
        plan = bundle.card.plan.model_copy(update={"population": population})
        changes = {"plan": plan, "evidence": bundle.card.evidence.model_copy(update=figures)}
        return versions.register(Bundle(bundle.card.model_copy(update=changes), bundle.weights))

    return version


def test_an_admin_defines_a_task_by_rest_or_by_page(api_as, pages_as, admin):
    assert api_as(admin).post("/api/v1/tasks/", FRACTURE, format="json").status_code == 201
    typed = FRACTURE | {"name": "wrist-2", "labels": " intact\r\n\r\nbroken\r\n", "body_parts": "wrist"}
    assert pages_as(admin).post("/tasks/new/", typed).status_code == 302
    by_rest, by_page = (Task.objects.get(name=name).spec for name in ("wrist", "wrist-2"))
    assert by_page.labels == by_rest.labels == ("intact", "broken")
    assert by_page.body_parts == ("WRIST",)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"abnormal": ["sprained"]}, "sprained"),
        ({"labels": ["Broken", "broken"]}, "differ only in case"),
        ({"name": "pap-cells"}, "exists"),
        ({"name": "../x"}, "pattern"),
    ],
)
def test_a_bad_task_is_refused(api_as, admin, change, reason):
    response = api_as(admin).post("/api/v1/tasks/", FRACTURE | change, format="json")
    assert response.status_code == 400
    assert reason in response.text


def test_rollbacks_go_back_through_what_was_live(api_as, admin, register):
    api, made = api_as(admin), [register(text).id for text in "ABC"]
    for version in made:
        assert api.post(f"/api/v1/models/{version}/make-live/").json()["live"]
    back = "/api/v1/tasks/xray-pneumonia/roll-back/"
    assert [api.post(back).json()["live_model"] for _ in made] == [made[1], made[0], None]
    assert api.post(back).status_code == 409


def test_a_worse_model_is_marked_and_goes_live_only_by_an_admins_hand(api_as, pages_as, admin, register):
    assert versions.make_live_unless_worse(register("First", accuracy=0.8, auc=0.9))
    for worse in (register("A", accuracy=0.79, auc=0.95), register("B", accuracy=0.9, auc=0.89)):
        assert not versions.make_live_unless_worse(worse)
        assert "worse than the live model" in pages_as(admin).get(f"/models/{worse.id}/").text
    assert versions.make_live_unless_worse(register("Better", accuracy=0.81, auc=0.9))
    assert api_as(admin).post(f"/api/v1/models/{worse.id}/make-live/").json()["live"]


def test_a_model_without_its_gate_cannot_go_live(api_as, admin, register):
    version = register("Damaged")
    card = version.folder / CARD_FILE
    card.write_text(card.read_text().replace('"gate"', '"gone"'))
    response = api_as(admin).post(f"/api/v1/models/{version.id}/make-live/")
    assert "no valid gate" in response.json()["detail"]
    assert Task.objects.get(name=version.task_id).live is None


def test_every_page_says_so_while_a_synthetic_model_is_live(client, live_model):
    assert "Synthetic demonstration" not in client.get("/login/").text
    live_model()
    assert "Synthetic demonstration" in client.get("/login/").text
