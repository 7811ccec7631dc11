"""The files that the portal's processes share: scans, model versions, graphs, samples and runs' tensors.

All code reaches them through `store()`; `portal/stores/base.py` describes its methods.
"""

from functools import cache

from django.conf import settings

from federation.errors import ConferraError
from portal.stores.base import Store, StoreUnavailableError
from portal.stores.disk import Disk
from portal.stores.options import BucketOptions

__all__ = ["StoreUnavailableError", "store"]


def store() -> Store:
    return _store_for(settings.BUCKET)


@cache
def _store_for(options: BucketOptions | None) -> Store:
    if options is None:
        return Disk()
    try:
        from portal.stores.bucket import Bucket
    except ModuleNotFoundError as error:
        raise ConferraError("CONFERRA_S3_URL needs more packages: install conferra[cluster].") from error
    return Bucket(options)
