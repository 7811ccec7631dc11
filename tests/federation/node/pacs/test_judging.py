"""What a PACS is told by each kind of model."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread

from federation.models.bundle import load_bundle
from federation.models.inference import Model
from federation.models.objections import NEEDS_REAL_MODEL
from federation.models.opinion import Status
from federation.node.pacs import judging
from federation.reports import ranking, wording
from federation.reports.dicom import secondary_capture
from tests.dicom_files import make_dicom
from tests.portal.cases import kinds
from tests.portal.cases.uploads import ct_slice, pap_field, picture_in, xray_dicom


@pytest.fixture
def report_on(synthetic_model, tmp_path):
    def report(files, kind=lambda bundle: bundle, task="xray-pneumonia", synthetic_images=0):
        base = load_bundle(synthetic_model(task))[1]
        cohort = base.card.cohort.model_copy(update={"synthetic_images": synthetic_images})
        model = Model("test", kind(replace(base, card=base.card.model_copy(update={"cohort": cohort}))))
        paths = [tmp_path / str(number) for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        report, shown = judging.report_on("key", paths, model)
        return report, paths.index(shown)

    return report


def test_a_series_is_ranked_and_points_at_its_first_slice(report_on):
    labels = ["normal", "normal", "malignant", "normal"]
    files = [ct_slice(place, label, InstanceNumber=40 + place) for place, label in enumerate(labels)]
    report, shown = report_on([*files, ct_slice(9, ImageType=["LOCALIZER"])], task="ct-lung")
    assert (report.status, report.label, shown, report.skipped) == (None, None, 2, 1)
    assert report.ranking[0].name == "Slice 42 at 2 mm" and len(report.overlays) == 1
    assert any("scout" in note for note in report.notes)


def test_a_single_slice_clears_nothing(report_on):
    report, _ = report_on([ct_slice(1)], task="ct-lung")
    assert report.status is None and report.headline.startswith(ranking.SERIES_ONLY_RANKED)


def test_a_field_ranks_its_cells(report_on):
    report, _ = report_on([make_dicom(picture_in(pap_field()), Modality="GM")], task="pap-cells")
    assert report.status is None and report.headline.startswith(ranking.FIELD_ONLY_RANKED)
    assert len(report.ranking) + report.skipped == 6


def test_what_a_model_cannot_judge_is_declined(report_on):
    for reason, options in (
        (judging.NEEDS_REGION, {"kind": kinds.on_crops}),
        (NEEDS_REAL_MODEL, {"synthetic_images": 1}),
    ):
        report, _ = report_on([xray_dicom()], **options)
        assert (report.status, report.headline, report.probabilities) == (Status.DECLINED, reason, None)


def test_an_overlay_keeps_its_images_warning_of_burned_in_text(report_on):
    for tags, warning in (({"BurnedInAnnotation": "YES"}, "YES"), ({}, None)):
        report, _ = report_on([xray_dicom(**tags)])
        assert dcmread(BytesIO(secondary_capture(report, None))).get("BurnedInAnnotation") == warning


def test_variables_come_from_tags_and_missing_ones_withhold_the_verdict(report_on):
    report, _ = report_on([xray_dicom(PatientAge="089Y", PatientSex="M")], kinds.on_variables)
    assert report.label == "pneumonia" and not report.overlays
    assert "89" in wording.variable_lines(report)[0]
    report, _ = report_on([xray_dicom(PatientAge="999Y")], kinds.on_variables)
    assert report.status is Status.UNCERTAIN and "not given" in wording.variable_lines(report)[0]


def test_each_finding_in_play_has_its_map_and_a_detector_its_boxes(report_on):
    report, _ = report_on([xray_dicom()], kinds.with_findings)
    assert len(report.calls) == 4
    in_play = {name for name, call in report.calls.items() if call != "no sign"}
    assert {overlay.title.split(": ")[1] for overlay in report.overlays} == in_play
    assert any(np.ptp(overlay.picture, axis=2).any() for overlay in report.overlays)
    assert report_on([xray_dicom()], kinds.detector)[0].marks
