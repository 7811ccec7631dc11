"""Real PostgreSQL and Redis servers on loopback. `python -m tests.services COMMAND` runs one against them."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import redis


def program(name):
    """Debian keeps PostgreSQL's servers off the PATH. None if it is not installed."""
    return shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)


def are_installed():
    return bool(program("initdb") and program("redis-server"))


class Server:
    """It can be killed and started again on the same port."""

    #: Ends it at once, with no chance to save anything.
    kill_signal = signal.SIGKILL

    def __init__(self):
        # Not under pytest's folder, which only its owner can enter.
        self.folder = Path(tempfile.mkdtemp(prefix="conferra-service-", dir="/tmp"))
        # Held but not listened on, so that nothing else takes the port while the server is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port, self.password = self._reserved.getsockname()[1], secrets.token_hex(8)
        self.process, self._as_user = None, {}

    def _start(self, command, ask):
        with (log := self.folder / "log").open("ab") as output:
            streams = {"stdout": output, "stderr": output}
            self.process = subprocess.Popen(map(str, command), cwd=self.folder, **streams, **self._as_user)
        while self.process.poll() is None:
            with suppress(psycopg.OperationalError, redis.ConnectionError):
                return ask()
            time.sleep(0.05)
        raise RuntimeError(log.read_text())

    def kill(self):
        self.process.send_signal(self.kill_signal)
        self.process.wait()

    def __enter__(self):
        self.restart()
        return self

    def __exit__(self, *error):
        self.kill()
        self._reserved.close()
        shutil.rmtree(self.folder)


class Postgres(Server):
    kill_signal = signal.SIGQUIT

    def __init__(self, durable=False):
        super().__init__()
        self._durable = durable
        # PostgreSQL does not run as root.
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        options = "-D data -U conferra --pwfile password -A scram-sha-256 -E UTF8 --locale C.UTF-8 --no-sync"
        command = [program("initdb"), *options.split()]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._as_user)

    def restart(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-N", 200]
        self._start(
            [program("postgres"), *options, *["-F"] * (not self._durable)], lambda: self.ask("SELECT")
        )

    def url(self, database):
        return f"postgresql://conferra:{self.password}@127.0.0.1:{self.port}/{database}"

    def ask(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None


class Redis(Server):
    def restart(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--requirepass", self.password]
        self._start([program("redis-server"), *options], redis.Redis.from_url(self.url).ping)

    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"


class Services(ExitStack):
    """An empty database and an empty Redis. `environment` makes Conferra's commands use them."""

    def __init__(self, durable=False):
        super().__init__()
        self.postgres, self.redis = self.enter_context(Postgres(durable)), self.enter_context(Redis())
        self.postgres.ask("CREATE DATABASE conferra")
        self.environment = {
            "DATABASE_URL": self.postgres.url("conferra"),
            "REDIS_URL": self.redis.url,
            "CONFERRA_SECRET_KEY": secrets.token_urlsafe(48),
        }

    def ask(self, sql):
        return self.postgres.ask(sql, "conferra")

    def dump(self):
        return subprocess.check_output([program("pg_dump"), self.environment["DATABASE_URL"]])


if __name__ == "__main__":
    with Services() as services:
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | services.environment).returncode)
