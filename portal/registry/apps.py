from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate

from federation.data.tasks import BUILT_IN_TASKS


class RegistryConfig(AppConfig):
    name = "portal.registry"

    def ready(self) -> None:
        post_migrate.connect(_add_built_in_tasks, sender=self)


def _add_built_in_tasks(sender: AppConfig, **kwargs: Any) -> None:
    for task in BUILT_IN_TASKS.values():
        sender.get_model("Task")._default_manager.get_or_create(
            name=task.name, defaults={"definition": task.model_dump(mode="json")}
        )
