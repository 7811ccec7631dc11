"""The portal's own outages, at moments that real processes cannot be made to hit on demand."""

from portal.outages import DISK_FULL, outages
from portal.runs import engine
from portal.runs.engine import advance_runs
from tests.portal.runs.driving import pass_deadline, states, work_off


def test_a_full_database_holds_a_run_up_but_does_not_pause_it(api, start, nodes, monkeypatch, fail_as_full):
    url = start()
    with monkeypatch.context() as patch:
        patch.setattr(engine, "_close_open_phase", fail_as_full)
        work_off(nodes)
    shown = api.get(url).json()
    assert (shown["status"], shown["error"]) == ("running", DISK_FULL)
    work_off(nodes)
    assert api.get(url).json()["status"] == "finished"


def test_a_deadline_that_passed_while_the_portal_was_down_shuts_nobody_out(api, start, nodes, monkeypatch):
    url = start()
    work_off(nodes[:3])
    pass_deadline()
    outages.note_start()
    assert not advance_runs()
    assert states(api, url) == ["done", "done", "done", "waiting"]
    monkeypatch.setattr(engine, "GRACE_SECONDS", 0)
    assert advance_runs()
    assert states(api, url)[3] == "missed"
