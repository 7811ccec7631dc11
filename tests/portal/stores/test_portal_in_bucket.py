"""The portal with its files in a bucket."""

import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from federation.errors import ConferraError
from portal.cases import jobs, readings, retention
from portal.cases.models import Case, Image, Region
from portal.console.backups.restoring import _move_in, _unpack
from portal.console.models import FilesMark
from portal.storage import StoreUnavailableError, store
from portal.stores.joining import join_store
from tests.portal.cases.uploads import drawn

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def api(api_as, clinician):
    return api_as(clinician)


@pytest.fixture
def send(api):
    return lambda: api.post(
        "/api/v1/cases/", {"image": SimpleUploadedFile("a", drawn()), "task": "xray-pneumonia"}
    )


def scans_in(s3):
    return {name for name in s3.names() if "/scans/" in name}


def test_a_case_outlasts_an_outage_and_then_goes_from_everywhere(
    bucket, new_home, live_model, api, send, outage, monkeypatch
):
    live_model()
    url = f"/api/v1/cases/{send().json()['id']}/"
    opinion, home = Region.objects.get().opinion_fields, new_home()
    pixels = f"{url}images/{Image.objects.get().id}/pixels/"
    Region.objects.update(opinion_fields=None)
    readings.forget()
    jobs.loaded(Case.objects.get().version)
    with outage():
        assert [each.status_code for each in (send(), api.get(pixels), api.delete(url))] == [503] * 3
        for _ in range(jobs.MAX_ATTEMPTS + 1):
            with pytest.raises(StoreUnavailableError):
                jobs.quick_job()
    while jobs.quick_job():
        pass
    assert Region.objects.get().opinion_fields == opinion and api.get(pixels).status_code == 200
    assert {path.parts[0] for path in files_in(home)} == {"cache"}

    store().write(home / "scans" / "arriving", b"")
    retention.sweep()
    assert len(scans_in(bucket)) == 2
    monkeypatch.setattr(retention, "GRACE", -retention.GRACE)
    retention.sweep()
    assert scans_in(bucket) == {f"portal/scans/{Image.objects.get().id.hex}"}
    assert api.delete(url).status_code == 204 and not scans_in(bucket)


def files_in(home):
    return [path.relative_to(home) for path in home.rglob("*") if path.is_file()]


def test_a_home_moves_into_a_bucket_and_its_backup_into_another(
    s3, new_home, new_bucket, live_model, send, settings, outage, tmp_path, monkeypatch
):
    # The trigger would outlive the test, and keep its rows for the next.
    monkeypatch.setattr("portal.console.database.forbid_changes", lambda: None)
    live_model()
    send()
    scan = Image.objects.get().path.read_bytes()
    new_bucket()
    with pytest.raises(ConferraError, match="movefiles"):
        join_store()
    with outage(), pytest.raises(ConferraError, match="unavailable"):
        call_command("movefiles")
    for _ in range(2):
        call_command("movefiles")
    join_store()
    assert {path.name for path in files_in(settings.PORTAL_HOME)} <= {"lock"}
    assert store().read(Image.objects.get().path) == scan

    call_command("backup", backup := tmp_path / "backup.zip")
    assert zipfile.ZipFile(backup).read(f"scans/{Image.objects.get().id.hex}") == scan
    moved = s3.names() - {"portal/files-mark"}
    new_home()
    with pytest.raises(ConferraError, match="bucket already holds"):
        call_command("restore", backup)
    new_bucket()
    _unpack(backup, staging := tmp_path / "staging")
    _move_in(staging)
    assert s3.names() == moved
    assert {path.name for path in files_in(settings.PORTAL_HOME)} <= {"lock", "secret-key", "portal.sqlite3"}


def test_a_process_that_sees_other_files_does_not_start(bucket, new_bucket, new_home, settings):
    join_store()
    own = settings.BUCKET
    new_home()
    join_store()
    new_bucket()
    for other in (settings.BUCKET, None):
        settings.BUCKET = other
        with pytest.raises(ConferraError, match="files are not in"):
            join_store()
    # A new database would sweep the first one's scans away.
    settings.BUCKET = own
    FilesMark.objects.all().delete()
    with pytest.raises(ConferraError, match="another portal"):
        join_store()
    store().unlink(settings.PORTAL_HOME / "files-mark")
    store().write(settings.PORTAL_HOME / "scans" / "theirs", b"")
    with pytest.raises(ConferraError, match="another portal"):
        join_store()


def test_a_bucket_that_keeps_versions_is_refused(bucket):
    bucket.client.put_bucket_versioning(Bucket=bucket.bucket, VersioningConfiguration={"Status": "Enabled"})
    with pytest.raises(ConferraError, match="versioning"):
        join_store()
