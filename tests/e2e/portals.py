"""A running portal, on one machine or as several processes."""

import re
from contextlib import ExitStack

from tests.e2e.processes import CONFERRA, Process


class RunningPortal(ExitStack):
    """With `services`, two web processes and two workers start together, and share the home."""

    def __init__(self, home, services=None, workers=2):
        super().__init__()
        self.home = home
        environment = services.environment if services else {}

        def start(*command):
            return self.enter_context(Process([*CONFERRA, *command], home, **environment))

        with ExitStack() as on_failure:
            on_failure.push(self)
            self.webs = [start("serve", "--port", "0") for _ in range(2 if services else 1)]
            self.workers = [start("worker") for _ in range(workers if services else 0)]
            for web in self.webs:
                web.wait_for_text("Conferra is at")
            for worker in self.workers:
                worker.wait_for_text("The worker is ready.")
            on_failure.pop_all()
        self.urls = [re.search(r"Conferra is at (\S+)", web.output)[1] for web in self.webs]

    @property
    def processes(self):
        return self.webs + self.workers

    @property
    def first_password(self):
        return (self.home / "portal" / "first-password").read_text().strip()
