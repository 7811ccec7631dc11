import numpy as np
import pytest
from PIL import Image

from benchmarks.degradations import degraded
from federation.data.synthetic import SYNTHETIC_TASKS, draw
from federation.data.tasks import BUILT_IN_TASKS, Task
from federation.imaging import quality
from federation.imaging.scan import Facts, Scan
from federation.models.admission import Check, examine, rules_key
from federation.models.preprocessing import prepare
from federation.models.suitability import unsuitable
from tests.dicom_files import make_dicom, make_item
from tests.federation.imaging.samples import GREY, only_scan

XRAY, CT, CROPS = (BUILT_IN_TASKS[name] for name in ("xray-pneumonia", "ct-lung", "ct-nsclc-progression"))
PICTURES = {name: draw(name, BUILT_IN_TASKS[name].labels[0], 0).pixels for name in SYNTHETIC_TASKS}
CHECK_OF_FAULT = {
    "flat": Check.CONTRAST,
    "noisy": Check.NOISE,
    "blurred": Check.BLUR,
    "shaded": Check.UNIFORMITY,
    "half blank": Check.UNIFORMITY,
    "saturated": Check.SATURATION,
}


def failed(scan, task, burned_in=""):
    return [concern.check for concern in examine(scan, prepare(scan, task), task, burned_in).concerns]


def tagged(task, **tags):
    return Scan(PICTURES[task.name], facts=only_scan(make_dicom(GREY, **tags)).facts)


@pytest.mark.parametrize("name", SYNTHETIC_TASKS)
def test_a_sound_image_passes_and_each_fault_is_named(name):
    task, random = BUILT_IN_TASKS[name], np.random.default_rng(0)
    assert failed(Scan(PICTURES[name]), task) == []
    for fault, check in CHECK_OF_FAULT.items():
        assert check in failed(Scan(degraded(PICTURES[name], fault, random)), task), fault


@pytest.mark.parametrize("deviation", [4, 10, 20])
def test_noise_is_estimated_in_grey_levels_whatever_lies_under_it(deviation):
    stripes = np.where(np.arange(200) % 50 < 25, 90, 160)
    noisy = stripes + np.random.default_rng(0).normal(0, deviation, (200, 200))
    assert quality.noise(noisy.round().astype(np.uint8)) == pytest.approx(deviation, rel=0.05)


def test_small_and_smooth_is_no_fault():
    cell = np.asarray(Image.fromarray(PICTURES["pap-cells"]).resize((48, 48)))
    assert failed(Scan(cell), BUILT_IN_TASKS["pap-cells"]) == []
    ramp = np.tile(np.arange(100, 124, 2, dtype=np.uint8), (12, 1))
    assert failed(Scan(ramp), CROPS) == []


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 3), (13, 13)])
def test_a_sliver_is_too_small_and_has_finite_measures(shape):
    scan = Scan(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    examination = examine(scan, prepare(scan, XRAY), XRAY)
    assert examination.concerns[0].check is Check.SIZE
    assert np.isfinite(list(examination.measures.values())).all()


def test_every_concern_is_listed_but_a_blank_is_only_blank():
    scan = Scan(np.zeros((64, 64), np.uint8), facts=Facts(modality="MR", body_part="KNEE"))
    assert failed(scan, XRAY, "Text.") == [Check.BURNED_IN_TEXT, Check.MODALITY, Check.BODY_PART, Check.BLANK]


SIDE_ON = ["LL", "RL", "lat", "LEFT LATERAL", "XTABLE_LATERAL", "L-LAT", "AP LLD", "LAO", "AP OBLIQUE"]
FRONTAL = ["PA", "ap", "P.A.", "PA ERECT", "AP_SUPINE", "POSTEROANTERIOR", "GENERICA", ""]


@pytest.mark.filterwarnings("ignore:.*for VR CS")
@pytest.mark.parametrize(
    ("task", "tags", "check"),
    [
        *((XRAY, {"ViewPosition": view}, Check.VIEW) for view in SIDE_ON),
        *((XRAY, {"ViewPosition": view}, None) for view in FRONTAL),
        (XRAY, {"ViewCodeSequence": [make_item(CodeMeaning="left lateral")]}, Check.VIEW),
        (XRAY, {"SeriesDescription": "W Chest Lat"}, Check.VIEW),
        (XRAY, {"SeriesDescription": "Chest PA and LAT"}, None),
        (XRAY, {"SeriesDescription": "Bilateral effusion"}, None),
        (XRAY, {"SeriesDescription": "Lateral", "ViewPosition": "PA"}, None),
        (XRAY, {"PatientOrientation": ["A", "F"]}, Check.VIEW),
        (XRAY, {"PatientOrientation": ["L", "F"]}, None),
        (XRAY, {"PatientOrientation": ["F", "R"]}, None),
        *((XRAY, {"BodyPartExamined": part}, None) for part in ("PORT CHEST", "Torax", "LUNGS", "UNKNOWN")),
        *((XRAY, {"BodyPartExamined": part}, Check.BODY_PART) for part in ("LEFT KNEE", "C-SPINE", "ABD")),
        (XRAY, {"AnatomicRegionSequence": [make_item(CodeMeaning="Hand")]}, Check.BODY_PART),
        (XRAY, {"SliceThickness": "200"}, None),
        *((CT, {"BodyPartExamined": part}, None) for part in ("NECKCHESTABDPELV", "HEAD TO THIGH")),
        *((CT, {"SliceThickness": written}, None) for written in ("0.625", "5.000001", "0", "")),
        (CT, {"SliceThickness": "7.5"}, Check.SLICE_THICKNESS),
        (CT.model_copy(update={"thinnest_slice_mm": 1}), {"SliceThickness": "0.6"}, Check.SLICE_THICKNESS),
    ],
)
def test_opinions_and_the_archive_read_tags_as_scanners_write_them(task, tags, check):
    scan = tagged(task, **tags)
    assert failed(scan, task) == [check] * bool(check)
    assert bool(unsuitable(scan, prepare(scan, task), task)) == bool(check)


def test_a_model_stored_before_tasks_had_views_declines_a_lateral_film():
    stored = XRAY.model_dump(mode="json", exclude={"views", "thinnest_slice_mm", "thickest_slice_mm"})
    lateral = tagged(XRAY, ViewPosition="LL")
    assert failed(lateral, Task.model_validate(stored)) == [Check.VIEW]
    assert failed(lateral, Task.model_validate(stored | {"title": "An admin's own"})) == []


def test_the_key_follows_the_protocol_and_not_the_title():
    assert rules_key(XRAY) == rules_key(XRAY.model_copy(update={"title": "Another"}))
    assert rules_key(XRAY) != rules_key(XRAY.model_copy(update={"views": ()}))
