"""The checks before a process starts: all must see the same files, and no other portal's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction

from federation.errors import ConferraError
from portal.cases.models import Image
from portal.console.models import FilesMark
from portal.registry.models import ModelVersion
from portal.storage import StoreUnavailableError, store
from portal.stores.base import Store
from portal.stores.disk import Disk

logger = logging.getLogger(__name__)

_ELSEWHERE = (
    "This portal's files are not in {place}. Give every process the same CONFERRA_S3_URL, "
    "or mount the same CONFERRA_HOME on every machine."
)
_FOREIGN = "The files in {place} belong to another portal's database. Use that one, or an empty place."


def mark_file() -> Path:
    return settings.PORTAL_HOME / "files-mark"


def lasting_files(place: Store) -> set[Path]:
    """The scans and the versions' folders."""
    folders = (settings.PORTAL_HOME / name for name in ("scans", "models"))
    return {path for folder in folders for path in place.children(folder) if not path.name.startswith(".")}


def join_store() -> None:
    if settings.BUCKET and lasting_files(Disk()):
        raise ConferraError("This home still holds scans or models. Run `conferra movefiles` first.")
    if settings.BUCKET or connection.vendor != "sqlite" or FilesMark.objects.exists():
        with explaining_outage():
            refuse_versioning()
            claim()


@contextmanager
def explaining_outage() -> Iterator[None]:
    """For a command, which cannot wait."""
    try:
        yield
    except StoreUnavailableError as error:
        raise ConferraError(
            f"{error.strerror} Check that the server is up, that the bucket in CONFERRA_S3_URL exists, "
            "and its keys and region."
        ) from error


def refuse_versioning() -> None:
    match store().keeps_deleted_files():
        case True:
            raise ConferraError(
                "The bucket has versioning on, so it would keep deleted scans and updates. "
                "Use a bucket without it."
            )
        case None:
            logger.warning("The bucket does not say whether its versioning is off. Make sure that it is.")


def claim(*, moving_from: Store | None = None) -> None:
    """The sweeps delete what the database does not name, so a store serves one database only."""
    place = {"place": f"the bucket {settings.BUCKET.bucket}" if settings.BUCKET else settings.PORTAL_HOME}
    # Committed before the file is written, so that a crash between the two is harmless.
    FilesMark.objects.get_or_create(id=1)
    with transaction.atomic():
        mark = FilesMark.objects.get()
        own, found = str(mark).encode(), _mark_in(store())
        if found not in (None, own):
            raise ConferraError(_FOREIGN.format(**place))
        if found is None:
            held, named = lasting_files(store()), _named_files()
            if held and not held & named:
                raise ConferraError(_FOREIGN.format(**place))
            source = moving_from or store()
            if _mark_in(source) != own if mark.is_in_store else named and not named & lasting_files(source):
                raise ConferraError(_ELSEWHERE.format(**place))
            store().write(mark_file(), own)
        FilesMark.objects.update(is_in_store=True)


def _mark_in(place: Store) -> bytes | None:
    return place.read(mark_file()) if place.exists(mark_file()) else None


def _named_files() -> set[Path]:
    return {image.path for image in Image.objects.only("id").iterator()} | {
        version.folder for version in ModelVersion.objects.only("id")
    }
