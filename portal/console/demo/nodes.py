"""The demo's nodes: the hospitals' own command, each in a process and a home of its own."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from federation.errors import ConferraError
from federation.home import home
from federation.node.state import NodeState
from federation.plan import LEAST_MASKED_HOSPITALS
from portal.console.demo.cast import demo_hospital
from portal.hospitals.models import Hospital
from portal.hospitals.nodes import issue_join_code

# Runs the node until the demo's end closes its standard input, even if the demo was killed.
_TIED_NODE = (
    "import os, threading; from federation.node.cli import main; "
    "threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start(); main()"
)


@dataclass(frozen=True)
class DemoNode:
    hospital: Hospital
    process: subprocess.Popen[bytes]
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise ConferraError(f"The node of {self.hospital} stopped:\n{self.log.read_text()[-1000:]}")


@contextmanager
def running_nodes(url: str, shares: dict[str, list[Path]], count: int) -> Iterator[list[DemoNode]]:
    nodes: list[DemoNode] = []
    try:
        for number in range(count):
            folders = {task: by_hospital[number] for task, by_hospital in shares.items()}
            nodes.append(_start(url, number, folders, count))
        yield nodes
    finally:
        for node in nodes:
            node.process.kill()
            node.process.wait()


def _start(url: str, number: int, folders: dict[str, Path], count: int) -> DemoNode:
    hospital, node_home = demo_hospital(number), home("demo", "nodes", str(number))
    state = NodeState.stored(node_home) or NodeState.new(url)
    state.url, state.folders = (
        url,
        {task: path for task, path in state.folders.items() if path.exists()} | folders,
    )
    # Whoever runs the demo is every hospital's operator, and chose how many there are.
    for task in folders:
        allowed = {"unmasked": count < LEAST_MASKED_HOSPITALS, "weights": True}
        state.permissions[task] = state.permissions_for(task).model_copy(update=allowed)
    state.save(node_home)
    threads = max(1, (os.cpu_count() or 1) // count)
    task, folder = next(iter(folders.items()))
    if state.hospital and hospital.node_or_none:
        arguments = ["run"]
    else:
        arguments = ["join", url, issue_join_code(hospital), "--task", task, "--data", str(folder)]
    log = node_home / "node.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-c", _TIED_NODE, *arguments],
            env=os.environ | {"CONFERRA_HOME": str(node_home), "OMP_NUM_THREADS": str(threads)},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C goes to the demo alone, which then stops its nodes in order.
            start_new_session=True,
        )
    return DemoNode(hospital, process, log)
