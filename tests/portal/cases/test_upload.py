import numpy as np
import pytest
from django.core import serializers
from django.core.management import call_command

from federation.data.synthetic import draw, synthetic_png
from federation.imaging.display import to_png
from portal.cases import intake
from portal.cases.models import Case, Image, Region
from tests.portal.cases.uploads import ct_slice, drawn, hounsfield, pap_field, picture_in, xray_dicom


def test_the_opinion_comes_at_once_and_overlays_follow(live_model, api, send, fetch, work):
    version = live_model()
    pixels = draw("xray-pneumonia", "pneumonia", 7).pixels[:-8]
    response = send(synthetic_png(pixels))

    assert response.status_code == 201
    case = response.json()
    assert max(case["probabilities"], key=case["probabilities"].get) == "pneumonia"
    assert (case["model_version"], case["synthetic"], [*case["overlays"]]) == (version.id, True, ["gradcam"])
    assert "not a medical device" in case["notice"]
    assert case["trained_on"] == version.card.trained_on
    assert case["threshold"] == version.card.decision.threshold

    work()
    assert fetch(case["id"])["overlays"].keys() == {"gradcam", "saliency"}
    assert fetch(case["id"])["faithfulness"] == {}
    work(slow=True)
    case = fetch(case["id"])
    assert case["overlays"].keys() == case["faithfulness"].keys() == {"gradcam", "saliency", "lime"}
    assert case["seconds"].keys() == {"opinion", *case["overlays"]}
    for url in case["overlays"].values():
        picture = picture_in(api.get(url, HTTP_ACCEPT="image/png").content)
        assert picture.shape == (*pixels.shape, 3)
        assert (picture[..., 0] != pixels).any()


def test_a_declined_image_is_a_case_with_no_overlays(live_model, send, fetch, work):
    live_model()
    response = send(to_png(draw("xray-pneumonia", "normal", 1).pixels))
    work(slow=True)
    case = fetch(response.json()["id"])
    assert (response.status_code, case["status"]) == (201, "declined")
    assert (case["label"], case["probabilities"], case["explanations"]) == (None, None, [])
    assert "real" in case["reason"]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"%PDF-1.7", "PDF"), (drawn()[:900], "truncated")]
)
def test_an_unreadable_file_is_refused_with_its_cause(live_model, send, scan_folder, content, cause):
    live_model()
    response = send(content)
    assert response.status_code == 400
    assert cause in response.json()["reason"] == response.json()["detail"]
    assert not Case.objects.exists() and not any(scan_folder.iterdir())


def test_a_task_needs_a_live_model(send):
    assert send(drawn()).status_code == 409
    assert send(drawn(), task="no-such-task").status_code == 400


@pytest.mark.parametrize("box", ["1,2,3", "a,b,c,d", "0,0,0,5", "-1,0,5,5", "0,0,9999,5", f"0,0,5,{10**30}"])
@pytest.mark.parametrize("field", ["region", "black_out"])
def test_a_bad_box_is_refused(live_model, send, scan_folder, field, box):
    live_model()
    assert send(drawn(), **{field: box}).status_code == 400
    assert not any(scan_folder.iterdir())


def test_nothing_that_names_the_patient_is_kept(live_model, send, send_batch, scan_folder, caplog):
    live_model("ct-lung")
    content = ct_slice(1, PatientName="Roe^Jane")
    answers = send(content, "ct-lung").content + send_batch([content, b"Roe"]).content
    rows = serializers.serialize("json", [*Case.objects.all(), *Image.objects.all(), *Region.objects.all()])
    files = b"".join(path.name.encode() + path.read_bytes() for path in scan_folder.iterdir())
    assert Image.objects.count() == 2
    for secret in (b"Roe", b"MRN-424242", b"987654321"):
        assert secret not in answers + rows.encode() + files + caplog.text.encode()


def test_burned_in_text_is_refused_until_blacked_out(
    live_model, api, as_file, send, scan_folder, stored_pixels
):
    live_model()
    content = xray_dicom(BurnedInAnnotation="YES")
    refusal = send(content)
    preview = api.post("/api/v1/cases/preview/", {"image": as_file(content)})
    assert (refusal.status_code, refusal.json()["needs_blacking_out"]) == (400, True)
    assert not Case.objects.exists() and not any(scan_folder.iterdir())

    original = draw("xray-pneumonia", "pneumonia", 7).pixels
    assert preview.content == original.tobytes()
    expected = original.copy()
    expected[100:120, 50:150] = 0
    assert (stored_pixels(send(content, black_out="50,100,100,20").json()) == expected).all()


def test_the_viewer_gets_the_full_bit_depth(live_model, send, stored_pixels):
    live_model("ct-lung")
    assert (stored_pixels(send(ct_slice(3), "ct-lung").json()) == hounsfield("normal", 3)).all()


def test_frames_are_ranked_and_get_no_verdict(live_model, send, dicom_counts_as_drawn):
    live_model("ct-lung")
    frames = np.stack([hounsfield(label, 5) for label in ("normal", "malignant", "normal")])
    case = send(ct_slice(0, pixels=frames), "ct-lung").json()
    assert (case["kind"], case["status"], case["label"], case["statement"]) == (
        "series",
        "uncertain",
        None,
        None,
    )
    assert case["regions"][0]["image"] == case["images"][1]["id"]
    assert [(region["opinion"]["label"], region["opinion"]["statement"]) for region in case["regions"]] == [
        (None, None)
    ] * 3


def test_a_long_file_of_the_wrong_kind_is_declined_at_once(live_model, send):
    live_model()
    case = send(ct_slice(0, pixels=np.zeros((30, 32, 32), np.int16))).json()
    assert (case["status"], case["unread"]) == ("declined", 0)


def test_a_case_has_a_size_limit(live_model, send, monkeypatch, scan_folder):
    live_model("ct-lung")
    monkeypatch.setattr(intake, "MAX_REGIONS", 2)
    response = send(ct_slice(0, pixels=np.zeros((3, 32, 32), np.int16)), "ct-lung")
    assert response.status_code == 400 and "the limit is 2" in response.json()["detail"]
    assert not any(scan_folder.iterdir())


def test_a_field_is_split_into_ranked_cells(live_model, send):
    live_model("pap-cells")
    case = send(pap_field(), "pap-cells").json()
    assert (case["kind"], case["status"], case["label"], case["statement"]) == (
        "field",
        "uncertain",
        None,
        None,
    )
    scores = [region["opinion"]["abnormal_probability"] for region in case["regions"]]
    ranked = [score for score in scores if score is not None]
    assert len(scores) == 5 and ranked == sorted(ranked, reverse=True)
    assert sum(each["count"] for each in case["skipped"]) == 6 - len(ranked)
    assert "Specimen adequacy was not assessed." in case["caveats"]


def test_the_schema_describes_cases_without_warnings(tmp_path):
    call_command("spectacular", "--fail-on-warn", "--validate", "--file", tmp_path / "schema.yml")
    assert "/api/v1/cases/{id}/overlays/" in (tmp_path / "schema.yml").read_text()
