"""The files that hold images' pixels."""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils.crypto import salted_hmac

from federation.imaging.scan import Scan
from federation.imaging.storage import dump_scan, load_scan
from portal.cases.models import Image
from portal.storage import StoreUnavailableError, store


def save(image: Image, scan: Scan) -> None:
    store().write(image.path, dump_scan(scan))


def load(image: Image) -> Scan:
    return load_scan(store().read(image.path))


def discard(path: Path) -> None:
    """For a file that no row names. If the store is away, the sweep finds it later."""
    with suppress(StoreUnavailableError):
        store().unlink(path)


def pixel_digest(scan: Scan) -> str:
    """Keyed with the portal's secret, so that a copy of the database cannot be matched to an archive."""
    plain = hashlib.sha256(np.ascontiguousarray(scan.pixels).data).hexdigest()
    return salted_hmac("pixels", f"{scan.pixels.shape} {plain}", algorithm="sha256").hexdigest()


@receiver(post_delete, sender=Image)
def _remove_file(instance: Image, **kwargs: Any) -> None:
    transaction.on_commit(partial(discard, instance.path))
