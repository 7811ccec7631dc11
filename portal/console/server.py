"""The serving process: migrations, workers and the web server."""

import asyncio
import logging
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from federation.errors import ConferraError
from federation.home import remove, sole_use
from portal.audit.integrity import forbid_changes
from portal.console.database import refuse_newer
from portal.hospitals.models import Node
from portal.web.sockets import nudge
from portal.workers import start_workers


@contextmanager
def prepared_portal() -> Iterator[None]:
    """Holds the home for this process alone, with its database up to date."""
    with sole_use(settings.PORTAL_HOME, "portal"):
        refuse_newer(MigrationRecorder(connection).applied_migrations())
        call_command("migrate", verbosity=0, skip_checks=True)
        forbid_changes()
        # Warnings can quote values too, so they go through the log's formatter.
        logging.captureWarnings(True)
        # Django spools request bodies to the default temporary folder.
        tempfile.tempdir = settings.FILE_UPLOAD_TEMP_DIR
        for interrupted in Path(settings.FILE_UPLOAD_TEMP_DIR).iterdir():
            remove(interrupted)
        Node.objects.update(hung_up=True)
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ConferraError(
            f"Cannot listen on {host} port {port}: {error}. Choose another with --port."
        ) from error


@contextmanager
def serving(
    listener: socket.socket, cert: Path | None = None, key: Path | None = None
) -> Iterator[threading.Thread]:
    """Serve on a thread, which leaves signals to the caller."""
    from portal.asgi import application

    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        # Addresses hold search terms and password links.
        access_log=False,
        server_header=False,
        ssl_certfile=cert,
        ssl_keyfile=key,
        ws_max_size=2**16,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        raise ConferraError(f"The certificate or its key cannot be used: {error}.") from error
    server = uvicorn.Server(config)

    async def serve() -> None:
        nudge.loop = asyncio.get_running_loop()
        await server.serve([listener])

    def run() -> None:
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(serve())

    thread = threading.Thread(target=run, name="web", daemon=True)
    thread.start()
    start_workers()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join(5)
