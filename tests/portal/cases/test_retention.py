import os
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.utils import timezone

from portal.cases import agreement, retention
from portal.cases.models import Case, Image, Overlay, Region
from tests.portal.cases.uploads import drawn

pytestmark = pytest.mark.django_db(transaction=True)


def test_deleting_leaves_no_row_file_or_trace_in_the_database(live_model, api, send, work, scan_folder):
    live_model()
    case_id = send(drawn(), reference="a-telling-reference").json()["id"]
    work()
    assert api.delete(f"/api/v1/cases/{case_id}/").status_code == 204
    assert not any(model.objects.exists() for model in (Case, Image, Region, Overlay))
    assert not any(scan_folder.iterdir())
    database = Path(connection.settings_dict["NAME"])
    for path in (database, Path(f"{database}-wal")):
        assert b"a-telling-reference" not in path.read_bytes()


def test_expired_cases_go_and_their_counts_stay(live_model, send, settings, scan_folder):
    live_model()
    old, recent = (send(drawn()).json()["id"] for _ in range(2))
    for case_id, margin in ((old, 1), (recent, -1)):
        age = timedelta(days=settings.CASE_RETENTION_DAYS, minutes=margin)
        Case.objects.filter(id=case_id).update(created=timezone.now() - age, agrees=True)
    before = agreement.weeks()
    while retention.sweep():
        pass
    assert str(Case.objects.get().id) == recent
    assert list(scan_folder.iterdir()) == [Image.objects.get().path]
    assert agreement.weeks() == before


def test_files_left_by_a_crash_are_removed_but_not_an_upload_under_way(live_model, send, scan_folder):
    live_model()
    send(drawn())
    kept, left, arriving = Image.objects.get().path, scan_folder / "left", scan_folder / "arriving"
    left.touch()
    arriving.touch()
    for path in (kept, left):
        os.utime(path, (0, 0))
    retention.sweep()
    assert set(scan_folder.iterdir()) == {kept, arriving}
