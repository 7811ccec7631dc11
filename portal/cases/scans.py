"""The files that hold images' pixels."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils.crypto import salted_hmac

from federation.home import write_whole
from federation.imaging.scan import Scan
from federation.imaging.storage import dump_scan, load_scan
from portal.cases.models import Image


def save(image: Image, scan: Scan) -> None:
    image.path.parent.mkdir(mode=0o700, exist_ok=True)
    write_whole(image.path, dump_scan(scan))


def load(image: Image) -> Scan:
    return load_scan(image.path.read_bytes())


def pixel_digest(scan: Scan) -> str:
    """Keyed with the portal's secret, so that a copy of the database cannot be matched to an archive."""
    plain = hashlib.sha256(np.ascontiguousarray(scan.pixels).data).hexdigest()
    return salted_hmac("pixels", f"{scan.pixels.shape} {plain}", algorithm="sha256").hexdigest()


@receiver(post_delete, sender=Image)
def _remove_file(instance: Image, **kwargs: Any) -> None:
    transaction.on_commit(partial(instance.path.unlink, missing_ok=True))
