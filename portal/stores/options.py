"""The bucket's settings, from the environment."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from federation.addresses import checked_address
from federation.errors import ConferraError
from portal.environment import whole_number

_BUCKET_AND_PREFIX = re.compile(r"/([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/\w[\w.-]*)*)/?", re.ASCII)


@dataclass(frozen=True)
class BucketOptions:
    endpoint: str
    bucket: str
    prefix: str
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    region: str = "us-east-1"
    cache_bytes: int = 2**31


def bucket_options() -> BucketOptions | None:
    """The keys are required: without them boto3 would search the machine and its cloud for some."""
    names = [f"CONFERRA_S3_{name}" for name in ("URL", "ACCESS_KEY", "SECRET_KEY")]
    url, access_key, secret_key = values = [os.environ.get(name, "").strip() for name in names]
    if not any(values):
        return None
    if not all(values):
        raise ConferraError(f"S3 storage also needs {names[values.index('')]}.")
    if "@" in url or "?" in url or "#" in url:
        raise ConferraError("CONFERRA_S3_URL takes no keys and no options. They have variables of their own.")
    endpoint = checked_address(url)
    if not (place := _BUCKET_AND_PREFIX.fullmatch(urlsplit(url).path)):
        raise ConferraError(f"CONFERRA_S3_URL must end in the bucket's name, as in {endpoint}/conferra.")
    region = os.environ.get("CONFERRA_S3_REGION", "").strip() or BucketOptions.region
    if not re.fullmatch(r"[A-Za-z0-9]+(-[A-Za-z0-9]+)*", region):
        raise ConferraError(f"CONFERRA_S3_REGION must be a name such as eu-west-1, not {region!r}.")
    cache_bytes = whole_number("CONFERRA_S3_CACHE_MB", default=2048, least=1, most=2**20) * 2**20
    return BucketOptions(endpoint, place[1], place[2].strip("/"), access_key, secret_key, region, cache_bytes)
