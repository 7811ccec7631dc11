"""The portal under test: real processes, with hospitals, accounts and a small live model."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.test import Client
from django.utils.crypto import get_random_string

from benchmarks.peers.usage import cpu_seconds, peak_megabytes
from federation.data.synthetic import write_synthetic_set
from federation.data.tasks import built_in_task
from federation.models.bundle import Bundle
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out
from portal.accounts.models import Role, User
from portal.hospitals.models import Hospital
from portal.registry import versions
from portal.registry.models import ModelVersion
from tests.e2e.processes import CONFERRA, Process

TASK = "xray-pneumonia"
#: The smallest network, since it is the portal that is measured. docs/speed.md has the time of real ones.
RECIPE = {"architecture": "edge", "pixels": 64}


@dataclass
class Portal:
    #: One for each web process.
    urls: list[str]
    processes: dict[str, Process]
    hospitals: list[Hospital]
    version: ModelVersion
    admin: User

    def url(self, number: int) -> str:
        return self.urls[number % len(self.urls)]

    def usage(self) -> dict[str, tuple[float, float]]:
        """Each process's processor seconds so far, and its peak memory in MB."""
        pids = {name: process.popen.pid for name, process in self.processes.items()}
        return {name: (cpu_seconds(pid), peak_megabytes(pid)) for name, pid in pids.items()}


def logged_in(user: User) -> dict[str, str]:
    """The headers of a new login. Checking 200 passwords would take longer than all the rest."""
    (browser := Client()).force_login(user)
    return {"Cookie": f"sessionid={browser.cookies['sessionid'].value}; csrftoken={get_random_string(32)}"}


def with_token(user: User) -> dict[str, str]:
    return {"Authorization": f"Bearer {user.issue_token('load')}"}


def release_connections() -> None:
    """A forked client must not share them."""
    connection.close()
    if settings.CLUSTER:
        connection.close_pool()  # type: ignore[attr-defined]


@contextmanager
def running_portal(hospitals: int) -> Iterator[Portal]:
    commands = {"web 1": ["serve", "--port", "0"]}
    if settings.CLUSTER:
        commands |= {"web 2": commands["web 1"], "worker 1": ["worker"], "worker 2": ["worker"]}
    with ExitStack() as stack:
        home = Path(os.environ["CONFERRA_HOME"])
        processes = {
            name: stack.enter_context(Process([*CONFERRA, *command], home, cold=True))
            for name, command in commands.items()
        }
        bundle = _small_model()
        for name, process in processes.items():
            process.wait_for_text("Conferra is at" if name.startswith("web") else "The worker is ready")
        urls = [url for each in processes.values() for url in re.findall(r"is at (http\S+)", each.output)]
        versions.make_live(version := versions.register(bundle))
        members = Hospital.objects.bulk_create(
            Hospital(name=f"Hospital {n + 1:04}") for n in range(hospitals)
        )
        admin = User.objects.create(username="load-admin", role=Role.ADMIN)
        try:
            yield Portal(urls, processes, members, version, admin)
        finally:
            release_connections()


def _small_model() -> Bundle:
    plan = RunPlan.model_validate(RECIPE | {"task": built_in_task(TASK)})
    with tempfile.TemporaryDirectory() as folder:
        write_synthetic_set(plan.task, images := Path(folder, "images"), images=90, seed=1)
        samples = read_folder(images, plan.task, cache := Cache(Path(folder, "cache")), no_progress).samples
        return Simulation(plan, cache).train(share_out(samples, 3, skew=None, seed=0))
