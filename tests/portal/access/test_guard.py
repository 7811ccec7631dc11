"""Straight into the ASGI application: no socket is opened."""

import httpx
import pytest
from asgiref.sync import async_to_sync

from federation import protocol
from federation.imaging.zips import MAX_FILES
from portal.asgi import application
from tests.portal.access.sockets import cookie_of
from tests.portal.nodes import ProtocolNode

pytestmark = pytest.mark.django_db(transaction=True)

MB = 2**20
VERSION = {protocol.VERSION_HEADER: protocol.VERSION}
FORM = {"Content-Type": "multipart/form-data; boundary=x"}
UPDATE = "/node/assignments/00000000-0000-0000-0000-000000000000/update"


@async_to_sync
async def call(path, headers=None, method="GET", content=None, scheme="https", address="192.0.2.1"):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(application, client=(address, 1))) as http:
        return await http.request(method, f"{scheme}://localhost{path}", headers=headers, content=content)


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize(
    ("scheme", "address", "status"),
    [("http", "192.0.2.1", 403), ("https", "192.0.2.1", 200), ("http", "127.0.0.1", 200)],
)
def test_plain_http_is_for_loopback_only(scheme, address, status):
    assert call("/static/base.css", scheme=scheme, address=address).status_code == status


def test_a_large_body_is_read_only_from_someone_who_may_send_it(pages_as, clinician, admin, hospital):
    def refusal_before_reading(path, headers, size):
        was_read = False

        async def body():
            nonlocal was_read
            was_read = True
            yield b""

        status = call(path, headers | {"Content-Length": str(size)}, "POST", body()).status_code
        return None if was_read else status

    token, node = bearer(clinician.issue_token("test")), bearer(ProtocolNode().join(hospital).credential)
    requests = [
        ("/login/", FORM, MB + 1, 413),
        ("/static/base.css", FORM, MB + 1, 413),
        ("/node/enrol", node, MB + 1, 413),
        ("/api/v1/cases/", FORM, MB + 1, 401),
        ("/api/v1/cases/", FORM | bearer("made-up") | {"Cookie": "sessionid=madeupmadeup"}, MB + 1, 401),
        ("/api/v1/cases/batch/", FORM | node, MB + 1, 401),
        ("/api/v1/cases/batch/", FORM | bearer(admin.issue_token("test")), MB + 1, 403),
        ("/api/v1/cases/", token | {"Content-Type": "application/json"}, MB + 1, 413),
        ("/api/v1/cases/", FORM | token, 513 * MB, None),
        ("/api/v1/cases/", FORM | token, 513 * MB + 1, 413),
        ("/api/v1/cases/batch/", FORM | cookie_of(pages_as(clinician)), 2048 * MB, None),
        ("/api/v1/cases/batch/", FORM | token, 2048 * MB + 1, 413),
        ("/api/v1/cases/batch/", FORM | token | {"Transfer-Encoding": "chunked"}, 1, 411),
        (UPDATE, {}, MB + 1, 401),
        (UPDATE, token, MB + 1, 401),
        (UPDATE, node, 2048 * MB, None),
    ]
    for path, headers, size, refusal in requests:
        assert refusal_before_reading(path, headers, size) == refusal, (path, headers, size)


def test_strangers_at_an_address_use_up_only_their_own_rate(settings, clinician, hospital):
    settings.REQUESTS_PER_MINUTE = settings.REQUESTS_PER_MINUTE | {"stranger": 3}
    answers = [call("/api/v1/tasks/", bearer(f"guess-{number}")) for number in range(4)]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 429]
    assert 1 <= int(answers[-1].headers["Retry-After"]) <= 60
    assert [call(f"/static/{name}").status_code for name in ("base.css", "absent.css")] == [200, 429]
    assert call("/login/", address="192.0.2.2").status_code == 200
    assert call("/api/v1/tasks/", bearer(clinician.issue_token("test"))).status_code == 200
    node = ProtocolNode().join(hospital)
    assert call("/node/work", bearer(node.credential) | VERSION).status_code == 200


def test_an_accounts_rate_spans_its_tokens_and_leaves_its_batch_alone(settings, clinician):
    assert settings.REQUESTS_PER_MINUTE["slices"] >= 2 * MAX_FILES
    settings.REQUESTS_PER_MINUTE = settings.REQUESTS_PER_MINUTE | {"account": 2}

    def three(method, path):
        return [
            call(path, FORM | bearer(clinician.issue_token("test")), method).status_code for _ in range(3)
        ]

    assert three("GET", "/api/v1/tasks/") == [200, 200, 429]
    assert three("POST", "/api/v1/cases/batch/") == [400, 400, 400]
