"""The tests' side of forker.py."""

import atexit
import json
import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path


class Forker:
    def __init__(self, under=(), module="tests.e2e.forker"):
        self.process = subprocess.Popen(
            [*under, sys.executable, "-m", module],
            cwd=Path(__file__).parents[2],
            # torch reads the last of them once, before a fork can set it as a real start does.
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", "THP_MEM_ALLOC_ENABLE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._lock = threading.Lock()

    def order(self, **order):
        with self._lock:
            print(json.dumps(order, default=str), file=self.process.stdin, flush=True)
            return int(self.process.stdout.readline())

    def start(self, command, environment, stdout, stderr):
        """`stdout` and `stderr` are paths that exist."""
        where = {"folder": Path.cwd(), "stdout": stdout, "stderr": stderr}
        return Fork(self, self.order(command=list(map(str, command)), environment=environment, **where))

    def close(self):
        self.process.communicate()


@cache
def shared_forker():
    atexit.register((forker := Forker()).close)
    return forker


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, forker, pid):
        self._forker, self.pid, self.returncode = forker, pid, None
        self._handle, self._lock = os.fdopen(os.pidfd_open(pid)), threading.Lock()

    def has_ended(self, seconds=0):
        waiting = select.poll()
        waiting.register(self._handle, select.POLLIN)
        return bool(waiting.poll(None if seconds is None else 1000 * seconds))

    def poll(self):
        with self._lock:
            if self.returncode is None and self.has_ended():
                self.returncode = self._forker.order(reap=self.pid)
        return self.returncode

    def wait(self, timeout=None):
        if not self.has_ended(timeout):
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.poll()

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle.fileno(), number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
