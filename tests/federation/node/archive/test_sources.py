import errno
import os
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from federation.data.acquisition import View
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.node import definitions
from federation.node.archive import batches, folders, review, search, sources, tasks, training, watching, zips
from federation.node.archive.records import CONFLICT, Origin
from federation.node.archive.search import Query
from federation.node.archive.sources import Trouble
from federation.node.archive.store import Archive
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.node.state import NodeState
from federation.privacy.salt import salted
from federation.progress import no_progress
from tests.archived import XRAY, dicom, everything_in, pixels, png, write
from tests.dicom_files import make_dicom
from tests.e2e.processes import NODE, Process, finished, wait_for

TABLED = {
    "a.dcm": dicom(0, PatientAge="018M", PatientSex="M"),
    "b.dcm": dicom(1, PatientAge="045Y"),
    "sub/c.png": png(2),
    "rowless.png": png(3),
    "labels.csv": "file,label,patient,age\na.dcm,normal,P1,\nb.dcm,pneumonia,p01,412\nc,normal,P2,61\n"
    "absent.png,normal,P3,",
}
FOLDERS = {
    "xray-pneumonia": TABLED,
    "xray-findings": {"mass,effusion/a.png": png(0), "no finding/b.dcm": dicom(1)},
    "ct-tumour-boxes": {
        **{f"images/{seed}.png": png(seed) for seed in range(3)},
        "labels/0.txt": "0 .4 .5 .1 .3",
        "labels/1.txt": "",
    },
    "ct-nsclc-progression": {
        **{f"progression/{name}.png": png(0) for name in ("left", "right")},
        "progression/unboxed.png": png(1),
        "labels/left.txt": "0 .25 .5 .5 .5",
        "labels/right.txt": "0 .75 .5 .5 .5",
    },
}


def described(samples, patient=lambda name: name):
    return {
        sample.picture: (
            (patient(sample.patient), sample.fold, sample.has_patient_id),
            (sample.entry.label, sample.entry.findings, sample.values, sample.boxes, sample.boxes_known),
        )
        for sample in samples
    }


def without_archive(archive, folder, task):
    try:
        samples = read_folder(folder, task, Cache(folder.with_name("cache")), no_progress).samples
    except ConferraError:
        samples = []
    return described(samples, lambda name: salted(archive.salt, name))


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            packed.writestr(name, data)
    return path


@pytest.mark.parametrize("kind", ["watched", "zip"])
@pytest.mark.parametrize("task_name", FOLDERS)
def test_a_folder_or_its_zip_trains_as_in_a_simulation(archive, films, tmp_path, task_name, kind):
    task, files = built_in_task(task_name), FOLDERS[task_name]
    expected = without_archive(archive, write(films, files), task)
    if kind == "zip":
        inside = {f"export/{name}".replace("/", "\\"): data for name, data in files.items()}
        zips.import_zip(archive, task, zipped(tmp_path / "export.zip", inside))
    found = training.training_set(archive, task, films if kind == "watched" else None, no_progress)
    assert len(expected) >= 2
    assert described(found.samples) == expected


@settings(max_examples=12)
@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.integers(0, 3), min_size=1), max_size=5))
def test_the_archive_follows_any_sequence_of_folders(tmp_path_factory, states):
    films = tmp_path_factory.mktemp("node") / "films"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONFERRA_HOME", str(films.with_name("home")))
        archive, before = Archive(), {}
        for step, state in enumerate(states):
            now = {f"{XRAY.labels[name > 'c']}/{name}.png": png(seed) for name, seed in state.items()}
            for name in before.keys() - now.keys():
                (films / name).unlink()
            for name, data in now.items() - before.items():
                os.utime(write(films, {name: data}) / name, (step, step))
            folders.sync(archive, XRAY, films)
            assert described(training.samples_of(archive, XRAY)) == without_archive(archive, films, XRAY)
            before = now


def test_what_cannot_be_used_is_listed_until_it_is_mended(archive, begin_run, films):
    found = begin_run(TABLED | {"notes.doc": "text"})
    listed = {kind: [each.name for each in sources.problems(archive, XRAY.name, kind)] for kind in Trouble}
    assert listed == {
        Trouble.ROW_WITHOUT_IMAGE: ["labels.csv line 5"],
        Trouble.IMAGE_WITHOUT_LABEL: ["rowless.png"],
        Trouble.SKIPPED: ["notes.doc"],
        Trouble.NOTE: ["b.dcm"],
    }
    assert (len(found.skipped), len(found.notes)) == (3, 1)
    assert all((films / name).read_bytes() == data for name, data in TABLED.items() if name != "labels.csv")
    (films / "notes.doc").unlink()
    found = begin_run({"labels.csv": TABLED["labels.csv"].replace("absent", "rowless").replace("412", "41")})
    assert (len(found.samples), found.skipped, found.notes) == (4, [], [])


