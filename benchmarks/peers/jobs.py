"""What a peer is asked to do. It travels to the peer's own environment as JSON."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from benchmarks.peers.usage import free_port

#: Each image's file and label.
Images = list[tuple[str, int]]
_ENVIRONMENT = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Job:
    #: A client with no images does not train.
    shares: list[Images]
    rounds: int
    timm_name: str = "resnet18.a1_in1k"
    labels: int = 2
    test: Images = field(default_factory=list)
    pixels: int = 224
    learning_rate: float = 5e-4
    frozen_batchnorm: bool = False
    address: str = ""
    folder: str = ""

    def model_file(self, round: int) -> Path:
        return Path(self.folder, f"round-{round}.npz")


@contextmanager
def written(job: Job) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="conferra-peers-") as folder:
        job = replace(job, folder=folder, address=f"127.0.0.1:{free_port()}")
        (file := Path(folder, "job.json")).write_text(json.dumps(asdict(job)))
        yield file


@contextmanager
def running(python: Path, module: str, role: str, job: Path) -> Iterator[subprocess.Popen[str]]:
    """Ends with all its children. The log of a process that failed becomes the error."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [python, "-m", f"benchmarks.peers.{module}", role, job],
            cwd=job.parent,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": str(Path(__file__).parents[2])},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            failed = process.poll()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if failed:
            log.seek(0)
            raise RuntimeError(f"{module} {role} failed:\n{log.read()[-3000:]}")
