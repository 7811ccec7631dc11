import socket
from contextlib import contextmanager
from dataclasses import replace

import pytest

from portal.stores.options import bucket_options
from tests.s3 import S3Server


@pytest.fixture(scope="session")
def s3():
    with S3Server() as server:
        yield server


@pytest.fixture
def new_home(settings, tmp_path_factory):
    """As on another machine."""

    def switch():
        settings.PORTAL_HOME = tmp_path_factory.mktemp("home") / "portal"
        (incoming := settings.PORTAL_HOME / "incoming").mkdir(parents=True)
        settings.FILE_UPLOAD_TEMP_DIR = str(incoming)
        environment.setenv("CONFERRA_HOME", str(settings.PORTAL_HOME.parent))
        return settings.PORTAL_HOME

    with pytest.MonkeyPatch.context() as environment:
        switch()
        yield switch


@pytest.fixture
def new_bucket(s3, settings, new_home):
    def switch():
        with pytest.MonkeyPatch.context() as environment:
            for name, value in s3.new_bucket().items():
                environment.setenv(name, value)
            settings.BUCKET = bucket_options()

    return switch


@pytest.fixture
def bucket(s3, new_bucket):
    new_bucket()
    return s3


@pytest.fixture
def outage(settings, monkeypatch):
    """While it lasts, the store's port refuses connections."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)

    @contextmanager
    def lasting():
        working = settings.BUCKET
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            settings.BUCKET = replace(working, endpoint=f"http://127.0.0.1:{deaf.getsockname()[1]}")
            yield
        settings.BUCKET = working

    return lasting