def test_only_new_files_are_read(begin_run, monkeypatch):
    begin_run(TABLED)
    monkeypatch.setattr(batches, "read", None)
    relabelled = begin_run({"labels.csv": TABLED["labels.csv"].replace("normal", "pneumonia")})
    assert {sample.entry.label for sample in relabelled.samples} == {1}
    monkeypatch.setattr(folders, "survey_folder", None)
    assert begin_run() == relabelled


def test_a_person_settles_conflicting_labels_and_their_label_outlasts_the_file(archive, begin_run, films):
    found = begin_run({"normal/a.png": png(0), "normal/b.png": png(1), "pneumonia/b.png": png(1)})
    [disputed] = search.find(archive, XRAY, Query(reason=CONFLICT))
    review.accept(archive, [disputed.id])
    assert begin_run().samples == found.samples
    review.set_label(archive, [disputed.id], 1)
    [*_, sample] = begin_run().samples
    archive.cache.add_features([sample.picture], "backbone", archive.cache.picture(sample.picture)[:1, :4])

    for label in XRAY.labels:
        (films / label / "b.png").unlink()
    assert begin_run().samples == found.samples
    assert archive.cache.features(sample.picture, "backbone") is None
    assert len(list(archive.folder.glob("copies/*/*"))) == 1
    begin_run({"normal/back.png": png(1)})
    back = search.image(archive, disputed.id)
    assert (back.label, back.origin, back.trains) == (1, Origin.PERSON, True)


def test_an_unmounted_share_or_a_broken_table_erases_nothing(archive, begin_run, films, tmp_path):
    before = begin_run(TABLED)
    write(films, {"labels.csv": 'file,label\n"a'})
    with pytest.raises(ConferraError, match="quotation"):
        begin_run()
    films.rename(tmp_path / "away")
    with pytest.raises(ConferraError, match="cannot be read"):
        begin_run()
    films.mkdir()
    with pytest.raises(ConferraError, match="not mounted"):
        begin_run()
    assert training.samples_of(archive, XRAY) == before.samples
    assert "not mounted" in sources.sources_of(archive, XRAY.name)[0].error
    (tmp_path / "away").replace(films)
    assert begin_run({"labels.csv": TABLED["labels.csv"]}) == before
    assert not sources.sources_of(archive, XRAY.name)[0].error


def test_the_watcher_takes_a_file_once_it_is_whole(archive, films, monkeypatch):
    for name, value in {"LEAST_PAUSE": 0.01, "PAUSE_FACTOR": 0, "QUIET_SECONDS": 3600}.items():
        monkeypatch.setattr(watching, name, value)
    write(films, {"normal/fresh.png": png(0), "normal/stalled.png": png(1)[:60]})
    os.utime(films / "normal/stalled.png", (1, 1))
    NodeState.new("https://hub.invalid").model_copy(update={"folders": {XRAY.name: films}}).save()
    definitions.remember([XRAY])
    with watching.watching_folders():
        wait_for(lambda: sources.count_problems(archive, XRAY.name, Trouble.SKIPPED), 20)
        os.utime(write(films, {"normal/stalled.png": png(1)}) / "normal/stalled.png", (2, 2))
        [image] = wait_for(lambda: search.find(archive, XRAY), 20)
    assert image.name == "normal/stalled.png"
    assert not sources.count_problems(archive, XRAY.name, Trouble.SKIPPED)


def test_a_deleted_cache_is_made_again(begin_run, archive):
    [sample] = begin_run({"normal/a.png": png(0)}).samples
    before = archive.cache.picture(sample.picture)
    archive.cache.erase([], all_but=True)
    assert begin_run().samples == [sample]
    assert (archive.cache.picture(sample.picture) == before).all()


def test_a_second_export_of_the_same_names_adds_to_the_first(archive, tmp_path):
    for seed in (0, 1, 0):
        zips.import_zip(archive, XRAY, zipped(tmp_path / "export.zip", {"normal/IM1": dicom(seed)}))
    assert search.counts(archive, XRAY).by_label == {"normal": 2, "pneumonia": 0}


def test_a_zip_leaves_no_table_behind_and_writes_nowhere_else(archive, node_home, tmp_path):
    files = {"a.png": png(0), "labels.csv": "file,label,patient\na,normal,MRN555", "../../../../x.txt": "x"}
    assert zips.import_zip(archive, XRAY, zipped(tmp_path / "export.zip", files)).passed == 1
    assert b"MRN555" not in everything_in(node_home)
    assert not list(tmp_path.rglob("x.txt"))


def test_a_workbook_is_not_taken_for_a_zip_of_images(archive, tmp_path):
    Workbook().save(tmp_path / "reports.xlsx")
    with pytest.raises(ConferraError, match="Office file"):
        zips.import_zip(archive, XRAY, tmp_path / "reports.xlsx")


def test_a_name_that_is_not_unicode_is_imported(begin_run):
    assert (
        len(begin_run({os.fsdecode(b"normal/\xe9.png"): png(0), os.fsdecode(b"\xe8/x"): b"x"}).samples) == 1
    )


