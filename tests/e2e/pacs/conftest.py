"""One hub, one node and one Orthanc. The model learnt from drawn images, and is told that they were real."""

import json
import re
import signal
from dataclasses import replace

import pytest

from federation.models.bundle import load_bundle
from federation.node.pacs import journal, settings
from federation.node.pacs.settings import Purpose
from tests.e2e.pacs.peers import free_port, running_orthanc
from tests.e2e.processes import CONFERRA, NODE, Process, finished

TASK = "xray-pneumonia"
_SET_UP = """
import json, pathlib
from federation.models.bundle import load_bundle
from portal.accounts.models import User
from portal.hospitals import models, nodes
from portal.registry import versions
made = [versions.register(load_bundle(folder)[1]) for folder in sorted(pathlib.Path({folder!r}).iterdir())]
versions.make_live(made[0])
code = nodes.issue_join_code(models.Hospital.objects.create(name="North"))
print(json.dumps([code, User.objects.get().issue_token("test"), [each.id for each in made]]))
"""


class Site:
    def __init__(self, home, orthanc, port, url, token, versions):
        self.home, self.orthanc, self.port = home, orthanc, port
        self.url, self.token, self.versions = url, token, versions
        self.node = None

    def start(self, *arguments):
        self.node = Process([*NODE, *arguments], self.home)
        self.node.wait_for_text("Waiting for work")

    def command(self, *arguments, **options):
        return finished(self.home, *map(str, arguments), program=NODE, **options)

    def wait_for_receiver(self, words):
        self.node.wait_until(lambda: words in journal.events()[0].words, 60)

    def answers(self, patient, count):
        return self.orthanc.wait_for_ours(patient, count, lambda: self.node.output)

    def identified_files(self):
        return list((self.home / "pacs").rglob("*.dcm"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, synthetic_model):
    root, port = tmp_path_factory.mktemp("pacs"), free_port()
    bundle = load_bundle(synthetic_model())[1]
    for number in (1, 2):
        cohort = bundle.card.cohort.model_copy(update={"synthetic_images": 0, "hospitals": number})
        replace(bundle, card=bundle.card.model_copy(update={"cohort": cohort})).save(
            root / f"models/{number}"
        )
    with (
        Process([*CONFERRA, "serve", "--port", "0"], root / "hub") as hub,
        running_orthanc(tmp_path_factory.mktemp("orthanc"), port) as orthanc,
        pytest.MonkeyPatch.context() as patch,
    ):
        hub.wait_for_text("Conferra is at")
        made = finished(hub.home, "shell", "-c", _SET_UP.format(folder=str(root / "models")))
        code, token, versions = json.loads(made.stdout.splitlines()[-1])
        site = Site(root / "node", orthanc, port, re.search(r"http\S+", hub.output)[0], token, versions)
        patch.setenv("CONFERRA_HOME", str(site.home))
        try:
            site.start("join", site.url, code, "--task", TASK)
            site.wait_for_receiver("No AE title")
            settings.listen_on("127.0.0.1", port)
            settings.answer_to("ORTHANC", "127.0.0.1", orthanc.port)
            settings.wait_for_series(1)
            settings.add_inbox("ARCHIVE", TASK, Purpose.ARCHIVE)
            site.command("pacs", "opinion", "OPINION", TASK)
            settings.allow_sender("ORTHANC")
            settings.allow_sender("MODALITY")
            site.wait_for_receiver("Listening")
            yield site
        finally:
            if site.node:
                site.node.stop(signal.SIGKILL)
