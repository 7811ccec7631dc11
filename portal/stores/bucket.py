"""Files in an S3 bucket, which mirrors the home. Imported only when one is configured."""

import errno
import io
import math
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, NoReturn, cast

from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    EndpointConnectionError,
    ReadTimeoutError,
)
from django.conf import settings
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from federation.home import replacing
from portal.stores.base import Store, StoreUnavailableError
from portal.stores.cache import cached_copy
from portal.stores.options import BucketOptions

CHUNK_BYTES = 2**20
_SPARED_SECONDS = 1
#: The most that S3 takes in one request. A crash during an upload in parts would leave them in the bucket.
_SINGLE_UPLOAD_BYTES = 5 * 2**30


class _PrivateObjects(S3Storage):
    @cached_property
    def connection(self) -> Any:
        """One for all threads, since making one takes longer than a request. Its client is thread-safe."""
        return super().connection

    def url(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("A stored file has no address: the portal checks and logs every read.")


class _Link:
    """Turns boto3's errors into the store's. After a timeout, callers are spared their own for a moment."""

    def __init__(self) -> None:
        self._timed_out = -math.inf

    @contextmanager
    def used(self) -> Iterator[None]:
        if time.monotonic() - self._timed_out < _SPARED_SECONDS:
            raise StoreUnavailableError("it does not answer")
        try:
            yield
        except ClientError as error:
            if (code := error.response["Error"].get("Code")) == "NoSuchKey":
                raise FileNotFoundError(errno.ENOENT, "The bucket has no such file") from None
            raise StoreUnavailableError(f"it answers {code}") from error
        except (ConnectTimeoutError, ReadTimeoutError, EndpointConnectionError) as error:
            self._timed_out = time.monotonic()
            raise StoreUnavailableError("it does not answer") from error
        except (BotoCoreError, HTTPError) as error:
            raise StoreUnavailableError(type(error).__name__) from error


class _Download(io.RawIOBase):
    def __init__(self, body: IO[bytes], link: _Link) -> None:
        self._body, self._link = body, link

    def read(self, size: int = -1) -> bytes:
        with self._link.used():
            return self._body.read() if size < 0 else self._body.read(size)

    def close(self) -> None:
        self._body.close()
        super().close()


@contextmanager
def _nameless() -> Iterator[IO[bytes]]:
    """A file in no folder, so that it ends with this process however that ends. Its `name` opens it."""
    with (
        tempfile.TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as file,
        Path(f"/dev/fd/{file.fileno()}").open("r+b") as named,
    ):
        yield named


class Bucket(Store):
    def __init__(self, options: BucketOptions) -> None:
        self.options, self._link = options, _Link()
        self._objects = _PrivateObjects(
            endpoint_url=options.endpoint,
            bucket_name=options.bucket,
            region_name=options.region,
            access_key=options.access_key,
            secret_key=options.secret_key,
            security_token=None,
            session_profile=None,
            client_config=Config(
                s3={"addressing_style": "path"},
                # The mode "auto", which a machine's own settings may choose, asks the cloud where it is.
                defaults_mode="legacy",
                connect_timeout=3,
                # A deletion waits inside a transaction, and others wait 30 seconds for that.
                read_timeout=10,
                retries={"mode": "standard", "total_max_attempts": 2},
                max_pool_connections=64,
            ),
            transfer_config=TransferConfig(multipart_threshold=_SINGLE_UPLOAD_BYTES, use_threads=False),
        )
        self._client = self._objects.connection.meta.client

    def _key(self, path: Path) -> str:
        return (self.options.prefix / path.relative_to(settings.PORTAL_HOME.parent)).as_posix()

    def _upload(self, file: IO[bytes], path: Path) -> None:
        with self._link.used():
            self._objects.save(self._key(path), file)

    @contextmanager
    def writing(self, path: Path) -> Iterator[IO[bytes]]:
        with _nameless() as file:
            yield file
            file.flush()
            self._upload(file, path)

    def write(self, path: Path, data: bytes) -> None:
        self._upload(io.BytesIO(data), path)

    def add_file(self, written: Path, path: Path) -> None:
        with written.open("rb") as file:
            self._upload(file, path)

    def add_folder(self, written: Path, folder: Path, last: str) -> None:
        if not self.exists(folder / last):
            for path in sorted(written.iterdir(), key=lambda path: path.name == last):
                self.add_file(path, folder / path.name)

    def open(self, path: Path) -> tuple[IO[bytes], int]:
        with self._link.used():
            answer = self._client.get_object(Bucket=self.options.bucket, Key=self._key(path))
        return cast(IO[bytes], _Download(answer["Body"], self._link)), answer["ContentLength"]

    def _download(self, path: Path, file: IO[bytes]) -> None:
        stream, _ = self.open(path)
        with stream:
            shutil.copyfileobj(stream, file, CHUNK_BYTES)
        file.flush()

    @contextmanager
    def local(self, path: Path) -> Iterator[Path]:
        with _nameless() as file:
            self._download(path, file)
            file.seek(0)
            yield Path(file.name)

    def cached(self, path: Path) -> Path:
        # Versions and backbones are named by their contents.
        name = f"{path.parent.name}-{path.name}"
        fetch = partial(self._fetch, path)
        return cached_copy(settings.PORTAL_HOME / "cache", name, fetch, self.options.cache_bytes)

    def _fetch(self, path: Path, target: Path) -> None:
        copies = {file: target / file.name for file in self.children(path)} or {path: target}
        for stored, copy in copies.items():
            copy.parent.mkdir(mode=0o700, exist_ok=True)
            with replacing(copy) as file:
                self._download(stored, file)

    def exists(self, path: Path) -> bool:
        # A listing, since the answer to a HEAD does not tell an absent file from an absent bucket.
        key = self._key(path)
        first = next(self._pages(Prefix=key, MaxKeys=1)).get("Contents", ())
        return any(entry["Key"] == key for entry in first)

    def _pages(self, **query: Any) -> Iterator[dict[str, Any]]:
        with self._link.used():
            paginator = self._client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self.options.bucket, **query)

    def children(self, folder: Path) -> list[Path]:
        with self._link.used():
            folders, files = self._objects.listdir(self._key(folder))
        return [folder / name for name in (*folders, *files)]

    def older_than(self, folder: Path, seconds: float) -> Iterator[Path]:
        for page in self._pages(Prefix=f"{self._key(folder)}/", Delimiter="/"):
            now = parsedate_to_datetime(page["ResponseMetadata"]["HTTPHeaders"]["date"])
            for entry in page.get("Contents", ()):
                if (now - entry["LastModified"]).total_seconds() > seconds:
                    yield folder / entry["Key"].rpartition("/")[2]

    def remove(self, path: Path) -> None:
        key = self._key(path)
        inside = [each["Key"] for page in self._pages(Prefix=f"{key}/") for each in page.get("Contents", ())]
        # Some servers have real folders, and go on listing them when they are empty.
        folders = sorted({each.rpartition("/")[0] + "/" for each in inside}, reverse=True)
        with self._link.used():
            for each in [*inside, *folders, key]:
                self._objects.delete(each)

    def unlink(self, path: Path) -> None:
        with self._link.used():
            self._objects.delete(self._key(path))

    def keeps_deleted_files(self) -> bool | None:
        self.probe()
        # Some servers have no versions to tell of, and some keys may not ask.
        with self._link.used(), suppress(ClientError):
            return self._client.get_bucket_versioning(Bucket=self.options.bucket).get("Status") == "Enabled"
        return None
