import asyncio
import io

import httpx
import pytest
from django.core.management import call_command

from portal.asgi import application


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", "--check", "--dry-run", stdout=io.StringIO())


def test_the_openapi_schema_is_valid_and_complete(db):
    schema = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=schema)
    for noun in ("cases", "runs", "hospitals", "tasks", "models"):
        assert f"/api/v1/{noun}/" in schema.getvalue()


def call(address, client, **options):
    """Straight into the ASGI application: no socket is opened."""

    async def request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application, client=(client, 1))) as http:
            return await http.request("POST" if options else "GET", address, **options)

    return asyncio.run(request())


@pytest.mark.parametrize(
    ("scheme", "client", "status"),
    [("http", "192.0.2.1", 403), ("https", "192.0.2.1", 200), ("http", "127.0.0.1", 200)],
)
def test_plain_http_is_for_loopback_only(scheme, client, status):
    assert call(f"{scheme}://localhost/static/base.css", client).status_code == status


def test_a_large_body_is_refused_before_it_is_read():
    assert call("http://localhost/login/", "127.0.0.1", content=bytes(2**20 + 1)).status_code == 413
