"""Small homes of synthetic data, one for each stored format, that every later release must open.

When a format changes, add one and keep the others: python -m tests.stored.homes tests/stored/format-N.zip
"""

import json
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from federation.models.pretrained import pretrained_weights
from federation.node.state import NodeState
from tests.e2e.processes import CONFERRA, Demo, Process, wait_for
from tests.stored import hospital

TASK, ARCHITECTURE = "xray-pneumonia", "mobilenet"
METHODS = {"gradcam", "saliency", "lime"}
RUNS = (
    {"epsilon": 8},
    {"strategy": "knn"},
    {"strategy": "svm", "kernel": "quadratic", "selected_features": 8},
    {"strategy": "elm", "selected_features": 8},
    {"strategy": "logistic"},
)


def with_backbone(weights, fill):
    """The pretrained backbone is most of a model's bytes, so a stored home has zeros in its place."""
    data, start = bytearray(weights), 8 + int.from_bytes(weights[:8], "little")
    pretrained = pretrained_weights(ARCHITECTURE)
    for name, entry in json.loads(weights[8:start]).items():
        if name.removeprefix("backbone/") in pretrained:
            begin, end = entry["data_offsets"]
            tensor = pretrained[name.removeprefix("backbone/")]
            data[start + begin : start + end] = tensor.numpy().tobytes() if fill else bytes(end - begin)
    return bytes(data)


def unpack(archive, home):
    """Returns what the portal answered when the home was stored."""
    with zipfile.ZipFile(archive) as stored:
        stored.extractall(home)
    for weights in home.rglob("weights.safetensors"):
        weights.write_bytes(with_backbone(weights.read_bytes(), fill=True))
    return json.loads((home / "answers.json").read_text())


def use(demo):
    """Models of several shapes beside the demo's own, and a case with its overlays and a note."""
    admin, clinician = demo.api("admin"), demo.api("clinician")
    for settings in RUNS:
        admin.post("runs/", json={"task": TASK, "architecture": ARCHITECTURE, **settings}).raise_for_status()
        wait_for(lambda: admin.get("runs/").json()["results"][0]["status"] == "finished")
    image = (demo.home / "samples" / TASK / "synthetic-pneumonia.png").read_bytes()
    fields = {"task": TASK, "reference": "Synthetic 1"}
    case = f"cases/{clinician.post('cases/', data=fields, files={'image': image}).json()['id']}/"
    wait_for(lambda: set(clinician.get(case).json()["overlays"]) >= METHODS)
    clinician.patch(case, json={"agrees": True, "note": "A drawing."}).raise_for_status()
    answers = {"case": clinician.get(case).json(), "models": admin.get("models/").json()["results"]}
    return answers | {"tokens": demo.tokens}, image


def store(archive):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        options = ["--port", "0", "--hospitals", "3", "--architecture", ARCHITECTURE, "--task", TASK]
        with Process([*CONFERRA, "demo", *options], home) as process:
            answers, image = use(Demo.when_live(process))
            process.stop()
        node = home / "demo" / "nodes" / "0"
        state = NodeState.stored(node)
        hospital.furnish(node, TASK, state.folders[TASK])
        state.model_copy(update={"folders": {TASK: Path("/srv/films")}}).save(node)
        answers["hospital"] = hospital.contents(node, TASK)
        for database in (home / "portal" / "portal.sqlite3", *node.rglob("*.sqlite3")):
            with closing(sqlite3.connect(database)) as connection:
                connection.executescript("PRAGMA wal_checkpoint(TRUNCATE); VACUUM;")
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as stored:
            for pattern in ("portal.sqlite3", "secret-key", "scans/*", "models/*/*"):
                for file in (home / "portal").glob(pattern):
                    data = file.read_bytes()
                    data = with_backbone(data, fill=False) if file.suffix == ".safetensors" else data
                    stored.writestr(str(file.relative_to(home)), data)
            for pattern in hospital.FILES:
                for file in node.glob(pattern):
                    stored.writestr(f"hospital/{file.relative_to(node)}", file.read_bytes())
            stored.writestr("synthetic.png", image)
            stored.writestr("answers.json", json.dumps(answers, indent=1))


if __name__ == "__main__":
    store(sys.argv[1])
