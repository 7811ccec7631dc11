"""One run on fresh nodes, each behind a proxy that strikes when it sees a chosen transfer."""

import json
import re
import threading
import traceback
from base64 import urlsafe_b64decode
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tests.e2e.processes import wait_for
from tests.faults.members import TASK, Node
from tests.faults.proxy import Proxy


class Phase(NamedTuple):
    number: int
    round: int
    name: str
    stage: str
    fetches_backbone: bool = False


def _stage_in(request):
    found = re.search(rb'"stage": "(\w+)"', request)
    return found[1].decode() if found else ""


@dataclass
class Route:
    """What a proxy knows of its node's traffic."""

    proxy: Proxy = None
    node: Node = None
    phases: dict[str, Phase] = field(default_factory=dict)
    accepted: dict[str, int] = field(default_factory=dict)
    digests: dict[str, set] = field(default_factory=lambda: defaultdict(set))
    #: Held while a fault strikes here, which keeps the node from moving on to the next phase.
    struck: threading.Lock = field(default_factory=threading.Lock)
    update_is_ready: threading.Event = field(default_factory=threading.Event)


class Trial(ExitStack):
    def __init__(self, host, portal, folders, settings):
        super().__init__()
        self.portal, self.settings, self.routes = portal, settings, [Route() for _ in folders]
        #: (node's position, phase number, part of the assignment) to fault.
        self.pending, self.landed, self.errors = {}, [], []
        self.url, self._one_at_a_time = None, threading.Lock()
        options = [] if settings.get("secure_aggregation", True) else ["--allow-unmasked"]
        for position, (route, folder) in enumerate(zip(self.routes, folders, strict=True)):
            route.proxy = Proxy(portal.port_for(position), partial(self._carry, position))
            route.node = Node(host, portal, route.proxy.url, folder, *options)
            self.callback(route.proxy.close)
            self.callback(route.node.close)
        for route in self.routes:
            route.node.wait_until_ready()

    def plant(self, *faults):
        self.pending |= {(fault.node, fault.phase.number, fault.part): fault for fault in faults}

    def begin(self):
        hospitals = [route.node.hospital for route in self.routes]
        # The population only gives the version a name of its own, so that it is stored anew.
        fields = {"task": TASK, "population": f"Hospitals {hospitals}."}
        with self._one_at_a_time:
            run = self.portal.admin.write("runs/", hospitals=hospitals, **fields, **self.settings)
            self.url = f"runs/{run['id']}/"
            self.folder = self.portal.webs[0].home / "portal" / "runs" / str(run["id"])
        self.callback(lambda: self.portal.webs[0].has_ended() or self.portal.admin.post(f"{self.url}cancel/"))

    def shown(self):
        return self.portal.admin.read(wait_for(lambda: self.url))

    def member(self, route):
        return next(each for each in self.shown()["hospitals"] if each["hospital"] == route.node.hospital)

    def finish(self):
        def ended():
            assert not self.errors, "\n".join([*self.errors, self.describe()])
            return self.shown()["status"] != "running"

        while not ended():
            moved = partial(lambda before: ended() or self._progress() != before, self._progress())
            wait_for(moved, 300, self.describe)
        with self._one_at_a_time:
            assert ended() and self.shown()["status"] == "finished", self.describe()
        return self.shown()

    def _progress(self):
        return len(self.landed), [len(route.accepted) for route in self.routes]

    def describe(self):
        machines = [*self.portal.machines, *(route.node for route in self.routes)]
        logs = [f"{machine.name}:\n{machine.log[-2500:]}" for machine in machines]
        return "\n".join([*map(str, self.landed[-8:]), *logs])

    def _carry(self, position, transfer):
        try:
            if transfer.path == "/node/work":
                return self._carry_work(position, transfer)
            if found := re.fullmatch(r"/node/assignments/([^/]+)/(.+?)(?:s/\w+)?", transfer.path):
                return self._carry_assignment(position, transfer, *found.groups())
            return transfer.send().fetch().deliver(last=False)
        except ConnectionError:
            return False
        except Exception:
            self.errors.append(traceback.format_exc())
            return False

    def _carry_work(self, position, transfer):
        """A small request comes with the work, so its faults strike this transfer."""
        route = self.routes[position]
        accepted = set(route.accepted)
        for work in json.loads(transfer.send().fetch().answer).get("work", []):
            assert work["assignment"] not in accepted, "The portal forgot an update that it had accepted."
            stage = _stage_in(urlsafe_b64decode(work["inline"] or ""))
            phase = Phase(len(route.phases) + 1, work["round"], work["phase"], stage)
            phase = route.phases.setdefault(work["assignment"], phase)
            if work["inline"] and (fault := self.pending.pop((position, phase.number, "request"), None)):
                transfer.close()
                return self._strike(fault, route, transfer)
        return transfer.deliver(last=False)

    def _carry_assignment(self, position, transfer, assignment, part):
        route = self.routes[position]
        phase = route.phases[assignment]
        if part == "update":
            route.digests[assignment].add(re.search(rb"(?i)conferra-digest: (\w+)", transfer.head)[1])
            route.update_is_ready.set()
            with route.struck:
                pass
        try:
            if fault := self.pending.pop((position, phase.number, part), None):
                return self._strike(fault, route, transfer)
            transfer.send().fetch()
            if part == "request" and (stage := _stage_in(transfer.answer)):
                route.phases[assignment] = phase._replace(stage=stage)
            elif part == "backbone":
                route.phases[assignment] = phase._replace(fetches_backbone=True)
            return transfer.deliver(last=False)
        finally:
            if part == "update" and transfer.status == 200:
                route.accepted[assignment] = len(transfer.body)

    def _strike(self, fault, route, transfer):
        if fault.kind.comes_last:
            wait_for(lambda: sum(each["state"] != "done" for each in self.shown()["hospitals"]) == 1, 600)
        with self._one_at_a_time, route.struck:
            route.update_is_ready.clear()
            try:
                if fault.kind.strike(self, route, transfer, fault.share) is not False:
                    self.landed.append(fault)
            except Exception:
                self.errors.append(f"{fault}\n{traceback.format_exc()}")
        return False
