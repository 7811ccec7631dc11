import io
import json
import logging
import threading

import pytest
from django.db.migrations.recorder import MigrationRecorder

from federation.data.synthetic import draw, synthetic_png
from federation.errors import ConferraError
from portal.accounts import passwords
from portal.monitoring import checks, probes
from portal.monitoring.environment import metrics_token
from portal.web.logs import DiscreetFormatter
from tests.portal.access.test_guard import bearer, call
from tests.prometheus import SCRAPER, TOKEN, samples_in

pytestmark = pytest.mark.django_db(transaction=True)

# Built here, since the log does show the lines of source that an error passed through.
PATIENT = "Roe" + "^Jane"


@pytest.fixture(autouse=True)
def _monitored(settings, monkeypatch):
    settings.METRICS_TOKEN = TOKEN
    monkeypatch.setattr(probes, "FRESH_SECONDS", 0)
    monkeypatch.setattr(probes, "PATIENCE_SECONDS", 60)


def probed():
    answers = [call(path, scheme="http") for path in ("/health", "/health/ready/", "/health/live")]
    assert all(answer.text in ("ok\n", "unavailable\n") for answer in answers)
    return [answer.status_code for answer in answers]


def scraped():
    return samples_in(call("/metrics", SCRAPER))


def test_without_workers_the_portal_is_unhealthy_but_stays_in_service():
    assert probed() == [503, 200, 200]
    assert [key[1] for key, value in scraped().items() if "check" in key[0] and not value] == ["workers"]


def test_another_versions_database_or_a_lost_home_is_not_ready(settings, tmp_path):
    newer = MigrationRecorder.Migration.objects.create(app="cases", name="9999_later")
    try:
        assert probed() == [503, 503, 200]
    finally:
        newer.delete()
    assert probed()[1] == 200
    settings.FILE_UPLOAD_TEMP_DIR = str(tmp_path / "unmounted")
    assert probed() == [503, 503, 200]


def test_a_check_that_hangs_fails_and_is_not_started_again(monkeypatch):
    released, starts = threading.Event(), []

    class Hanging:
        def probe(self):
            starts.append(self)
            released.wait()

    monkeypatch.setattr(checks, "store", Hanging)
    monkeypatch.setattr(probes, "PATIENCE_SECONDS", 0.3)
    try:
        assert probed() == probed() == [503, 503, 200]
        assert len(starts) == 1
    finally:
        released.set()


def test_metrics_need_the_token_over_https_and_are_off_without_one(settings, admin, monkeypatch):
    for headers in {}, bearer("m" * 31), bearer(admin.issue_token("test")):
        assert call("/metrics", headers).status_code == 404
    assert call("/metrics", SCRAPER, scheme="http").status_code == 403
    assert call("/metrics", SCRAPER, scheme="http", address="127.0.0.1").status_code == 200
    settings.METRICS_TOKEN = ""
    assert call("/metrics", {"Authorization": "Bearer"}).status_code == 404
    monkeypatch.setenv("CONFERRA_METRICS_TOKEN", "short")
    with pytest.raises(ConferraError, match="32 characters"):
        metrics_token()


def test_nothing_that_a_sender_chooses_becomes_a_label():
    before = scraped()
    for number in range(3):
        call(f"/runs/{number}/?search={PATIENT}")
        call(f"/Roe{number}", method=f"ROE{number}")
        call(f"/static/Roe{number}")
    after = scraped()
    grown = {key: value - before.get(key, 0) for key, value in after.items()}
    (route,) = {key[2] for key in after if key[0] == "conferra_requests_total" and "/runs/<" in key[2]}
    assert grown["conferra_requests_total", "GET", route, "302"] == 3
    assert grown["conferra_requests_total", "OTHER", "(no route)", "404"] == 3
    assert grown["conferra_request_seconds_bucket", "+Inf", "GET", "/static/"] == 3
    assert "roe" not in str(after).lower()


def test_opinions_and_their_waiting_overlays_are_counted(live_model, api_as, clinician):
    live_model()
    before = scraped()
    image = io.BytesIO(synthetic_png(draw("xray-pneumonia", "normal", 901).pixels))
    case = api_as(clinician).post("/api/v1/cases/", {"task": "xray-pneumonia", "image": image}).json()
    after = scraped()
    for key in ("conferra_opinions_total", case["status"]), ("conferra_opinion_seconds_count",):
        assert after[key] == before.get(key, 0) + 1
    assert after["conferra_queue_depth", "overlays"] > before["conferra_queue_depth", "overlays"] == 0


def test_json_lines_tie_an_error_to_its_request_and_hold_no_value(monkeypatch, caplog):
    def fail(self, uidb64):
        raise ValueError(PATIENT)

    monkeypatch.setattr(passwords.UseLink, "get_user", fail)
    caplog.set_level(logging.INFO, "portal.monitoring.requests")
    caplog.handler.setFormatter(DiscreetFormatter(as_json=True))
    answer = call(f"/password/MQ/secret-link/?search={PATIENT}", {"X-Request-ID": PATIENT})
    error, request = map(json.loads, caplog.text.splitlines())
    assert error["request_id"] == request["request_id"] == answer.headers["X-Request-ID"]
    assert error["error"].startswith("ValueError\n")
    assert (request["route"], request["status"]) == ("/password/<uidb64>/<token>/", 500)
    assert "Roe" not in caplog.text and "secret-link" not in caplog.text
