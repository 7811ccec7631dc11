from django.http import HttpRequest

from portal.registry.models import Task


def synthetic_models(request: HttpRequest) -> dict[str, object]:
    """Every page says so while a model that was trained on drawn images is live."""
    return {"synthetic_tasks": Task.objects.filter(live__is_synthetic=True)}
