"""What can go wrong in a backup. tests/e2e/access/test_backup.py restores a whole one."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from federation.errors import ConferraError
from portal.cases.models import Case, Image
from portal.console.backups import writing
from tests.portal.cases.uploads import drawn

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup.zip"


@pytest.fixture
def image(live_model, api_as, clinician):
    live_model()
    upload = {"image": SimpleUploadedFile("a", drawn()), "task": "xray-pneumonia"}
    api_as(clinician).post("/api/v1/cases/", upload)
    yield Image.objects.get()
    Case.objects.all().delete()


@pytest.fixture
def empty_home(settings, tmp_path):
    def switch():
        settings.PORTAL_HOME = tmp_path / "portal"
        settings.PORTAL_HOME.mkdir()
        return settings.PORTAL_HOME

    return switch


def test_a_backup_holds_no_login_and_replaces_no_file(backup, pages_as, admin):
    key = pages_as(admin).cookies["sessionid"].value
    call_command("backup", backup)
    database = zipfile.ZipFile(backup).read("portal.sqlite3")
    assert b"admin" in database and key.encode() not in database
    for target, reason in (
        (backup, "exists already"),
        (backup.parent / "absent" / "b.zip", "cannot be written"),
    ):
        with pytest.raises(ConferraError, match=reason):
            call_command("backup", target)
    assert list(backup.parent.iterdir()) == [backup]


def test_a_case_that_is_deleted_during_a_backup_is_not_in_it(backup, image, monkeypatch):
    copy = writing._copy

    def delete_first(archive, name):
        Case.objects.all().delete()
        return copy(archive, name)

    monkeypatch.setattr(writing, "_copy", delete_first)
    call_command("backup", backup)
    assert image.id.hex.encode() not in zipfile.ZipFile(backup).read("portal.sqlite3")


def test_a_lost_file_is_reported_and_the_rest_is_saved(backup, image):
    image.path.unlink()
    with pytest.raises(ConferraError, match=image.id.hex):
        call_command("backup", backup)
    assert "portal.sqlite3" in zipfile.ZipFile(backup).namelist()


@pytest.mark.parametrize("remains", ["portal.sqlite3", "scans/a"])
def test_restoring_overwrites_nothing(backup, empty_home, remains):
    call_command("backup", backup)
    file = empty_home() / remains
    file.parent.mkdir(exist_ok=True)
    file.write_text("kept")
    with pytest.raises(ConferraError, match="already holds a portal"):
        call_command("restore", backup)
    assert file.read_text() == "kept"


def rewrite(backup, name, content):
    files = {each: zipfile.ZipFile(backup).read(each) for each in zipfile.ZipFile(backup).namelist()}
    with zipfile.ZipFile(backup, "w") as archive:
        for each, data in (files | {name: content}).items():
            archive.writestr(each, data)


@pytest.mark.parametrize("fault", ["cut", "flipped", "newer format", "newer database"])
def test_a_bad_backup_leaves_the_home_empty(backup, empty_home, settings, fault):
    call_command("backup", backup)
    if fault == "cut":
        backup.write_bytes(backup.read_bytes()[:-100])
    elif fault == "flipped":
        backup.write_bytes(backup.read_bytes().replace(settings.SECRET_KEY[:8].encode(), b"########"))
    elif fault == "newer format":
        rewrite(backup, "backup.json", json.dumps({"format": 2}))
    else:
        file = backup.parent / zipfile.ZipFile(backup).extract("portal.sqlite3", backup.parent)
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("INSERT INTO django_migrations VALUES (999, 'cases', '9999_later', '')")
        rewrite(backup, "portal.sqlite3", file.read_bytes())
    home = empty_home()
    with pytest.raises(ConferraError, match="newer" if "newer" in fault else "damaged"):
        call_command("restore", backup)
    assert {path.name for path in home.iterdir()} <= {"lock"}
