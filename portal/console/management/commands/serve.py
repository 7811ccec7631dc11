import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connection, transaction

from federation.addresses import is_loopback
from federation.errors import ConferraError
from federation.home import write_whole
from portal.accounts.models import Role, User
from portal.console.server import listen, prepared_portal, serving
from portal.console.stopping import until_stopped, wait_for


class Command(BaseCommand):
    help = "Run the portal: migrate, serve and work off the jobs. The first start sets up an admin."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--cert", type=Path, help="serve HTTPS with this certificate (PEM)")
        parser.add_argument("--key", type=Path, help="the certificate's private key (PEM)")

    def handle(
        self, *args: Any, host: str, port: int, cert: Path | None, key: Path | None, **options: Any
    ) -> None:
        if not is_loopback(host) and not settings.PUBLIC_URL.startswith("https:"):
            raise ConferraError(
                "To serve other machines, set CONFERRA_URL to the portal's https:// address, and either pass "
                "--cert and --key or put a TLS proxy in front."
            )
        with until_stopped(), prepared_portal():
            listener = listen(host, port)
            with serving(listener, cert, key) as server:
                with transaction.atomic():
                    if not User.objects.filter(role=Role.ADMIN).exists():
                        _set_up_admin()
                connection.close()
                local = f"{'https' if cert else 'http'}://{host}:{listener.getsockname()[1]}"
                print(f"Conferra is at {settings.PUBLIC_URL or local}", flush=True)
                wait_for(server)


def _set_up_admin() -> None:
    password = User(username="admin", role=Role.ADMIN).reset_password()
    if sys.stdout.isatty():
        print(f"Log in as admin with the password {password}\nIt is not shown again.")
    else:
        # Under a service manager, what is printed ends up in a log.
        write_whole(file := settings.PORTAL_HOME / "first-password", f"{password}\n".encode())
        print(f"Log in as admin with the password in {file}, and then delete that file.")