def test_a_folder_that_holds_the_archive_is_refused(archive, tmp_path):
    with pytest.raises(ConferraError, match="archive itself"):
        folders.import_folder(archive, XRAY, tmp_path)


def test_a_killed_import_carries_on_with_nothing_lost_or_doubled(archive, node_home, films):
    images = 3 * batches.BATCH_FILES
    write(films, {f"normal/{seed}.png": png(seed) for seed in range(images)})
    command = ["import", "--task", XRAY.name, str(films)]
    with Process([*NODE, *command], node_home) as process:
        while not search.count(archive, XRAY):
            assert process.popen.poll() is None, process.output
            time.sleep(0.005)
        process.popen.send_signal(signal.SIGSTOP)
        [source] = sources.sources_of(archive, XRAY.name)
        assert (source.running, source.total) == (True, images)
    assert search.count(archive, XRAY) < images
    assert "Import it again" in sources.sources_of(archive, XRAY.name)[0].error

    assert "read before" in finished(node_home, *command, program=NODE).stdout
    names = {image.name for image in search.find(archive, XRAY, limit=-1)}
    assert (
        len(names) == search.count(archive, XRAY) == len(list(node_home.glob("archive/copies/*/*"))) == images
    )


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        ({"pneumonia/normal/a": png(0), "pneumonia/pneumonia/b": png(1)}, [0, 1]),
        ({"pneumonia/a": png(0), "pneumonia/labels.csv": "file,label\na,normal"}, [0]),
        ({"pneumonia/a": png(0), "pneumonia/diagnoses.csv": "file,label\na,normal"}, [None]),
        ({"pneumonia/train/normal/a": png(0), "pneumonia/test/normal/b": png(1)}, [None, None]),
        ({"pneumonia/normal/a": png(0)}, [0]),
        ({"export/pneumonia/visit/a": png(0)}, [1]),
        ({"pneumonia/normal/a": png(0), "pneumonia/pneumonia/b": png(1), "README": "x"}, [1, None]),
    ],
)
def test_a_folder_named_after_the_disease_does_not_label_all_in_it(archive, tmp_path, files, labels):
    zips.import_zip(archive, XRAY, zipped(tmp_path / "export.zip", files))
    assert [image.label for image in search.find(archive, XRAY)] == labels


@pytest.mark.parametrize(("take", "labels"), [(folders.import_folder, [0]), (folders.sync, [])])
def test_an_image_never_takes_the_row_of_its_unreadable_successor(archive, films, monkeypatch, take, labels):
    def falter(size):
        raise OSError(errno.EIO, "Input/output error")

    take(archive, XRAY, write(films, {"IM1": dicom(0), "labels.csv": "file,label\nIM1,normal"}))
    write(films, {"IM1": png(1), "labels.csv": "file,label\nIM1,pneumonia"})
    with monkeypatch.context() as patch:
        patch.setattr(folders, "check_file_size", falter)
        take(archive, XRAY, films)
    assert [sample.entry.label for sample in training.samples_of(archive, XRAY)] == labels
    take(archive, XRAY, films)
    assert [sample.entry.label for sample in training.samples_of(archive, XRAY)] == [*labels, 1]


def test_a_run_keeps_its_protocol_while_the_node_knows_another(archive, films):
    def look_meanwhile(*progress):
        with ThreadPoolExecutor(1) as other:
            other.submit(tasks.known_task, archive, XRAY.name).result()

    write(films, {f"normal/{view}": dicom(seed, ViewPosition=view) for seed, view in enumerate(["AP", "PA"])})
    folders.sync(archive, XRAY, films)
    write(films, {"normal/new": png(2)})
    definitions.remember([XRAY])
    strict = XRAY.model_copy(update={"views": (View.PA,)})
    found = training.training_set(archive, strict, films, look_meanwhile)
    assert [sample.entry.path.name for sample in found.samples] == ["PA", "new"]


def test_a_search_for_mislabels_leaves_a_run_its_pictures(archive, begin_run, films):
    gone, _ = begin_run({f"normal/{seed}.png": png(seed) for seed in range(2)}).samples
    (films / "normal/0.png").unlink()
    folders.sync(archive, XRAY, films)
    training.fill_cache(archive, XRAY, no_progress)
    assert archive.cache.picture(gone.picture).any()


def test_a_shared_uid_unites_only_images_that_look_alike(archive, films):
    tags = {"PatientID": "ANON", "SOPInstanceUID": "1.2.3.4", "SeriesInstanceUID": "1.2.3"}
    lossy = make_dicom(pixels(0) + 1, Modality="CR", **tags)
    for month, data in enumerate([dicom(0, **tags), lossy, dicom(1, **tags)]):
        folders.import_folder(archive, XRAY, write(films / str(month), {"normal/IM1": data}))
        assert search.count(archive, XRAY) == max(month, 1)
