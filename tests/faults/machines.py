"""Processes that can be killed, each on a disk that can be filled."""

import os
import resource
import shutil
import sqlite3
import subprocess
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

from tests.e2e.forks import Forker

OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
PAGE = resource.getpagesize()


def can_mount(folder):
    trial = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "trial", folder]
    return bool(shutil.which("unshare")) and subprocess.run(trial, capture_output=True).returncode == 0


class Host(Forker):
    """Where user namespaces are allowed, each home is a tmpfs that only these processes see."""

    def __init__(self, folder):
        self.folder, self.has_disks = folder, can_mount(folder)
        super().__init__(under=OWN_MOUNTS * self.has_disks)

    def seen_from_outside(self, path):
        return Path(f"/proc/{self.process.pid}/root{path}")


class Machine:
    def __init__(self, host, name, megabytes, environment=()):
        self.name, self._host, self._mount = name, host, Path(tempfile.mkdtemp(dir=host.folder))
        if host.has_disks:
            assert (
                host.order(run=["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "home", self._mount]) == 0
            )
        self.home = host.seen_from_outside(self._mount)
        self._environment = dict(environment)
        self._lines, self._process = [], None

    def start(self, *command):
        # Through a pipe, so that the log does not depend on room on a disk.
        os.mkfifo(pipe := Path(tempfile.mkdtemp(dir=self._host.folder), "log"))
        environment = os.environ | self._environment | {"CONFERRA_HOME": str(self._mount)}
        self._process = self._host.start(command, environment, pipe, pipe)
        self._reader = threading.Thread(target=self._read, args=[pipe.open()], daemon=True)
        self._reader.start()

    def _read(self, pipe):
        with pipe:
            for line in pipe:
                self._lines.append(line)

    @property
    def log(self):
        return "".join(self._lines)

    def has_ended(self, seconds=0):
        return self._process.has_ended(seconds)

    def wait(self):
        assert self.has_ended(120), self.log
        self._reader.join()

    def kill(self):
        assert not self.has_ended(), f"{self.name} ended by itself:\n{self.log}"
        self._process.kill()
        self.wait()

    def fill_disk(self, room=0):
        """Leave `room` bytes. With no disk of its own, the process may write no file beyond that size."""
        if not self._host.has_disks:
            resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            return
        # The process may take or give back room meanwhile.
        with (self.home / "ballast").open("ab") as ballast:
            while (spare := shutil.disk_usage(self.home).free - room) >= PAGE:
                with suppress(OSError):
                    os.posix_fallocate(ballast.fileno(), ballast.seek(0, os.SEEK_END), spare // PAGE * PAGE)

    def free_disk(self):
        (self.home / "ballast").unlink(missing_ok=True)
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def files(self, pattern):
        """Safe while folders come and go."""
        found = (Path(top, name) for top, folders, files in os.walk(self.home) for name in folders + files)
        return [path for path in found if path.match(pattern)]

    def query(self, database, sql):
        """Of a killed process's database. It reads a copy, to leave recovery to the next start."""
        with tempfile.TemporaryDirectory() as copy:
            for file in self.home.glob(f"{database}*"):
                shutil.copy(file, copy)
            with closing(sqlite3.connect(Path(copy, Path(database).name))) as connection:
                return connection.execute(sql).fetchall()

    def close(self):
        if not self.has_ended():
            self.kill()
        if self._host.has_disks:
            self._host.order(run=["umount", "--lazy", self._mount])
