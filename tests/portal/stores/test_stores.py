"""What the disk and the bucket both promise, and the bucket's settings and cache."""

import os
import tracemalloc
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from federation.errors import ConferraError
from federation.messages import encode
from portal.storage import StoreUnavailableError, store
from portal.stores.cache import cached_copy
from portal.stores.options import bucket_options


@pytest.fixture(params=["disk", "bucket"])
def folder(request, settings, new_home):
    if request.param == "bucket":
        request.getfixturevalue("bucket")
    return settings.PORTAL_HOME / "runs"


def test_files_come_back_and_go_without_their_neighbours(folder):
    for name in ("1/phase-1/a", "1/phase-10/a", "10/a"):
        store().write(folder / name, encode({name: torch.arange(3)}))
    assert set(store().children(folder)) == {folder / "1", folder / "10"}
    assert not store().exists(folder / "1") and not store().exists(folder / "1/phase-1/")
    mapped = store().tensors(folder / "1/phase-1/a")
    store().remove(folder / "1/phase-1")
    assert store().children(folder / "1") == [folder / "1/phase-10"]
    for _ in range(2):
        store().remove(folder / "1")
    assert mapped["1/phase-1/a"].tolist() == [0, 1, 2]
    assert store().exists(folder / "10/a") and store().children(folder / "1") == []
    for read in (store().read, store().tensors):
        with pytest.raises(FileNotFoundError):
            read(folder / "1/phase-1/a")
    assert list(store().older_than(folder / "10", 60)) == []
    assert list(store().older_than(folder / "10", -60)) == [folder / "10/a"]


def test_a_file_that_fails_its_check_replaces_nothing(folder):
    store().write(folder / "a", b"old")
    with pytest.raises(ConferraError), store().writing(folder / "a") as file:
        file.write(b"new")
        file.flush()
        assert Path(file.name).read_bytes() == b"new"
        raise ConferraError("Rejected.")
    assert store().read(folder / "a") == b"old" and store().children(folder) == [folder / "a"]


def test_a_large_file_passes_in_little_memory_and_has_no_name_on_the_disk(bucket, settings):
    path, piece = settings.PORTAL_HOME / "runs/update", os.urandom(2**20)
    store().write(path, b"")
    tracemalloc.start()
    with store().writing(path) as file:
        file.writelines([piece] * 24)
    with store().local(path) as copy:
        assert copy.stat().st_size == 24 * len(piece)
        assert not [each for each in settings.PORTAL_HOME.rglob("*") if each.is_file()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(piece)


def test_an_absent_bucket_is_an_outage_and_not_a_lost_file(bucket, settings):
    settings.BUCKET = replace(settings.BUCKET, bucket="absent")
    for ask in (store().read, store().exists, store().children):
        with pytest.raises(StoreUnavailableError, match="NoSuchBucket"):
            ask(settings.PORTAL_HOME / "scans/a")


def test_a_prefix_holds_everything(bucket, settings):
    settings.BUCKET = replace(settings.BUCKET, prefix="trial/a")
    store().write(settings.PORTAL_HOME / "scans/a", b"")
    assert bucket.names() == {"trial/a/portal/scans/a"}


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_in_use(tmp_path):
    def use(name, when=None):
        copy = cached_copy(tmp_path, name, lambda target: target.write_bytes(bytes(10)), most_bytes=25)
        os.utime(copy, when and (when, when))
        return "".join(sorted(path.name for path in tmp_path.glob("[!.]*")))

    assert [use("a", 2), use("b", 1), use("c"), use("d"), use("e")] == ["a", "ab", "ac", "cd", "cde"]


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("URL", "http://s3.example.org/conferra", "Plain HTTP"),
        ("URL", "https://s3.example.org", "bucket's name"),
        ("URL", "https://s3.example.org/conferra/../other", "bucket's name"),
        ("URL", "s3://conferra", "not an address"),
        ("URL", "https://key:hush@s3.example.org/conferra", "no keys"),
        ("SECRET_KEY", " ", "also needs CONFERRA_S3_SECRET_KEY"),
        ("REGION", "eu west", "REGION"),
        ("CACHE_MB", "2G", "whole number"),
    ],
)
def test_a_mistyped_setting_is_refused(monkeypatch, name, value, reason):
    good = {"URL": " https://s3.example.org/conferra/a/ ", "ACCESS_KEY": "k", "SECRET_KEY": "hush"}
    for each, written in good.items():
        monkeypatch.setenv(f"CONFERRA_S3_{each}", written)
    assert (bucket_options().bucket, bucket_options().prefix) == ("conferra", "a")
    monkeypatch.setenv(f"CONFERRA_S3_{name}", value)
    with pytest.raises(ConferraError, match=reason) as refusal:
        bucket_options()
    assert "hush" not in str(refusal.value)
