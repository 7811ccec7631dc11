"""The portal and its nodes talk to each other and to nothing else."""

import os
import re
import shutil
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from federation.models.architectures import ARCHITECTURES
from federation.models.pretrained import WEIGHTS_FILE, _locate
from tests.e2e.processes import CONFERRA, NODE, Process, finished, wait_for
from tests.faults.members import MAKE_ACCOUNTS, NETWORK, TASK, accounts, case_form

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not on PATH")

# With -D the traced program keeps the process id, so that killing it ends strace too.
STRACE = ["strace", "-D", "-f", "--seccomp-bpf", "-s0", "-e", "trace=connect,sendto,sendmsg,sendmmsg,listen"]


class Watched(Process):
    """strace sees native code and child processes too. Names may be resolved by a daemon, hence the hook."""

    def __init__(self, command, home, **environment):
        self._calls, self._look_ups = home / "calls", home / "look-ups"
        path = os.pathsep.join([str(Path(__file__).with_name("recorder")), str(Path(__file__).parents[2])])
        environment |= {"PYTHONPATH": path, "LOOK_UPS_FILE": str(self._look_ups)}
        super().__init__([*STRACE, "-o", self._calls, *command], home, **environment)

    @property
    def destinations(self):
        found = re.findall(r'sin6?_port=htons\((\d+)\).*?"(.+?)"', self._calls.read_text())
        return {(address, int(port)) for port, address in found}

    @property
    def names(self):
        return set(self._look_ups.read_text().split())

    @property
    def listens(self):
        return " listen(" in self._calls.read_text()


@pytest.fixture
def offline(tmp_path):
    """Weights in a folder, and none in the model hub's cache."""
    name = ARCHITECTURES[NETWORK["architecture"]].timm_name
    (folder := tmp_path / "weights" / name).mkdir(parents=True)
    shutil.copy(_locate(name), folder / WEIGHTS_FILE)
    return {"CONFERRA_WEIGHTS": str(folder.parent), "HF_HUB_CACHE": str(tmp_path / "empty")}


def test_through_a_join_a_run_and_an_upload(tmp_path, folders, offline):
    with ExitStack() as stack:
        portal = stack.enter_context(Watched([*CONFERRA, "serve", "--port", 0], tmp_path / "hub", **offline))
        portal.wait_for_text("Conferra is at")
        url, port = re.search(r"http://127.0.0.1:(\d+)", portal.output).group(0, 1)
        admin, clinician = accounts(url, finished(portal.home, "shell", "--command", MAKE_ACCOUNTS).stdout)
        nodes = []
        for name, folder in zip("ABC", folders, strict=False):
            join = [*NODE, "join", url, admin.write("hospitals/", name=name)["join_code"]]
            node = Watched([*join, "--task", TASK, "--data", folder], tmp_path / name, **offline)
            nodes.append(stack.enter_context(node))
        for node in nodes:
            node.wait_for_text("Waiting for work")

        run = f"runs/{admin.write('runs/', task=TASK, **NETWORK)['id']}/"
        version = wait_for(lambda: admin.read(run)["model_version"], describe=lambda: admin.read(run))
        admin.write(f"models/{version}/make-live/")
        case = f"cases/{clinician.post('cases/', **case_form('isolated')).json()['id']}/"
        wait_for(lambda: len(clinician.read(case)["overlays"]) == 3)
        for overlay in clinician.read(case)["overlays"].values():
            assert clinician.get(overlay).status_code == 200
        # Some libraries report home as they exit.
        assert [process.stop() for process in (*nodes, portal)] == [0] * 4

    assert (portal.destinations, portal.names) == (set(), set())
    for node in nodes:
        assert (node.destinations, node.names) == ({("127.0.0.1", int(port))}, {"127.0.0.1"})
        assert not node.listens


def test_the_watch_sees_python_native_code_and_datagrams(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
        socket.socket(type=socket.SOCK_DGRAM) as third,
    ):
        third.bind(("127.0.0.1", 0))
        python, native, datagram = addresses = [each.getsockname() for each in (first, second, third)]
        program = f"""
import socket, subprocess
socket.socket().connect({python})
subprocess.run(["bash", "-c", ": > /dev/tcp/127.0.0.1/{native[1]}"], check=True)
socket.socket(type=socket.SOCK_DGRAM).sendto(b"hello", {datagram})
socket.getaddrinfo("localhost", None, socket.AF_INET)
socket.create_server(("127.0.0.1", 0))
"""
        process = Watched([sys.executable, "-c", program], tmp_path)
        assert process.popen.wait(60) == 0, process.output
    assert (process.destinations, process.names, process.listens) == (set(addresses), {"localhost"}, True)
