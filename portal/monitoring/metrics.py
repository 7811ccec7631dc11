"""`/metrics`, for Prometheus. It stands before the guard, which needs the database to know a sender."""

import hmac
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from asgiref.typing import ASGI3Application
from channels.db import database_sync_to_async
from django.conf import settings
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from federation.addresses import is_loopback
from portal.accounts.secrets import bearer_fingerprint, fingerprint
from portal.monitoring.answers import send_text
from portal.monitoring.gauges import by_label, gauges
from portal.monitoring.probes import CHECKS, passed
from portal.monitoring.totals import totals

logger = logging.getLogger(__name__)


class Metrics:
    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and scope["path"] == "/metrics" and _may_scrape(scope):
            # Afresh, since reading a database that has just gone would take half a minute.
            scrape = _Scrape(await passed(CHECKS, max_age=0))
            text = await database_sync_to_async(generate_latest, thread_sensitive=False)(scrape)
            await send_text(send, 200, text.decode(), CONTENT_TYPE_PLAIN_0_0_4)
        else:
            # Anyone else meets the rate limit, and the 404 of any unknown address.
            await self.application(scope, receive, send)


def _may_scrape(scope: Any) -> bool:
    if not settings.METRICS_TOKEN or not (scope["scheme"] == "https" or is_loopback(scope["client"][0])):
        return False
    authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
    return hmac.compare_digest(bearer_fingerprint(authorization) or "", fingerprint(settings.METRICS_TOKEN))


@dataclass
class _Scrape(Collector):
    """Leaves out what cannot be read, so that an outage shows which part is away."""

    passed: dict[str, bool]

    def collect(self) -> Iterator[Metric]:
        yield by_label(
            "conferra_check_passed", "1 if the answering process finds it well.", "check", self.passed
        )
        if self.passed["database"] and self.passed["migrations"]:
            yield from _while_readable(gauges())
        if self.passed["redis"]:
            yield from _while_readable(totals.families())


def _while_readable(metrics: Iterator[Metric]) -> Iterator[Metric]:
    """A service may have gone since its check passed."""
    try:
        yield from metrics
    except Exception:
        logger.exception("Some metrics cannot be read.")
