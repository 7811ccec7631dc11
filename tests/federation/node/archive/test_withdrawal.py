import zipfile
from pathlib import Path

import numpy as np
import pytest

from federation.data.synthetic import write_synthetic_set
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.node.archive import review, search, status, training, withdrawal
from federation.node.archive.folders import import_folder
from federation.node.archive.intake import take_in
from federation.node.archive.records import Outcome, SourceKind
from federation.node.archive.store import open_archive
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.node.state import open_ledger
from federation.plan import RunPlan
from federation.privacy.disclosure import Release
from federation.privacy.roll_call import Releases
from federation.privacy.salt import Salt
from federation.progress import no_progress
from federation.protocol import RefusalError
from tests.archived import XRAY, dicom, everything_in, pixels, png, write

OTHER_TASK = built_in_task("xray-tuberculosis")
FEATURES = np.full((1, 16), 1234.5, np.float32)


def send(archive, data, task=XRAY):
    return take_in(archive, task, data, SourceKind.DICOM, "PACS").outcome


def test_a_patient_leaves_every_task_the_disk_and_the_run_under_way(archive, node_home, begin_run):
    files = {"normal/Zzyzx.dcm": dicom(0, PatientID="P-007"), "normal/other.dcm": dicom(1)}
    theirs, other = samples = begin_run(files).samples
    export = write(node_home.with_name("Zzyzx export"), {"IM1": dicom(2, PatientID="p7")})
    import_folder(archive, OTHER_TASK, export)
    send(archive, png(0), OTHER_TASK)
    archive.cache.add_features([theirs.picture], "scores", FEATURES)
    training.record_use(archive, XRAY.name, 1, "hub", [other])
    training.record_use(archive, XRAY.name, 2, "hub", samples)
    picture = archive.cache.picture(theirs.picture)[100:104].tobytes()
    traces = [b"Zzyzx", pixels(0).tobytes(), pixels(2).tobytes(), picture, FEATURES.tobytes()]
    assert all(trace in everything_in(node_home) for trace in traces)
    assert withdrawal.preview(archive, theirs.patient).images == 3

    done = withdrawal.withdraw(archive, "P007")
    assert (done.images, [run.number for run in done.runs]) == (3, [2])
    assert withdrawal.past(archive) == [done] == [withdrawal.withdraw(archive, theirs.patient)]
    archive.cache.add_features([theirs.picture], "late", FEATURES)
    assert training.still_here(archive, samples) == [other]
    assert [training.lost_images(archive, XRAY.name, run, "hub") for run in (1, 2)] == [False, True]
    with pytest.raises(RefusalError):
        training.record_use(archive, XRAY.name, 2, "hub", samples)

    again = {"normal/Zzyzx.png": png(0), "normal/Zzyzx2.dcm": dicom(5, PatientID="P7")}
    assert begin_run(again).samples == [other]
    assert send(archive, dicom(6, PatientID="P7"), OTHER_TASK) is Outcome.WITHDRAWN
    assert not any(trace in everything_in(node_home) for trace in traces)


def test_a_tables_id_bars_the_tags_id_unless_others_share_it(archive, begin_run):
    files = {f"{seed}.dcm": dicom(seed, PatientID="ANON" if seed else "MRN9") for seed in range(3)}
    begin_run(files | {"labels.csv": "file,label,patient\n0,normal,A\n1,normal,B\n2,normal,C"})
    assert [withdrawal.withdraw(archive, name).images for name in "AB"] == [1, 1]
    assert [withdrawal.is_withdrawn(archive, name) for name in ("MRN9", "ANON")] == [True, False]
    assert len(begin_run().samples) == 1


def test_an_image_whose_row_comes_after_the_withdrawal_is_erased(archive, node_home, begin_run):
    table = "file,label,patient\na,normal,A\n"
    begin_run({"a.png": png(0), "Zzyzx.png": png(1), "labels.csv": table})
    review.set_label(archive, search.ids(archive, XRAY), 0)
    assert withdrawal.withdraw(archive, "B").images == 0
    assert len(begin_run({"labels.csv": table + "Zzyzx,normal,B"}).samples) == 1
    assert len(begin_run({"labels.csv": table}).samples) == 1
    assert withdrawal.past(archive)[0].images == 1
    assert b"Zzyzx" not in everything_in(node_home)
    assert "1 passed" in status.describe(archive, XRAY.name)


