"""Serves the console from threads that end with the process."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from waitress import create_server

from federation.errors import ConferraError
from federation.home import home, sole_use
from federation.node.console.address import Address
from federation.node.console.app import create_app
from federation.node.console.context import Console
from federation.node.console.logins import Logins
from federation.node.console.uploads import PIECE_BYTES, discard_all

#: Waitress reads a whole request before anyone has checked the login, so files come in pieces.
_LARGEST_REQUEST = PIECE_BYTES + 2**16


@contextmanager
def serving(address: Address, idle_seconds: float) -> Iterator[str]:
    """Gives the console's URL."""
    with sole_use(home("console"), "console"):
        discard_all()
        try:
            yield _start(address, idle_seconds).url
        finally:
            discard_all()


def _start(address: Address, idle_seconds: float) -> Address:
    tls = _tls_context(address) if address.cert else None
    listener = _listen(address.host, address.port)
    address = replace(address, port=listener.getsockname()[1])
    if tls:
        outer, listener = listener, _listen("127.0.0.1", 0)
        relay = _relay(outer, tls, listener.getsockname()[1])
        threading.Thread(target=asyncio.run, args=[relay], name="console-tls", daemon=True).start()
    # A page of thumbnails always queues.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        create_app(Console(address, Logins(idle_seconds))),
        sockets=[listener],
        threads=8,
        ident="Conferra",
        url_scheme="https" if address.is_secure else "http",
        max_request_body_size=_LARGEST_REQUEST,
        # What patients' files hold must not spill into the system's temporary folder.
        inbuf_overflow=_LARGEST_REQUEST,
        outbuf_overflow=2**30,
    )
    threading.Thread(target=server.run, name="console", daemon=True).start()
    return address


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConferraError(
            f"The console cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from error


def _tls_context(address: Address) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(str(address.cert), address.key, password="")
    except OSError as error:
        raise ConferraError(
            f"{address.cert} and {address.key} are not a PEM certificate and its key."
        ) from error
    return context


async def _relay(listener: socket.socket, tls: ssl.SSLContext, inner_port: int) -> None:
    """Waitress speaks no TLS, so this unwraps each connection and hands it on over loopback."""

    async def hand_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", inner_port)
        await asyncio.gather(_pour(reader, inner_writer), _pour(inner_reader, writer))

    await (await asyncio.start_server(hand_on, sock=listener, ssl=tls)).serve_forever()


async def _pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()
