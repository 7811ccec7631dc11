import sqlite3
from contextlib import closing

import pytest
from django.db import connection
from django.test import Client
from rest_framework.test import APIClient

from federation.models.bundle import load_bundle
from portal.accounts.models import Role, User
from portal.hospitals.models import Hospital
from portal.outages import outages
from portal.registry import versions
from portal.web.rates import limiter


@pytest.fixture(autouse=True)
def _fresh_rate_counts():
    limiter.storage.reset()


@pytest.fixture
def hospital(db):
    return Hospital.objects.create(name="Hospital A")


@pytest.fixture
def other_hospital(db):
    return Hospital.objects.create(name="Hospital B")


@pytest.fixture
def admin(db):
    return User.objects.create(username="admin", role=Role.ADMIN)


@pytest.fixture
def clinician(hospital):
    return User.objects.create(username="clinician", role=Role.CLINICIAN, hospital=hospital)


@pytest.fixture
def other_clinician(other_hospital):
    return User.objects.create(username="other_clinician", role=Role.CLINICIAN, hospital=other_hospital)


@pytest.fixture
def operator(hospital):
    return User.objects.create(username="operator", role=Role.OPERATOR, hospital=hospital)


@pytest.fixture
def api_as():
    """A REST client with a real token of the given user."""

    def client(user):
        return APIClient(headers={"Authorization": f"Bearer {user.issue_token('test')}"})

    return client


@pytest.fixture
def pages_as():
    def client(user):
        browser = Client()
        browser.force_login(user)
        return browser

    return client


@pytest.fixture
def live_model(db, synthetic_model):
    """Makes a model live that was trained on drawn images, and returns its version."""

    def make(task_name="xray-pneumonia"):
        version = versions.register(load_bundle(synthetic_model(task_name))[1])
        versions.make_live(version)
        return version

    return make


@pytest.fixture(autouse=True)
def no_earlier_outage():
    yield
    outages.__init__()


@pytest.fixture
def fail_as_full():
    """Raises what Django does when SQLite has no room."""

    def fail(*arguments, **options):
        with closing(sqlite3.connect(":memory:")) as tiny, connection.wrap_database_errors:
            tiny.executescript("PRAGMA max_page_count = 1; CREATE TABLE one_too_many (id)")

    return fail
