"""Every kind of fault. Each gets the transfer that it was tied to, and a seeded share between 0 and 1.

One that finds no proof that it struck as its name says returns False, and is not counted.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from portal.outages import DISK_FULL
from tests.e2e.processes import wait_for
from tests.faults.machines import PAGE

KINDS = {}


@dataclass(frozen=True)
class Kind:
    name: str
    #: The parts of an assignment whose transfer it can be tied to.
    parts: tuple[str, ...] = field(repr=False)
    strike: Callable = field(repr=False)
    #: It waits until the phase lacks only this update.
    comes_last: bool = field(repr=False)


class Fault(NamedTuple):
    kind: Kind
    phase: tuple
    node: int
    part: str
    share: float


def kind(name, *parts, comes_last=False, kinds=KINDS):
    def register(strike):
        kinds[name] = Kind(name, parts, strike, comes_last)

    return register


def watch(condition, seconds):
    """For moments that last milliseconds."""
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.0002)
    return bool(result)


def accepted(transfer):
    assert transfer.send().fetch().status == 200, transfer.answer
    return transfer


def bounce(machine):
    machine.kill()
    machine.restart()


@kind("node killed during a download", "request", "backbone")
def _(trial, route, transfer, share):
    transfer.send().fetch(share).deliver()
    wait_for(lambda: transfer.path == "/node/work" or route.node.files(".partial-*"))
    bounce(route.node)


@kind("node killed while it computes", "request", "backbone")
def _(trial, route, transfer, share):
    accepted(transfer).deliver()
    too_late = route.update_is_ready.wait(0.2 * share**4)
    bounce(route.node)
    return not too_late


@kind("node killed as it writes its ledger", "request")
def _(trial, route, transfer, share):
    def written():
        return (route.node.home / "ledger.sqlite3-wal").stat().st_mtime_ns

    before = written()
    accepted(transfer).deliver()
    wrote = watch(lambda: written() != before, 30)
    bounce(route.node)
    return wrote


@kind("node killed during an upload", "update")
def _(trial, route, transfer, share):
    transfer.send(share)
    bounce(route.node)


@kind("node killed before it hears that its update is accepted", "update")
def _(trial, route, transfer, share):
    accepted(transfer)
    bounce(route.node)


@kind("portal killed during a download", "request", "backbone")
def _(trial, route, transfer, share):
    trial.portal.prepare_for_kill()
    transfer.send().fetch(share).deliver()
    trial.portal.kill()
    transfer.cut()
    trial.portal.restart()


@kind("portal killed as it takes in an update", "update")
def _(trial, route, transfer, share):
    trial.portal.prepare_for_kill()
    transfer.send()
    watch(lambda: _is_storing(trial, transfer), 30)
    trial.portal.kill()
    transfer.cut()
    trial.portal.restart()


def _is_storing(trial, transfer):
    with suppress(FileNotFoundError):
        names = [file.name for file in trial.folder.glob("phase-*/*")]
        return any(name.startswith((".partial-", f"update-{transfer.path.split('/')[3]}")) for name in names)


@kind("portal killed just after it accepts an update", "update")
def _(trial, route, transfer, share):
    trial.portal.prepare_for_kill()
    accepted(transfer).deliver()
    bounce(trial.portal)


@kind("portal killed while it combines", "update", comes_last=True)
def _(trial, route, transfer, share):
    def results():
        folders = (trial.folder, trial.portal.home / "portal" / "models")
        return {name for folder in folders if folder.exists() for name in os.listdir(folder)}  # noqa: PTH208

    trial.portal.prepare_for_kill()
    before = results()
    transfer.send()
    watch(lambda: results() - before, 60)
    trial.portal.kill()
    transfer.cut()
    unfinished = trial.portal.ask(
        "SELECT DISTINCT state FROM runs_assignment JOIN runs_phase ON runs_phase.id = phase_id "
        "WHERE closed IS NULL"
    )
    trial.portal.restart()
    return unfinished == [("received",)]


@kind("portal killed during an overlay job", "request", "update")
def _(trial, route, transfer, share):
    trial.portal.prepare_for_kill()
    assert trial.portal.upload() == 201
    trial.portal.prepare_for_kill()
    trial.portal.kill()
    transfer.cut()
    under_way = trial.portal.ask("SELECT id FROM cases_overlay WHERE attempts > 0")
    trial.portal.restart()
    return bool(under_way)


@kind("portal killed as it stores a case", "request", "update")
def _(trial, route, transfer, share):
    def scans():
        return set((trial.portal.home / "portal" / "scans").iterdir())

    trial.portal.prepare_for_kill()
    before, upload = scans(), trial.portal.upload_in_background()
    storing = watch(lambda: scans() - before, 60)
    time.sleep(0.1 * share**4)
    trial.portal.kill()
    transfer.cut()
    upload.join()
    trial.portal.restart()
    return storing and not [*trial.portal.uploads.values()][-1]


@kind("download cut", "request", "backbone")
def _(trial, route, transfer, share):
    transfer.send().fetch(share).deliver().cut()


@kind("upload cut", "update")
def _(trial, route, transfer, share):
    transfer.send(share).cut()


@kind("answer to an upload lost", "update")
def _(trial, route, transfer, share):
    accepted(transfer).cut()


@kind("websocket cut as the next phase opens", "update", comes_last=True)
def _(trial, route, transfer, share):
    websockets = [websocket for each in trial.routes for websocket in list(each.proxy.websockets)]
    for websocket in websockets:
        websocket.cut()
    accepted(transfer).deliver()
    return bool(websockets)


@kind("update sent twice at once", "update")
def _(trial, route, transfer, share):
    twin = transfer.copy(trial.portal.other_port(transfer.port)).send()
    accepted(transfer).deliver()
    assert twin.fetch().status == 200, twin.answer
    twin.close()


@kind("update sent again after its phase", "update", comes_last=True)
def _(trial, route, transfer, share):
    before = trial.shown()["deadline"]
    accepted(transfer).deliver()
    wait_for(lambda: (run := trial.shown())["deadline"] != before or run["ended"])
    accepted(transfer.copy(trial.portal.other_port(transfer.port))).close()


@kind("node's disk full for a download", "request")
def _(trial, route, transfer, share):
    return _starve_node(trial, route, accepted(transfer), room=0)


@kind("node's disk full for its answer", "request", "backbone")
def _(trial, route, transfer, share):
    return _starve_node(trial, route, accepted(transfer), room=transfer.answer_size + PAGE - 1)


def _starve_node(trial, route, transfer, room):
    def outcome():
        if trial.member(route)["detail"] == "Waiting for disk space":
            return "waits"
        return route.update_is_ready.is_set() and "had room"

    route.node.fill_disk(room)
    transfer.deliver()
    waits = wait_for(outcome) == "waits"
    route.node.free_disk()
    return waits


@kind("portal's disk full for an update", "update")
def _(trial, route, transfer, share):
    trial.portal.fill_disk(room=int(share * len(transfer.body)))
    refused = transfer.send().fetch().status != 200
    assert not refused or (transfer.status, trial.shown()["error"]) == (507, DISK_FULL), transfer.answer
    trial.portal.free_disk()
    transfer.deliver()
    return refused


@kind("portal's disk full while it combines", "update", comes_last=True)
def _(trial, route, transfer, share):
    before = wait_for(lambda: not (run := trial.shown())["error"] and run)["deadline"]
    # In two steps, since the second must be quick.
    trial.portal.fill_disk(room=2 * len(transfer.body) + 2**23)
    accepted(transfer)
    trial.portal.fill_disk()
    run = wait_for(
        lambda: ((run := trial.shown())["error"] or run["deadline"] != before or run["ended"]) and run
    )
    trial.portal.free_disk()
    transfer.deliver()
    return (run["error"], run["deadline"]) == (DISK_FULL, before)


@kind("portal's disk full for a case and an overlay job", "request", "update")
def _(trial, route, transfer, share):
    assert trial.portal.upload() == 201
    trial.portal.fill_disk()
    status = trial.portal.upload()
    assert status in (201, 507)
    # Long enough for the job under way to finish and meet it.
    time.sleep(2 * share)
    trial.portal.free_disk()
    transfer.cut()
    return status == 507


#: Not among the kinds above, since the node stays dead.
DEATH = Kind("node lost", ("update",), lambda trial, route, *_: route.node.kill(), comes_last=False)
