import shutil
import subprocess
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from federation.models.card import RESEARCH_NOTICE
from federation.models.opinion import Status
from federation.reports.findings import Call
from federation.reports.marks import Mark
from federation.reports.report import Overlay, Ranked, Report
from federation.reports.values import Given


@pytest.fixture
def report():
    picture = np.tile(np.linspace(0, 255, 90, dtype=np.uint8), (60, 1))
    overlay = Overlay(
        title="Grad-CAM",
        picture=np.full((60, 90, 3), (200, 30, 30), dtype=np.uint8),
        legend="Brighter areas count more towards pneumonia.",
        colours=["#000004", "#bc3754", "#fcffa4"],
        faithfulness="No better than chance: it beat 9 of 19 random areas.",
    )
    return Report(
        case_id="7f3a9c",
        reference="WARD-4/118",
        task_title="Pneumonia on chest X-ray",
        created=datetime(2025, 3, 4, 9, 30, tzinfo=UTC),
        model_version="c0ffee123456",
        headline="Suggests pneumonia.",
        status=Status.OPINION,
        label="pneumonia",
        probabilities={"normal": 0.08, "pneumonia": 0.92},
        notes=["Trained on 5,216 images of 3,000 patients at 4 hospitals.", RESEARCH_NOTICE],
        agrees=False,
        clinician_note="More like atelectasis.",
        picture=picture,
        overlays=[overlay],
    )


@pytest.fixture
def series_report(report):
    """Its top slice's label and probabilities are left in, and must not become the case's."""
    ranking = [Ranked(f"Slice {number}", 1 - number / 50) for number in range(1, 41)]
    headline = "Slice 1 is the most suspicious."
    return replace(report, task_title="Lung CT", headline=headline, ranking=ranking, skipped=3, overlays=[])


@pytest.fixture
def full_report(report):
    """With all that the different kinds of model add, though no one model adds it all."""
    return replace(
        report,
        probabilities={"effusion": 0.95, "pneumonia": 0.92, "mass": 0.4},
        calls={"effusion": Call.SUGGESTED, "pneumonia": Call.SUGGESTED, "mass": Call.NO_VERDICT},
        marks=[Mark(1, "<b>mass", 0.83, x=2, y=3, width=4, height=5)],
        variables=[Given("age", "Age", "63 years", 0.7, "effusion"), Given("sex", "Sex", None)],
        diagnosis=["effusion"],
    )


@pytest.fixture
def validator_errors(tmp_path):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy (dicom3tools) is absent")

    def errors(data):
        path = tmp_path / "export.dcm"
        path.write_bytes(data)
        lines = subprocess.run(["dciodvfy", path], capture_output=True, check=False).stderr.decode("latin-1")
        assert {"ComprehensiveSR", "SCImage"} & set(lines.splitlines())
        return [line for line in lines.splitlines() if "Error" in line]

    return errors
