from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from federation.home import home


class Command(BaseCommand):
    help = "Restore a backup into an empty $CONFERRA_HOME."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a zip that `conferra backup` wrote")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        from portal.console.backups.restoring import restore_backup

        created = restore_backup(file)
        print(f"{home()} now holds the portal as it was at {created}. `conferra serve` starts it.")
