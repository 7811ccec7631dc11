"""Conferra's own commands as real processes."""

import json
import os
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.e2e.forks import shared_forker

CONFERRA = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]
NODE = [sys.executable, "-m", "federation.node"]
#: Each client would otherwise load every public CA, for a portal that speaks plain HTTP.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def wait_for(condition, seconds=180, describe=lambda: ""):
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"Gave up waiting. {describe()}"
        # Each look can cost the portal time that the work could use.
        time.sleep(min(0.03 + waited / 8, 0.3))
    return result


def start(command, home, environment, stdout, stderr, cold=False):
    """A fork with the libraries loaded, unless it is another program or has to be a `cold` interpreter."""
    command = list(map(str, command))
    environment = os.environ | {"CONFERRA_HOME": str(home), "OMP_NUM_THREADS": "1"} | environment
    with stdout.open("ab") as output, stderr.open("ab") as errors:
        for name, program in (("conferra", CONFERRA), ("conferra-node", NODE)):
            if command[: len(program)] == program and not cold:
                return shared_forker().start([name, *command[len(program) :]], environment, stdout, stderr)
        return subprocess.Popen(command, env=environment, stdout=output, stderr=errors)


def finished(home, *arguments, program=CONFERRA, status=0, **environment):
    """A command that has ended with this status."""
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        ended = start([*program, *arguments], home, environment, *streams).wait()
        result = subprocess.CompletedProcess(arguments, ended, *(stream.read_text() for stream in streams))
    assert result.returncode == status, result.stderr
    return result


class Process:
    def __init__(self, command, home, cold=False, **environment):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self._log = self.home / f"output-{time.monotonic_ns()}.log"
        self.popen = start(command, home, environment, self._log, self._log, cold)

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition, seconds=300):
        def check():
            ended = self.popen.poll() is not None
            result = condition()
            assert result or not ended, f"The process ended:\n{self.output}"
            return result

        return wait_for(check, seconds, lambda: self.output)

    def wait_for_text(self, text):
        self.wait_until(lambda: text in self.output)

    def stop(self, how=signal.SIGINT):
        self.popen.send_signal(how)
        return self.popen.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop(signal.SIGKILL)


@dataclass
class Demo:
    process: Process
    url: str
    tokens: dict
    passwords: dict

    @classmethod
    def when_live(cls, process):
        process.wait_for_text("Ctrl-C stops the demo.")
        return cls(process, **json.loads((process.home / "demo.json").read_text()))

    @property
    def home(self):
        return self.process.home

    def api(self, role):
        headers = {"Authorization": f"Bearer {self.tokens[role]}"}
        return httpx.Client(
            base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False, verify=_TLS
        )
