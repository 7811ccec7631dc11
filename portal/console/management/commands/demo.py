from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from federation.data.public import PUBLIC_SETS
from federation.errors import ConferraError
from federation.plan import ArchitectureName
from portal.console.stopping import until_stopped


class Command(BaseCommand):
    help = "Run the portal with real nodes on this machine, train a model and make it live."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--data", type=Path, metavar="DIR", help="split this folder among the hospitals")
        source.add_argument("--public", choices=list(PUBLIC_SETS), help="download a public set and use that")
        parser.add_argument("--task", help="the task of --data, or the one synthetic task to draw")
        parser.add_argument("--hospitals", type=int, default=4, metavar="N")
        parser.add_argument("--architecture", choices=list(map(str, ArchitectureName)), default="dinov2-s")
        parser.add_argument(
            "--port", type=int, metavar="P", help="default: the last one, else 8000; 0: any free"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from portal.console.demo.show import MAX_HOSPITALS, run_demo
        from portal.console.demo.sources import sources_for

        if settings.CLUSTER:
            raise ConferraError("The demo runs on one machine. Unset DATABASE_URL and REDIS_URL.")
        if not 1 <= options["hospitals"] <= MAX_HOSPITALS:
            raise ConferraError(
                f"The demo runs 1 to {MAX_HOSPITALS} hospitals. For more, use `conferra simulate`."
            )
        with until_stopped():
            sources = sources_for(options["data"], options["public"], options["task"])
            run_demo(
                sources, options["hospitals"], ArchitectureName(options["architecture"]), options["port"]
            )
