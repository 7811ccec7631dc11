"""A node at the level of the protocol, for tests that decide when and what it answers."""

import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

from django.test import Client

from federation import protocol
from federation.messages import decode, digest_of, encode, read_tensors
from federation.node.keep import Keep
from federation.node.participant import Participant, Premises, read_request
from federation.node.site import GlobalBackbone
from federation.privacy.identity import Identity, new_secret
from federation.privacy.ledger import Ledger
from federation.progress import no_progress
from portal.hospitals.nodes import issue_join_code
from portal.runs.models import Assignment
from portal.storage import store

#: Building a network takes longer than most answers do.
_pretrained = {}


class ProtocolNode:
    def __init__(self):
        self.credential = secrets.token_urlsafe(32)
        headers = {"Authorization": f"Bearer {self.credential}", protocol.VERSION_HEADER: protocol.VERSION}
        self.client = Client(headers=headers)
        self.participant = Participant(Identity(new_secret()), Ledger(None))
        self.permissions = protocol.Permissions()
        self.folder = tempfile.TemporaryDirectory()

    def post(self, path, **fields):
        return self.client.post(f"/node/{path}", fields, "application/json")

    def enrol(self, code):
        keys = self.participant.identity.public.model_dump()
        return self.post("enrol", code=code, credential=self.credential, keys=keys)

    def join(self, hospital, task="xray-pneumonia", samples=(), cache=None):
        self.hospital, self.samples, self.cache = hospital, samples, cache
        assert self.enrol(issue_join_code(hospital)).status_code == 200
        assert self.post("heartbeat", tasks=[task]).status_code == 200
        return self

    @property
    def work(self):
        awaited = self.client.get("/node/work").json()["work"]
        return protocol.Work.model_validate(awaited[0]) if awaited else None

    def compute(self, work=None):
        """The tensors and figures of an honest answer."""
        work = work or self.work
        phase = Assignment.objects.get(id=work.assignment).phase

        def backbone(name, digest):
            file = store().cached(phase.run.backbone_file(digest))
            if digest != work.pretrained[name]:
                return GlobalBackbone.of(work.plan, name, read_tensors(file), None)
            if (key := (digest, work.plan.pixels)) not in _pretrained:
                _pretrained[key] = GlobalBackbone.of(work.plan, name, read_tensors(file), digest)
            return replace(_pretrained[key], known={})

        request = decode(work.inline) if work.inline else store().tensors(phase.request_file)
        here = Premises(
            work.plan,
            self.permissions,
            lambda: self.samples,
            lambda: backbone(work.plan.architecture, work.backbone),
            self.cache,
            no_progress,
            Keep(Path(self.folder.name, str(work.run))),
            lambda name: backbone(name, work.pretrained[name]),
        )
        return self.participant.answer(*read_request(request, work), here)

    def send(self, assignment, data, digest=None, figures=None):
        headers = {protocol.DIGEST_HEADER: digest or digest_of(data), protocol.FIGURES_HEADER: figures or ""}
        return self.client.put(f"/node/assignments/{assignment}/update", data, headers=headers)

    def answer(self, work=None):
        assignment = (work := work or self.work).assignment
        try:
            tensors, figures = self.compute(work)
        except protocol.RefusalError as error:
            response = self.post(f"assignments/{assignment}/failure", problem=error.problem)
        else:
            response = self.send(assignment, encode(tensors), figures=figures and figures.model_dump_json())
        assert response.status_code == 200, response.content
