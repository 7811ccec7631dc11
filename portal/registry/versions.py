"""Storing model versions, making them live, and keeping the ones in use loaded."""

import tempfile
import threading
from functools import lru_cache
from pathlib import Path

from django.db import transaction

from federation.home import PARTIAL, home
from federation.models.bundle import CARD_FILE, Bundle
from federation.models.inference import Model
from portal.hospitals.nodes import DASHBOARDS
from portal.registry.models import ModelVersion, Task
from portal.storage import store
from portal.web.errors import ConflictError
from portal.web.nudges import nudge

MOST_LOADED = 8
_loading = threading.Lock()


@lru_cache(maxsize=MOST_LOADED)
def _load(folder: Path) -> Model:
    return Model.load(store().cached(folder))


def loaded(version: ModelVersion) -> Model:
    with _loading:
        return _load(version.folder)


def register(bundle: Bundle, hospital: int | None = None) -> ModelVersion:
    with tempfile.TemporaryDirectory(dir=home("portal", "models"), prefix=PARTIAL) as staging:
        written = Path(staging, "version")
        version = ModelVersion(
            id=bundle.save(written),
            task_id=bundle.card.plan.task.name,
            card_fields=bundle.card.model_dump(mode="json"),
            is_synthetic=bundle.card.is_synthetic,
            hospital_id=hospital,
        )
        # Two runs on the same images can give the very same version.
        store().add_folder(written, version.folder, last=CARD_FILE)
    ModelVersion.objects.bulk_create([version], ignore_conflicts=True)
    return version


def make_live(version: ModelVersion) -> None:
    # Loading proves that the files are whole and hold a calibration and a gate.
    loaded(version)
    with transaction.atomic():
        task = Task.objects.get(name=version.task_id)
        if version.hospital_id:
            task.versions.filter(hospital=version.hospital_id).update(is_live_at_hospital=False)
            task.versions.filter(id=version.id).update(is_live_at_hospital=True)
            return
        if task.live_id and task.live_id != version.id:
            task.earlier_live.append(task.live_id)
        task.live = version
        task.save()
        nudge(DASHBOARDS)


def retire(version: ModelVersion) -> None:
    """The version's hospital goes back to the task's live model."""
    if not ModelVersion.objects.filter(id=version.id, is_live_at_hospital=True).update(
        is_live_at_hospital=False
    ):
        raise ConflictError("This is not a hospital's own live model.")


def make_live_unless_worse(version: ModelVersion) -> bool:
    """For promotions that no person has looked at."""
    if not version.is_worse_than_live:
        make_live(version)
    return Task.objects.filter(live=version).exists()


@transaction.atomic
def roll_back(task_name: str) -> Task:
    """Go back to the version that was live before, or to none."""
    task = Task.objects.get(name=task_name)
    if task.live_id is None:
        raise ConflictError("This task has no live model to roll back.")
    task.live_id = task.earlier_live.pop() if task.earlier_live else None
    task.save()
    nudge(DASHBOARDS)
    return task
