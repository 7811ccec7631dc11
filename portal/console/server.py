"""The serving process: migrations, workers and the web server."""

import asyncio
import logging
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from django.conf import settings
from django.db import connection

from federation.errors import ConferraError
from federation.home import remove, sole_use
from portal.console.database import bring_up_to_date, mark_home, refuse_other_database
from portal.hospitals.models import Node
from portal.outages import outages
from portal.stores.joining import join_store
from portal.web.nudges import nudge
from portal.workers import Worker, start_workers


@contextmanager
def prepared_portal(*, serves: bool = True) -> Iterator[None]:
    """Holds this process's place in the portal, with the database up to date."""
    refuse_other_database()
    _allow_many_sockets()
    with _beside_others(serves) if settings.CLUSTER else _alone():
        # Warnings can quote values too, so they go through the log's formatter.
        logging.captureWarnings(True)
        # Django spools request bodies to the default temporary folder.
        tempfile.tempdir = settings.FILE_UPLOAD_TEMP_DIR
        yield


def _allow_many_sockets() -> None:
    """The usual limit of 1,024 open files is that of some 250 nodes."""
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@contextmanager
def _alone() -> Iterator[None]:
    with sole_use(settings.PORTAL_HOME, "portal"):
        bring_up_to_date()
        join_store()
        for interrupted in Path(settings.FILE_UPLOAD_TEMP_DIR).iterdir():
            remove(interrupted)
        Node.objects.update(hung_up=True)
        yield


@contextmanager
def _beside_others(serves: bool) -> Iterator[None]:
    from portal.cluster import presence, scratch

    bring_up_to_date()
    join_store()
    connection.close()
    presence.join(serves=serves)
    mark_home()
    Worker(scratch.remove_abandoned, idle_seconds=600, everywhere=True)
    with scratch.own_incoming():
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
        # portal/web/proxy.py reads them, more strictly.
        proxy_headers=False,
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
        nudge.attach()
        await server.serve([listener])

    def run() -> None:
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(serve())

    thread = threading.Thread(target=run, name="web", daemon=True)
    thread.start()
    outages.note_start()
    start_workers(all_jobs=not settings.CLUSTER)
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join(5)
