from django.urls import path
from rest_framework.routers import SimpleRouter

from portal.registry import node_api, views
from portal.registry.api import ModelVersionViewSet, TaskViewSet

pages = [
    path("tasks/", views.task_list, name="tasks"),
    path("tasks/new/", views.new_task, name="new-task"),
    path("tasks/<slug:name>/protocol/", views.edit_protocol, name="task-protocol"),
    path("tasks/<slug:name>/roll-back/", views.roll_back, name="roll-back"),
    path("models/<slug:version_id>/", views.model_page, name="model"),
    path("models/<slug:version_id>/make-live/", views.make_live, name="make-live"),
    path("models/<slug:version_id>/retire/", views.retire, name="retire"),
    path("models/<slug:version_id>/plots/<slug:name>/", views.model_plot, name="model-plot"),
]

_router = SimpleRouter()
_router.register("tasks", TaskViewSet)
_router.register("models", ModelVersionViewSet)
api = _router.urls

node = [
    path("pretrained/<slug:architecture>", node_api.pretrained, name="pretrained"),
    path("tasks/<slug:task>/live", node_api.live_version, name="live"),
    path("tasks/<slug:task>/live/model.json", node_api.card_file, name="live-card"),
    path("tasks/<slug:task>/live/weights.safetensors", node_api.weights_file, name="live-weights"),
]
