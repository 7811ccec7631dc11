"""A real `conferra serve` and real nodes, on loopback."""

import atexit
import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from benchmarks.peers.usage import Mark, cpu_seconds, free_port, peak_megabytes
from tests.e2e.forks import Fork, Forker
from tests.e2e.processes import CONFERRA, Process, wait_for

IDLE_NODE = "idle-node"
POLL_SECONDS = 0.05
_MAKE_ADMIN = (
    "from portal.accounts.models import User; "
    "print('token', User.objects.create(username='admin', role='admin').issue_token('benchmark'))"
)
_ROUND_ENDED = """
SELECT closed, bytes_sent + bytes_received FROM runs_phase JOIN runs_run AS run ON run.id = run_id
WHERE run_id = ? AND round = ? AND name = 'evaluate' AND stage IN ('plain', 'reveal') AND closed IS NOT NULL
ORDER BY number LIMIT 1
"""


@cache
def _forker() -> Forker:
    atexit.register((forker := Forker(module="benchmarks.peers.forker")).close)
    return forker


def _fork(home: Path, *command: object) -> tuple[Fork, Path]:
    home.mkdir(exist_ok=True)
    (log := home / "output.log").touch()
    environment = os.environ | {"CONFERRA_HOME": str(home), "OMP_NUM_THREADS": "1"}
    return _forker().start(command, environment, log, log), log


def _wait_until_ready(log: Path) -> None:
    wait_for(lambda: "Waiting for work" in log.read_text(), describe=log.read_text)


class Federation:
    def __init__(self, stack: ExitStack, task: str) -> None:
        self._stack, self._task = stack, task
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="conferra-peers-")))
        self.home, self.nodes = self.folder / "hub", list[Fork]()
        for command in (["migrate"], ["shell", "--command", _MAKE_ADMIN]):
            process, log = _fork(self.home, "conferra", *command)
            assert process.wait() == 0, log.read_text()
        token = re.findall(r"token (\S+)", log.read_text())[0]
        # A fork would count every library that its parent has loaded as its own memory.
        port = free_port()
        self.hub = stack.enter_context(Process([*CONFERRA, "serve", "--port", port], self.home, cold=True))
        self.hub.wait_for_text("Conferra is at")
        self.url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
        self._admin = stack.enter_context(
            httpx.Client(base_url=f"{self.url}/api/v1/", headers=headers, timeout=120, trust_env=False)
        )
        self._database = stack.enter_context(closing(sqlite3.connect(self.home / "portal/portal.sqlite3")))

    def enrol(self, folders: Sequence[Path | None], *options: str, program: str = "conferra-node") -> None:
        """A node with no folder joins without the task, and so reads no image before `add_task`."""
        logs = []
        for folder in folders:
            name = f"hospital-{len(self.nodes)}"
            code = self.post("hospitals/", name=name)["join_code"]
            task = ["--task", self._task, "--data", folder] if folder else []
            node, log = _fork(self.folder / name, program, "join", self.url, code, *task, *options)
            self._stack.callback(node.wait)
            self._stack.callback(node.kill)
            self.nodes.append(node)
            logs.append(log)
        for log in logs:
            _wait_until_ready(log)

    def add_task(self, folders: Sequence[Path]) -> None:
        commands = [
            _fork(
                self.folder / f"hospital-{at}",
                "conferra-node",
                "add-task",
                "--task",
                self._task,
                "--data",
                folder,
            )
            for at, folder in enumerate(folders)
        ]
        for command, log in commands:
            assert command.wait() == 0, log.read_text()

    def post(self, path: str, **fields: object) -> dict[str, Any]:
        answer = self._admin.post(path, json=fields)
        assert answer.is_success, answer.text
        return answer.json()

    def train(self, **settings: object) -> tuple[list[Mark], Path]:
        """A whole run: its gradient rounds' marks, and its model version's folder."""
        run, marks = self._watch(settings)
        version = self._admin.get(f"runs/{run}/").json()["model_version"]
        return marks, self.home / "portal" / "models" / version

    def rounds(self, count: int, **settings: object) -> list[Mark]:
        run, marks = self._watch(settings | {"rounds": count + 1}, count)
        self.post(f"runs/{run}/cancel/")
        return marks

    def _watch(self, settings: dict[str, object], rounds: int | None = None) -> tuple[int, list[Mark]]:
        """A mark for the end of each round, evaluation included, by the hub's own clock."""
        run = self.post("runs/", task=self._task, quorum=len(self.nodes), **settings)["id"]
        marks, pid = list[Mark](), self.hub.popen.pid
        while len(marks) != rounds and self._is_running(run):
            time.sleep(POLL_SECONDS)
            for closed, moved in self._database.execute(_ROUND_ENDED, [run, len(marks) + 1]).fetchall():
                seconds = datetime.fromisoformat(closed).timestamp()
                marks.append(Mark(seconds, cpu_seconds(pid), peak_megabytes(pid), moved))
        return run, marks

    def _is_running(self, run: int) -> bool:
        # Asking the API this often would take time from the hub.
        query = "SELECT status, error FROM runs_run WHERE id = ?"
        [(status, error)] = self._database.execute(query, [run]).fetchall()
        if status not in ("running", "finished") or self.hub.popen.poll() is not None:
            problems = self._database.execute("SELECT problem FROM runs_assignment WHERE problem != ''")
            raise RuntimeError(f"{error} {problems.fetchall()}\n{self.hub.output[-2000:]}")
        if any(node.has_ended() for node in self.nodes):
            raise RuntimeError("A node has ended. The machine may be out of memory.")
        return status == "running"


@contextmanager
def federation(task: str) -> Iterator[Federation]:
    with ExitStack() as stack:
        yield Federation(stack, task)
