import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from federation.data.splits import fold_of
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.home import is_disk_full
from federation.node.archive import pictures, review, search, store, tasks, training
from federation.node.archive.intake import has_instance, take_in
from federation.node.archive.records import Outcome, SourceKind, State
from federation.node.archive.search import Query
from federation.progress import no_progress
from tests.archived import XRAY, dicom, everything_in, pixels, png
from tests.dicom_files import make_dicom

IDENTIFIED = {
    "PatientID": "MRN-77123",
    "PatientName": "Zzyzx^Test",
    "AccessionNumber": "ACC99871",
    "SOPInstanceUID": "1.2.826.99.1111",
    "SeriesInstanceUID": "1.2.826.99.2222",
    "StudyInstanceUID": "1.2.826.99.3333",
}


@pytest.fixture
def send(archive):
    return lambda data, task=XRAY: take_in(archive, task, data, SourceKind.DICOM, "PACS")


def test_an_image_is_found_by_identifiers_that_are_not_stored(archive, node_home, send):
    send(dicom(1))
    [image] = send(dicom(0, PatientAge="095Y", **IDENTIFIED)).images
    stored = everything_in(node_home).lower()
    for keyword, value in IDENTIFIED.items():
        assert value.lower().encode() not in stored
        assert search.ids(archive, XRAY, Query(text=f" {value} ")) == [image] * (keyword != "PatientName")
    assert search.ids(archive, XRAY, Query(text=search.image(archive, image).patient.upper())) == [image]
    assert has_instance(archive, XRAY, IDENTIFIED["SOPInstanceUID"])
    assert not has_instance(archive, XRAY, "")
    assert np.array_equal(pictures.scan(archive, image).pixels, pixels(0))

    assert training.samples_of(archive, XRAY) == []
    review.set_label(archive, [image], 1)
    [sample] = training.training_set(archive, XRAY, None, no_progress).samples
    assert (sample.fold, sample.values) == (fold_of("MRN-77123"), {"age": 90})


def test_the_same_pixels_or_instance_are_stored_once_whoever_sends_them_at_once(archive, node_home, send):
    with ThreadPoolExecutor(4) as senders:
        outcomes = [receipt.outcome for receipt in senders.map(send, [dicom(0, **IDENTIFIED)] * 6)]
    assert sorted(outcomes) == [Outcome.DUPLICATE] * 5 + [Outcome.STORED]
    assert send(png(0)).outcome is Outcome.DUPLICATE
    assert send(make_dicom(pixels(0) + 1, Modality="CR", **IDENTIFIED)).outcome is Outcome.DUPLICATE
    assert search.count(archive, XRAY) == len(list(node_home.glob("archive/copies/*/*"))) == 1


def test_a_later_copy_that_declares_burned_in_text_quarantines_the_image(archive, send):
    review.accept(archive, send(png(0)).images)
    assert send(dicom(0, BurnedInAnnotation="YES")).quarantined


def test_what_is_no_image_is_refused(archive, send):
    receipt = send(dicom(0)[:-100])
    assert (receipt.outcome, search.count(archive, XRAY)) == (Outcome.REFUSED, 0)
    assert "truncated" in receipt.reason


def test_a_full_disk_stores_nothing_and_loses_nothing(archive, send, begin_run, monkeypatch):
    with monkeypatch.context() as full:
        full.setattr(store, "RESERVE_BYTES", 2**62)
        assert send(dicom(0)).outcome is Outcome.DISK_FULL
        with pytest.raises(ConferraError) as raised:
            begin_run({"normal/a.png": png(1)})
    assert is_disk_full(raised.value)
    assert search.count(archive, XRAY) == 0
    assert send(dicom(0)).outcome is Outcome.STORED
    assert len(begin_run().samples) == 1


def test_a_series_is_paged_by_position(archive, send):
    task, axial = built_in_task("ct-lung"), {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "Modality": "CT"}
    top, bottom, middle = (
        send(dicom(z, SeriesInstanceUID="1.2.3", ImagePositionPatient=[0, 0, z], **axial), task).images[0]
        for z in (30, 10, 20)
    )
    send(dicom(4, **axial), task)
    series = Query(series=search.image(archive, top).series)
    assert search.ids(archive, task, series) == [bottom, middle, top]
    assert search.ids(archive, task, series, after=bottom, limit=1) == [middle]
    assert search.ids(archive, task, series, before=top) == [bottom, middle]


def test_frames_are_archived_apart_and_take_no_label_from_their_folder(archive, begin_run):
    volume = make_dicom(np.stack([pixels(1), pixels(2), pixels(1)]), Modality="CR", PatientID="P1")
    found = begin_run({"normal/a.png": png(0), "pneumonia/volume.dcm": volume})
    assert len(found.samples) == 1
    assert "3 frames" in found.skipped[0].reason
    _, second = search.find(archive, XRAY, Query(unlabelled=True))
    assert np.array_equal(pictures.scan(archive, second.id).pixels, pixels(2))
    review.set_label(archive, [second.id], 1)
    assert len(begin_run({"normal/b.png": png(3)}).samples) == 3


def test_a_changed_task_checks_images_again_and_labels_keep_their_meaning(archive, send):
    [chest], [knee] = send(dicom(0)).images, send(dicom(1, BodyPartExamined="KNEE")).images
    review.set_label(archive, [chest], XRAY.labels.index("pneumonia"))
    assert search.image(archive, knee).state is State.QUARANTINED
    tasks.register(archive, XRAY.model_copy(update={"body_parts": (), "labels": XRAY.labels[::-1]}))
    assert search.image(archive, knee).state is State.PASSED
    assert search.image(archive, chest).label == 0


def test_a_newer_archive_is_refused(archive):
    sqlite3.connect(archive.folder / "archive.sqlite3").execute("PRAGMA user_version = 99")
    with pytest.raises(ConferraError, match="newer"):
        store.Archive()
