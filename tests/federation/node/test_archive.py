import numpy as np
import pytest

from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.imaging.display import to_png
from federation.node.archive import open_archive
from federation.node.cache import Cache
from federation.progress import no_progress
from tests.dicom_files import make_dicom

TASK = built_in_task("xray-pneumonia")


def noise(seed):
    return np.random.default_rng(seed).integers(256, size=(64, 64), dtype=np.uint8)


@pytest.fixture
def read(tmp_path):
    cache = Cache(tmp_path / "cache.sqlite3")

    def archive_of(files):
        for name, data in files.items():
            (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "images" / name).write_bytes(data)
        return open_archive(tmp_path / "images", TASK, cache, no_progress)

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
