import io

from django.core.management import call_command

from tests.e2e.processes import finished


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", "--check", "--dry-run", stdout=io.StringIO())


def test_the_openapi_schema_is_valid_and_complete(db):
    schema = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=schema)
    for noun in ("cases", "runs", "hospitals", "tasks", "models"):
        assert f"/api/v1/{noun}/" in schema.getvalue()


def test_the_deployment_check_is_clean(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_URL", "https://conferra.example.org")
    assert "no issues (0 silenced)" in finished(tmp_path, "check", "--deploy").stdout
