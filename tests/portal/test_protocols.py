import pytest
from django.apps import apps
from django.db.models.signals import post_migrate

from federation.data.acquisition import View
from federation.data.tasks import BUILT_IN_TASKS
from portal.audit.models import Action, Entry
from portal.registry.models import Task


def test_an_admin_changes_a_protocol_on_the_page(pages_as, admin):
    pages, address = pages_as(admin), "/tasks/xray-pneumonia/protocol/"
    form = pages.get(address).text
    assert 'value="AP" checked' in form
    assert "thickest_slice_mm" not in form
    assert "Views: PA." in pages.post(address, {"body_parts": "chest", "views": "PA"}, follow=True).text
    pages.post(address, {"body_parts": ""})
    anything = BUILT_IN_TASKS["xray-pneumonia"].model_copy(update={"body_parts": (), "views": ()})
    assert Task.objects.get(name="xray-pneumonia").spec == anything
    assert Entry.objects.filter(action=Action.CHANGED).count() == 2

    typed = {"body_parts": "CHEST", "thinnest_slice_mm": "1.25", "thickest_slice_mm": ""}
    assert "at least 1.25 mm" in pages.post("/tasks/ct-lung/protocol/", typed, follow=True).text
    refused = pages.post("/tasks/ct-lung/protocol/", typed | {"thickest_slice_mm": "1"}).text
    assert "thicker than the thickest" in refused
    assert 'value="1.25"' in refused


def test_rest_changes_only_what_it_names_and_only_the_protocol(api_as, admin):
    api, address = api_as(admin), "/api/v1/tasks/ct-lung/"
    before = api.get(address).json()
    after = api.patch(address, {"thinnest_slice_mm": 1}, format="json").json()
    assert after == before | {"thinnest_slice_mm": 1}
    for change, reason in (
        ({"labels": ["a", "b"]}, "no such field"),
        ({"views": ["PA"]}, "does not apply"),
        ({"body_parts": ["TUMMY"]}, "no body part TUMMY"),
        ({"thickest_slice_mm": 0.5}, "thicker than the thickest"),
        ({"thickest_slice_mm": -1}, "greater than 0"),
    ):
        refusal = api.patch(address, change, format="json")
        assert (refusal.status_code, reason in refusal.text) == (400, True), change
    assert api.get(address).json() == after


@pytest.mark.django_db
def test_an_upgrade_gives_built_in_tasks_their_protocol_and_keeps_an_admins_changes():
    newer = {"views", "thinnest_slice_mm", "thickest_slice_mm"}
    for task in BUILT_IN_TASKS.values():
        Task.objects.filter(name=task.name).update(definition=task.model_dump(mode="json", exclude=newer))
    changed = BUILT_IN_TASKS["xray-findings"].model_copy(update={"views": (View.LATERAL,)})
    Task.objects.filter(name=changed.name).update(definition=changed.model_dump(mode="json"))
    registry = apps.get_app_config("registry")
    post_migrate.send(registry, app_config=registry, verbosity=0)
    for task in (BUILT_IN_TASKS | {changed.name: changed}).values():
        assert Task.objects.get(name=task.name).definition == task.model_dump(mode="json")
