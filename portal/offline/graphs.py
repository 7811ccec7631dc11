"""Exported graphs. They can be made again from the versions, so they lie apart and no backup holds them."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection

import federation
from federation.home import PARTIAL, home
from federation.models.portable.description import DESCRIPTION_FILE, Description, edition
from portal import locks
from portal.outages import SERVICE_AWAY
from portal.registry.models import ModelVersion
from portal.storage import store
from portal.web.errors import ConflictError

logger = logging.getLogger(__name__)

EXPORT_SECONDS = 15 * 60
FAILED = "The model could not be prepared for a browser. Try again; the portal's log has the cause."


@dataclass
class Export:
    activity: str = "Waiting for another export"
    percent: int = 0
    problem: str = ""


#: Nothing is lost at a restart: whoever waits for an export asks for it again.
_exports: dict[str, Export] = {}
_exports_lock = threading.Lock()
_one_at_a_time = threading.Lock()


def folder_of(version: ModelVersion) -> Path:
    return settings.PORTAL_HOME / "graphs" / f"{version.id}-{edition()}"


def description_of(version: ModelVersion) -> Description | None:
    try:
        return Description.model_validate_json(store().read(folder_of(version) / DESCRIPTION_FILE))
    except FileNotFoundError:
        return None


def request_graph(version: ModelVersion) -> Description | Export:
    """Starts the export if need be. A failure is raised once, and the next request tries again."""
    with _exports_lock:
        if description := description_of(version):
            return description
        if version.id not in _exports:
            _remove_unused()
            _exports[version.id] = Export()
            threading.Thread(target=_export, args=[version], name="export", daemon=True).start()
        if _exports[version.id].problem:
            raise ConflictError(_exports.pop(version.id).problem)
        return _exports[version.id]


def _remove_unused() -> None:
    used = set(map(folder_of, ModelVersion.objects.live()))
    for folder in set(store().children(home("portal", "graphs"))) - used:
        if not folder.name.startswith("."):
            store().remove(folder)


def _export(version: ModelVersion) -> None:
    export = _exports[version.id]
    try:
        # Whoever waits may ask each web process in turn. One exports, and the others find its graph.
        with _one_at_a_time, locks.holding(f"graph of {version.id}"):
            if description_of(version) is None:
                _make_graph(version, export)
        with _exports_lock:
            del _exports[version.id]
    except OSError as error:
        logger.exception("The export of %s failed.", version)
        export.problem = f"The model could not be prepared for a browser: {str(error.strerror).rstrip('.')}."
    except ConflictError as error:
        export.problem = str(error)
    except DatabaseError:
        export.problem = SERVICE_AWAY
    finally:
        connection.close()


def _make_graph(version: ModelVersion, export: Export) -> None:
    with tempfile.TemporaryDirectory(dir=home("portal", "graphs"), prefix=PARTIAL) as staging:
        (written := Path(staging, "graph")).mkdir()
        _run_exporter(version, written, export)
        store().remove(folder_of(version))
        store().add_folder(written, folder_of(version), last=DESCRIPTION_FILE)


def _run_exporter(version: ModelVersion, target: Path, export: Export) -> None:
    export.activity, problem = "Loading the model", FAILED
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [sys.executable, "-m", "federation.models.portable", store().cached(version.folder), target],
            cwd=Path(federation.__file__).parents[1],
            # One core, so that opinions stay quick, and no GPU, as in a browser.
            env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process,
    ):
        deadline = threading.Timer(EXPORT_SECONDS, process.kill)
        deadline.daemon = True
        deadline.start()
        for line in process.stdout or ():
            # Libraries print too.
            report = json.loads(line) if line.startswith(b'{"') else {}
            problem = report.get("problem", problem)
            export.activity = report.get("activity", export.activity)
            export.percent = report.get("percent", export.percent)
        deadline.cancel()
        if process.wait():
            errors.seek(0)
            # The exporter never sees a patient's data.
            logger.error(f"The export of {version} failed:\n{errors.read()[-4000:]}")
            raise ConflictError(problem)
