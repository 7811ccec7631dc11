import pytest

from portal.cases.models import Case
from tests.portal.cases.uploads import ct_slice, drawn, xray_dicom, zipped

pytestmark = pytest.mark.usefixtures("dicom_counts_as_drawn")


def cases_in(response):
    return [outcome["case"] for outcome in response.json()["files"]]


def test_a_series_is_one_case_sorted_by_position(live_model, send_batch, fetch, work):
    live_model("ct-lung")
    scout = ct_slice(9, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    first = send_batch([ct_slice(3), ct_slice(2, "malignant"), b"not an image"])
    second = send_batch([zipped([ct_slice(1), scout])], batch=first.json()["batch"])
    [case_id] = set(cases_in(first) + cases_in(second)) - {None}
    assert fetch(case_id)["unread"] == 4

    work()
    case = fetch(case_id)
    assert [image["position_mm"] for image in case["images"]] == [1, 2, 3, 9]
    assert case["regions"][0]["image"] == case["images"][1]["id"]
    assert (case["status"], case["label"], case["unread"]) == ("uncertain", None, 0)
    reasons = " ".join(each["reason"] for each in case["skipped"])
    assert [each["count"] for each in case["skipped"]] == [1, 1]
    assert "scout" in reasons and "refused" in reasons
    assert {overlay["region"] for overlay in case["explanations"]} == {case["regions"][0]["id"]}


def test_a_normal_slice_loses_its_verdict_when_a_second_arrives(live_model, send_batch, fetch, work):
    live_model("ct-lung")
    first = send_batch([ct_slice(1)])
    work()
    send_batch([ct_slice(2)], batch=first.json()["batch"])
    case = fetch(cases_in(first)[0])
    assert (case["kind"], case["label"], case["statement"]) == ("series", None, None)
    assert case["urgency"] != "No sign"


def test_other_patients_series_batches_and_hospitals_are_never_mixed(
    live_model, send_batch, api_as, other_clinician
):
    live_model("ct-lung")
    mixed = send_batch(
        [
            ct_slice(1),
            ct_slice(2, PatientID="someone else"),
            ct_slice(3, SeriesInstanceUID="1.2.3.5"),
            ct_slice(4, SeriesInstanceUID=None),
            ct_slice(5, SeriesInstanceUID=None),
        ]
    )
    later = send_batch([ct_slice(6)])
    elsewhere = send_batch([ct_slice(7)], client=api_as(other_clinician), batch=mixed.json()["batch"])
    assert len({*cases_in(mixed), *cases_in(later), *cases_in(elsewhere)} - {None}) == 7


def test_two_x_rays_of_one_series_are_two_cases(live_model, send_batch):
    live_model()
    assert len(set(cases_in(send_batch([xray_dicom(seed=1), xray_dicom(seed=2)], "xray-pneumonia")))) == 2


def test_a_slice_that_is_sent_twice_is_kept_once(live_model, send_batch):
    live_model("ct-lung")
    send_batch([ct_slice(1), ct_slice(2), ct_slice(1)])
    assert Case.objects.get().images.count() == 2


def test_one_bad_file_does_not_stop_the_others(live_model, send_batch):
    live_model()
    files = [b"", zipped([drawn(seed=1), b"%PDF-", drawn(seed=2)]), b"PK\x03\x04 cut short", drawn(seed=3)]
    outcomes = send_batch(files, "xray-pneumonia").json()["files"]
    assert [
        (each["upload"], each["entry"], bool(each["case"]), bool(each["reason"])) for each in outcomes
    ] == [
        (0, None, False, True),
        (1, 0, True, False),
        (1, 1, False, True),
        (1, 2, True, False),
        (2, None, False, True),
        (3, None, True, False),
    ]


def test_a_blacked_out_slice_joins_its_series_and_is_no_longer_skipped(live_model, send_batch, fetch):
    live_model("ct-lung")
    tagged = ct_slice(3, BurnedInAnnotation="YES")
    first = send_batch([ct_slice(1), ct_slice(2), tagged]).json()
    case_id = first["files"][0]["case"]
    assert first["files"][2]["needs_blacking_out"] and fetch(case_id)["skipped"][0]["count"] == 1
    send_batch([tagged], batch=first["batch"], black_out="0,0,20,10")
    assert (len(fetch(case_id)["images"]), fetch(case_id)["skipped"]) == (3, [])


def test_a_batch_needs_a_live_model_and_has_a_limit(live_model, send_batch):
    assert send_batch([ct_slice(1)]).status_code == 409
    live_model("ct-lung")
    assert send_batch([b"x"] * 101).status_code == 400
