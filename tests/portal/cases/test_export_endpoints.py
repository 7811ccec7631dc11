from io import BytesIO

import pytest
from pydicom import dcmread

from portal.cases.models import Case
from portal.cases.reports import report_of
from tests.portal.cases.uploads import ct_slice, drawn, xray_dicom

pytestmark = pytest.mark.usefixtures("dicom_counts_as_drawn")


@pytest.fixture
def export(api, as_file):
    def post(case_id, kind, original=None):
        body = {} if original is None else {"original": as_file(original)}
        return api.post(f"/api/v1/cases/{case_id}/{kind}/", body)

    return post


def test_the_pdf_has_a_neutral_name_and_the_finished_overlays(live_model, api, send, work):
    live_model()
    case = send(drawn(), reference='a"b\u2028').json()
    work()
    response = api.get(f"/api/v1/cases/{case['id']}/pdf/")
    assert response.content.startswith(b"%PDF")
    assert response["Content-Disposition"] == f'attachment; filename="{case["file"]}.pdf"'
    report = report_of(Case.objects.get())
    assert [overlay.title for overlay in report.overlays] == ["Grad-CAM: pneumonia", "Saliency: pneumonia"]
    assert report.synthetic and report.probabilities == case["probabilities"]


@pytest.mark.parametrize("kind", ["structured-report", "secondary-capture"])
def test_an_export_joins_only_its_own_originals_study(live_model, send, export, scan_folder, kind):
    live_model()
    original = xray_dicom()
    case_id = send(original, black_out="100,100,10,10").json()["id"]
    alone = dcmread(BytesIO(export(case_id, kind).content))
    joined = dcmread(BytesIO(export(case_id, kind, original).content))
    assert alone.StudyInstanceUID != "1.2.3" and alone.PatientName != "Roe^Jane"
    assert (joined.StudyInstanceUID, joined.PatientName) == ("1.2.3", "Roe^Jane")
    for wrong in (xray_dicom(seed=8), drawn(), b""):
        assert export(case_id, kind, wrong).status_code == 400
    assert len(list(scan_folder.iterdir())) == 1


def test_a_series_is_exported_as_a_ranking_once_it_is_read(live_model, send_batch, export, work):
    live_model("ct-lung")
    normal, suspicious = ct_slice(1), ct_slice(2, "malignant")
    case_id = send_batch([normal, suspicious]).json()["files"][0]["case"]
    assert export(case_id, "structured-report").status_code == 409
    work()
    report = report_of(Case.objects.get())
    assert (report.status, report.label, report.probabilities) == (None, None, None)
    assert [row.name for row in report.ranking] == ["Slice 2", "Slice 1"]
    assert export(case_id, "structured-report", suspicious).status_code == 200
    assert "slice 2" in export(case_id, "structured-report", normal).json()["detail"]
