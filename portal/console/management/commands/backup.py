from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from federation.errors import ConferraError


class Command(BaseCommand):
    help = "Save the portal's accounts, models, cases and audit log as one zip. The portal may be running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="the zip to create")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        from portal.console.backups.writing import write_backup

        lost = write_backup(file)
        print(f"Wrote {file}. It holds patients' images and the portal's secrets, and is not encrypted.")
        if lost:
            raise ConferraError(f"The home has lost these, so the backup lacks them too: {', '.join(lost)}")