def test_a_patient_who_has_left_the_folder_is_still_traced_to_their_runs(archive, begin_run, films):
    samples = begin_run({f"normal/{seed}.dcm": dicom(seed) for seed in range(2)}).samples
    training.record_use(archive, XRAY.name, 4, "hub", samples)
    (films / "normal/0.dcm").unlink()
    begin_run()
    assert [run.number for run in withdrawal.withdraw(archive, "MRN00000").runs] == [4]


@pytest.mark.parametrize("data", [png(0), dicom(0)], ids=["png", "dicom"])
@pytest.mark.parametrize(("row", "images"), [("", 1), ("a,normal,corrected", 0)])
def test_an_id_finds_its_image_after_its_row_has_gone_but_not_once_corrected(
    archive, begin_run, data, row, images
):
    table = "file,label,patient\nb,normal,B\n"
    begin_run({"a": data, "b": png(1), "labels.csv": table + "a,normal,A"})
    begin_run({"labels.csv": table + row})
    assert withdrawal.withdraw(archive, "A").images == images


def test_a_stored_ledger_knows_its_patients_and_pictures_in_the_archive(node_home, films):
    node_home.mkdir()
    with zipfile.ZipFile(Path(__file__).parents[3] / "stored" / "format-2.zip") as stored:
        write(node_home, {"ledger.sqlite3": stored.read("hospital/ledger.sqlite3")})
    # The stored home's hospital had a share of these.
    write_synthetic_set(XRAY, films, 80, seed=0)
    samples = training.training_set(open_archive(), XRAY, films, no_progress).samples
    [release] = (ledger := open_ledger()).all(Release, XRAY.name).values()
    now = Releases(ledger, RunPlan(task=XRAY))._records(samples)
    assert len(release.records) > 10
    assert {r._replace(fold=0) for r in release.records} <= {r._replace(fold=0) for r in now}


def test_a_cache_from_before_the_archive_keeps_its_scores_but_no_patient_id(node_home, films):
    (node_home / "node").mkdir(parents=True)
    cache = Cache(node_home / "node" / "cache.sqlite3")
    [before] = read_folder(write(films, {"normal/a.dcm": dicom(3)}), XRAY, cache, no_progress).samples
    cache.add_features([before.picture], "scores", FEATURES)
    assert b"MRN00003" in everything_in(node_home)
    [after] = training.training_set(open_archive(), XRAY, films, no_progress).samples
    assert cache.features(after.picture, "scores") is not None
    assert b"MRN00003" not in everything_in(node_home)


def test_another_ledger_stops_training(begin_run):
    with (ledger := open_ledger()).transaction():
        ledger.put(Salt(key=b"of another home"))
    with pytest.raises(ConferraError, match="same backup"):
        begin_run({"normal/a.png": png(0)})


def test_an_image_that_is_sent_again_is_refused_with_or_without_its_id(archive, node_home):
    assert send(archive, dicom(0, PatientID="P7")) is Outcome.STORED
    withdrawal.withdraw(archive, "P7")
    for again in (dicom(0, PatientID="P7"), dicom(0, PatientID="renamed"), dicom(0, PatientID=""), png(0)):
        assert {send(archive, again, task) for task in (XRAY, OTHER_TASK)} == {Outcome.WITHDRAWN}
    assert pixels(0).tobytes() not in everything_in(node_home)


@pytest.mark.parametrize("told_by", ["tags", "table"])
def test_an_image_leaves_every_task_once_it_proves_to_be_a_withdrawn_patients(archive, begin_run, told_by):
    begin_run({"a.png": png(0), "b.png": png(1), "labels.csv": "file,label\na,normal\nb,normal"})
    send(archive, png(0), OTHER_TASK)
    withdrawal.withdraw(archive, "P7")
    if told_by == "tags":
        send(archive, dicom(0, PatientID="P7"))
    else:
        begin_run({"labels.csv": "file,label,patient\na,normal,P7\nb,normal,P8"})
    assert [search.count(archive, task) for task in (XRAY, OTHER_TASK)] == [1, 0]
    assert withdrawal.past(archive)[0].images == 2


def test_the_pixels_of_a_refused_image_are_refused_without_their_id(archive):
    withdrawal.withdraw(archive, "P7")
    assert {send(archive, data) for data in (dicom(0, PatientID="P7"), png(0))} == {Outcome.WITHDRAWN}
