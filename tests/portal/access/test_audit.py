import csv
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from federation.errors import ConferraError
from portal.audit.integrity import forbid_changes, verify
from portal.audit.log import record
from portal.audit.models import Action, Entry
from portal.cases import retention
from portal.cases.models import Case
from portal.hospitals.models import Hospital
from portal.runs.models import Run
from tests.portal.cases.uploads import drawn
from tests.portal.nodes import ProtocolNode

TASK = "xray-pneumonia"


def entries():
    return list(Entry.objects.exclude(action=Action.LOGGED_IN).values_list("actor", "action", "subject"))


def upload(api, **fields):
    return api.post("/api/v1/cases/", {"image": SimpleUploadedFile("a", drawn()), "task": TASK, **fields})


@pytest.fixture
def chain(db):
    for number in range(4):
        record(None, Action.STARTED, f"run {number}")
    return str(Entry.objects.last())


@async_to_sync
async def text_of(response):
    return b"".join([chunk async for chunk in response.streaming_content]).decode("utf-8-sig")


def test_a_cases_life_is_recorded_without_the_clinicians_words(live_model, api_as, clinician):
    live_model()
    api = api_as(clinician)
    case = upload(api, reference="Roe").json()["id"]
    for _ in range(3):
        api.get(f"/api/v1/cases/{case}/", headers={"X-Background": "1"})
    api.patch(f"/api/v1/cases/{case}/", {"note": "Roe coughs"})
    api.get(f"/api/v1/cases/{case}/pdf/")
    api.delete(f"/api/v1/cases/{case}/")
    actions = ["uploaded", "viewed", "changed", "exported", "deleted"]
    assert entries() == [("clinician", action, f"case {case}") for action in actions]
    assert "Roe" not in str(list(Entry.objects.values()))


def test_a_later_look_and_the_expiry_are_recorded(live_model, api_as, pages_as, clinician):
    live_model()
    case = upload(api_as(clinician)).json()["id"]
    pages_as(clinician).get(f"/cases/{case}/")
    Entry.objects.update(time=timezone.now() - timedelta(minutes=11))
    pages_as(clinician).get(f"/cases/{case}/")
    Case.objects.update(created=timezone.now() - timedelta(days=91))
    retention.sweep()
    assert [entry[:2] for entry in entries()[1:]] == [("clinician", "viewed")] * 2 + [("(portal)", "deleted")]


@pytest.mark.parametrize("through_pages", [False, True])
def test_what_an_admin_does_is_recorded(through_pages, live_model, api_as, pages_as, admin):
    client, root = (pages_as(admin), "") if through_pages else (api_as(admin), "/api/v1")
    version = live_model()
    client.post(f"{root}/hospitals/", {"name": "Hospital E"})
    hospital = Hospital.objects.get()
    ProtocolNode().join(hospital)
    client.post(f"{root}/runs/{'new/' * through_pages}", {"task": TASK, "architecture": "mobilenet"})
    run = Run.objects.get()
    for path in (
        f"runs/{run.id}/cancel",
        f"runs/{run.id}/pause",
        f"tasks/{TASK}/roll-back",
        f"models/{version.id}/make-live",
        f"hospitals/{hospital.id}/revoke",
    ):
        client.post(f"{root}/{path}/")
    assert entries() == [
        ("admin", "created", f"hospital {hospital.id}"),
        ("admin", "issued", f"hospital {hospital.id}"),
        ("(node)", "created", f"hospital {hospital.id}"),
        ("admin", "started", f"run {run.id}"),
        ("admin", "changed", f"run {run.id}"),
        ("admin", "rolled back", f"task {TASK}"),
        ("admin", "promoted", f"model version {version.id}"),
        ("admin", "revoked", f"hospital {hospital.id}"),
    ]


def test_the_database_refuses_to_change_an_entry(chain):
    forbid_changes()
    for change in (lambda: Entry.objects.update(actor="other"), Entry.objects.all().delete):
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            change()
    record(None, Action.STARTED, "run 5")
    assert verify(chain).number == 5


@pytest.mark.parametrize("field", ["time", "actor", "address", "action", "subject", "detail", "digest"])
def test_a_changed_entry_is_found(chain, field):
    Entry.objects.filter(number=2).update(**{field: timezone.now() if field == "time" else "other"})
    with pytest.raises(ConferraError, match=r"Entry 2 .* changed"):
        call_command("verifyaudit")


def test_a_removed_entry_is_found(chain):
    Entry.objects.filter(number=3).delete()
    with pytest.raises(ConferraError, match=r"Entry 3 .* missing"):
        call_command("verifyaudit")


def test_an_earlier_head_exposes_a_rewritten_end(chain, capsys):
    call_command("verifyaudit", "--since", chain)
    assert chain in capsys.readouterr().out
    Entry.objects.last().delete()
    record(None, Action.STARTED, "another run")
    with pytest.raises(ConferraError, match="cut short or rewritten"):
        call_command("verifyaudit", "--since", chain)


@pytest.mark.django_db(transaction=True)
def test_writers_at_the_same_time_make_one_chain():
    def write(number):
        record(None, Action.STARTED, f"run {number}")
        connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(30)))
    assert verify().number == 30


def test_the_page_finds_a_case_by_its_short_name(chain, pages_as, admin):
    case = Case()
    record(None, Action.EXPORTED, case)
    page = pages_as(admin).get("/audit/", {"search": str(case), "action": "exported"})
    assert [entry.subject for entry in page.context["page"]] == [f"case {case.id}"]


def test_text_stays_text_in_a_spreadsheet(pages_as, admin):
    cells = {
        "=1+1": "'=1+1",
        "@SUM(A1)": "'@SUM(A1)",
        "\t-2": "'\t'-2",
        "007": "'007",
        "a;=1+1": "a;'=1+1",
        'Hôpital "Nord", Lyon': 'Hôpital "Nord", Lyon',
    }
    for text in cells:
        record(None, Action.CREATED, text, text, actor=text)
    export = text_of(pages_as(admin).get("/audit/export/", {"action": "created"}))
    rows = [(row["actor"], row["subject"], row["detail"]) for row in csv.DictReader(io.StringIO(export))]
    assert rows == [(cell,) * 3 for cell in cells.values()]
    assert entries()[-1] == ("admin", "exported", "audit log")
