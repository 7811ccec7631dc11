"""The portal and the nodes, as the people who run them see them."""

import hashlib
import json
import re
import socket
import threading
import time
import uuid
from collections import Counter

import httpx

from federation.data.synthetic.png import synthetic_png
from federation.data.synthetic.sets import draw
from portal.cases.jobs import MAX_ATTEMPTS
from tests.e2e.processes import wait_for
from tests.faults.faults import KINDS
from tests.faults.machines import Machine

TASK = "xray-pneumonia"
NETWORK = {"architecture": "edge", "pixels": 64}
MAKE_ACCOUNTS = """
from portal.accounts.models import User
from portal.hospitals.models import Hospital
for role, hospital in ("admin", None), ("clinician", Hospital.objects.create(name="Clinic")):
    user, _ = User.objects.get_or_create(username=role, role=role, hospital=hospital)
    print("token", role, user.issue_token("test"))
"""


class Api(httpx.Client):
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=f"{url}/api/v1/", headers=headers, timeout=120, trust_env=False)

    def read(self, path, **query):
        """Waits for a portal that is down."""

        def attempt():
            try:
                return [self.get(path, params=query).raise_for_status().json()]
            except httpx.HTTPError as error:
                errors.append(error)

        errors = []
        return wait_for(attempt, describe=lambda: errors[-1])[0]

    def write(self, path, **fields):
        return self.post(path, json=fields).raise_for_status().json()


def accounts(url, output):
    return [Api(url, re.search(rf"token {role} (\S+)", output)[1]) for role in ("admin", "clinician")]


def case_form(reference):
    image = synthetic_png(draw(TASK, "pneumonia", seed=1).pixels)
    return {"data": {"task": TASK, "reference": reference}, "files": {"image": ("film.png", image)}}


class Command(Machine):
    """One of the portal's processes."""

    def __init__(self, host, name, environment=()):
        super().__init__(host, name, megabytes=768, environment={**dict(environment), "PGAPPNAME": name})

    def begin(self):
        self._starts = self.log.count(self.ready)
        self.start("conferra", *self.arguments)

    def wait_until_ready(self):
        wait_for(lambda: self.log.count(self.ready) > self._starts or self.has_ended())
        assert not self.has_ended(), self.log

    def restart(self):
        self.begin()
        self.wait_until_ready()


class Worker(Command):
    arguments, ready = ("worker",), "The worker is ready."


class Server(Command):
    ready = "Conferra is at"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        # Held but not listened on, so that nothing else takes the port while the portal is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url, self.arguments = f"http://127.0.0.1:{self.port}", ("serve", "--port", self.port)

    def close(self):
        super().close()
        self._reserved.close()


class Clinic:
    """What a portal does for its `admin` and its `clinician`, on however many `machines`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        #: Reference to the id that was answered with 201, or None.
        self.uploads, self._kills_survived = {}, Counter()

    def port_for(self, position):
        return self.webs[position % len(self.webs)].port

    def other_port(self, port):
        return self.port_for([web.port for web in self.webs].index(port) + 1)

    def model(self, version):
        """The weights' hash, and the card less what names the version."""
        card = json.loads(self.stored(f"portal/models/{version}/model.json"))
        del card["version"], card["plan"]["population"]
        return hashlib.sha256(self.stored(f"portal/models/{version}/weights.safetensors")).hexdigest(), card

    def upload(self):
        """The HTTP status, or None if no answer came."""
        self.uploads[reference := uuid.uuid4().hex] = None
        try:
            answer = self.clinician.post("cases/", **case_form(reference))
        except httpx.TransportError:
            return None
        if answer.status_code == 201:
            self.uploads[reference] = answer.json()["id"]
        return answer.status_code

    def upload_in_background(self):
        (thread := threading.Thread(target=self.upload)).start()
        return thread

    def cases(self):
        listing = self.clinician.read("cases/")
        found = listing["results"]
        while listing["next"]:
            listing = self.clinician.read("cases/", page=listing["next"].rpartition("=")[2])
            found += listing["results"]
        return found

    def finished_case(self, case_id):
        def finished():
            case = self.clinician.read(f"cases/{case_id}/")
            stages = {overlay["stage"] for overlay in case["explanations"]}
            return not case["unread"] and stages <= {"done", "failed"} and case

        return wait_for(finished)

    def prepare_for_kill(self):
        """A job that is under way in three deaths is rightly given up, as their likely cause."""
        for case in self.cases() if self.uploads else []:
            self._kills_survived[case["id"]] += 1
            if self._kills_survived[case["id"]] == MAX_ATTEMPTS:
                self.finished_case(case["id"])


class Portal(Clinic, Server):
    """On one machine."""

    kinds = KINDS

    def __init__(self, host):
        super().__init__(host, "the portal")
        self.webs = self.machines = [self]
        self.start("conferra", "migrate")
        self.wait()
        self.start("conferra", "shell", "--command", MAKE_ACCOUNTS)
        self.wait()
        self.admin, self.clinician = accounts(self.url, self.log)
        # As a kill leaves it when an upload is too large to be held in memory.
        (self.home / "portal" / "incoming" / "tmp0.upload.dcm").touch()
        self.restart()

    def ask(self, sql):
        return self.query("portal/portal.sqlite3", sql)

    def stored(self, path):
        return (self.home / path).read_bytes()

    def spent_files(self):
        return self.files("portal/runs/*") + self.files("portal/incoming/*")


class Node(Machine):
    def __init__(self, host, portal, url, folder, *options):
        super().__init__(host, f"Hospital {time.monotonic_ns()}", megabytes=160)
        hospital = portal.admin.write("hospitals/", name=self.name)
        self.hospital = hospital["id"]
        self.start(
            "conferra-node", "join", url, hospital["join_code"], "--task", TASK, "--data", folder, *options
        )

    def wait_until_ready(self):
        wait_for(lambda: "Waiting for work" in self.log, describe=lambda: self.log)

    def restart(self):
        self.start("conferra-node", "run")
