import threading

import pytest
from django.db import OperationalError

from federation.models.inference import Model
from portal.cases import jobs, overlays, readings
from portal.cases.lanes import Lane
from portal.cases.models import Case, Overlay, Region
from tests.portal.cases.uploads import drawn


@pytest.fixture(autouse=True)
def model(live_model):
    return live_model()


def fail(*arguments, **options):
    raise RuntimeError("out of memory")


def stages(case):
    return [overlay["stage"] for overlay in case["explanations"]]


def test_grad_cam_comes_with_the_opinion_and_needs_no_second_reading(api, send, monkeypatch):
    scans, read = [], Model.read
    monkeypatch.setattr(
        Model, "read", lambda *given, **options: scans.append(given) or read(*given, **options)
    )
    case = send(drawn()).json()
    assert (stages(case), len(scans)) == (["drawn", "waiting", "waiting"], 1)
    assert api.get(case["overlays"]["gradcam"]).status_code == 200


def test_an_opinion_stands_if_its_grad_cam_fails_and_a_worker_tries_again(send, fetch, work, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(overlays, "heatmap", fail)
        case = send(drawn()).json()
    assert (case["label"], case["overlays"]) == ("pneumonia", {})
    work()
    assert "gradcam" in fetch(case["id"])["overlays"]


def test_jobs_need_nothing_but_the_database_and_the_files(send, fetch, work):
    case_id = send(drawn()).json()["id"]
    readings.forget()
    work()
    assert stages(fetch(case_id)) == ["drawn", "drawn", "waiting"]


def test_any_method_is_drawn_for_any_label(api, send, fetch):
    case_id = send(drawn()).json()["id"]
    Overlay.objects.all().delete()
    url = f"/api/v1/cases/{case_id}/overlays/"
    for _ in range(2):
        assert api.post(url, {"methods": ["integrated-gradients"], "label": "normal"}).status_code == 202
    jobs.slow_job()
    [overlay] = fetch(case_id)["explanations"]
    assert (overlay["label"], api.get(overlay["url"]).status_code) == ("normal", 200)
    # The short form holds only the label that the opinion is about.
    assert fetch(case_id)["overlays"] == {}
    assert api.post(url, {"label": "fracture"}).status_code == 400
    assert api.post(url, {"methods": ["guess"]}).status_code == 400


def test_a_failed_overlay_is_shown_and_retried_only_on_request(api, send, fetch, work, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(overlays, "heatmap", fail)
        case_id = send(drawn()).json()["id"]
        work(slow=True)
    assert stages(fetch(case_id)) == ["failed"] * 3
    api.post(f"/api/v1/cases/{case_id}/overlays/", {"methods": ["gradcam"]})
    monkeypatch.setattr(overlays, "faithfulness", fail)
    work(slow=True)
    case = fetch(case_id)
    assert stages(case) == ["done", "failed", "failed"]
    assert "check failed" in case["explanations"][0]["faithfulness_words"]


def test_a_job_that_keeps_killing_the_process_is_given_up(send_batch, fetch, work):
    case_id = send_batch([drawn()], "xray-pneumonia").json()["files"][0]["case"]
    Region.objects.update(attempts=jobs.MAX_ATTEMPTS)
    work()
    case = fetch(case_id)
    assert (case["status"], case["unread"]) == ("declined", 0) and "failed" in case["reason"]


def test_a_full_disk_costs_a_job_none_of_its_attempts(send, fetch, work, monkeypatch, fail_as_full):
    case_id = send(drawn()).json()["id"]
    with monkeypatch.context() as patch:
        patch.setattr(overlays, "heatmap", fail_as_full)
        for _ in range(jobs.MAX_ATTEMPTS):
            with pytest.raises(OperationalError):
                work()
    work()
    assert "saliency" in fetch(case_id)["overlays"]


def test_a_case_may_be_deleted_during_its_job(send, work, monkeypatch, caplog):
    send(drawn())
    draw = overlays.heatmap
    monkeypatch.setattr(overlays, "heatmap", lambda *given: Case.objects.all().delete() and draw(*given))
    work(slow=True)
    assert not Overlay.objects.exists() and not caplog.records


def test_an_awaited_overlay_goes_before_a_batchs(send, send_batch, fetch, work):
    awaited = send(drawn(seed=1)).json()["id"]
    queued = send_batch([drawn(seed=2)], "xray-pneumonia").json()["files"][0]["case"]
    work()
    jobs.slow_job()
    assert (stages(fetch(awaited)), stages(fetch(queued))) == (["drawn"] * 3, ["waiting"] * 3)


def test_slow_work_waits_for_an_opinion_and_not_the_other_way_round():
    slow = threading.Thread(target=Lane.SLOW.give_way)
    with Lane.SLOW.occupied(), Lane.OPINION.occupied():
        Lane.OPINION.give_way()
        slow.start()
        slow.join(0.1)
        assert slow.is_alive()
    slow.join(5)
    assert not slow.is_alive()


def test_lime_gives_way_between_its_batches(send, work, monkeypatch):
    send(drawn())
    work()
    pauses = []
    monkeypatch.setattr(Lane, "give_way", lambda lane: pauses.append(lane))
    jobs.slow_job()
    assert len(pauses) > 3 and set(pauses) == {Lane.SLOW}


def test_a_live_model_is_warmed_up_once(monkeypatch):
    drawings, draw = [], jobs.heatmap
    monkeypatch.setattr(jobs, "heatmap", lambda *given: drawings.append(draw(*given)))
    jobs._warm.cache_clear()
    jobs.warm_up()
    jobs.warm_up()
    assert tuple(drawing.method for drawing in drawings) == jobs.QUICK_METHODS
