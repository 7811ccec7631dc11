import numpy as np
import pytest

from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.imaging.display import to_png
from federation.imaging.editing import Box, crop
from federation.imaging.reader import read_image
from federation.models.preprocessing import prepare
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.progress import no_progress
from tests.dicom_files import make_dicom

TASK = built_in_task("xray-pneumonia")


def noise(seed):
    return np.random.default_rng(seed).integers(256, size=(64, 64), dtype=np.uint8)


@pytest.fixture
def read(tmp_path):
    cache = Cache(tmp_path / "cache.sqlite3")

    def archive_of(files, task=TASK):
        for name, data in files.items():
            (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "images" / name).write_bytes(data)
        return read_folder(tmp_path / "images", task, cache, no_progress)

    archive_of.cache = cache
    return archive_of


def test_bad_files_are_skipped_with_their_reasons(read):
    archive = read(
        {
            "normal/good.png": to_png(noise(0)),
            "normal/same.png": to_png(noise(0)),
            "normal/cut.png": to_png(noise(1))[:200],
            "normal/blank.png": to_png(np.zeros((64, 64), np.uint8)),
            "normal/head.dcm": make_dicom(noise(2), Modality="MR"),
            "normal/disputed.png": to_png(noise(3)),
            "pneumonia/disputed.png": to_png(noise(3)),
        }
    )
    assert [sample.entry.path.name for sample in archive.samples] == ["good.png"]
    reasons = {skip.name: skip.reason for skip in archive.skipped}
    assert len(reasons) == 6
    assert "repeats" in reasons["normal/same.png"]
    assert "blank" in reasons["normal/blank.png"]
    assert "MR" in reasons["normal/head.dcm"]
    assert "different labels" in reasons["pneumonia/disputed.png"]


def test_the_patient_is_dicoms_else_the_image_itself(read):
    files = {
        f"normal/{seed}.dcm": make_dicom(noise(seed), Modality="CR", PatientID="P1") for seed in range(6)
    }
    *dicoms, png = read(files | {"normal/z.png": to_png(noise(9))}).samples
    assert len({(sample.patient, sample.fold) for sample in dicoms}) == 1
    assert dicoms[0].has_patient_id
    assert not png.has_patient_id


def test_a_changed_file_is_read_again_and_its_old_picture_forgotten(read):
    [before] = read({"normal/a.png": to_png(noise(0))}).samples
    read.cache.add_features([before.picture], "backbone", np.ones((1, 4), np.float32))
    [after] = read({"normal/a.png": to_png(noise(1)[:50])}).samples
    assert after.picture != before.picture
    assert read.cache.features(before.picture, "backbone") is None


def test_a_folder_of_nothing_usable_says_why(read):
    with pytest.raises(ConferraError, match="empty"):
        read({"normal/a.png": b""})


def test_values_come_from_the_table_else_the_tags_and_a_bad_one_costs_no_image(read):
    tags = {"Modality": "CR", "PatientAge": "045Y", "PatientSex": "M"}
    files = {f"{seed}.dcm": make_dicom(noise(seed), **tags) for seed in range(3)}
    table = b"file,label,age,gender\n0.dcm,normal,61,F\n1.dcm,normal,,\n2.dcm,normal,412,F"
    archive = read(files | {"labels.csv": table})
    assert [sample.values for sample in archive.samples] == [
        {"age": 61, "sex": "female"},
        {"age": 45, "sex": "male"},
        {"sex": "female"},
    ]
    assert "Known: age of 2, sex of 3." in archive.report()
    assert "2.dcm: Age must be a number from 0 to 120 years" in archive.report()


def test_a_crop_is_cut_as_a_marked_region_is_and_follows_its_box(read):
    task, data = built_in_task("ct-nsclc-progression"), to_png(noise(0)[:, :48])
    read({"progression/a.png": data, "progression/unboxed.png": to_png(noise(1))}, task)
    for line, region in ((b"0 .5 .5 .5 .5", Box(12, 16, 24, 32)), (b"0 .25 .75 .5 .5", Box(0, 32, 24, 32))):
        archive = read({"labels/a.txt": line}, task)
        [sample] = archive.samples
        marked = prepare(crop(read_image(data).scans[0], region), task)
        assert np.array_equal(read.cache.picture(sample.picture).squeeze(), marked)
        assert "no box to cut to" in archive.skipped[0].reason
