import pytest

from federation.errors import ConferraError
from portal.cluster.configuration import database
from portal.environment import cluster

GOOD = {
    "DATABASE_URL": "postgresql://conferra:hush%2F@127.0.0.1/conferra?sslmode=require",
    "REDIS_URL": "redis://:hush@127.0.0.1:6379/0",
    "CONFERRA_SECRET_KEY": "hush" * 16,
}


@pytest.fixture
def configured(monkeypatch):
    def read(**changes):
        for name, value in (GOOD | changes).items():
            monkeypatch.setenv(name, value)
        return (found := cluster()) and database(found)

    return read


def test_with_neither_address_the_portal_is_one_machine(configured):
    assert configured(DATABASE_URL="", REDIS_URL=" ") is None


def test_the_address_keeps_its_password_and_options(configured):
    found = configured()
    assert (found["PASSWORD"], found["OPTIONS"]["sslmode"]) == ("hush/", "require")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", ""),
        ("DATABASE_URL", "mysql://conferra:hush@127.0.0.1/conferra"),
        ("DATABASE_URL", "postgresql://conferra:hush/@127.0.0.1/conferra"),
        ("DATABASE_URL", "postgresql://conferra:hush@127.0.0.1"),
        ("REDIS_URL", ""),
        ("REDIS_URL", "127.0.0.1:6379"),
        ("REDIS_URL", "redis://:hush@127.0.0.1/first"),
        ("CONFERRA_SECRET_KEY", "hush"),
        ("CONFERRA_DATABASE_CONNECTIONS", "many"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(configured, name, value):
    with pytest.raises(ConferraError, match=name) as refusal:
        configured(**{name: value})
    assert "hush" not in str(refusal.value)
