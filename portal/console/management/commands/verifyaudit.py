import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management import BaseCommand

from portal.audit.integrity import verify
from portal.console.database import require_database


def head(written: str) -> str:
    if not re.fullmatch(r"[0-9]+:[0-9a-f]{64}", written):
        raise ArgumentTypeError("give a head as an earlier check printed it: NUMBER:DIGEST")
    return written


class Command(BaseCommand):
    help = "Check the audit log's hash chain, and print its head to keep elsewhere."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--since", type=head, metavar="HEAD", help="an earlier head that the log must hold"
        )

    def handle(self, *args: Any, since: str | None, **options: Any) -> None:
        require_database()
        last = verify(since or "")
        print(f"The chain is unbroken. Its head is {last}" if last else "The audit log is empty.")
