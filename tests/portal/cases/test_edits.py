import numpy as np
import pytest

from federation.data.synthetic import draw
from portal.registry.models import Task
from tests.portal.cases.uploads import ct_slice, drawn, hounsfield, pap_field, picture_in


@pytest.fixture
def edit(api):
    def post(case, action, **body):
        url = f"/api/v1/cases/{case['id']}/images/{case['images'][0]['id']}/{action}/"
        return api.post(url, body, format="json")

    return post


def test_an_overlay_maps_back_through_its_region(live_model, api, send, fetch, work):
    live_model()
    pixels = draw("xray-pneumonia", "pneumonia", 7).pixels
    height, width = pixels.shape
    case = send(drawn(), region=f"12,4,{width - 16},{height - 14}").json()
    assert (case["status"], case["label"]) == ("uncertain", None)
    assert "Only the marked region was read." in case["caveats"]

    work()
    picture = picture_in(api.get(fetch(case["id"])["overlays"]["saliency"]).content)
    changed = (picture != pixels[..., None]).any(axis=2)
    assert changed[4:-10, 12:-4].sum() == changed.sum() > 0


def test_a_task_that_wants_a_crop_gives_no_opinion_without_one(live_model, send, edit):
    live_model("ct-lung")
    task = Task.objects.get(name="ct-lung")
    Task.objects.filter(name=task.name).update(definition=task.definition | {"wants_crop": True})
    case = send(drawn("ct-lung", "malignant"), "ct-lung").json()
    assert case["status"] == "declined" and "Draw a region" in case["reason"]
    assert edit(case, "black-out", boxes=["0,0,4,4"]).json()["status"] == "declined"

    image = case["images"][0]
    marked = edit(case, "region", box=f"2,2,{image['width'] - 4},{image['height'] - 4}").json()
    assert marked["probabilities"] and [region["origin"] for region in marked["regions"]] == ["marked"]
    assert edit(case, "region", box=None).json()["status"] == "declined"


def test_a_region_in_a_field_is_one_more_cell(live_model, send, edit):
    live_model("pap-cells")
    case = send(pap_field(), "pap-cells").json()
    marked = edit(case, "region", box="80,300,200,200").json()
    assert (marked["kind"], len(marked["regions"])) == ("field", len(case["regions"]) + 1)


def test_blacking_out_is_for_good_and_redoes_the_opinion(
    live_model, api, send, fetch, work, edit, stored_pixels
):
    live_model()
    case = send(drawn()).json()
    work()
    old_overlay = fetch(case["id"])["overlays"]["saliency"]
    api.patch(f"/api/v1/cases/{case['id']}/", {"agrees": True, "note": "seen"}, format="json")
    assert edit(case, "black-out", boxes=["0,0,9999,9"]).status_code == 400

    edited = edit(case, "black-out", boxes=["100,10,30,8"]).json()
    assert stored_pixels(edited)[10:18, 100:130].max() == 0
    assert edited["probabilities"] != case["probabilities"]
    assert (edited["agrees"], edited["note"]) == (None, "seen")
    assert api.get(old_overlay).status_code == 404


def test_every_slice_can_be_blacked_out_at_once(live_model, send, edit, stored_pixels):
    live_model("ct-lung")
    frames = np.stack([hounsfield("normal", seed) for seed in (1, 2)])
    case = send(ct_slice(0, pixels=frames), "ct-lung").json()
    edit(case, "black-out", boxes=["100,100,20,20"], every_image=True)
    assert [stored_pixels(case, number)[100:120, 100:120].max() for number in (0, 1)] == [-1350, -1350]
    assert edit(case, "region", box="0,0,50,50").status_code == 409
