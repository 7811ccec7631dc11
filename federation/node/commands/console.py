"""The local web page."""

import argparse
from pathlib import Path

from federation.errors import ConferraError
from federation.node.console.address import DEFAULT_PORT, Address


def add_to(commands: argparse._SubParsersAction) -> None:
    console = commands.add_parser("console", help="serve the node's web page, and work until stopped")
    console.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s")
    console.add_argument("--host", default="127.0.0.1", help="any but this machine's loopback needs --cert")
    console.add_argument("--url", default="", help="the https address that people type")
    console.add_argument("--cert", type=Path, metavar="FILE", help="the TLS certificate (PEM)")
    console.add_argument("--key", type=Path, metavar="FILE", help="its key (PEM)")
    console.add_argument(
        "--idle-minutes", type=float, default=15, metavar="N", help="log out after this long; default: 15"
    )
    console.set_defaults(command=_console)
    commands.add_parser(
        "console-password", help="end the console's password and logins, and print a link to set a new one"
    ).set_defaults(command=_reset_password)


def _console(options: argparse.Namespace) -> None:
    address = Address(options.host, options.port, options.url, options.cert, options.key)
    if not 0 < options.idle_minutes <= 720:
        raise ConferraError("--idle-minutes is above 0 and at most 720.")
    from federation.node.console.password import Password, remember_url
    from federation.node.console.server import serving
    from federation.node.services import work_when_possible

    has_password = bool(Password.load().hashed)
    with serving(address, options.idle_minutes * 60) as url:
        remember_url(url)
        print(f"The console is at {url}/", flush=True)
        if not has_password:
            _reset_password(options)
        work_when_possible()


def _reset_password(options: argparse.Namespace) -> None:
    from federation.node.console.password import LINK_HOURS, new_link

    print(f"Set its password here. The link works once, within {LINK_HOURS} hours:\n{new_link()}", flush=True)
