"""Lists cost the same number of queries however long they are, and every page holds the right rows."""

import importlib

import pytest
from django.apps import apps
from django.core.paginator import Paginator
from django.db import connection
from django.test.utils import CaptureQueriesContext

from federation.models.opinion import Opinion, Status
from portal.accounts.models import Role, User
from portal.audit.log import record
from portal.audit.models import Action
from portal.cases.models import Case, this_week
from portal.cases.worklist import worklist
from portal.hospitals.models import Hospital, Node
from portal.runs import control
from portal.web.pages import LongPaginator

TASK = "xray-pneumonia"
OPINION = Opinion(status=Status.OPINION, label="pneumonia").model_dump(mode="json")


@pytest.fixture
def version(live_model):
    return live_model()


def new_case(version, hospital, **fields):
    fields = {"opinion_fields": OPINION, "is_synthetic": True} | fields
    return Case.objects.create(task_id=TASK, version=version, hospital=hospital, **fields)


def test_no_list_makes_a_query_for_each_row(version, clinician, admin, pages_as):
    def grow(names):
        for name in names:
            hospital = Hospital.objects.create(name=name)
            Node.objects.create(hospital=hospital, credential=name, public_keys={}, tasks=[TASK])
            User.objects.create(username=name, role=Role.CLINICIAN, hospital=hospital)
            record(None, Action.CREATED, hospital)
            for owner in (hospital, clinician.hospital):
                new_case(version, owner, reference="ward")

    def queries(browser, path):
        browser.get(path)
        with CaptureQueriesContext(connection) as made:
            assert browser.get(path, headers={"X-Background": "1"}).status_code == 200
        return len(made)

    grow("abc")
    run, admins, clinicians = control.start(version.card.plan), pages_as(admin), pages_as(clinician)
    both = [(admins, name) for name in ("hospitals/", "agreement/", f"runs/{run.id}/")]
    both += [(clinicians, "cases/"), (clinicians, "cases/?search=ward+pneumonia")]
    lists = [(browser, root + name) for browser, name in both for root in ("/", "/api/v1/")]
    lists += [(admins, path) for path in ("/dashboard/", "/people/", "/audit/", "/api/v1/runs/")]
    before = {path: queries(browser, path) for browser, path in lists}
    grow("defghi")
    run.hospitals.add(*Hospital.objects.filter(name__in="def"))
    assert {path: queries(browser, path) for browser, path in lists} == before


@pytest.mark.parametrize("order", ["urgency", "newest"])
def test_pages_read_from_either_end_are_those_read_from_the_front(version, clinician, order):
    for number in range(11):
        new_case(version, clinician.hospital, urgency=number % 3, agrees=[None, True][number % 2])
    cases = worklist(clinician, "", order)
    for size in (1, 3, 4, 11, 12):
        assert list(map(list, LongPaginator(cases, size))) == list(map(list, Paginator(cases, size)))
    assert list(LongPaginator(cases.none(), 3).get_page(5)) == []


def test_the_migration_derives_the_new_columns_of_earlier_cases(version, hospital):
    findings = {name: Opinion(status=Status.OPINION, label=name) for name in ("mass", "edema")}
    opinion = Opinion(status=Status.OPINION, label="mass", findings=findings).model_dump(mode="json")
    case = new_case(version, hospital, opinion_fields=opinion, diagnosis=["mass"], week="2001-01-01")
    importlib.import_module("portal.cases.migrations.0003_list_indexes").derive(apps, None)
    case.refresh_from_db()
    assert (case.week, case.status, case.label) == (this_week(), "opinion", "mass")
    assert case.matches == "agreed mass\ndisagreed edema"
