import csv
import socket
from pathlib import Path

import numpy as np
import pytest

from federation.data.entries import Entry
from federation.data.synthetic.sets import write_synthetic_set
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.home import home
from federation.messages import digest_of, encode
from federation.models.architectures import Backbone
from federation.models.pretrained import pretrained_weights
from federation.node import cli, definitions
from federation.node.archive import mislabels, search
from federation.node.archive.doubts import doubts
from federation.node.archive.store import open_archive
from federation.node.cache import Cache
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone
from federation.node.state import NodeState
from federation.progress import no_progress


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path / "home"))

    def command(*arguments):
        options = cli._parser().parse_args(list(map(str, arguments)))
        options.command(options)
        return capsys.readouterr().out

    return command


@pytest.fixture
def absent_hub():
    """A port of this test's own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_wrong_labels_come_first_and_leave_once_a_person_has_looked(command, absent_hub, tmp_path):
    task, folder = built_in_task("xray-pneumonia"), tmp_path / "images"
    write_synthetic_set(task, folder, images=48, seed=1)
    command("import", "--task", task.name, folder)
    with (folder / "labels.csv").open() as file:
        wrong = {row["file"]: row["label"] for row in list(csv.DictReader(file))[::24]}
    other = {"normal": "PNA", "pneumonia": "normal"}
    (table := tmp_path / "t.csv").write_text(
        "file,dx\n" + "".join(f"{f},{other[w]}\n" for f, w in wrong.items())
    )
    told = command("labels", "--task", task.name, table, "--column", "label=dx", "--map", "PNA=pneumonia")
    assert "Images that had another label: 2." in told

    NodeState.new(absent_hub).model_copy(update={"hospital": "Here"}).save()
    definitions.remember([task])
    weights, kept = encode(pretrained_weights("edge")), home("node", "backbones", "pretrained")
    (kept / digest_of(weights)).write_bytes(weights)
    (kept / "edge").symlink_to(digest_of(weights))
    listed = command("mislabels", "--task", task.name, "--architecture", "edge", "--limit", 4)
    assert all(f"-> {label}  {name}" in listed for name, label in wrong.items())

    archive = open_archive()
    first, second, *rest = mislabels.suspects(archive, task)
    assert archive.cache.features(search.image(archive, first.image).picture, digest_of(weights)) is not None
    assert "from a person" in command("label", first.image, task.labels[first.label])
    command("label", second.image, task.labels[second.suggested])
    assert mislabels.suspects(archive, task) == rest
    command("label", first.image, "--undo")
    assert mislabels.suspects(archive, task) == [first, *rest]


@pytest.fixture
def rank(tmp_path):
    """Ranks labels by features that are given."""
    cache, backbone = Cache(tmp_path / "cache"), GlobalBackbone(Backbone("edge"), "given")

    def rank(task, features, labels, patients):
        pictures = list(map(str, range(len(labels))))
        cache.add_features(pictures, "given", features.astype(np.float32))
        samples = [
            Sample(Entry(Path(), int(label)), picture, str(patient), patient % 5, True, False, False)
            for picture, label, patient in zip(pictures, labels, patients, strict=True)
        ]
        return doubts(built_in_task(task), samples, backbone, cache, no_progress)

    return rank


def test_a_missing_and_a_false_finding_are_named_but_a_rare_one_is_not_doubted_for_it(rank):
    random = np.random.default_rng(0)
    present = random.random((400, 3)) < 0.3
    features = present @ random.normal(size=(3, 664)) + random.normal(size=(400, 664))
    true = present @ [1, 2, 4]
    true[10:13] |= 8
    labels = true.copy()
    missing, false = np.flatnonzero(true == 3)[-1], np.flatnonzero(true == 0)[-1]
    labels[[missing, false]] = 1, 4
    found = rank("xray-findings", features, labels, range(400))
    assert {each.position: each.suggested for each in found if each.score > 0.9} == {missing: 3, false: 0}


def test_a_patients_other_images_do_not_vouch_for_its_label(rank):
    random = np.random.default_rng(0)
    patients = np.arange(300) // 6
    features = (
        0.5 * (patients % 2)[:, None] * random.normal(size=664) + random.normal(size=(50, 664))[patients]
    )
    found = rank("xray-pneumonia", features, patients % 2 ^ (patients == 7), patients)
    assert {each.position for each in found} == set(np.flatnonzero(patients == 7))
    with pytest.raises(ConferraError, match="20 patients"):
        rank("xray-pneumonia", features, patients % 2, patients % 10)
