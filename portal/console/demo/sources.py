"""Where the demo's images come from, and how they are dealt out to its hospitals."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from federation.data.folders import Entry, label_name, list_folder, write_share
from federation.data.public import PUBLIC_SETS, fetch_public_set
from federation.data.splits import split_among_hospitals
from federation.data.synthetic import SYNTHETIC_TASKS, write_synthetic_set
from federation.data.tasks import Task, built_in_task
from federation.errors import ConferraError
from federation.home import home
from federation.imaging.files import read_file
from federation.imaging.reader import read_image
from portal.storage import store

#: Enough for each label to have the 19 held-out images that 95% coverage needs, with a margin.
SYNTHETIC_IMAGES_PER_LABEL = 40
#: Hospitals differ, but each has most labels.
SKEW = 2.0
#: A label with fewer patients keeps them all for training.
PATIENTS_TO_SPARE_ONE = 20


@dataclass(frozen=True)
class Source:
    task: Task
    entries: list[Entry]
    population: str = ""

    def fingerprint(self, hospitals: int) -> str:
        files = [(e.path.resolve(), e.path.stat().st_size, replace(e, path=Path())) for e in self.entries]
        return hashlib.sha256(repr((files, hospitals)).encode(errors="replace")).hexdigest()[:16]


def sources_for(data: Path | None, public: str | None, task_name: str | None) -> list[Source]:
    if public:
        chosen = PUBLIC_SETS[public]
        folder = fetch_public_set(chosen, home("demo", "public", public))
        return [_listed(folder / "train", built_in_task(chosen.task), f"Source: {chosen.credit}.")]
    if data:
        if not task_name:
            raise ConferraError("--data needs --task, such as --task pap-cells.")
        return [_listed(data, built_in_task(task_name))]
    if task_name and task_name not in SYNTHETIC_TASKS:
        raise ConferraError(f"Without --data, --task is one of: {', '.join(SYNTHETIC_TASKS)}.")
    return [_drawn(built_in_task(name)) for name in ([task_name] if task_name else SYNTHETIC_TASKS)]


def deal_out(source: Source, hospitals: int) -> list[Path]:
    """A folder for each hospital. One patient of each label is kept out of training, as a sample to try."""
    folder = home("demo", "shares", source.task.name)
    shares = [folder / source.fingerprint(hospitals) / str(number) for number in range(hospitals)]
    if all(share.exists() for share in shares):
        return shares
    shutil.rmtree(folder)
    shares[0].parent.mkdir(parents=True)
    patients = [_patient(entry) for entry in source.entries]
    spared = _write_samples(source, patients)
    kept = [index for index, patient in enumerate(patients) if patient not in spared]
    labels = [source.entries[index].label for index in kept]
    split = split_among_hospitals(labels, [patients[index] for index in kept], hospitals, SKEW, seed=0)
    for share, indices in zip(shares, split, strict=True):
        write_share([source.entries[kept[index]] for index in indices], source.task, share)
    return shares


def _listed(folder: Path, task: Task, population: str = "") -> Source:
    listing = list_folder(folder, task)
    if listing.skipped:
        first = listing.skipped[0]
        print(f"{len(listing.skipped)} files are skipped. The first is {first.name}: {first.reason}")
    return Source(task, listing.entries, population)


def _drawn(task: Task) -> Source:
    folder = home("demo", "synthetic") / task.name
    if not folder.exists():
        write_synthetic_set(task, folder, SYNTHETIC_IMAGES_PER_LABEL * len(task.labels), seed=0)
    return _listed(folder, task)


def _patient(entry: Entry) -> str:
    if entry.patient:
        return entry.patient
    try:
        return read_image(read_file(entry.path)).patient_id or str(entry.path)
    except ConferraError:
        # Its node will skip and report it.
        return str(entry.path)


def _write_samples(source: Source, patients: list[str]) -> set[str]:
    folder, spared = home("samples") / source.task.name, set()
    store().remove(folder)
    for label, name in {each.label: label_name(each, source.task) for each in source.entries}.items():
        by_patient = {
            p: entry for p, entry in zip(patients, source.entries, strict=True) if entry.label == label
        }
        if len(by_patient) >= PATIENTS_TO_SPARE_ONE:
            patient, entry = by_patient.popitem()
            prefix = "synthetic-" if entry.variables.get("synthetic") else ""
            sample = folder / f"{prefix}{name.replace('|', '+')}{entry.path.suffix}"
            store().write(sample, entry.path.read_bytes())
            spared.add(patient)
    return spared
