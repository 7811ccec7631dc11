from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from federation.errors import ConferraError
from portal.console.server import prepared_portal
from portal.console.stopping import until_stopped
from portal.workers import start_workers


class Command(BaseCommand):
    help = "Work off the jobs of a portal on many machines: closing rounds, overlays and retention."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.CLUSTER:
            raise ConferraError(
                "A worker needs DATABASE_URL and REDIS_URL. On one machine, `conferra serve` does its jobs."
            )
        from portal.cluster.tasks import consume

        with until_stopped(), prepared_portal(serves=False):
            start_workers(all_jobs=True)
            consume(on_ready=lambda: print("The worker is ready.", flush=True))
